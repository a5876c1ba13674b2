"""How a `TimeSeriesFlow` is fitted: windows, validation on what comes last, and a prior."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view

from bijectors import Recurrent
from bijectors.arrays import Shape
from bijectors.neural.template import parameter_roles
from distributions.stats.rows import Rows
from distributions.training.loop import Settings, adam

_WINDOW = 128
_LONGEST_WHOLE = 1024  # Members of a batch that are longer than this are cut into windows too.
_WARM_UP = 512  # Steps that the network reads, unscored, before the validation part.
_MOST_VALIDATION_STEPS = 2**15
_STEPS_IN_A_BATCH = 2048

# Precisions of the Gaussian prior on the weights. A few thousand steps say much about how the
# scale moves and little about the shape: a shape that follows the state freely is ruined by the
# first turbulence unlike any in the training data. Enough data outweighs the prior.
_READOUT_PRECISIONS: dict[str | None, float] = {"scale": 3.0, "location": 30.0}
_SHAPE_PRECISION = 3000.0
_INPUT_PRECISION = 1.0
_HIDDEN_PRECISION = 10.0


def settings(shape: Shape) -> Settings:
    """How to train on data of this shape."""
    length = shape[1] if len(shape) > 2 and shape[1] <= _LONGEST_WHOLE else _WINDOW
    return Settings(
        adam(1e-2, clip=1.0),
        steps=20_000,
        patience=4,
        tolerance=5e-4,
        cuts=1,
        average=0.98,
        batch_size=max(_STEPS_IN_A_BATCH // length, 8),
    )


def penalty(layer: Recurrent) -> Array:
    """The negative log-prior of the weights."""
    roles = parameter_roles(layer.transformer)
    precisions = [_READOUT_PRECISIONS.get(role, _SHAPE_PRECISION) for role in roles]
    if "scale" not in roles:  # A spline, say, has to move the scale by changing its shape.
        precisions = [_READOUT_PRECISIONS["scale"]] * len(roles)
    path = layer.linear_path
    stiffness = 1.0 if path is None else path.stiffness
    by_output = jnp.minimum(np.repeat(precisions, layer.features) * stiffness, _SHAPE_PRECISION)
    total = (
        jnp.sum(by_output[:, None] * layer.readout.weight**2)
        + _INPUT_PRECISION * jnp.sum(layer.cell.input_weight**2)
        + _HIDDEN_PRECISION * jnp.sum(layer.cell.hidden_weight**2)
    )
    if layer.within_step is not None:
        weights = (dense.weight for dense in layer.within_step.conditioner.layers)
        total += _HIDDEN_PRECISION * sum(jnp.sum(weight**2) for weight in weights)
    if path is not None:
        total += _SHAPE_PRECISION * jnp.sum(path.correction**2)
    return total / 2


def training_and_validation(rows: Rows, fraction: float) -> tuple[Rows, Rows | None]:
    """Windows to train on and the steps that follow them, each step with a weight."""
    single = rows.data.ndim == 2
    if single:
        rows = jax.tree.map(lambda array: array[None], rows)
    count, length = rows.data.shape[:2]
    weights = np.ones((1, 1)) if rows.weights is None else rows.weights.reshape(count, -1)
    rows = rows._replace(weights=np.broadcast_to(weights, (count, length)))
    training, validation = _split(rows, fraction) if fraction else (rows, None)
    if single or length > _LONGEST_WHOLE:
        training = _windows(training)
    return training, validation


def _split(rows: Rows, fraction: float) -> tuple[Rows, Rows]:
    """Hold out the last series of a batch or, if there are too few, the last steps of each."""
    count, length = rows.data.shape[:2]
    held = min(int(fraction * count), math.ceil(_MOST_VALIDATION_STEPS / length))
    if held:
        return rows.take(slice(-held)), rows.take(slice(-held, None))
    held = min(round(fraction * length), _MOST_VALIDATION_STEPS)
    if not 0 < held < length - 1:
        raise ValueError(
            f"fit: {count} series of {length} steps are too few to split with "
            f"validation_fraction={fraction}. Give more data, or pass validation_fraction=0."
        )
    tail = jax.tree.map(lambda array: array[:, -held - _WARM_UP :], rows)
    scored = np.arange(tail.data.shape[1])[::-1] < held
    head = jax.tree.map(lambda array: array[:, :-held], rows)
    return head, tail._replace(weights=tail.weights * scored)


def _windows(rows: Rows) -> Rows:
    """Overlapping windows of each series, the last of which ends where the series does."""
    count, length = rows.data.shape[:2]
    size = min(_WINDOW, math.ceil(length / 2))
    # The windows of one series are a view. Those of several are a copy, so they overlap less.
    stride = 1 if count == 1 else size // 2

    def cut(array: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(array, size, axis=1)[:, (length - size) % stride :: stride]
        return np.moveaxis(windows, -1, 2).reshape(-1, size, *array.shape[2:])

    return jax.tree.map(cut, rows)
