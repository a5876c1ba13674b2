import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from distributions import Exponential, Laplace, Logistic, Normal, StandardNormal, StudentT, Uniform

FAMILIES = {
    "StandardNormal": (StandardNormal, stats.norm()),
    "Normal": (lambda: Normal(1.0, 2.0), stats.norm(1, 2)),
    "Logistic": (lambda: Logistic(1.0, 2.0), stats.logistic(1, 2)),
    "Laplace": (lambda: Laplace(1.0, 2.0), stats.laplace(1, 2)),
    "StudentT": (lambda: StudentT(4.5, 1.0, 2.0), stats.t(4.5, 1, 2)),
    "Uniform": (lambda: Uniform(-1.0, 3.0), stats.uniform(-1, 4)),
    "Exponential": (lambda: Exponential(2.0), stats.expon(scale=0.5)),
}
families = pytest.mark.parametrize(("make", "truth"), FAMILIES.values(), ids=FAMILIES)


@families
def test_matches_scipy(make, truth):
    x = np.array([-np.inf, -11, -1, -0.5, 0, 1e-6, 0.75, 1, 2.5, 3, 12, np.inf, np.nan], "f4")
    p = np.array([0, 1e-30, 1e-5, 0.3, 0.5, 0.9, 1 - 2**-20, 1, -0.1, 1.1, np.nan], "f4")

    @jax.jit
    def everything(d):
        at_x = d.log_prob(x), d.prob(x), d.cdf(x), d.sf(x), d.log_cdf(x), d.log_sf(x)
        return *at_x, d.quantile(p), d.mean(), d.variance(), d.stddev(), d.entropy()

    with np.errstate(all="ignore"):
        names = ("logpdf", "pdf", "cdf", "sf", "logcdf", "logsf")
        expected = [getattr(truth, name)(x.astype(float)) for name in names]
    expected[0][np.isinf(x)], expected[1][np.isinf(x)] = -np.inf, 0
    expected += [
        truth.ppf(p.astype(float)),
        truth.mean(),
        truth.var(),
        truth.std(),
        truth.entropy(),
    ]
    for got, wanted in zip(everything(make()), expected, strict=True):
        assert_allclose(got, wanted, rtol=2e-5, atol=1e-37)


@families
@pytest.mark.slow
def test_samples_follow_the_distribution(make, truth):
    draws, log_prob = make().sample_and_log_prob(jax.random.key(0), 20_000)
    assert stats.kstest(draws, truth.cdf).pvalue > 0.01
    assert_allclose(log_prob, truth.logpdf(draws), atol=2e-5)


def student_log_cdf(df, z):
    df, z = mpmath.mpf(df), mpmath.mpf(z)
    tail = mpmath.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return mpmath.log1p(-tail) if z > 0 else mpmath.log(tail)


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 2e-5), ("f8", 1e-12)])
@mpmath.workdps(50)
def test_student_tails_match_mpmath(x64, dtype, rtol):
    df = np.array([0.125, 1, 2.5, 30, 1000], dtype)[:, None]
    z = np.array([-1e30, -1e4, -30, -3, -1, -0.9, -1e-3, 0, 0.5, 6], dtype)
    expected = [[float(student_log_cdf(float(n), float(t))) for t in z] for n in df[:, 0]]
    assert_allclose(StudentT(df).log_cdf(z), expected, rtol=rtol)


def test_student_keeps_its_digits_at_large_df():
    d, z = StudentT(1e7), np.array([-8, -1, 0.5], "f4")
    assert_allclose(d.log_prob(z), stats.t(1e7).logpdf(z), rtol=1e-6)
    assert_allclose(d.log_cdf(z), stats.t(1e7).logcdf(z), rtol=2e-6)
    assert_allclose(d.entropy(), stats.t(1e7).entropy(), rtol=2e-6)


def test_student_has_gradients_by_df():
    got = jax.jit(jax.jacobian(lambda n: (StudentT(n).cdf(-2.0), StudentT(n).quantile(0.1))))(3.0)
    ahead, behind = stats.t(3.001), stats.t(2.999)
    expected = ahead.cdf(-2) - behind.cdf(-2), ahead.ppf(0.1) - behind.ppf(0.1)
    assert_allclose(got, np.array(expected) / 0.002, rtol=1e-4)


def test_student_moments_that_do_not_exist():
    d = StudentT([0.5, 1.5, 4.0])
    assert_allclose(d.mean(), [np.nan, 0, 0])
    assert_allclose(d.variance(), [np.nan, np.inf, 2])


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), ("f8", 1e-13)])
@mpmath.workdps(60)
def test_normal_log_cdf_and_its_gradient_in_the_far_tails(x64, dtype, rtol):
    z = np.array([-1e15, -1e4, -40, -10.5, -9.5, 0, 4, 9], dtype)
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(Normal().log_cdf)))(z)
    points = [mpmath.mpf(float(t)) for t in z]
    assert_allclose(value, [float(mpmath.log(mpmath.ncdf(t))) for t in points], rtol=rtol)
    assert_allclose(slope, [float(mpmath.npdf(t) / mpmath.ncdf(t)) for t in points], rtol=rtol)


@pytest.mark.slow
def test_samples_are_reparameterised():
    def second_moment(df):
        return (StudentT(df).sample(jax.random.key(0), 100_000) ** 2).mean()

    assert_allclose(jax.jit(jax.grad(second_moment))(10.0), -2 / 8**2, rtol=0.05)


def test_uniform_over_the_whole_float_range():
    d = Uniform(-3e38, 3e38)
    assert_allclose(d.log_prob(0.0), -np.log(6e38), rtol=1e-6)
    assert_allclose([d.cdf(1.5e38), d.quantile(0.75)], [0.75, 1.5e38], rtol=1e-6)


def test_uniform_bounds_must_be_in_order_under_jit_too():
    with pytest.raises(ValueError, match=r"low must be less than high.*low=2\.0, high=1\.0"):
        jax.jit(lambda: Uniform(2.0, 1.0))()
