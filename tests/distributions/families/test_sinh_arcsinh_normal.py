"""`SinhArcsinhNormal` against Jones and Pewsey's (2009) formulas in mpmath."""

import jax
import numpy as np
import pytest
from mpmath import mp
from scipy import stats

import bijectors as b
from distributions import Normal, SinhArcsinhNormal, Transformed

PARAMETERS = np.array([(0, 1, 0, 1), (1, 2, 0.5, 2), (-3, 0.5, -2, 0.125), (0, 3, 0.25, 10)])


def to_normal(x, loc, scale, s, t):
    return mp.sinh(mp.asinh((mp.mpf(x) - loc) / scale) / t - s)


def log_density(x, loc, scale, s, t):
    z = to_normal(x, loc, scale, s, t)
    slope = mp.sqrt(1 + z * z) / (t * mp.hypot(scale, mp.mpf(x) - loc))
    return mp.log(mp.npdf(z) * slope)


def log_ncdf(z):
    return mp.log(mp.ncdf(z)) if z < 0 else mp.log1p(-mp.ncdf(-z))


def test_density_and_tails_far_out(x64):
    loc, scale, s, t = PARAMETERS.T
    z = np.array([-300.0, -30.0, -2.0, 0.1, 9.0, 30.0])[:, None]
    x = loc + scale * np.sinh((np.arcsinh(z) + s) * t)
    dist = SinhArcsinhNormal(*PARAMETERS.T)
    truths = {
        "log_prob": log_density,
        "cdf": lambda *a: mp.ncdf(to_normal(*a)),
        "sf": lambda *a: mp.ncdf(-to_normal(*a)),
        "log_cdf": lambda *a: log_ncdf(to_normal(*a)),
        "log_sf": lambda *a: log_ncdf(-to_normal(*a)),
    }
    for method, truth in truths.items():
        true = np.vectorize(truth, [float])(x, *PARAMETERS.T)
        np.testing.assert_allclose(getattr(dist, method)(x), true, rtol=1e-10, err_msg=method)
    np.testing.assert_allclose(dist.quantile(stats.norm.cdf(z[1:4])), x[1:4], rtol=1e-12)


def test_the_density_survives_overflow_of_the_standardised_value():
    got = SinhArcsinhNormal(0.0, 1e-6, 0.0, 10.0).log_prob(1e36)
    assert got == pytest.approx(float(log_density(1e36, 0, 1e-6, 0, 10)), rel=1e-5)


@pytest.mark.parametrize("x", [1.0, -40.0])
def test_gradient_and_hessian_of_the_density(x, x64):
    point = np.array([x, 1.0, 2.0, 0.5, 1.5])
    gradient, hessian = _derivatives(point)
    unit = np.eye(5, dtype=int)
    true = [float(mp.diff(log_density, point.tolist(), n.tolist())) for n in unit]
    np.testing.assert_allclose(gradient, true, rtol=1e-12)
    true = [[mp.diff(log_density, point.tolist(), (m + n).tolist()) for m in unit] for n in unit]
    np.testing.assert_allclose(hessian, np.array(true, float), rtol=1e-11, atol=1e-14)


@jax.jit
def _derivatives(point):
    gradient = jax.grad(lambda v: SinhArcsinhNormal(*v[1:]).log_prob(v[0]))
    return gradient(point), jax.jacfwd(gradient)(point)


@pytest.mark.parametrize("rescale", [False, True])
def test_it_is_a_normal_through_the_bijector(rescale):
    def plain(loc, scale, s, t):
        steps = [b.SinhArcsinh(s, t, rescale=rescale), b.Affine(loc, scale)]
        return Transformed(Normal(), b.Sequential(steps))

    def results(make):
        def run(parameters):
            x, log_prob = make(*parameters).sample_and_log_prob(jax.random.key(0), 8)
            score = jax.value_and_grad(lambda p: make(*p).log_prob(x).sum())
            return x, log_prob, *score(parameters)

        return jax.jit(run)(np.float32([1.0, 2.0, 0.5, 1.5]))

    fused = results(lambda *p: SinhArcsinhNormal(*p, rescale=rescale))
    for got, expected in zip(fused, results(plain), strict=True):
        np.testing.assert_allclose(got, expected, rtol=2e-5, atol=2e-5)


def true_summaries(loc, scale, s, t):
    def p(q):  # E cosh(q asinh z)
        bessels = mp.besselk((q + 1) / 2, 0.25) + mp.besselk((q - 1) / 2, 0.25)
        return mp.exp(0.25) / mp.sqrt(8 * mp.pi) * bessels

    def surprise(z):
        x = loc + scale * mp.sinh((mp.asinh(z) + s) * t)
        return -mp.npdf(z) * log_density(x, loc, scale, s, t)

    mean = mp.sinh(t * s) * p(t)
    variance = (mp.cosh(2 * t * s) * p(2 * t) - 1) / 2 - mean**2
    entropy = mp.quad(surprise, sorted([-12, -3, -mp.sinh(s), 3, 12]))
    return float(loc + scale * mean), float(scale**2 * variance), float(entropy)


def test_moments_and_entropy():
    with mp.workdps(20):
        true = np.array([true_summaries(*row) for row in PARAMETERS.tolist()]).T
    for wide, rtol in [(False, 5e-6), (True, 1e-12)]:
        with jax.enable_x64(wide):
            dist = SinhArcsinhNormal(*PARAMETERS.T)
            np.testing.assert_allclose([dist.mean(), dist.variance(), dist.entropy()], true, rtol)


def test_rescaling_multiplies_the_scale():
    rescaled = SinhArcsinhNormal(1.0, 2.0, 0.5, 3.0, rescale=True)
    plain = SinhArcsinhNormal(1.0, 4 / np.sinh(np.arcsinh(2) * 3), 0.5, 3.0)
    summarise = jax.jit(lambda d: (d.mean(), d.stddev(), d.entropy(), d.cdf(2.0), d.quantile(0.9)))
    np.testing.assert_allclose(summarise(rescaled), summarise(plain), rtol=2e-6)
