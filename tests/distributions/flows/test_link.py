"""A support must not bend a relation that is linear in the data, nor straighten one that is not."""

import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bijectors import constraints
from distributions import autoregressive_flow, coupling_flow, fit
from distributions.flows.link import Link
from distributions.flows.parts import onto_support

KEY, NEW = jax.random.key(0), 1000
WALLS = [(0.0, np.inf), (-np.inf, 7.0), (0.0, 7.0), (-3.0, 100.0)]
SOFTNESS, POINT, VALUE, SLOPE = 0.5, 1.0, 4.0, 2.0


def link(low, high, softness=SOFTNESS):
    (curved,), _ = onto_support("test", constraints.interval(low, high), 1)
    return Link(curved, softness, POINT, VALUE, SLOPE)


@pytest.mark.parametrize(("low", "high"), WALLS)
def test_the_tangent_is_clipped_as_the_integral_of_two_sigmoids(low, high):
    def slope(t):
        return 1 / (1 + mpmath.exp((low - t) / SOFTNESS)) - 1 / (
            1 + mpmath.exp((high - t) / SOFTNESS)
        )

    x = np.array([-3.0, -1.0, 0.3, 2.5, 3.5] + [-15.0] * (low == 0))
    lines = VALUE + SLOPE * (x - POINT)
    with mpmath.workdps(60):
        if low > -np.inf:
            y = [low + mpmath.quad(slope, [-np.inf, t - 5, t]) for t in lines]
        else:
            y = [high - mpmath.quad(slope, [t, high, np.inf]) for t in lines]
        log_det = np.float64([mpmath.log(SLOPE * slope(mpmath.mpf(t))) for t in lines])
    value, log_slope = np.float64(link(low, high).forward_and_log_det(x))
    assert_allclose([value, np.exp(log_slope)], [np.float64(y), np.exp(log_det)], rtol=2e-5)
    with jax.enable_x64(True):
        found = link(low, high).inverse_and_log_det(np.float64(y))
        assert_allclose(found, [x, -log_det], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("low", "high"), WALLS)
def test_far_draws_stay_inside_with_finite_gradients(low, high):
    mixed = link(low, high, np.array([SOFTNESS, 0.0]))
    x = np.array([[-1e6, -1.0], [1e6, 1.0]], np.float32)
    y = mixed.forward(x)
    assert ((low < y) & (y < high)).all()
    assert_allclose(y[:, 1], mixed.curved.forward(x[:, 1]), rtol=1e-6)
    slopes = jax.grad(lambda f, x: sum(f.forward_and_log_det(x)).sum(), (0, 1))(mixed, x)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(slopes))
    assert np.isfinite(mixed.inverse_and_log_det(y)).all()


def loss(flow, y, truth, rows, condition=None):
    """The mean nats that new rows lose against the truth."""
    old, new = (None, None) if condition is None else np.split(condition, [rows])
    model = fit(KEY, flow, y[:rows], condition=old, progress=False).model
    return np.mean(truth[rows:] - model.log_prob(y[rows:], condition=new))


@pytest.mark.slow
@pytest.mark.parametrize(("low", "high"), [(0.0, np.inf), (0.0, 100.0), (-np.inf, 100.0)])
def test_a_narrow_linear_relation_survives_a_support(low, high):
    rng = np.random.default_rng(0)
    condition = rng.normal(size=(60 + NEW, 1))
    truth = stats.norm(50 + 10 * condition, 0.1)
    y = truth.rvs(random_state=rng)
    flow = coupling_flow(KEY, 1, condition_features=1, support=constraints.interval(low, high))
    assert loss(flow, y, truth.logpdf(y)[:, 0], 60, condition) < 0.3


@pytest.mark.slow
def test_a_rare_level_next_to_the_wall_keeps_its_noise():
    rng = np.random.default_rng(2)
    level = np.concatenate([rng.integers(2, size=296), np.full(4 + NEW, 2)])
    truth = stats.norm(np.array([100.0, 130.0, 1.0])[level, None], 0.2)
    y = truth.rvs(random_state=rng)
    flow = coupling_flow(KEY, 1, condition_features=3, support=constraints.positive)
    assert loss(flow, y, truth.logpdf(y)[:, 0], 300, np.eye(3)[level]) < 0.5


@pytest.mark.slow
def test_each_column_gets_its_own_link():
    rng = np.random.default_rng(0)
    condition = rng.normal(size=(100 + NEW, 1))
    truths = stats.norm(50 + 10 * condition, 0.1), stats.lognorm(0.01, scale=np.exp(condition))
    y = [truth.rvs(random_state=rng) for truth in truths]
    score = (truths[0].logpdf(y[0]) + truths[1].logpdf(y[1]))[:, 0]
    flow = coupling_flow(KEY, 2, condition_features=1, support=constraints.positive)
    assert loss(flow, np.hstack(y), score, 100, condition) < 0.3


@pytest.mark.slow
def test_a_narrow_relation_between_positive_columns_survives():
    rng = np.random.default_rng(0)
    first, step = rng.normal(50, 10, 100 + NEW), rng.normal(100, 0.1, 100 + NEW)
    score = stats.norm(50, 10).logpdf(first) + stats.norm(100, 0.1).logpdf(step)
    flow = autoregressive_flow(KEY, 2, support=constraints.positive)
    assert loss(flow, np.column_stack([first, first + step]), score, 100) < 0.3
