import jax
import numpy as np
import pandas as pd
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
    assert error < 0.76  # That of statsmodels' AR(13).
    assert 0.75 < held < 0.97


@pytest.mark.slow
def test_growth_with_gaps_is_followed_under_exp():
    time, rng = np.arange(445), np.random.default_rng(0)
    trend = 10 + 0.01 * time + 0.2 * np.sin(time * np.pi / 6)
    series = np.exp(trend + rng.normal(0, 0.02, 445))
    known = (time[:421] % 100 < 50) | (time[:421] % 100 > 54)
    series = np.where(known, series[:421], np.nan)
    result = fitted(series, Transformed(TimeSeriesFlow(KEY, 1, length=24), Exp()))
    assert result.converged
    paths = result.model.base.forecast(KEY, np.log(series), 24, 200)[..., 0]
    np.testing.assert_allclose(np.median(paths, 0), trend[421:], atol=0.04)


@pytest.mark.slow
def test_a_change_in_the_validation_steps_warns():
    series = np.random.default_rng(0).normal(0, np.where(np.arange(421) > 380, 8, 1))
    with pytest.warns(UserWarning, match="badly calibrated on the validation steps"):
        assert not fitted(series).converged


@pytest.mark.slow
def test_a_dated_series_with_promotions_and_absent_days():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=744)
    promotion = pd.DataFrame({"promotion": rng.random(744) < 0.1}, days)
    promotion.iloc[[729, 731]] = True
    errors = signal.lfilter([2], [1, -0.6], rng.normal(size=744))
    mean = 100 + np.array([0, 2, 4, 6, 12, 20, -10])[days.day_of_week] + 30 * promotion["promotion"]
    sales = (mean + errors)[:730].drop(days[rng.choice(729, 36, replace=False)])
    result = fitted(sales, TimeSeriesFlow(KEY, 1, condition_features=1), condition=promotion)
    assert result.converged
    flow, decay = result.model, 0.6 ** np.arange(1, 15)
    bands = flow.predict(KEY, sales, 14, condition=promotion)
    assert bands.index.equals(days[730:])
    np.testing.assert_allclose(bands[0.5], mean[730:] + errors[729] * decay, atol=1.2)
    widths = 3.29 * 2 * np.sqrt((1 - decay**2) / (1 - 0.6**2))
    np.testing.assert_allclose(bands[0.95] - bands[0.05], widths, rtol=0.15)
    with_nan = sales.reindex(days[:730])
    pd.testing.assert_frame_equal(flow.predict(KEY, with_nan, 14, condition=promotion), bands)
    scores = np.asarray(flow.step_log_prob(with_nan, condition=promotion))
    backwards = flow.step_log_prob(sales[::-1], condition=promotion)
    np.testing.assert_array_equal(backwards, scores[with_nan.notna()][::-1])
    with pytest.raises(ValueError, match="no value for 2022-01-14"):
        flow.predict(KEY, sales, 15, condition=promotion)
    with pytest.raises(ValueError, match="fitted to steps of 1 days"):
        flow.predict(KEY, sales.set_axis(pd.date_range("2020", periods=len(sales), freq="h")), 1)


@pytest.mark.parametrize(
    ("series", "message"),
    [([1.0, 2.0, np.inf, 4.0], "row 2.* Put NaN for a gap"), ([np.nan] * 20, "nothing but gaps")],
)
def test_unusable_values_are_refused(series, message):
    with pytest.raises(ValueError, match=message):
        fitted(series)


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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::distributions.ConvergenceWarning")
def test_a_mesh_takes_the_steps_of_one_device(flow):
    noise, covariate = np.random.default_rng(0).normal(size=(2, 600, 1))
    alone, shared = (
        fit(KEY, flow, noise.cumsum(0), condition=covariate, steps=10, mesh=mesh, progress=False)
        for mesh in (None, jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu")))
    )
    np.testing.assert_allclose(shared.losses, alone.losses, atol=1e-4)
