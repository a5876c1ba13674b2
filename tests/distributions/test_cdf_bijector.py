"""`CDF` meets the accuracy standard, with the allowance that `NormalCDF` has."""

import jax
import numpy as np
import pytest
from mpmath import mp

import distributions as d
from tests.accuracy import formulas, jets, measure
from tests.accuracy.formulas import POSITIVE, REAL, UNIT, Family
from tests.accuracy.jets import exp, log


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
    failures = measure.failures(found, 8)
    assert not failures, "\n".join(map(str, failures))
