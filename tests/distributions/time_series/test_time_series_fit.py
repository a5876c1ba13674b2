import jax
import numpy as np
import pytest
from scipy import signal, stats

from distributions import TimeSeriesFlow, fit
from distributions.data.rows import Rows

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


def numbered(*shape):
    """Rows whose data, condition and weights all tell which step they belong to."""
    steps = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    return Rows(steps[..., None], -steps[..., None], steps if len(shape) == 1 else None)


@pytest.mark.parametrize("shape", [(20,), (3000,), (3, 50), (2, 3000)])
def test_training_ends_where_validation_starts_and_keeps_steps_in_order(flow, shape):
    rows = numbered(*shape)
    training, validation = flow._fit_split(rows, 0.1)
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


def test_a_batch_is_split_between_whole_series(flow):
    rows = numbered(30, 200)._replace(weights=np.arange(30.0))
    training, validation = flow._fit_split(rows, 0.1)
    np.testing.assert_array_equal(training.data, rows.data[:27])
    np.testing.assert_array_equal(validation.data, rows.data[27:])
    assert (validation.weights.T == [27, 28, 29]).all()
    assert flow._fit_split(rows, 0.0)[1] is None


def test_a_series_too_short_to_split_is_refused(flow):
    with pytest.raises(ValueError, match="4 steps are too few"):
        fit(KEY, flow, np.arange(4.0), condition=np.arange(4.0))
