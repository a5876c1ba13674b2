import jax
import numpy as np
import pytest
from scipy import signal, stats

from bijectors import Exp, Recurrent, unconstrain
from bijectors.parameters import values_of, with_values
from distributions import TimeSeriesFlow, load, save
from distributions.fitting.plan import in_float64
from distributions.stats.summary import DataSummary

KEY = jax.random.key(0)
LENGTH = 6


@pytest.fixture(scope="module")
def flow():
    """A walk, rare counts and a covariate, with every parameter moved off its initial value."""
    rng = np.random.default_rng(0)
    walk = signal.lfilter([1], [1, -1.5, 0.7, -0.2], rng.normal(0, 0.1, 200))
    series = np.column_stack([walk, rng.poisson(np.exp(np.sign(np.roll(walk, 1))))])
    summary = DataSummary(series, np.ones(200), rng.normal(size=(200, 1)))
    fresh = TimeSeriesFlow(KEY, 2, length=LENGTH, hidden_size=4, condition_features=1, lags=4)

    @jax.jit
    def moved(flow):
        raw, build = unconstrain(flow)
        return build({path: x + rng.normal(0, 0.2, x.shape) for path, x in raw.items()})

    return moved(with_values(fresh, values_of(in_float64(fresh)._start(summary))))


@pytest.fixture(scope="module")
def data():
    values = np.random.default_rng(1).normal(size=(LENGTH, 3)).astype(np.float32)
    return np.abs(values[:, :2]), values[:, 2:]


@pytest.mark.parametrize("value", [5.0, -3e38, np.inf, np.nan])
@pytest.mark.parametrize("changed", [0, 1])
def test_changing_a_later_value_changes_no_earlier_score(flow, data, changed, value):
    series, condition = altered = [array.copy() for array in data]
    altered[changed][3, -1] = value
    before = np.asarray(flow.step_log_prob(data[0], condition=data[1]))
    after = np.asarray(flow.step_log_prob(series, condition=condition))
    np.testing.assert_array_equal(after[:3], before[:3])
    assert after[3] != before[3]
    assert not np.isnan(after).any()
    if np.isinf(series).any():
        assert (after[3:] == -np.inf).all()


@pytest.mark.slow
def test_step_scores_follow_from_the_dense_jacobian(flow, data):
    series, condition = data

    def noise(y):
        return (flow.bijector.inverse(y, condition=condition),) * 2

    jacobian, x = jax.jit(jax.jacfwd(noise, has_aux=True))(series)
    jacobian = np.asarray(jacobian).reshape(2 * LENGTH, -1)
    assert not np.triu(jacobian, 1).any()
    assert jacobian[:, 0].all()
    assert np.diag(jacobian, -1)[::2].all()  # Within a step too.
    true = (stats.norm.logpdf(x) + np.log(np.diag(jacobian)).reshape(LENGTH, 2)).sum(-1)
    np.testing.assert_allclose(flow.step_log_prob(series, condition=condition), true, rtol=2e-5)


@pytest.mark.parametrize("length", [0, 40])
def test_a_series_may_have_any_length(flow, data, length):
    series, condition = (np.resize(array, (length, array.shape[1])) for array in data)
    scores = flow.step_log_prob, flow.log_prob
    steps, total = jax.jit(lambda y, c: [f(y, condition=c) for f in scores])(series, condition)
    assert steps.shape == (length,)
    np.testing.assert_allclose(np.sum(steps), total, rtol=1e-5)
    whole = np.asarray(flow.step_log_prob(data[0], condition=data[1]))
    np.testing.assert_allclose(np.asarray(steps)[:LENGTH], whole[:length], rtol=1e-5)


def test_a_forecast_continues_each_history_with_fresh_normal_noise(flow, data):
    (series, condition), known = data, 3
    histories = np.stack([series[:known], 2 - series[:known]])

    @jax.jit
    def noise_of_paths(flow, histories):
        paths = flow.forecast(KEY, histories, LENGTH - known, 2000, condition=condition)
        past = jax.numpy.broadcast_to(histories, (2000, *histories.shape))
        whole = jax.numpy.concatenate([past, paths], axis=-2)
        return flow.bijector.inverse(whole, condition=condition)[..., known:, :]

    noise = np.asarray(noise_of_paths(flow, histories)).reshape(2000, -1)
    assert stats.kstest(noise, "norm").pvalue.min() > 1e-4
    assert np.abs(np.corrcoef(noise.T) - np.eye(noise.shape[1])).max() < 0.1


@pytest.mark.slow
def test_eager_forecasts_are_those_of_jit_and_a_new_size_compiles_no_model(flow, data, caplog):
    series, condition = np.array(data[0][:3]), data[1]
    series[[0, 2], 0] = np.nan

    def forecast(flow, series):
        return flow.forecast(KEY, series, LENGTH - 3, (2, 300), condition=condition)

    wanted = jax.jit(forecast)(flow, series)
    np.testing.assert_allclose(forecast(flow, series), wanted, rtol=1e-3, atol=1e-3, strict=True)
    with jax.log_compiles():
        assert flow.forecast(KEY, series[1:], LENGTH - 2, 7, condition=condition).shape == (7, 4, 2)
    assert not [name for name in ("_remember", "_continue", "_at_once") if name in caplog.text]


@pytest.mark.parametrize("method", ["log_prob", "step_log_prob"])
def test_eager_scores_are_those_of_jit_and_a_new_length_compiles_nothing(
    flow, data, method, caplog
):
    series, condition = np.stack([data[0]] * 4), np.asarray(data[1])
    series[1, -1, 0], series[2], series[3, 2, 1] = np.nan, np.nan, np.inf

    def score(series, condition):
        return getattr(flow, method)(series, condition=condition)

    wanted = jax.jit(score)(series, condition)
    np.testing.assert_allclose(score(series, condition), wanted, rtol=1e-4, atol=1e-4, strict=True)
    shorter = jax.device_put((series[:, 1:], condition[1:]))
    with jax.log_compiles():
        score(*shorter)
    assert "Compiling" not in caplog.text


def test_a_fresh_layer_is_the_identity(data):
    x, log_det = jax.jit(lambda y: Recurrent(KEY, 2).inverse_and_log_det(y))(data[0])
    np.testing.assert_array_equal(x, data[0])
    assert log_det == 0


def test_a_started_flow_saves_and_lowers(flow, data, tmp_path):
    save(tmp_path / "flow", flow)
    scores = [f.step_log_prob(data[0], condition=data[1]) for f in (flow, load(tmp_path / "flow"))]
    np.testing.assert_array_equal(*scores)
    draw = jax.jit(lambda flow: flow.forecast(KEY, data[0][:3], 3, condition=data[1]))
    assert jax.export.export(draw, platforms=("cuda", "tpu"))(flow).out_avals[0].shape == (3, 2)


def test_length_can_be_replaced(flow):
    assert flow.replace(length=9).event_shape == (9, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, y, c: Recurrent(KEY, 1, cell="GRU"), "cell must be one of"),
        (lambda f, y, c: Recurrent(KEY, 0), "features must be a positive integer"),
        (lambda f, y, c: Recurrent(KEY, 1, hidden_size=0), "hidden_size must be a positive"),
        (lambda f, y, c: Recurrent(KEY, 1, transformer=Exp()), "onto the reals"),
        (lambda f, y, c: TimeSeriesFlow(KEY, 1, length=2, lags=-1), "lags.* must be a positive"),
        (lambda f, y, c: f.replace(length=0), "length must be a positive integer"),
        (lambda f, y, c: f.bijector.bijectors[0].replace(features=3), "must have size"),
        (lambda f, y, c: f.step_log_prob(y), "is conditional"),
        (lambda f, y, c: f.step_log_prob(y[:, :1], condition=c), r"event shape \(any, 2\)"),
        (lambda f, y, c: f.log_prob(y, condition=c[:1]), "6 steps, but the condition has 1"),
        (lambda f, y, c: f.forecast(KEY, y, 2, condition=c), "8 in all, got 6"),
        (lambda f, y, c: f.predict(KEY, y, 0, condition=c), "steps must be a positive"),
        (lambda f, y, c: f.predict(KEY, y[:4], 2, quantiles=[5], condition=c), "between 0 and 1"),
        (lambda f, y, c: f.predict(KEY, y[:4] * np.nan, 2, condition=c), "needs some values"),
        (lambda f, y, c: f.predict(KEY, y[:4], 2), "is conditional"),
        (lambda f, y, c: f.forecast(KEY, y, -1, condition=c), "steps must not be negative"),
    ],
)
def test_bad_arguments_raise(flow, data, call, message):
    with pytest.raises(ValueError, match=message):
        call(flow, *data)
