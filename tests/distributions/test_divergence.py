"""`kl_divergence` against SciPy's integrals."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bijectors as b
import distributions as d

KEY = jax.random.key(0)


def integrated(p, q):
    edges = p.ppf([1e-14, 1e-9, 1e-4, 0.1, 0.5, 0.9, 1 - 1e-4, 1 - 1e-9, 1 - 1e-14])
    parts = integrate.tanhsinh(
        lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), edges[:-1], edges[1:], minlevel=5
    )
    return parts.integral.sum()


# Ours and SciPy's, from the same two parameters.
FAMILIES = {
    "Normal": (d.Normal, stats.norm),
    "LogNormal": (d.LogNormal, lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc))),
    "Gamma": (d.Gamma, lambda a, rate: stats.gamma(a, scale=1 / rate)),
    "Beta": (d.Beta, stats.beta),
    "Laplace": (d.Laplace, stats.laplace),
    "Cauchy": (d.Cauchy, stats.cauchy),
    "Gumbel": (d.Gumbel, stats.gumbel_r),
    "Weibull": (d.Weibull, lambda k, scale: stats.weibull_min(k, scale=scale)),
    "VonMises": (d.VonMises, lambda loc, kappa: stats.vonmises(kappa, loc)),
    "Exponential": (lambda _, rate: d.Exponential(rate), lambda _, rate: stats.expon(0, 1 / rate)),
    "Uniform": (lambda _, w: d.Uniform(-w, w), lambda _, w: stats.uniform(-w, 2 * w)),
}


@pytest.mark.parametrize(("ours", "theirs"), FAMILIES.values(), ids=FAMILIES)
def test_formulas(ours, theirs):
    got = d.kl_divergence(ours(0.75, 1.5), ours(*np.array([[2, 0.75], [2.5, 1.5]])))
    assert_allclose(got, [integrated(theirs(0.75, 1.5), theirs(2, 2.5)), 0], rtol=2e-5, atol=1e-6)


def test_normal_vectors_by_formula_and_by_draws():
    root, loc = np.array([[1.5, 0.0], [-1.0, 0.5]]), np.array([1.0, -2.0])
    cov, p, q = root @ root.T, d.MultivariateNormal(loc, root), d.StandardNormal(2)
    expected = (np.trace(cov) + loc @ loc) / 2 + np.log(2 * np.pi)
    expected -= stats.multivariate_normal(loc, cov).entropy()
    assert_allclose(d.kl_divergence(p, q), expected, rtol=1e-6)
    opaque = d.Transformed(q, b.Identity())
    assert_allclose(d.kl_divergence(p, opaque, key=KEY, samples=40_000), expected, rtol=0.02)
    with pytest.raises(ValueError, match="Pass key="):
        d.kl_divergence(p, opaque)
    with pytest.raises(ValueError, match=r"event shape \(2,\), but q has \(\)"):
        d.kl_divergence(p, d.Normal())


@pytest.mark.slow
def test_quadrature_and_its_gradient():
    def truth(df):
        return integrated(stats.t(df, 1, 2), stats.norm())

    def ours(df):
        return d.kl_divergence(d.StudentT(df, 1.0, 2.0), d.Normal())

    df = np.array([1.0, 2.0, 6.0], "f4")
    value, slope = jax.jit(lambda df: jax.jvp(ours, (df,), (np.ones(3, "f4"),)))(df)
    assert_allclose(value, [np.inf, np.inf, truth(6)], rtol=1e-5)
    assert_allclose(slope[2], (truth(6.001) - truth(5.999)) / 0.002, rtol=1e-3)


@pytest.mark.slow
def test_mass_where_q_has_none_is_infinite():
    q = d.Mixture([0.5, 0.5], d.Uniform([0.0, 2.0], [1.0, 3.0]))
    p = d.Uniform([0.5, -1e-6, 0.0, 0.0], [1.0, 1.0, 1.005, 3.0])
    assert_allclose(d.kl_divergence(p, q), [np.log(4), np.inf, np.inf, np.inf], rtol=1e-5)
