"""`plot.qq` and `plot.density` of `Censored` data, and the estimate behind them."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import distributions as d
from distributions import Censored, plot
from distributions.stats.survival import turnbull

TRUTH = stats.weibull_min(1.5, 0, 10)


def censored(kind, scale=1.0):
    rng = np.random.default_rng(0)
    lives, limit = scale * TRUTH.rvs(6000, random_state=rng), rng.uniform(0, 30, 6000)
    if kind == "right":
        return Censored.right(np.minimum(lives, limit), lives > limit)
    if kind == "left":
        return Censored.left(np.maximum(lives, 4), lives < 4)
    if kind == "visits":
        low = lives - (lives - limit.round()) % 3
        return Censored(low.round(), low.round() + 3)
    entry = 3 + limit / 3
    lives, entry = lives[lives > entry], entry[lives > entry]
    return Censored.right(np.minimum(lives, entry + 9), lives > entry + 9, entry=entry)


def test_with_ties_and_entry_the_estimate_is_kaplan_and_meiers():
    rng = np.random.default_rng(0)
    entry = rng.integers(-3, 6, 300).clip(0) + 0.5
    times, events = np.ceil(entry + rng.exponential(4, 300)), rng.random(300) < 0.7
    found = turnbull(times, np.where(events, times, np.inf), entry)
    expected = SurvfuncRight(times, events, entry=entry)
    assert_allclose(found.ends, expected.surv_times)
    assert_allclose(1 - np.cumsum(found.masses), expected.surv_prob, atol=1e-9)


@pytest.mark.parametrize("kind", ["right", "left", "visits", "entry"])
def test_the_true_model_lies_on_the_diagonal_and_on_the_bars(kind):
    data, model = censored(kind), d.Weibull(1.5, 10.0)
    expected, observed = plot.qq(model, data).lines[0].get_data()
    assert np.ptp(TRUTH.cdf(observed)) > 0.7
    assert_allclose(TRUTH.cdf(expected), TRUTH.cdf(observed), atol=0.03)
    heights, edges, _ = plot.density(model, data).patches[0].get_data()
    assert len(heights) > 8
    assert_allclose(
        np.cumsum(heights * np.diff(edges)), TRUTH.cdf(edges[1:]) - TRUTH.cdf(edges[0]), atol=0.03
    )


@pytest.mark.slow
def test_z_scores_of_censored_rows_show_a_group_that_is_off():
    group = np.arange(6000) % 2
    data = censored("right", 1.0 + group)
    model = d.Conditional(jax.random.key(0), d.Weibull(1.5, 10.0), 1)
    lines = plot.qq(model, data, condition=group, by=0).lines
    at_median = [np.interp(0, *line.get_data()) for line in lines[:2]]
    assert_allclose(at_median, [0, stats.norm.ppf(TRUTH.cdf(2 * TRUTH.median()))], atol=0.08)
    pooled = plot.qq(model, data, condition=group).lines[0].get_data()
    assert at_median[0] + 0.2 < np.interp(0, *pooled) < at_median[1] - 0.2


def test_rows_that_are_all_censored_are_refused():
    with pytest.raises(ValueError, match="nothing to draw"):
        plot.qq(d.Normal(), Censored.right([1, 2], True))
