"""What it means to fit a model: its rows, their split, the loss, the schedule and the check."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, NamedTuple, dataclass_transform

import numpy as np
from jax import Array

from bijectors.arrays import Shape
from distributions.schedule import Schedule
from distributions.stats.cells import cells_of
from distributions.stats.rows import VALUES_AT_ONCE, Rows
from distributions.stats.shuffling import permuted

_MOST_HELD_OUT = 2**15
_MOST_IN_A_SAMPLE = 2**16
_HEAVIEST_ROW = 0.05  # As a share of all the weight.


class Split(NamedTuple):
    """The rows to train on and those to validate on, in the data's units.

    Attributes:
        rows: In the random order that `seed` gives, all but the first `skipped` are trained on.
            So a split needs no index and no copy.
        sample: A bounded part of the training rows, which is all that a plan is made from.
        validation: The held-out rows, if there are any.
    """

    rows: Rows
    seed: int
    sample: Rows
    validation: Rows | None = None
    skipped: int = 0

    @property
    def size(self) -> int:
        """The number of training rows."""
        return self.rows.size - self.skipped

    def training(self, positions: np.ndarray) -> Rows:
        """The training rows at these positions among them."""
        return self.rows.take(permuted(positions + self.skipped, self.rows.size, self.seed))


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Task:
    """Maximum likelihood on independent rows. A model with another task subclasses this.

    A subclass is a frozen dataclass too, whose fields hold no arrays: equal tasks share compiled
    code.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    @property
    def by_likelihood(self) -> bool:
        """Whether the loss is minus a log-density, so that log-dets add to it."""
        return True

    @property
    def by_step(self) -> bool:
        """Whether a row is a series, with a loss and a weight for each step."""
        return False

    @property
    def by_density(self) -> bool:
        """Whether the model is to end with the density of independent rows that are exact.

        If it is flexible, `fit` then dequantises them, sets outliers aside and checks calibration.
        """
        return not self.by_step

    @property
    def takes_gaps(self) -> bool:
        """Whether NaN in the data or the condition is a gap, and no error."""
        return False

    def read(self, model: Any, data: Any, condition: Any, weights: Any) -> tuple[Any, ...]:
        """The same four, with the last three laid out as rows and the model told of how."""
        return model, data, condition, weights

    def row_shapes(self, model: Any, shape: Shape) -> tuple[Shape, Shape | EllipsisType | None]:
        """The shapes of one row of the data and of the condition, for data of this shape."""
        row = model.batch_shape + model.event_shape
        if None in model._event_pattern and len(shape) == len(row) + 1:
            pattern = zip(model.batch_shape + model._event_pattern, shape[1:], strict=True)
            row = tuple(got if size is None else size for size, got in pattern)
        if model.condition_shape is None:
            return row, None
        per_step = model._condition_ndims - len(model.condition_shape)
        return row, row[len(model.batch_shape) :][:per_step] + model.condition_shape

    def split(self, rows: Rows, fraction: float, seed: int, shapes: Sequence[Shape]) -> Split:
        """Hold out a random share of this process's rows. `shapes` are those of each one's data."""
        most = min(_MOST_HELD_OUT, max(rows.rows_in(4 * VALUES_AT_ONCE), 256))
        held = min(round(fraction * rows.size), most)
        if fraction and not 0 < held < rows.size - 1:
            raise ValueError(
                f"fit: {rows.size} rows are too few to split with validation_fraction={fraction}. "
                "Give more rows, or pass validation_fraction=0."
            )
        if held and rows.weights is not None:
            _refuse_uneven(rows)
        validation = rows.take(np.sort(permuted(np.arange(held), rows.size, seed)))
        return Split(rows, seed, sample_of(rows, seed, held), validation if held else None, held)

    def loss(self, model: Any, rows: Rows, key: Array) -> Array:
        """One loss for each weight. The model and the rows are in standard units."""
        log_probs = model.log_prob(rows.data, condition=condition_for_batch(model, rows))
        return -log_probs.sum(range(1, log_probs.ndim))  # The members of a batch are summed.

    def precomputed(self, model: Any, rows: Rows) -> np.ndarray | None:
        """If `by_step`, numbers for each step that its whole past sets and no training changes.

        They are split as the data is, and so reach `loss` and `check`. Those must also do without.
        """
        return None

    def cells(self, sample: Rows, precision: float) -> np.ndarray | None:
        """The cells of discrete values, as `cells_of` gives them, if `by_density`."""
        return cells_of(sample.data, precision)

    def held(self, model: Any) -> list[str]:
        """The paths of parameters that are set from the data and then not trained."""
        return []

    def schedule(self, shape: Shape) -> Schedule | None:
        """How to train on data of this shape, or None for the usual way."""
        return None

    def check(self, model: Any, validation: Rows) -> list[str]:
        """Warnings about the trained model, from the held-out rows in the data's units."""
        return []


def _refuse_uneven(rows: Rows) -> None:
    """A split cannot divide a row, so it would hide a heavy one from training or from the check."""
    assert rows.weights is not None
    share = float(rows.weights.max()) / (rows.total_weight() or 1)
    if share > max(_HEAVIEST_ROW, 3 / (int(np.count_nonzero(rows.weights)) or 1)):
        raise ValueError(
            f"fit: row {rows.weights.argmax()} has {share:.0%} of the weight, which is too much to "
            "hold any rows out. If the weights are counts, repeat the rows, as with "
            "np.repeat(data, weights, axis=0). Otherwise pass validation_fraction=0."
        )


def condition_for_batch(model: Any, rows: Rows) -> Any:
    """The rows' conditions, with axes of length 1 for the members of the model's batch."""
    if rows.condition is None:
        return None
    return rows.condition.reshape(
        rows.size, *[1] * len(model.batch_shape), *rows.condition.shape[1:]
    )


def sample_of(rows: Rows, seed: int, skipped: int = 0) -> Rows:
    """A bounded random part of the rows, weighted to stand for all but the `skipped` ones."""
    count, size = max(rows.rows_in(VALUES_AT_ONCE), 64), rows.size - skipped
    if rows.data.ndim == 2:  # A covariance needs many more rows than columns.
        count = max(count, min(16 * rows.data.shape[1], rows.rows_in(32 * VALUES_AT_ONCE)))
    count = min(size, _MOST_IN_A_SAMPLE, count)
    part = rows.take(np.sort(permuted(skipped + np.arange(count), rows.size, seed)))
    weights = np.ones(count) if part.weights is None else part.weights.astype(np.float64)
    return part._replace(weights=weights * size / count)
