"""The linear path as it is estimated on the host, and the calibration check."""

import jax
import numpy as np
import pytest
from scipy import signal, stats
from statsmodels import datasets
from statsmodels.tsa.arima.model import ARIMA

from bijectors.parameters import values_of, with_values
from distributions import TimeSeriesFlow
from distributions.fitting.plan import in_float64
from distributions.series.calibration import complaints
from distributions.series.equation import Equation
from distributions.stats.summary import DataSummary

WEEK = np.array([0, 2, 4, 6, 12, 20, -10.0])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def ar(*shape, weight=0.7, seed=0):
    return signal.lfilter([1], [1, -weight], noise(*shape, seed=seed))


def estimated(series, covariates=None, lags=8):
    series = np.atleast_2d(series)
    covariates = np.zeros((*series.shape, 0)) if covariates is None else covariates[None]
    equation = Equation(series, np.zeros(series.shape), covariates, np.ones(series.shape), lags)
    equation.finish([])
    return equation.fields(lags)


def started(series, condition=None, **options):
    """A flow with its linear path set, and its network untrained."""
    given = None if condition is None else condition.shape[-1]
    flow = TimeSeriesFlow(
        jax.random.key(0), series.shape[-1], hidden_size=2, condition_features=given, **options
    )
    summary = DataSummary(series, np.ones(series.shape[:-1]), condition)
    return with_values(flow, values_of(in_float64(flow)._start(summary)))


@pytest.mark.parametrize("share", [0.0, 0.3])
def test_a_regression_with_gaps_has_the_estimates_of_statsmodels(share):
    flag = 1.0 * (noise(800, 1, seed=1) > 1.3)
    series = 50 + 30 * flag[:, 0] + signal.lfilter([2], [1, -0.5, -0.3], noise(800))
    series[np.random.default_rng(2).random(800) < share] = np.nan
    _, effect, *weights, variance = ARIMA(series, flag, (2, 0, 0)).fit().params
    path = estimated(series, flag, lags=2)
    np.testing.assert_allclose(path["weights"][0], weights, atol=0.06)
    np.testing.assert_allclose(path["effects"].ravel(), [effect, 0], atol=0.25)
    assert path["scale"] == pytest.approx(variance**0.5, rel=0.05)


def test_a_rare_effect_is_no_glitch():
    flag = 1.0 * np.isin(np.arange(600), [100, 420])[:, None]
    path = estimated(np.resize(WEEK, 600) + 200 * flag[:, 0] + ar(600), flag)
    np.testing.assert_allclose(path["effects"].ravel(), [200, 0], atol=2)


def test_an_effect_that_lasts_is_found():
    push = noise(600, 1, seed=1)
    path = estimated(signal.lfilter([1], [1, -0.8], push[:, 0] + 0.3 * noise(600)), push)
    np.testing.assert_allclose(path["effects"].ravel(), [0, 1], atol=0.06)


@pytest.mark.parametrize(
    ("where", "value"), [(0, -999), (7, 1e5), (300, 50), (599, -999), (slice(300, 303), -999)]
)
def test_glitches_leave_the_estimates_alone(where, value):
    series = np.resize(WEEK, 600) + ar(600)
    series[where] = value
    path = estimated(series)
    assert path["period"] == 7
    assert path["weights"].sum() == pytest.approx(0.7, abs=0.08)
    assert path["scale"] == pytest.approx(1, rel=0.07)


@pytest.mark.parametrize("weeks", [5, 10])
def test_a_week_of_hours_is_found(weeks):
    assert estimated(np.tile(3 * noise(168, seed=1), weeks) + ar(168 * weeks))["period"] == 168


def test_a_year_of_days_is_found_beside_the_week():
    days = np.arange(1100)
    path = estimated(np.resize(WEEK, 1100) + 15 * np.sin(2 * np.pi * days / 365.25) + ar(1100))
    assert path["period"] == 7
    assert 2 * np.pi / path["frequencies"][0] == pytest.approx(365.25, rel=0.02)


@pytest.mark.parametrize("weight", [0.0, 0.9, 1.0])
def test_no_season_is_found_in_noise(weight):
    for seed in range(3):
        path = estimated(ar(300, weight=weight, seed=seed))
        assert (path["period"], path["frequencies"].any()) == (1, False)


def test_real_gdp_keeps_its_trend():
    path = estimated(np.log(datasets.macrodata.load_pandas().data.realgdp.to_numpy()))
    assert path["weights"].sum() == pytest.approx(1, abs=0.005)


def test_a_walk_drives_another_feature_beside_repeated_covariates():
    walk, flag = (0.2 + noise(1000)).cumsum(), noise(1000, seed=1) > 0
    follower = 2 * np.roll(walk, 1) + 3 * flag + noise(1000, seed=2)
    series, covariates = np.column_stack([walk, follower]), np.column_stack([flag, ~flag])
    recurrent, _, units = started(series[1:], 1.0 * covariates[1:], lags=1).bijector.bijectors
    path, scale = values_of(recurrent.linear_path), np.asarray(units.scale)
    weights = path["weights"][..., 0] * scale[:, None] / scale
    np.testing.assert_allclose(weights, [[1, 0], [2, 0]], atol=0.1)
    np.testing.assert_allclose(path["effects"].sum(1) @ [1, -1] * scale, [0, 3], atol=0.25)


@pytest.mark.parametrize("length", [2, 3, 5, 12, 20])
def test_a_series_shorter_than_its_lags_still_gets_a_path(length):
    path = values_of(started(noise(length, 2).cumsum(0))._recurrent.linear_path)
    assert all(np.isfinite(value).all() for value in path.values())
    assert np.abs(path["weights"]).max() < 10


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [stats.poisson(0.3, loc=1), stats.poisson(12), stats.expon(1, 6)])
def test_a_series_that_is_mostly_zero_keeps_its_zeros_and_its_mean(sizes):
    series = (noise(1000) > 1) * sizes.rvs(1000, random_state=1).astype(float)
    flow = started(series[:, None], length=50, lags=2)
    draws = np.asarray(flow.sample(jax.random.key(1), 400))
    assert np.mean(draws.round() == 0) == pytest.approx(np.mean(series == 0), abs=0.025)
    assert draws.mean() == pytest.approx(series.mean(), rel=0.2)
    assert draws.round().min() == 0


def test_calibration_faults_are_told_from_chance():
    scored = np.ones((1, 300, 2), bool)
    assert not any(complaints(noise(1, 300, 2, seed=seed), scored) for seed in range(50))
    z, season, scored = noise(1, 300, 1), np.resize(noise(52, seed=1), (1, 300, 1)), scored[..., :1]
    assert "90% band" in complaints(2 * z, scored)[0]
    assert "above its median" in complaints(z + 0.8, scored)[0]
    assert "errors 52 steps apart" in complaints((z + season) / 2**0.5, scored)[0]
    assert not complaints(z[:, :5] + 0.8, scored[:, :5])
