"""Refusing data that a model cannot be fitted to, by row and column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

from bijectors.arrays import Shape
from bijectors.constraints.base import Constraint, Interval, is_real
from distributions.data.wording import plain
from distributions.stats.rows import Rows


@dataclass(frozen=True)
class Expected:
    """The data that a model takes.

    Attributes:
        row_shapes: The shapes of one row of the data and of the condition, for data of a shape.
            `...` stands for a condition of any shape.
        row_ndims: The most axes that a row has. An item of a list with more is a batch.
        support: The set that each row must be in.
        if_outside: What an error advises for a value outside the support.
        gaps: Whether any value of the data or the condition may be NaN.
        absent_items: Whether an item of a condition may be all NaN.
        encoded: If the condition may hold levels, what puts numbers in their place.
    """

    row_shapes: Callable[[Shape], tuple[Shape, Shape | EllipsisType | None]]
    row_ndims: int
    support: Constraint
    if_outside: str
    gaps: bool = False
    absent_items: bool = False
    encoded: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Labels:
    """What errors call an array and its columns."""

    name: str = "data"
    columns: Sequence[Any] | None = None

    @property
    def names(self) -> tuple[str | int, ...] | None:
        """The names for a model to keep, unless they are only a table's default numbers."""
        names = tuple(map(plain, self.columns or ()))
        usable = all(type(name) in (str, int) for name in names)
        return names if usable and names != tuple(range(len(names))) else None

    def column(self, index: Sequence[int]) -> str:
        """A column, by name if it has one."""
        if self.columns is not None and len(index) <= 1:
            return f"column {self.columns[index[0] if index else 0]!r}"
        return f"column {index[0] if len(index) == 1 else tuple(index)}" if index else ""

    def refuse(self, bad: np.ndarray, values: np.ndarray, first: int, problem: str) -> None:
        """Raise if any of `bad` is set, naming the first. `values` start at row `first`."""
        if not bad.any():
            return
        row, *index = (int(i) for i in np.unravel_index(np.argmax(bad), bad.shape))
        place = ", ".join(filter(None, (f"row {first + row}", self.column(index))))
        value = np.array2string(np.asarray(values[(row, *index)]), threshold=8, separator=", ")
        raise ValueError(f"fit: {self.name} has {value.rstrip('.')} at {place}, {problem}")


def check_values(rows: Rows, expected: Expected, data: Labels, condition: Labels) -> None:
    """Raise at the first value that is missing, infinite or outside the support."""
    advice = "Put NaN for a gap." if expected.gaps else "Drop such rows or fill them in."
    support, missing = expected.support, f"but must be finite. {advice}"
    refused = np.isinf if expected.gaps else lambda values: ~np.isfinite(values)
    outside = f"outside the model's support, {_brief(support)}. {expected.if_outside}"
    if isinstance(support, Interval):  # Asked of each number, so that an error names its column.
        support = Interval(support.low, support.high, support.low_closed, support.high_closed)
    for first, chunk in rows.chunks():
        data.refuse(refused(chunk.data), chunk.data, first, missing)
        if chunk.condition is not None:
            bad = refused(chunk.condition)
            if expected.absent_items:
                bad &= ~np.isnan(chunk.condition).all(-1, keepdims=True)
            condition.refuse(bad, chunk.condition, first, missing)
        if chunk.weights is not None:
            bad = ~(np.isfinite(chunk.weights) & (chunk.weights >= 0))
            Labels("weights").refuse(bad, chunk.weights, first, "but must be finite and >= 0.")
        if not is_real(support):
            values = chunk.data.astype(np.result_type(chunk.data, np.float32))
            bad = ~np.asarray(support.contains(values))
            gaps = np.isnan(values).any(tuple(range(bad.ndim, values.ndim)))
            data.refuse(bad & ~gaps, chunk.data, first, outside)


def column_ranges(rows: Rows) -> np.ndarray:
    """The least and the greatest value of each column, over the rows that have weight."""
    columns = rows.data.shape[1:][-1:]
    low, high = np.full(columns, np.inf), np.full(columns, -np.inf)
    for _, chunk in rows.chunks():
        values = chunk.data if chunk.weights is None else chunk.data[chunk.weights > 0]
        values = values.reshape(-1, *columns).astype(np.float64)
        low = np.minimum(low, np.fmin.reduce(values, initial=np.inf))
        high = np.maximum(high, np.fmax.reduce(values, initial=-np.inf))
    return np.stack([low, high])


def check_spread(low: np.ndarray, high: np.ndarray, labels: Labels) -> None:
    """Raise if a column is constant: the likelihood would grow without limit."""
    for index in np.argwhere(low > high).tolist():
        what = f"{labels.column(index)} of {labels.name}".removeprefix(" of ")
        raise ValueError(f"fit: {what} has nothing but gaps.")
    for index in np.argwhere(low == high).tolist():
        what = f"{labels.column(index)} of {labels.name}".removeprefix(" of ")
        raise ValueError(
            f"fit: {what} is constant ({low[tuple(index)]:g}), so it has no density. Leave it out."
        )


def _brief(support: Constraint) -> str:
    text = repr(support)
    return text if len(text) < 200 and "\n" not in text else "the image of its base's"
