"""How a `TimeSeriesFlow` is fitted: windows, validation on what comes last, and a prior."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view

from bijectors import Recurrent, Sequential
from bijectors.arrays import Shape, namespace
from bijectors.core.module import replace_unchecked
from bijectors.kernels.products import row
from bijectors.math import gaussian
from bijectors.neural.template import parameter_roles
from bijectors.recurrent.kalman import KalmanFilter
from bijectors.recurrent.linear_path import LinearPath, Passed
from distributions.columns import as_array, pandas_index
from distributions.numerics.compiling import quick_jit
from distributions.schedule import Adam, Schedule
from distributions.series.calibration import complaints
from distributions.series.dates import by_step
from distributions.series.start import started
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary
from distributions.task import Split, Task
from distributions.trainable import Prior

_WINDOW = 128
_LONGEST_WHOLE = 1024  # Members of a batch that are longer than this are cut into windows too.
_WARM_UP = 512  # Steps that the network reads, unscored, before the validation part.
_MOST_VALIDATION_STEPS = 2**15
_STEPS_IN_A_BATCH = 2048
_MOST_IN_A_SAMPLE, _FEWEST_IN_A_SAMPLE = 2**15, 32  # The steps in all, and the series.
_SERIES_AT_ONCE = 1024

# Precisions of the Gaussian prior on the weights. A few thousand steps say much about how the
# scale moves and little about the shape: a shape that follows the state freely is ruined by the
# first turbulence unlike any in the training data. Enough data outweighs the prior.
_READOUT_PRECISIONS: dict[str | None, float] = {"scale": 3.0, "location": 30.0}
_SHAPE_PRECISION = 3000.0
_INPUT_PRECISION = 1.0
_HIDDEN_PRECISION = 10.0


class Series(Task):
    """The likelihood of each step given those before it, validated on what comes last."""

    by_step = takes_gaps = True

    def read(self, model: Any, data: Any, condition: Any, weights: Any) -> tuple[Any, ...]:
        data, condition, timeline = by_step(data, condition)
        if is_panel(model, data):
            data, condition = as_panel(model, data, condition)
        elif timeline and weights is not None:
            weights = np.nan_to_num(np.asarray(timeline.aligned("weights", weights), float))
        return (
            replace_unchecked(
                model, date_step=timeline and timeline.step, date_zone=timeline and timeline.zone
            ),
            data,
            condition,
            weights,
        )

    def row_shapes(self, model: Any, shape: Shape) -> tuple[Shape, Shape | None]:
        time, covariates = shape[1:2] if len(shape) > 2 else (), model.condition_shape
        return (*time, model.features), None if covariates is None else time + covariates

    def split(self, rows: Rows, fraction: float, seed: int, shapes: Sequence[Shape]) -> Split:
        """Windows to train on and the steps that follow them, each step with a weight."""
        single, lengths = rows.data.ndim == 2, {shape[-2] for shape in shapes}
        if single:
            rows = jax.tree.map(lambda array: array[None], rows)
        count, length = rows.data.shape[:2]
        weights = np.ones((1, 1)) if rows.weights is None else rows.weights.reshape(count, -1)
        weights = np.broadcast_to(weights, (count, length))
        if (gaps := ~seen_in(*rows[:2]).any(-1)).any():
            weights = np.where(gaps, 0, weights)
        rows = rows._replace(weights=weights)
        if len(shapes) == 1:  # Steps that are yet to come would leave nothing to validate on.
            lengths = {length := length - int(gaps.all(0)[::-1].argmin())}
            rows = jax.tree.map(lambda array: array[:, :length], rows)
        training, validation = _split(rows, fraction) if fraction else (rows, None)
        # All the processes need windows, and samples, of one length.
        whole = all(len(shape) > 2 and int(fraction * shape[0]) for shape in shapes) or not fraction
        shortest = min(n - (0 if whole else _held_steps(n, fraction)) for n in lengths)
        most = max(shape[0] if len(shape) > 2 else 1 for shape in shapes)
        steps = min(shortest, _MOST_IN_A_SAMPLE // min(most, _FEWEST_IN_A_SAMPLE))
        chosen = min(training.size, _MOST_IN_A_SAMPLE // steps)
        sample = jax.tree.map(lambda array: array[:, -steps:], training)
        sample = sample.take(np.linspace(0, training.size - 1, chosen).round().astype(int))
        if single or max(lengths) > _LONGEST_WHOLE or len(lengths) > 1:
            training = _windows(training, min(_WINDOW, math.ceil(shortest / 2)))
        else:
            training = jax.tree.map(lambda array: array[:, -shortest:], training)
        return Split(training, seed, sample, validation)

    def schedule(self, shape: Shape) -> Schedule:
        length = shape[1] if len(shape) > 2 and shape[1] <= _LONGEST_WHOLE else _WINDOW
        return Schedule(
            Adam(1e-2, clip=1.0),
            steps=20_000,
            patience=4,
            tolerance=5e-4,
            cuts=1,
            average=0.98,
            batch_size=max(_STEPS_IN_A_BATCH // length, 8),
        )

    def started(self, flow: Any, summary: DataSummary) -> Sequential:
        """The layers of a flow that has a linear path, set from the data."""
        return started(flow.bijector, summary)

    def held(self, model: Any) -> list[str]:
        """The linear path was estimated in these units."""
        units = ["1.matrix", "2.shift", "2.scale"] if model.lags else []
        return [f"bijector.bijectors.{path}" for path in units]

    def precomputed(self, model: Any, rows: Rows) -> np.ndarray | None:
        """The linear path's output, which a window is too short for it to find."""
        if not model.lags:
            return None
        assert rows.weights is not None
        counts = (rows.weights > 0).reshape(-1, *[1] * (rows.data.ndim - 1))
        rows = rows._replace(data=np.where(counts, rows.data, np.nan))
        if rows.data.ndim == 2:
            return np.asarray(_filtered(model, rows))
        firsts = range(0, rows.size, _SERIES_AT_ONCE)
        parts = (rows.take(slice(first, first + _SERIES_AT_ONCE)) for first in firsts)
        return np.concatenate([_filtered(model, part) for part in parts])

    def loss(self, model: Any, rows: Rows, key: Array) -> Array:
        noise, log_det, seen = _noise_behind(model, rows, key, tame=True)
        return -jnp.where(seen, gaussian.log_density(noise), 0).sum(-1) - log_det

    def check(self, model: Any, validation: Rows) -> list[str]:
        noise, _, seen = jax.device_get(_checked_noise(model, validation))
        return complaints(noise, seen & (np.asarray(validation.weights) > 0)[..., None])

    def prior(self, layer: Recurrent) -> dict[str, Prior]:
        """The prior on the layer's weights, by their paths."""
        return _prior_of(layer)


@functools.singledispatch
def task_for(path: LinearPath | None) -> Series:
    """The task of a flow with this path. Another kind of path registers its own."""
    return Series()


def is_panel(flow: Any, table: Any) -> bool:
    """Whether each column of a pandas table is a series of a flow's one feature."""
    columns = getattr(table, "columns", ()) if pandas_index(table) is not None else ()
    return flow.features == 1 < len(columns) and (flow.data_columns or [None])[0] not in columns


def as_panel(flow: Any, table: Any, condition: Any) -> tuple[np.ndarray, Any]:
    """A batch of the table's columns, which may share their covariates."""
    series = table.to_numpy(float, na_value=np.nan).T[..., None]
    if condition is not None:
        given = np.asarray(as_array(flow, "condition_columns", condition, ()), float)
        given = given[:, None] if given.ndim == 1 else given
        condition = np.broadcast_to(given, (len(series), *given.shape[-2:]))
    return series, condition


def seen_in(series: Any, condition: Any) -> Any:
    """Which values are no gaps. Those of a step whose covariates have one are."""
    xp = namespace(series)
    seen = ~xp.isnan(series)
    return seen if condition is None else seen & row(~xp.isnan(condition).any(-1)[..., None], seen)


def dequantised(flow: Any, series: Any, key: Array) -> Array:
    """The series with uniform noise as wide as the grid's step, if a feature has a grid."""
    recurrent, _, units = flow.bijector.bijectors
    if recurrent.linear_path is None:
        return series
    width = jax.lax.stop_gradient(recurrent.linear_path.grid * units.scale)
    noise = jax.random.uniform(key, series.shape, series.dtype, -0.5, 0.5)
    return series + jnp.broadcast_to(width, series.shape).astype(series.dtype) * noise


def _through_path(flow: Any, rows: Rows, key: Array) -> Array:
    """For each step: the innovations, what the network reads, which were seen, and the log-det."""
    seen = seen_in(*rows[:2])
    series = dequantised(flow, jnp.where(seen, rows.data, 0), key)
    y, log_det = flow._standardized(series, seen)
    passed = flow._recurrent._filtered(y, rows.condition, seen)[0]
    parts = passed.value, passed.for_network, seen, (passed.log_det + log_det)[..., None]
    return jnp.concatenate(parts, -1)


def _noise_behind(flow: Any, rows: Rows, key: Array, *, tame: bool) -> tuple[Array, Array, Array]:
    """The noise, each step's log-det, and what was seen. If `tame`, a glitch was not."""
    fixed = _through_path(flow, rows, key) if rows.precomputed is None else rows.precomputed
    innovations, read, seen = jnp.split(fixed[..., :-1], 3, -1)
    seen, path = seen > 0, flow._recurrent.linear_path
    if tame and isinstance(path, KalmanFilter):
        seen &= (jnp.abs(innovations) <= row(path.limit, seen)).all(-1, keepdims=True)
    passed = Passed(
        jnp.where(seen, innovations, 0), jnp.where(seen.any(-1), fixed[..., -1], 0), read
    )
    noise, log_det, _ = flow._recurrent._through_network(passed, rows.condition, seen)
    return noise, log_det, seen


@quick_jit
def _filtered(flow: Any, rows: Rows) -> Array:
    return _through_path(flow, rows, jax.random.key(0))


@quick_jit
def _checked_noise(flow: Any, rows: Rows) -> tuple[Array, Array, Array]:
    return _noise_behind(flow, rows, jax.random.key(0), tame=False)


def _prior_of(layer: Recurrent) -> dict[str, Prior]:
    roles = parameter_roles(layer.transformer)
    precisions = [_READOUT_PRECISIONS.get(role, _SHAPE_PRECISION) for role in roles]
    if "scale" not in roles:  # A spline, say, has to move the scale by changing its shape.
        precisions = [_READOUT_PRECISIONS["scale"]] * len(roles)
    path: Any = layer.linear_path
    stiffness = 1.0 if path is None else float(path.stiffness)
    by_output = np.minimum(np.repeat(precisions, layer.features) * stiffness, _SHAPE_PRECISION)
    found = {
        "readout.weight": by_output[:, None],
        "cell.input_weight": _INPUT_PRECISION,
        "cell.hidden_weight": _HIDDEN_PRECISION,
    }
    if layer.within_step is not None:
        for i in range(len(layer.within_step.conditioner.layers)):
            found[f"within_step.conditioner.layers.{i}.weight"] = _HIDDEN_PRECISION
    return {name: Prior(np.asarray(precision)) for name, precision in found.items()}


def _held_steps(length: int, fraction: float) -> int:
    return min(round(fraction * length), _MOST_VALIDATION_STEPS)


def _split(rows: Rows, fraction: float) -> tuple[Rows, Rows]:
    """Hold out the last series of a batch or, if there are too few, the last steps of each."""
    count, length = rows.data.shape[:2]
    held = min(int(fraction * count), math.ceil(_MOST_VALIDATION_STEPS / length))
    if held:
        return rows.take(slice(-held)), rows.take(slice(-held, None))
    held = _held_steps(length, fraction)
    if not 0 < held < length - 1:
        raise ValueError(
            f"fit: {count} series of {length} steps are too few to split with "
            f"validation_fraction={fraction}. Give more data, or pass validation_fraction=0."
        )
    tail = jax.tree.map(lambda array: array[:, -held - _WARM_UP :], rows)
    scored = np.arange(tail.data.shape[1])[::-1] < held
    head = jax.tree.map(lambda array: array[:, :-held], rows)
    return head, tail._replace(weights=tail.weights * scored)


def _windows(rows: Rows, size: int) -> Rows:
    """Overlapping windows of each series, the last of which ends where the series does."""
    count, length = rows.data.shape[:2]
    # The windows of one series are a view. Those of several are a copy, so they overlap less.
    stride = 1 if count == 1 else size // 2

    def cut(array: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(array, size, axis=1)[:, (length - size) % stride :: stride]
        return np.moveaxis(windows, -1, 2).reshape(-1, size, *array.shape[2:])

    return jax.tree.map(cut, rows)
