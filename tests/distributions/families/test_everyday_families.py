"""The families beyond the location-scale ones, at ordinary parameters, against SciPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import distributions as d

KEY = jax.random.key(0)
FAMILIES = {
    "LogNormal": (lambda: d.LogNormal(0.5, 0.75), stats.lognorm(0.75, scale=np.exp(0.5))),
    "Gamma": (lambda: d.Gamma(2.5, 2.0), stats.gamma(2.5, scale=0.5)),
    "Beta": (lambda: d.Beta(2.5, 1.5), stats.beta(2.5, 1.5)),
    "Weibull": (lambda: d.Weibull(1.5, 2.0), stats.weibull_min(1.5, scale=2)),
    "Gumbel": (lambda: d.Gumbel(1.0, 2.0), stats.gumbel_r(1, 2)),
    "GEV": (lambda: d.GeneralizedExtremeValue(1.0, 0.75, 0.25), stats.genextreme(-0.25, 1, 0.75)),
    "GEV-bounded": (
        lambda: d.GeneralizedExtremeValue(1.0, 0.25, -0.125),
        stats.genextreme(0.125, 1, 0.25),
    ),
    "Cauchy": (lambda: d.Cauchy(1.0, 2.0), stats.cauchy(1, 2)),
    "JohnsonSU": (lambda: d.JohnsonSU(1.0, 2.0, 0.5, 0.8), stats.johnsonsu(-0.5, 1.25, 1, 2)),
    "VonMises": (lambda: d.VonMises(0.0, 2.0), stats.vonmises_line(2.0)),
}
families = pytest.mark.parametrize(("make", "truth"), FAMILIES.values(), ids=FAMILIES)


@families
def test_matches_scipy(make, truth):
    x = np.array([-3, -0.5, 0, 1e-3, 0.25, 0.75, 1, 2.5, 3, np.nan], "f4")
    p = np.array([0, 1e-3, 0.3, 0.5, 0.9, 1 - 2**-10, 1, -0.1, np.nan], "f4")

    @jax.jit
    def everything(d):
        at_x = d.log_prob(x), d.cdf(x), d.log_sf(x)
        return *at_x, d.quantile(p), d.mean(), d.variance(), d.entropy(), d.mode()

    with np.errstate(all="ignore"):
        expected = [getattr(truth, name)(x.astype(float)) for name in ("logpdf", "cdf", "logsf")]
    peak = optimize.minimize_scalar(
        lambda x: -truth.logpdf(x), bounds=truth.ppf([0.01, 0.99]), options={"xatol": 1e-9}
    )
    expected += [truth.ppf(p.astype(float)), truth.mean(), truth.var(), truth.entropy(), peak.x]
    for got, wanted in zip(everything(make()), expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-5, atol=2e-7)


def test_dirichlet_matches_scipy():
    a, x = np.array([0.5, 2.0, 30.0]), np.array([[0.25, 0.125, 0.625], [2**-20, 0.5 - 2**-20, 0.5]])
    model, truth = d.Dirichlet(a), stats.dirichlet(a)
    got = jax.jit(lambda m: (m.log_prob(x), m.mean(), m.variance(), m.entropy()))(model)
    expected = truth.logpdf(x.T), truth.mean(), truth.var(), truth.entropy()
    assert_allclose(np.hstack(got), np.hstack(expected), rtol=1e-5)
    assert_allclose(d.Dirichlet([2.0, 3.0, 6.0]).mode(), [1 / 8, 2 / 8, 5 / 8])


SHAPES = np.array([0.05, 0.7, 1.0, 6.0, 3e3, 1e6], "f4")
BY_SHAPE = {
    "Gamma": (lambda a: d.Gamma(a, 1e-20), lambda a: stats.gamma(a, scale=1e20)),
    "Beta": (lambda a: d.Beta(2 * a + 0.1, a + 0.5), lambda a: stats.beta(2 * a + 0.1, a + 0.5)),
    "VonMises": (lambda a: d.VonMises(0.0, a), stats.vonmises),
    "Weibull": (lambda a: d.Weibull(a**0.5), lambda a: stats.weibull_min(a**0.5)),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "truth"), BY_SHAPE.values(), ids=BY_SHAPE)
def test_draws_and_their_gradients_at_any_shape(make, truth):
    """A reparameterised draw moves with a parameter as the quantile at its level does."""
    run = jax.jit(lambda a: jax.jvp(lambda a: make(a).sample(KEY, 4000), (a,), (a,)))
    x, slope = np.array(run(SHAPES), float)
    a = SHAPES.astype(float)
    levels = truth(a).cdf(x)
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
    middle, h = np.abs(levels - 0.5) < 0.45, 1e-5
    expected = (truth(a * (1 - h)).cdf(x) - truth(a * (1 + h)).cdf(x)) / (2 * h * truth(a).pdf(x))
    error, expected = np.where(middle, slope - expected, 0), np.where(middle, expected, 0)
    slack = 2e-3 * (np.abs(expected) + np.median(np.abs(expected), 0))
    if isinstance(make(1.0), d.Beta):  # It has two sources of noise, so this holds on average.
        error, slack = (error * levels).mean(0), slack.mean(0) + 4 * stats.sem(error * levels)
    assert (np.abs(error) < slack).all()


# The class, SciPy's family and what its fit holds fixed, and several distributions of the data.
FITS = {
    "LogNormal": (stats.lognorm, {"floc": 0}, [(0.5, 0, 1e-9), (3, 0, 1e9), (1e-3, 0, 50)]),
    "Gamma": (stats.gamma, {"floc": 0}, [(2.5, 0, 1e-9), (0.15, 0, 1e9), (1e5, 0, 1)]),
    "Beta": (stats.beta, {"floc": 0, "fscale": 1}, [(0.4, 0.7), (2, 1e6), (3e4, 1e4)]),
    "Weibull": (stats.weibull_min, {"floc": 0}, [(1.5, 0, 1e-9), (0.3, 0, 1e9), (300, 0, 70)]),
    "Gumbel": (stats.gumbel_r, {}, [(-200, 1), (1e9, 1e7), (0, 1e-9)]),
    "Cauchy": (stats.cauchy, {}, [(-200, 1), (1e9, 1e7), (0, 1e-9)]),
    "JohnsonSU": (stats.johnsonsu, {}, [(1, 1.5, -200, 1), (-1, 0.5, 0, 1e9), (0, 2, 0, 1e-9)]),
    "VonMises": (stats.vonmises, {"fscale": 1}, [(0.3, 1), (5, 3.1), (1e5, -2)]),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")
@pytest.mark.parametrize("name", FITS)
def test_fit_reaches_scipys_maximum_in_any_units(name):
    family, fixed, sources = FITS[name]
    for source in sources:
        x = family(*source).rvs(500, np.random.default_rng(0)).astype("f4").astype(float)
        result = d.fit(KEY, getattr(d, name)(), x)
        # SciPy is started at the truth too, as from its own start it can stop short.
        start = dict(zip(("loc", "scale"), source[family.numargs :], strict=False))
        start = {} if "floc" in fixed else start
        found = family.fit(x, **fixed), family.fit(x, *source[: family.numargs], **start, **fixed)
        best = max(family.logpdf(x, *parameters).sum() for parameters in found)
        with jax.enable_x64(True):
            assert result.model.log_prob(x).sum() > best - 2e-3, source
        assert result.converged


@pytest.mark.slow
@pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")
@pytest.mark.parametrize("source", [[0.2, 1.0, 4.0], [3e3, 50.0, 1e4]])
def test_a_dirichlet_fit_solves_the_likelihood_equations(source):
    x = np.random.default_rng(0).dirichlet(source, 500)
    a = np.asarray(d.fit(KEY, d.Dirichlet(np.ones(3)), x).model.concentration, float)

    def score(log_a):
        return special.digamma(np.exp(log_a)) - special.digamma(np.exp(log_a).sum()) - logs

    logs = np.log(x).mean(0)
    assert_allclose(a, np.exp(optimize.fsolve(score, np.log(source))), rtol=2e-3)
