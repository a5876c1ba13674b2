"""How a `TimeSeriesFlow` is fitted: windows, validation on what comes last, and a prior."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view

from bijectors import Recurrent
from bijectors.arrays import Shape
from bijectors.core.module import replace_unchecked
from bijectors.neural.template import parameter_roles
from distributions.numerics.compiling import quick_jit
from distributions.schedule import Adam, Schedule
from distributions.series.calibration import complaints
from distributions.stats.rows import VALUES_AT_ONCE, Rows
from distributions.task import Split, Task
from distributions.trainable import Prior

_WINDOW = 128
_LONGEST_WHOLE = 1024  # Members of a batch that are longer than this are cut into windows too.
_WARM_UP = 512  # Steps that the network reads, unscored, before the validation part.
_MOST_VALIDATION_STEPS = 2**15
_STEPS_IN_A_BATCH = 2048
_MOST_IN_A_SAMPLE = 2**16

# Precisions of the Gaussian prior on the weights. A few thousand steps say much about how the
# scale moves and little about the shape: a shape that follows the state freely is ruined by the
# first turbulence unlike any in the training data. Enough data outweighs the prior.
_READOUT_PRECISIONS: dict[str | None, float] = {"scale": 3.0, "location": 30.0}
_SHAPE_PRECISION = 3000.0
_INPUT_PRECISION = 1.0
_HIDDEN_PRECISION = 10.0


class Series(Task):
    """The likelihood of each step given those before it, validated on what comes last."""

    by_step = True
    if_missing = (
        "Keep every step in its place, or the seasons shift. Fill the gaps, as with "
        "series.interpolate(limit_direction='both'), and give those steps zero weight: "
        "weights=series.notna()."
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
        rows = rows._replace(weights=np.broadcast_to(weights, (count, length)))
        training, validation = _split(rows, fraction) if fraction else (rows, None)
        # All the processes need windows, and samples, of one length.
        whole = all(len(shape) > 2 and int(fraction * shape[0]) for shape in shapes) or not fraction
        shortest = min(n - (0 if whole else _held_steps(n, fraction)) for n in lengths)
        # Least squares sets the linear path once and for all, and needs the latest steps most.
        steps = min(*lengths, _MOST_IN_A_SAMPLE)
        sample = jax.tree.map(lambda array: array[:, -steps:], training if whole else rows)
        sample = sample.take(slice(-max(sample.rows_in(VALUES_AT_ONCE), 64), None))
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

    def loss(self, model: Any, rows: Rows, key: Array) -> Array:
        recurrent, *units = model.bijector.bijectors
        if (path := recurrent.linear_path) is not None:
            # Least squares related the features in these units, which must then stay as they are.
            related = path.weights[..., -path.lags * model.features :].any()
            units = jax.tree.map(lambda x: jnp.where(related, jax.lax.stop_gradient(x), x), units)
            layers = replace_unchecked(model.bijector, bijectors=(recurrent, *units))
            model = replace_unchecked(model, bijector=layers)
        return -model.step_log_prob(_dequantised(model, rows.data, key), condition=rows.condition)

    def check(self, model: Any, validation: Rows) -> list[str]:
        given = (None if x is None else np.asarray(x, float) for x in validation[:2])
        noise = np.asarray(_noise_behind(model, *given))
        return complaints(noise, np.asarray(validation.weights) > 0, model.lags)


def _dequantised(flow: Any, series: Any, key: Array) -> Array:
    """The series with uniform noise as wide as the grid's step, if a feature has a grid."""
    recurrent, _, units = flow.bijector.bijectors
    if recurrent.linear_path is None:
        return series
    width = jax.lax.stop_gradient(recurrent.linear_path.grid * units.scale)
    noise = jax.random.uniform(key, series.shape, series.dtype, -0.5, 0.5)
    return series + jnp.broadcast_to(width, series.shape).astype(series.dtype) * noise


@quick_jit
def _noise_behind(flow: Any, series: Array, condition: Array | None) -> Array:
    return flow.bijector.inverse(_dequantised(flow, series, jax.random.key(0)), condition=condition)


def prior_of(layer: Recurrent) -> dict[str, Prior]:
    """The prior on the layer's weights, by their paths."""
    roles = parameter_roles(layer.transformer)
    precisions = [_READOUT_PRECISIONS.get(role, _SHAPE_PRECISION) for role in roles]
    if "scale" not in roles:  # A spline, say, has to move the scale by changing its shape.
        precisions = [_READOUT_PRECISIONS["scale"]] * len(roles)
    path = layer.linear_path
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
    if path is not None:
        found["linear_path.correction"] = _SHAPE_PRECISION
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
