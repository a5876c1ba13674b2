"""How a kind of model takes its data and is trained. A class registers what differs for it."""

from functools import singledispatch

import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.parameters import parameters
from distributions.data.rows import Rows
from distributions.distribution import Distribution
from distributions.fitting.fields import holds_network
from distributions.training.loop import Settings, adam

_MOST_PARAMETERS = 1000


def is_neural(model: Distribution) -> bool:
    """Whether `model` is flexible enough to overfit, and so is trained with early stopping."""
    size = sum(value.size for _, value, spec in parameters(model) if spec.trainable)
    return holds_network(model) or (size > _MOST_PARAMETERS and not model.batch_shape)


@singledispatch
def row_shapes(model: Distribution, shape: Shape) -> tuple[Shape, Shape | None]:
    """The shapes of one row of the data and of the condition, for data of this shape."""
    row = model.batch_shape + model.event_shape
    if None in model._event_pattern and len(shape) == len(row) + 1:
        pattern = model.batch_shape + model._event_pattern
        row = tuple(
            got if size is None else size for size, got in zip(pattern, shape[1:], strict=True)
        )
    if model.condition_shape is None:
        return row, None
    per_step = model._condition_ndims - len(model.condition_shape)
    return row, row[len(model.batch_shape) :][:per_step] + model.condition_shape


@singledispatch
def cut(
    model: Distribution, rows: Rows, validation_fraction: float
) -> tuple[Rows, Rows | None] | None:
    """Training and validation rows, or None to split at random.

    Weights of shape `(rows, time)` weigh the terms of the model's `step_log_prob`.
    """
    return None


@singledispatch
def penalty(model: Distribution) -> Array | float:
    """A negative log-prior on the model in standard units, added to the training objective."""
    return 0.0


@singledispatch
def default_settings(model: Distribution, shape: Shape) -> Settings:
    """The settings for minibatch training on data of this shape."""
    if not is_neural(model):
        return Settings(
            adam(0.03),
            steps=20_000,
            steps_per_round=100,
            patience=4,
            cuts=3,
            average=0.99,
            batch_size=1024,
            validation_fraction=0.0,
        )
    return Settings(
        adam(3e-3),
        steps=50_000,
        # A small table can overfit within a few dozen steps; a large one is costly to validate.
        steps_per_round=int(np.clip(shape[0] // 2560 * 10, 20, 100)),
        patience=5,
        tolerance=1e-3,
        cuts=1,
        average=0.98,
    )
