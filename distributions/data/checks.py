"""Refusing data that a model cannot be fitted to, by row and column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bijectors.constraints.base import Constraint, Interval, is_real
from distributions.data.rows import Rows


@dataclass(frozen=True)
class Labels:
    """What errors call an array and its columns."""

    name: str = "data"
    columns: Sequence[Any] | None = None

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


def check_values(rows: Rows, support: Constraint, data: Labels, condition: Labels) -> None:
    """Raise at the first value that is missing, infinite or outside the support."""
    missing = "but must be finite. Drop such rows or fill them in."
    outside = f"outside the model's support, {support!r}. Drop such rows or change the model."
    if isinstance(support, Interval):  # Asked of each number, so that an error names its column.
        support = Interval(support.low, support.high, support.low_closed, support.high_closed)
    for first, chunk in rows.chunks():
        data.refuse(~np.isfinite(chunk.data), chunk.data, first, missing)
        if chunk.condition is not None:
            condition.refuse(~np.isfinite(chunk.condition), chunk.condition, first, missing)
        if chunk.weights is not None:
            bad = ~(np.isfinite(chunk.weights) & (chunk.weights >= 0))
            Labels("weights").refuse(bad, chunk.weights, first, "but must be finite and >= 0.")
        if not is_real(support):
            values = chunk.data.astype(np.result_type(chunk.data, np.float32))
            data.refuse(~np.asarray(support.contains(values)), chunk.data, first, outside)


def column_ranges(rows: Rows) -> np.ndarray:
    """The least and the greatest value of each column, over the rows that have weight."""
    columns = rows.data.shape[1:][-1:]
    low, high = np.full(columns, np.inf), np.full(columns, -np.inf)
    for _, chunk in rows.chunks():
        values = chunk.data if chunk.weights is None else chunk.data[chunk.weights > 0]
        values = values.reshape(-1, *columns).astype(np.float64)
        low = np.minimum(low, values.min(0, initial=np.inf))
        high = np.maximum(high, values.max(0, initial=-np.inf))
    return np.stack([low, high])


def check_spread(low: np.ndarray, high: np.ndarray, labels: Labels) -> None:
    """Raise if a column is constant: the likelihood would grow without limit."""
    for index in np.argwhere(low == high).tolist():
        what = f"{labels.column(index)} of {labels.name}".removeprefix(" of ")
        raise ValueError(
            f"fit: {what} is constant ({low[tuple(index)]:g}), so it has no density. Leave it out."
        )
