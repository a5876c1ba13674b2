"""`density_level`, against regions whose mass is known."""

import jax
import numpy as np
import pytest
from scipy import stats

import distributions as d

KEY = jax.random.key(0)


def test_a_normal_has_the_chi_squared_levels():
    scale, mass = np.array([[2.0, 0, 0], [1, 0.5, 0], [-3, 1, 1e3]]), np.array([0.1, 0.5, 0.999])
    levels = d.density_level(KEY, d.MultivariateNormal(np.ones(3), scale), mass)
    peak = -np.log(np.diag(scale)).sum() - 1.5 * np.log(2 * np.pi)
    outside = stats.chi2(3).sf(2 * (peak - np.asarray(levels)))
    np.testing.assert_allclose(outside, 1 - mass, rtol=0.3, atol=0)
    np.testing.assert_allclose(outside, 1 - mass, atol=0.01)


def test_a_batch_under_jit_has_a_level_for_each_member():
    rates = np.array([0.1, 1.0, 50.0])
    levels = jax.jit(lambda model: d.density_level(KEY, model, [0.5, 0.9]))(d.Exponential(rates))
    np.testing.assert_allclose(levels, np.log(np.outer([0.5, 0.1], rates)), atol=0.06)


@pytest.mark.parametrize("mass", [0, 1, 95, np.nan, [0.5, 1e-9]])
def test_a_mass_out_of_reach_is_refused(mass):
    with pytest.raises(ValueError, match="mass must be from"):
        d.density_level(KEY, d.Normal(), mass)
