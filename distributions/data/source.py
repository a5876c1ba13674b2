"""The checked data of a fit, from arrays, tables or an iterable of batches."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from distributions.columns import require_pairing
from distributions.data.arrays import NotNumbers, column_names, is_table, read_array, shaped
from distributions.data.censored import Censored, indexed, stand_ins
from distributions.data.checks import Expected, Labels, check_values
from distributions.data.stream import spool
from distributions.stats.rows import VALUES_AT_ONCE, Rows

_BATCH_KEYS = {"data", "condition", "weights"}
_LARGEST_DEFAULT_BATCH = 4096
_LARGEST_MAP_TO_LOAD = 4 * VALUES_AT_ONCE
_STEPS_TO_READ, _FEWEST_STEPS, _SMALLEST_BATCH = 20_000, 64, 256

Orders = Sequence[Sequence[Any] | None]
"""The columns to read of the data and of the condition, if they are tables. None reads all."""


@dataclass(frozen=True)
class Source:
    """Rows that can be read in any order.

    Attributes:
        rows: The data.
        labels: What errors call the columns of the data, and those of the condition.
        batch_sizes: If the data came in batches, the size of each.
        steps_read: If an iterator was left before its end, the steps that it was read for.
    """

    rows: Rows
    labels: tuple[Labels, Labels]
    batch_sizes: Sequence[int] = ()
    steps_read: int | None = None

    @property
    def batch_size(self) -> int:
        """The size of the user's own batches, or 0."""
        return min(self.batch_sizes[0], _LARGEST_DEFAULT_BATCH) if self.batch_sizes else 0

    @property
    def fits_in_memory(self) -> bool:
        """Whether the data may be copied whole."""
        maps = [array for array in self.rows if isinstance(array, np.memmap)]
        return sum(array.size for array in maps) <= _LARGEST_MAP_TO_LOAD


def read(
    expected: Expected,
    data: Any,
    condition: Any,
    weights: Any,
    orders: Orders = (None, None),
    steps: int | None = None,
    batch_size: int | None = None,
) -> Source:
    """Read and check what `fit` was given. The last two bound an iterable that has no length."""
    if not _holds_batches(expected, data):
        rows, labels = _checked(expected, Rows(data, condition, weights), orders, "")
        if not rows.size:
            raise ValueError("fit: data has no rows.")
        return Source(rows, labels)
    if condition is not None or weights is not None:
        raise ValueError(
            "fit: when data is an iterable of batches, each batch brings its own condition and "
            "weights, as a tuple (data, condition) or (data, condition, weights)."
        )
    first: list[Any] = []

    def batches() -> Iterator[Rows]:
        nonlocal orders
        for number, given in enumerate(map(_as_rows, data)):
            if not first:
                names = map(column_names, given[:2])
                orders = [
                    x if fixed or {*(x or [0])} <= {*(y or ())} else y
                    for x, y, fixed in zip(orders, names, (None, expected.encoded), strict=True)
                ]
            rows, labels = _checked(expected, given, orders, f" in batch {number}")
            if not rows.size:
                continue
            shapes = [None if array is None else array.shape[1:] for array in rows]
            first[:] = first or [shapes, [x.columns for x in labels]]
            if shapes != first[0]:
                raise ValueError(
                    f"fit: the data, condition, weights and bounds of batch {number} have rows of "
                    f"the shapes {shapes}, but those of the first had {first[0]}."
                )
            yield rows

    steps = max(steps or _STEPS_TO_READ, _FEWEST_STEPS)
    limit = math.inf if isinstance(data, Sized) and _has_length(data) else steps
    rows, sizes, ended = spool(batches(), limit, max(batch_size or 0, _SMALLEST_BATCH))
    labels = Labels("data", first[1][0]), Labels("condition", first[1][1])
    return Source(rows, labels, sizes, None if ended else steps)


def _has_length(loader: Sized) -> bool:
    try:
        return len(loader) >= 0
    except TypeError:  # PyTorch's loader of an iterable data set has a method that refuses.
        return False


def _as_rows(batch: Any) -> Rows:
    if isinstance(batch, Mapping) and "data" in batch and set(batch) <= _BATCH_KEYS:
        return Rows(**batch)
    return Rows(*batch) if isinstance(batch, tuple) and len(batch) <= 3 else Rows(batch)


def _holds_batches(expected: Expected, data: Any) -> bool:
    if hasattr(data, "__array__") or is_table(data) or isinstance(data, Mapping | str | bytes):
        return False
    if not isinstance(data, Sequence):
        return isinstance(data, Iterable)
    first = data[0] if len(data) else None
    if isinstance(first, tuple) and first:
        first = first[0]
    ndims = len(getattr(first, "shape", ()))
    return isinstance(first, Mapping | Censored) or ndims > expected.row_ndims


def _checked(
    expected: Expected, given: Rows, orders: Orders, where: str
) -> tuple[Rows, tuple[Labels, Labels]]:
    if where:
        require_pairing(
            {"data": indexed(given.data), "condition": given.condition, "weights": given.weights}
        )
    if expected.encoded and given.condition is not None:
        given = given._replace(condition=expected.encoded(given.condition))
    names = [
        x and (order or x) for x, order in zip(map(column_names, given[:2]), orders, strict=True)
    ]
    labels = Labels(f"data{where}", names[0]), Labels(f"condition{where}", names[1])
    censored = given.data if isinstance(given.data, Censored) else None
    data = read_array(given.data, f"data{where}", names[0]) if censored is None else censored.low
    if data.ndim and not len(data):
        return Rows(data), labels
    row, condition_row = expected.row_shapes(data.shape)
    data, condition, weights = shaped(data, row, f"data{where}"), None, None
    if condition_row is None and given.condition is not None:
        raise ValueError(f"fit: this model takes no condition, but got one{where}.")
    if condition_row is not None:
        if given.condition is None:
            raise ValueError(f"fit: this model is conditional, but got no condition{where}.")
        name = f"condition{where}"
        try:
            condition = read_array(given.condition, name, names[1])
        except NotNumbers as error:
            raise TypeError(
                f"{error} A Conditional takes levels if it is built from the table."
            ) from None
        row = condition.shape[1:] if condition_row is ... else condition_row
        condition = shaped(condition, row, name, len(data))
    if given.weights is not None:
        weights = shaped(read_array(given.weights, "weights"), (), f"weights{where}", len(data))
    bounds = None
    if censored is not None:
        bounds = censored._bounds.reshape(*data.shape, -1)
        data = stand_ins(bounds[..., 0], bounds[..., 1], expected.support.hull())
    rows = Rows(data, condition, weights, bounds)
    check_values(rows, expected, *labels)
    return rows, labels
