"""What the filter forecasts, against the truth of simulations. The network is left untrained."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bijectors.parameters import with_values
from distributions import TimeSeriesFlow
from tests.distributions.time_series.test_time_series_start import WEEK, ar, noise, started

KEY = jax.random.key(0)
STEPS = 14

pytestmark = pytest.mark.slow


def predicted(series):
    return started(series[:, None], lags=8).predict(KEY, series, STEPS)[..., 0]


def test_scores_across_gaps_are_those_of_the_joint_normal():
    """An AR(2) about a level that is itself random, with every other term at 0."""
    size, (a, b) = 40, (1.2, -0.5)
    response = np.linalg.inv(np.eye(600) - a * np.eye(600, k=-1) - b * np.eye(600, k=-2))
    covariance = (response @ response.T)[-size:, -size:] + 4
    flow = TimeSeriesFlow(KEY, 1, hidden_size=2, lags=2)
    state = np.zeros_like(flow._recurrent.linear_path.covariance[0])
    state[:2, :2], state[2, :2], state[:2, 2] = covariance[:2, :2], 4 * 0.3, 4 * 0.3
    state[2, 2], prefix = 4 * 0.3**2, "bijector.bijectors.0.linear_path."
    flow = with_values(flow, {prefix + "weights": [a, b], prefix + "covariance": state})
    series, seen = np.linalg.cholesky(covariance) @ noise(size), noise(size, seed=1) > -0.3
    seen[:3], seen[20:29] = False, False
    scores = np.asarray(flow.step_log_prob(np.where(seen, series, np.nan)))
    truth = stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(series[seen])
    assert scores.sum() == pytest.approx(truth, abs=2e-3)
    assert not scores[~seen].any()


@pytest.mark.parametrize("where", [0, 100, 697])
def test_a_glitch_in_the_history_leaves_the_bands_alone(where):
    series = np.resize(WEEK, 700) + ar(700)
    clean, series[where] = predicted(series), -999
    np.testing.assert_allclose(predicted(series), clean, atol=0.2)


def test_a_jump_that_lasts_is_accepted():
    walk = ar(700, weight=1.0)
    flow, history = started(walk[:, None], lags=8), walk + 50 * (np.arange(700) >= 692)
    assert flow.predict(KEY, history, STEPS)[1, 0, 0] == pytest.approx(history[-1], abs=2)


@pytest.mark.parametrize(("jump", "age"), [(15, 14), (-4, 60), (300, 700)])
def test_a_new_level_is_learned_from_the_history(jump, age):
    series = np.resize(WEEK, 700) + ar(700, weight=0.3)
    flow = started(series[:, None], lags=8)
    bands = flow.predict(KEY, series + jump * (np.arange(700) >= 700 - age), STEPS)[..., 0]
    np.testing.assert_allclose(bands[1], jump + np.resize(WEEK, STEPS), atol=1.5)
    assert (bands[2] - bands[0]).max() < 1.3 * 3.29 * 1.05


def test_a_new_peak_joins_the_season_and_one_glitch_does_not():
    series = np.resize(WEEK, 700) + noise(700)
    flow = started(series[:, None], lags=8)
    series[[679, 686, 693, 696]] += 50
    expected = np.resize(WEEK + 50 * (np.arange(7) == 0), STEPS)
    np.testing.assert_allclose(flow.predict(KEY, series, STEPS)[1, :, 0], expected, atol=2)


def test_hours_follow_the_local_clock():
    hours = pd.date_range("2024-03-05", "2024-03-31 10:00", freq="h", tz="Europe/Berlin")
    busy = 40.0 * (hours.hour >= 8) * (hours.hour < 18)
    history = pd.Series(busy + noise(len(hours)), hours)[: 1 - STEPS]
    flow = started(history.to_numpy()[:, None], lags=8)
    median = flow.predict(KEY, history, STEPS - 1)[0.5]
    assert median.index.equals(hours[1 - STEPS :])
    np.testing.assert_allclose(median, busy[1 - STEPS :], atol=1)


def test_peaks_among_zeros_keep_their_height_and_their_spread():
    series = np.zeros(980)
    series[6::7] = np.random.default_rng(0).integers(30, 50, 140)
    bands = predicted(series)
    np.testing.assert_allclose(bands[:, 6::7].T, [[30.5, 39.5, 48.5]] * 2, atol=2.5)
    assert not np.delete(bands[1], [6, 13]).any()
    assert np.abs(np.delete(bands, [6, 13], 1)).max() <= 1


def test_a_week_of_hours_is_forecast_from_its_mean_and_not_from_last_week():
    week = 3 * noise(168, seed=1)
    errors = predicted(np.tile(week, 6) + noise(6 * 168))[1] - week[:STEPS]
    assert np.sqrt(np.mean(errors**2)) < 0.65  # Last week has 1, and the mean of six 0.41.


def test_each_series_of_a_panel_has_its_own_level_scale_and_effect():
    levels, flag = np.geomspace(1, 3e4, 20), 1.0 * (np.arange(202) % 11 == 3)
    panel = levels[:, None] * (1 + 0.05 * noise(20, 200) + 0.4 * flag[:200])
    panel[::2, :60], panel[5, :170] = np.nan, np.nan
    flow = started(panel[..., None], np.tile(flag[:200, None], (20, 1, 1)), lags=8)
    table = pd.DataFrame(panel.T, pd.date_range("2020-01-01", periods=200)).add_prefix("shop ")
    bands = flow.predict(KEY, table, 2, condition=flag)
    low, median, high = (bands.xs(x, axis=1, level=1) / levels for x in (0.05, 0.5, 0.95))
    assert list(median.columns) == list(table.columns)
    np.testing.assert_allclose(median.T, [[1, 1.4]] * 20, atol=0.05)
    np.testing.assert_allclose(high - low, 3.29 * 0.05, rtol=0.35)
