"""Least squares, normal scores and the calibration check, which run on the host."""

import jax
import numpy as np
import pytest
from scipy import signal, stats

from bijectors.parameters import values_of, with_values
from distributions import TimeSeriesFlow
from distributions.fitting.plan import in_float64
from distributions.series.calibration import complaints
from distributions.series.least_squares import least_squares
from distributions.stats.summary import DataSummary


def regress(series, lags=4, covariates=None, weights=None):
    series = series.reshape(1, len(series), -1)
    covariates = series[..., :0] if covariates is None else covariates[None]
    weights = np.ones(series.shape[:2]) if weights is None else weights[None]
    return least_squares(series, covariates, weights, lags)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_each_opening_step_has_the_yule_walker_regression_of_its_order():
    path = regress(signal.lfilter([1], [1, -0.5, -0.3], noise(20_000)))
    correlation = 0.5 / (1 - 0.3)
    true = [[0, 0, 0, 0, 0], [0, correlation, 0, 0, 0], *[[0, 0.5, 0.3, 0, 0]] * 3]
    np.testing.assert_allclose(path["weights"][:, 0], true, atol=0.03)
    variance = 1 / (1 - 0.5 * correlation - 0.3 * (0.5 * correlation + 0.3))
    true = np.sqrt([variance, variance * (1 - correlation**2), 1, 1, 1])
    np.testing.assert_allclose(path["scale"].ravel(), true, rtol=0.03)
    assert not path["wanders"]


def test_a_walk_drives_another_feature_beside_repeated_covariates():
    walk, flag = (0.2 + noise(3000)).cumsum(), noise(3000, seed=1) > 0
    follower = 2 * np.roll(walk, 1) + 3 * flag + noise(3000, seed=2)
    covariates = np.column_stack([flag, ~flag]).astype(float)
    path = regress(np.column_stack([walk, follower])[1:], 1, covariates[1:])
    weights = path["weights"][-1]
    np.testing.assert_allclose(weights[:, 3:], [[1, 0], [2, 0]], atol=0.07)
    np.testing.assert_allclose(weights[:, 1] - weights[:, 2], [0, 3], atol=0.15)
    assert path["wanders"].all()


def test_steps_without_weight_and_outliers_do_not_bend_the_line():
    series, weights = noise(1000).cumsum(), np.ones(1000)
    series[300:310], weights[300:310] = 1e3, 0
    path = regress(series, weights=weights)
    np.testing.assert_allclose(path["weights"][-1, 0, 1:], [1, 0, 0, 0], atol=0.07)
    assert path["scale"][-1].item() == pytest.approx(1, rel=0.07)
    assert not path["weights"][0, 0, 1:].any()
    series[300:310], series[600] = series[299], 40 + series[600]
    assert regress(series)["weights"][-1, 0, 1] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("length", [2, 3, 5, 12])
def test_a_series_shorter_than_its_lags_still_gets_a_path(length):
    path = regress(noise(length, 2).cumsum(0), lags=25)
    assert all(np.isfinite(value).all() for value in path.values())
    assert np.abs(path["weights"]).max() < 10


@pytest.mark.parametrize("sizes", [stats.poisson(0.3, loc=1), stats.poisson(12), stats.expon(1, 6)])
def test_a_series_that_is_mostly_zero_keeps_its_zeros_and_its_mean(sizes):
    series = (noise(1000) > 1) * sizes.rvs(1000, random_state=1).astype(float)
    flow = TimeSeriesFlow(jax.random.key(0), 1, length=50, hidden_size=2, lags=2)
    flow = with_values(
        flow, values_of(in_float64(flow)._start(DataSummary(series[:, None], np.ones(1000))))
    )
    draws = np.asarray(flow.sample(jax.random.key(1), 400))
    assert np.mean(draws.round() == 0) == pytest.approx(np.mean(series == 0), abs=0.025)
    assert draws.mean() == pytest.approx(series.mean(), rel=0.2)
    assert draws.round().min() == 0


def test_calibration_faults_are_told_from_chance():
    scored = np.ones((1, 300), bool)
    assert not any(complaints(noise(1, 300, 2, seed=seed), scored, 25) for seed in range(50))
    z, season = noise(1, 300, 1), np.resize(noise(52, seed=1), (1, 300, 1))
    assert "90% band" in complaints(2 * z, scored, 25)[0]
    assert "above its median" in complaints(z + 0.8, scored, 25)[0]
    assert "Pass lags=53" in complaints((z + season) / 2**0.5, scored, 25)[0]
    assert not complaints(np.where(scored[..., None], z, 9)[:, :5] + 0.8, scored[:, :5], 25)
