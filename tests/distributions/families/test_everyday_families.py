"""The families beyond the location-scale ones, at ordinary parameters, against SciPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import distributions as d

KEY = jax.random.key(0)
FAMILIES = {
    "LogNormal": (lambda: d.LogNormal(0.5, 0.75), stats.lognorm(0.75, scale=np.exp(0.5))),
    "Gamma": (lambda: d.Gamma(2.5, 2.0), stats.gamma(2.5, scale=0.5)),
    "Beta": (lambda: d.Beta(2.5, 1.5), stats.beta(2.5, 1.5)),
    "Weibull": (lambda: d.Weibull(1.5, 2.0), stats.weibull_min(1.5, scale=2)),
    "Gumbel": (lambda: d.Gumbel(1.0, 2.0), stats.gumbel_r(1, 2)),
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
