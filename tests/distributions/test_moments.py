"""Moments, entropies and modes that have no formula here, against ones that SciPy knows."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bijectors as b
import distributions as d

pytestmark = pytest.mark.slow
inf, nan = np.inf, np.nan


def test_a_log_normal_in_any_units():
    loc, scale = np.array([[0, 1], [-30, 0.5], [30, 1e-2], [-20, 6]], "f4").T
    model = d.Transformed(d.Normal(loc, scale), b.Exp())
    truth = stats.lognorm(scale.astype(float), scale=np.exp(loc.astype(float)))
    assert_allclose(model.mean(), truth.mean(), rtol=2e-5)
    assert_allclose(model.entropy(), truth.entropy(), rtol=1e-5)
    # Not exp(loc): a mode does not pass through the map.
    assert_allclose(model.mode(), np.exp(loc - scale.astype(float) ** 2), rtol=1e-4)


def test_moments_of_a_pareto_exist_only_below_its_index():
    index = np.array([0.5, 1.0, 1.05, 2.0, 2.1, 5.0], "f4")
    model, truth = d.Transformed(d.Exponential(index), b.Exp()), stats.pareto(index.astype(float))
    assert_allclose(model.mean(), truth.mean(), rtol=1e-4)
    assert_allclose(model.variance(), truth.var(), rtol=1e-4)


def test_two_heavy_tails_have_no_mean():
    model = d.Transformed(d.StudentT([0.5, 1.0, 1.5]), b.Affine(3.0, -2.0))
    assert_allclose(model.mean(), [nan, nan, 3], rtol=1e-4)


def test_a_tail_that_diverges_only_far_out():
    # exp(x) outgrows a Student's t only thousands of scales away.
    model = d.Transformed(d.StudentT([3.0, 30.0, 1000.0], 0.0, [1.0, 0.1, 0.1]), b.Exp())
    assert_allclose(model.mean(), inf)


def test_gradients():
    def spread(loc, scale):
        return d.Transformed(d.Normal(loc, scale), b.Exp()).stddev()

    value, (below, above) = stats.lognorm(1.5).std(), stats.lognorm([1.4999, 1.5001]).std()
    expected = value, (above - below) / 2e-4
    assert_allclose(jax.jit(jax.grad(spread, (0, 1)))(0.0, 1.5), expected, rtol=1e-4)


def test_the_mode_of_a_mixture_is_its_highest_peak():
    weights, loc, scale = [0.9, 0.09, 0.01], [0.0, 3.0, 40.0], [[1, 1, 1], [1, 0.5, 1e-3]]
    model = d.Mixture(weights, d.Normal(loc, scale))
    peak = optimize.minimize_scalar(lambda x: -stats.norm.pdf(x, loc) @ weights, bounds=(-1, 1))
    assert_allclose(model.mode(), [peak.x, 40], atol=2e-5)
