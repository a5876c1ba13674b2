"""`CDF` meets the accuracy standard, with the allowance that `NormalCDF` has."""

import jax
import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose

import distributions as d
from tests.accuracy import formulas, jets, measure
from tests.accuracy.formulas import POSITIVE, REAL, UNIT, Family
from tests.accuracy.jets import exp, log
from tests.distributions.families import truth


def placed(cls, forward, inverse):
    """A family with a location and a scale, from the formulas of its standard member."""

    def cdf(x, loc, scale):
        p, log_slope = forward((x - loc) / scale)
        return p, log_slope - log(scale)

    def quantile(p, loc, scale):
        z, log_slope = inverse(p)
        return loc + scale * z, log_slope + log(scale)

    return family(cls, cdf, quantile, ((0, 1), (1000, 0.5), (0, 1e-6)), REAL)


def family(cls, cdf, quantile, parameters, domain):
    return Family(
        lambda *given: d.CDF(cls(*given)),
        *(cdf, quantile, parameters),
        domain=lambda *_: domain,
        codomain=lambda *_: UNIT,
        allowance=8,
    )


def weibull(x, k, scale):
    t = exp(k * log(x / scale))
    below = t.through(-mp.expm1(-t.value), *(s * exp(-t).value for s in (1, -1, 1)))
    return below, log(k * t / x) - t


def inverse_weibull(p, k, scale):
    t = -log(1 - p)
    x = scale * exp(log(t) / k)
    return x, t - log(k * t / x)


def normal(z):
    return jets.normal_cdf(z), -z * z / 2 - mp.log(2 * mp.pi) / 2


def log_normal(x, loc, scale):
    p, log_slope = normal((log(x) - loc) / scale)
    return p, log_slope - log(scale * x)


def inverse_log_normal(p, loc, scale):
    z, log_slope = formulas.probit(p)
    return exp(loc + scale * z), log_slope + log(scale) + loc + scale * z


FAMILIES = {
    "Normal": placed(d.Normal, normal, formulas.probit),
    "Logistic": placed(d.Logistic, formulas.sigmoid, formulas.logit),
    "Weibull": family(d.Weibull, weibull, inverse_weibull, ((1, 1), (0.2, 30), (3, 0.1)), POSITIVE),
    "LogNormal": family(d.LogNormal, log_normal, inverse_log_normal, ((0, 1), (3, 9)), POSITIVE),
}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("direction", ["forward", "inverse"])
@pytest.mark.parametrize("name", FAMILIES)
def test_accuracy(name, direction, dtype, monkeypatch):
    monkeypatch.setitem(formulas.FAMILIES, f"CDF of {name}", FAMILIES[name])
    sampled = measure.samples(f"CDF of {name}", direction, dtype, 0, 32)
    modes = ("reverse", "forward over reverse") if dtype is np.float32 else ("reverse",)
    with jax.enable_x64(dtype is np.float64):
        found = measure.checks(measure.methods(FAMILIES[name].build, direction), sampled, modes)
    assert len(found) > 100
    # Where the result underflows, so do its derivatives by the parameters.
    values = (check for check in found if check.quantity == (0, ()))
    lost = {(c.x, c.parameters) for c in values if 0 <= c.true < 2 * np.finfo(dtype).tiny}
    failures = [
        check
        for check in measure.failures(found, 8)
        if check.quantity[0] or not any(check.quantity[1]) or check[3:5] not in lost
    ]
    assert not failures, "\n".join(map(str, failures))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "formula", "point"),
    [
        (lambda: d.Gamma(2**-6, 4.0), lambda x: truth.gamma(x, mp.mpf(2) ** -6, 4), mp.exp),
        (
            lambda: d.Beta(2.0, 2**-6),
            lambda x: truth.beta(x, mp.mpf(2), mp.mpf(2) ** -6),
            lambda t: -mp.expm1(-mp.exp(-t)),
        ),
    ],
    ids=["Gamma", "Beta"],
)
def test_the_log_det_outlives_a_quantile_that_rounds_onto_a_bound(model, formula, point):
    logs = [-300, -60, -5, -2] if point is mp.exp else [-5, -4, -1, 3]
    with mp.workdps(200):
        x = [point(t) for t in logs]
        log_prob, p, _ = np.array([formula(value) for value in x], float).T
    got, log_det = d.CDF(model()).inverse_and_log_det(p)
    assert_allclose(got, np.array(x, float), rtol=1e-4, atol=1e-38)
    assert_allclose(log_det, -log_prob, rtol=1e-4)
