"""Densities, tails and quantiles far out and at huge and tiny shapes, against mpmath.

Errors are in units of what rounding the point and the result alone would cause.
"""

import jax
import numpy as np
import pytest
from mpmath import mp
from scipy import stats

import distributions as d
from tests.distributions.families import truth

LIMIT = 16
SHAPES = (1e-6, 0.02, 0.7, 1.0, 3.5, 80.0, 1e4, 1e6)
EXTREMES = [(0.0, 3.0, shape) for shape in (-2.0, -0.3, -1e-6, 0.0, 1e-30, 1e-3, 0.4, 5.0)]
EXTREMES += [(0.0, 1e-20, 1.5), (0.0, 1e20, -0.1), (1e3, 7.0, 0.1)]
LEVELS = np.array([1e-200, 1e-35, 1e-12, 1e-4, 0.03, 0.3, 0.48])

# The class, the truth, SciPy's version (which only chooses the points), and sets of parameters.
FAMILIES = {
    "Gamma": (
        d.Gamma,
        truth.gamma,
        lambda a, rate: stats.gamma(a, scale=1 / rate),
        [(a, 1.0) for a in SHAPES] + [(2.5, 1e-20), (0.3, 1e20)],
    ),
    "Beta": (
        d.Beta,
        truth.beta,
        stats.beta,
        [*zip(SHAPES, SHAPES, strict=True), *zip(SHAPES, SHAPES[::-1], strict=True), (2.0, 1e6)],
    ),
    "Weibull": (
        d.Weibull,
        truth.weibull,
        lambda k, scale: stats.weibull_min(k, scale=scale),
        [(k, 3.0) for k in SHAPES[:-1]] + [(2.0, 1e-20), (0.5, 1e20)],
    ),
    "LogNormal": (
        d.LogNormal,
        truth.log_normal,
        lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
        [(0.0, 1e-4), (0.5, 1.0), (-2.0, 30.0), (0.0, 1e4)],
    ),
    "JohnsonSU": (
        d.JohnsonSU,
        truth.johnson,
        lambda loc, scale, s, t: stats.johnsonsu(-s, 1 / t, loc, scale),
        [(0.0, 1.0, 0.0, 1e-4), (0.0, 1e-10, 0.5, 2.0), (0.0, 1e10, -1.0, 30.0)],
    ),
    "Gumbel": (d.Gumbel, truth.gumbel, stats.gumbel_r, [(0.0, 1e-20), (0.0, 3.0), (1e3, 7.0)]),
    "GeneralizedExtremeValue": (
        d.GeneralizedExtremeValue,
        truth.extreme_value,
        lambda loc, scale, shape: stats.genextreme(-shape, loc, scale),
        EXTREMES,
    ),
    "GeneralizedPareto": (
        d.GeneralizedPareto,
        truth.pareto,
        lambda loc, scale, shape: stats.genpareto(shape, loc, scale),
        EXTREMES,
    ),
    "Cauchy": (d.Cauchy, truth.cauchy, stats.cauchy, [(0.0, 1e-20), (0.0, 3.0), (1e3, 7.0)]),
    "VonMises": (
        d.VonMises,
        truth.von_mises,
        lambda loc, kappa: stats.truncnorm(
            *(np.array([-3.14, 3.14]) - loc) * kappa**0.5, loc, kappa**-0.5
        ),
        [(0.0, 1e-6), (2.5, 3.0), (-1.0, 80.0), (0.0, 1e6)],
    ),
    "Truncated": (
        lambda low, high: d.Truncated(d.Normal(), low, high),
        truth.truncated_normal,
        stats.truncnorm,
        [(6.0, 8.0), (-8.0, -6.0), (30.0, np.inf), (-1.0, 2.0), (100.0, 101.0), (1.0, 1.001)],
    ),
}


def rows_of(name, dtype):
    """Rows of a point and its parameters, from both tails and the middle."""
    *_, reference, parameter_sets = FAMILIES[name]
    info, rows = np.finfo(dtype), []
    for parameters in np.array(parameter_sets, dtype).astype(float):
        guide = reference(*parameters)
        x = np.concatenate([guide.ppf(LEVELS), guide.isf(LEVELS), [1e-30, 0.4, 1.0]])
        x = np.unique(x.astype(dtype))
        low, high = guide.support()
        x = x[(x > low) & (x < high) & (np.abs(x) > 16 * info.tiny)]
        rows += [(point, *parameters) for point in x]
    return np.array(rows, dtype)


def errors_of(name, dtype):
    make, formula, *_ = FAMILIES[name]
    rows, info = rows_of(name, dtype), np.finfo(dtype)
    with mp.workdps(60):
        exact = [formula(*map(mp.mpf, row.tolist())) for row in rows]
        log_density = np.array([float(f) for f, _, _ in exact])
        log_small = np.array([float(mp.log(min(tails))) for _, *tails in exact])
        hazard = np.array([float(mp.exp(f) / min(tails)) for f, *tails in exact])
        left = np.array([below < above for _, below, above in exact])
    small, x = np.exp(log_small), rows[:, 0].astype(float)
    p = np.where(left, small, 1 - small).astype(dtype)

    @jax.jit
    def run(x, p, *parameters):
        model = make(*parameters)
        methods = model.log_prob, model.log_cdf, model.log_sf, model.cdf, model.sf
        return *(method(x) for method in methods), model.quantile(p)

    with jax.enable_x64(dtype is np.float64):
        got = np.array(run(rows[:, 0], p, *rows.T[1:]), float)
    # The ends of a circle or of a truncation are rounded too.
    size = np.abs(x) + (np.pi if name == "VonMises" else 0)
    unit = info.eps * (1 + np.abs(log_small) + size * hazard)
    errors = {"log_prob": (got[0] - log_density) / (unit + info.eps * np.abs(log_density))}
    for side, log, plain, is_small in (("cdf", *got[1:4:2], left), ("sf", *got[2:5:2], ~left)):
        mass = np.where(is_small, small, 1 - small)
        errors[side] = (plain - mass) / (small * unit + info.eps * mass + info.tiny)
        far, near = (log - log_small) / unit, (log - np.log1p(-small)) / (small * unit + info.tiny)
        errors[f"log_{side}"] = np.where(is_small, far, near)
    resolved = np.where(left, small > 16 * info.tiny, small > 1e-5)
    slack = (unit + np.where(left, 0, info.eps / small)) / hazard
    errors["quantile"] = np.where(resolved, (got[5] - x) / slack, 0)
    return rows[log_small > -1e30], {k: v[log_small > -1e30] for k, v in errors.items()}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FAMILIES)
def test_far_tails(name, dtype):
    with np.errstate(all="ignore"):
        rows, errors = errors_of(name, dtype)
    assert len(rows) > 30
    beyond = [
        (method, rows[i].tolist(), float(error[i]))
        for method, error in errors.items()
        for i in np.flatnonzero(~(np.abs(error) <= LIMIT))
    ]
    assert not beyond, "\n".join(map(str, beyond))
