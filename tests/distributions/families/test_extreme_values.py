"""The two extreme-value families: through a shape of 0, and fitted."""

import jax
import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import stats

import distributions as d
from bijectors import Exp
from tests.distributions.families import truth

KEY = jax.random.key(0)
GEV, GPD = d.GeneralizedExtremeValue, d.GeneralizedPareto
SHAPES = np.array([-3, -1, -0.45, -0.21, -1e-5, 0, 1e-20, 1e-3, 0.19, 0.45, 0.7, 1.5], "f4")


def moments(family, shape):
    """The mean and the variance at `loc` 0 and `scale` 1."""
    with mp.workdps(120):
        shape = mp.mpf(float(shape)) or mp.mpf("1e-40")
        first, second = (
            mp.inf
            if k * shape >= 1
            else mp.gamma(1 - k * shape)
            if family is GEV
            else 1 / (1 - k * shape)
            for k in (1, 2)
        )
        return float((first - 1) / shape), float((second - first**2) / shape**2)


@pytest.mark.parametrize("family", [GEV, GPD])
def test_moments_at_every_shape(family):
    found = jax.jit(lambda m: (m.mean(), m.variance(), m.entropy()))(family(0.0, 1.0, SHAPES))
    mean, variance = np.transpose([moments(family, shape) for shape in SHAPES])
    assert_allclose(found[0], mean, rtol=1e-5, atol=1e-6)
    assert_allclose(found[1], np.where(SHAPES < 0.5, variance, np.inf), rtol=2e-5)
    scipys = stats.genextreme(-SHAPES) if family is GEV else stats.genpareto(SHAPES)
    assert_allclose(found[2], scipys.entropy(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("family", "formula"), [(GEV, truth.extreme_value), (GPD, truth.pareto)])
def test_two_derivatives_by_the_shape_are_smooth_through_zero(family, formula):
    shapes = np.array([-1e-2, -1e-6, 0, 1e-30, 1e-4], "f4")
    slope = jax.grad(lambda shape: family(0.0, 2.0, shape).log_prob(5.0))
    found = jax.jit(jax.vmap(jax.value_and_grad(slope)))(shapes)
    with mp.workdps(60):
        for order, values in enumerate(found, 1):
            true = [
                mp.diff(lambda s: formula(mp.mpf(5), 0, 2, s)[0], float(s), order) for s in shapes
            ]
            assert_allclose(values, np.array(true, float), rtol=2e-5)


def test_a_pareto_of_shape_minus_one_is_uniform_with_both_ends():
    assert_allclose(GPD(1.0, 2.0, -1.0).prob([0.9, 1.0, 2.0, 3.0, 3.1]), [0, 0.5, 0.5, 0.5, 0])


@pytest.mark.slow
@pytest.mark.parametrize("shape", [-0.4, 0.0, 0.15, 1.2])
@pytest.mark.parametrize(("loc", "scale", "rows"), [(30, 5, 50), (-2e9, 1e7, 400), (0, 1e-9, 400)])
def test_fits_reach_scipys_maximum_in_any_units(shape, loc, scale, rows):
    rng = np.random.default_rng(rows)
    for model, family, c, fixed in [
        (GEV(shape=-2.0), stats.genextreme, -shape, {}),
        (GPD(loc), stats.genpareto, shape, {"floc": 0}),
        (GPD(), stats.genpareto, shape, {}),
    ]:
        z = family(c).rvs(rows, rng)
        x = (loc + scale * z).astype("f4").astype(float)
        z = (x - loc) / scale
        result = d.fit(KEY, model, x, freeze=["loc"] * len(fixed))
        found = family.fit(z, **fixed), family.fit(z, c, scale=1, **fixed)
        best = max(family.logpdf(z, *each).sum() for each in found) - rows * np.log(scale)
        assert result.converged
        assert result.log_likelihood > best - 2e-3
        assert_allclose(result.model.log_prob(x).sum(), result.log_likelihood, atol=0.02)
        assert not fixed or result.model.loc == np.float32(loc)


@pytest.mark.slow
def test_a_trend_in_the_maxima_and_a_wrapped_family_are_fitted():
    year = np.arange(1900, 2020)
    x = stats.genextreme(0.2, 5 + 0.01 * (year - 1900), 0.3).rvs(random_state=0)
    model = d.Transformed(d.Conditional(KEY, GEV(), 1, terms={"loc": "linear"}), Exp())
    result = d.fit(KEY, model, np.exp(x), condition=year)
    found = result.model.base.coefficients()
    assert result.converged
    assert_allclose([found["loc.slope"][0], found["shape"]], [0.01, -0.2], rtol=0.3)


@pytest.mark.slow
def test_bad_data_is_named():
    with pytest.raises(ValueError, match="row 1, outside the model's support"):
        d.fit(KEY, GPD(10.0), [11.0, 9.0, 12.0], freeze="loc")
    with pytest.warns(d.ConvergenceWarning):
        d.fit(KEY, GPD(), stats.genpareto(-1.6).rvs(200, 0), freeze="loc")
