"""Draws that a held-out score cannot judge: the rarest, and those beyond the conditions seen."""

import jax
import numpy as np
import pytest
from scipy import stats

from bijectors import constraints
from distributions import autoregressive_flow, coupling_flow, fit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("far draws")]
ROWS, DRAWS = 500, 20_000


def regression(seed, mean, noise):
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    condition = np.exp(1.5 * rng.normal(size=(ROWS, 1)))
    y = mean(condition) + noise * rng.normal(size=condition.shape)
    flow = autoregressive_flow(key, 1, condition_features=1)
    return fit(key, flow, y, condition=condition, progress=False).model, condition


@pytest.mark.parametrize("sign", [1, -1])
def test_a_power_law_on_a_half_line_keeps_its_far_quantile(sign):
    support = constraints.positive if sign > 0 else constraints.less_than(0.0)
    for seed in range(3):
        key, y = jax.random.key(seed), 1 + np.random.default_rng(seed).pareto(3, (ROWS, 2))
        model = fit(key, coupling_flow(key, 2, support=support), sign * y, progress=False).model
        found = np.quantile(sign * model.sample(key, DRAWS), 0.999)
        assert 0.4 < found / stats.pareto.ppf(0.999, 3) < 2.5


def test_a_gamma_on_few_rows_keeps_its_mean():
    for seed in range(8):
        key, y = jax.random.key(seed), np.random.default_rng(seed).gamma(0.5, size=(80, 2))
        flow = coupling_flow(key, 2, support=constraints.positive)
        draws = fit(key, flow, y, progress=False).model.sample(key, DRAWS)
        assert 0.25 < draws.mean() < 1.0


def test_the_skew_that_a_curve_leaves_throws_no_draw():
    for seed in range(5):
        model, condition = regression(seed, np.log1p, 0.1)
        draws = model.sample(jax.random.key(1), DRAWS // ROWS, condition=condition)
        assert np.std(draws - np.log1p(condition)) < 0.2


def test_a_logarithm_goes_on_under_the_least_condition():
    for seed in range(6):
        model, condition = regression(seed, lambda c: 2 * np.log(c), 0.3)
        small = condition.min(0) / 10
        draws = model.sample(jax.random.key(1), DRAWS, condition=small)
        assert np.median(draws) == pytest.approx(2 * np.log(small[0]), abs=0.3)
