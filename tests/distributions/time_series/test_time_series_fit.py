import jax
import numpy as np
import pytest
from scipy import signal, stats

from benchmarks.forecasts import forecast_scores, load_series
from bijectors import Exp
from distributions import TimeSeriesFlow, Transformed, fit
from distributions.series.task import Series
from distributions.stats.rows import Rows

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def flow():
    return TimeSeriesFlow(KEY, 1, length=10, hidden_size=4, condition_features=1)


@pytest.mark.slow
def test_a_long_series_in_any_units_reaches_the_true_likelihood(flow):
    noise, covariate = np.random.default_rng(0).normal(size=(2, 3000, 1))
    scale = np.exp(covariate / 2)
    series = 1e6 + 1e3 * signal.lfilter([1], [1, -0.8], scale * noise + covariate, axis=0)
    covariate = 5e4 + 300 * covariate
    result = fit(KEY, flow, series[:2000], condition=covariate[:2000], progress=False)
    assert result.converged
    scores = np.asarray(result.model.step_log_prob(series, condition=covariate))
    true = stats.norm.logpdf(noise) - np.log(1e3 * scale)
    assert scores[2000:].mean() == pytest.approx(true[2000:].mean(), abs=0.03)
    # The validation loss is that of the last tenth, each step given those before it.
    assert result.validation_losses.min() == pytest.approx(-scores[1800:2000].mean(), abs=1e-3)


def fitted(series, model=None, **options):
    """Series of one length share the compiled programs."""
    model = model or TimeSeriesFlow(KEY, 1, length=24)
    return fit(KEY, model, series, progress=False, **options)


@pytest.mark.slow
def test_co2_is_forecast_as_well_as_by_an_autoregression():
    series = load_series()["co2"]
    result = fitted(series[:421])
    assert result.converged
    error, held = forecast_scores(result.model, series, 421, paths=200)
    assert error < 1.2 * 0.76  # That of statsmodels' AR(13).
    assert 0.75 < held < 0.97


@pytest.mark.slow
def test_growth_with_gaps_is_followed_under_exp():
    time, rng = np.arange(445), np.random.default_rng(0)
    trend = 10 + 0.01 * time + 0.2 * np.sin(time * np.pi / 6)
    series = np.exp(trend + rng.normal(0, 0.02, 445))
    known = (time[:421] % 100 < 50) | (time[:421] % 100 > 54)
    filled = np.interp(time[:421], time[:421][known], series[:421][known])
    result = fitted(filled, Transformed(TimeSeriesFlow(KEY, 1, length=24), Exp()), weights=known)
    assert result.converged
    paths = result.model.base.forecast(KEY, np.log(filled)[:, None], 24, 200)[..., 0]
    np.testing.assert_allclose(np.median(paths, 0), trend[421:], atol=0.04)


@pytest.mark.slow
def test_a_change_in_the_validation_steps_warns():
    series = np.random.default_rng(0).normal(0, np.where(np.arange(421) > 380, 8, 1))
    with pytest.warns(UserWarning, match="badly calibrated on the validation steps"):
        assert not fitted(series).converged


def test_a_gap_is_to_be_filled_and_not_dropped():
    with pytest.raises(ValueError, match=r"row 2.* in its place.* zero weight") as error:
        fitted([1.0, 2.0, np.nan, 4.0])
    assert "drop" not in str(error.value).lower()


def split_of(rows, fraction):
    split = Series().split(rows, fraction, 0, [rows.data.shape])
    return split.rows, split.validation


def numbered(*shape):
    """Rows whose data, condition and weights all tell which step they belong to."""
    steps = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    return Rows(steps[..., None], -steps[..., None], steps if len(shape) == 1 else None)


@pytest.mark.parametrize("shape", [(20,), (3000,), (3, 50), (2, 3000)])
def test_training_ends_where_validation_starts_and_keeps_steps_in_order(shape):
    rows = numbered(*shape)
    training, validation = split_of(rows, 0.1)
    split = shape[-1] * 9 // 10
    steps = rows.data.reshape(-1, shape[-1])
    np.testing.assert_array_equal(validation.data[validation.weights > 0, 0], steps[:, split:].flat)
    assert np.isin(training.data, steps[:, :split]).all()
    assert np.isin(steps[:, split - 1], training.data).all()
    for part in (training, validation):
        assert (np.diff(part.data, axis=1) == 1).all()
        np.testing.assert_array_equal(part.condition, -part.data)
    if rows.weights is not None:
        np.testing.assert_array_equal(training.weights, training.data[..., 0])
        assert np.shares_memory(training.data, rows.data)


def test_a_batch_is_split_between_whole_series():
    rows = numbered(30, 200)._replace(weights=np.arange(30.0))
    training, validation = split_of(rows, 0.1)
    np.testing.assert_array_equal(training.data, rows.data[:27])
    np.testing.assert_array_equal(validation.data, rows.data[27:])
    assert (validation.weights.T == [27, 28, 29]).all()
    assert split_of(rows, 0.0)[1] is None


def test_a_series_too_short_to_split_is_refused(flow):
    with pytest.raises(ValueError, match="4 steps are too few"):
        fit(KEY, flow, np.arange(4.0), condition=np.arange(4.0))
