"""The checked data of a fit: arrays, or the head of a stream of batches and the way to the rest."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from distributions.data.arrays import column_names, is_table, read_array, shaped
from distributions.data.censored import Censored, stand_ins
from distributions.data.checks import Expected, Labels, check_values
from distributions.stats.rows import VALUES_AT_ONCE, Rows, concatenate

_BATCH_KEYS = {"data", "condition", "weights"}
_HEAD_ROWS = 2**14
_LARGEST_DEFAULT_BATCH = 4096
_LARGEST_MAP_TO_LOAD = 4 * VALUES_AT_ONCE


@dataclass(frozen=True)
class Source:
    """Rows that can be read in any order, and perhaps more that can only be read in turn.

    Attributes:
        rows: All the data, or the first rows of a stream.
        labels: What errors call its columns.
        stream: The stream, if it goes on after `rows`.
        batch_size: The size of the user's own batches, if the data came in batches.
        features: The names of the condition's columns, if it has any.
    """

    rows: Rows
    labels: Labels
    stream: "Stream | None" = None
    batch_size: int | None = None
    features: list[Any] | None = None

    @property
    def fits_in_memory(self) -> bool:
        """Whether the data may be copied whole."""
        maps = [array for array in self.rows if isinstance(array, np.memmap)]
        return self.stream is None and sum(array.size for array in maps) <= _LARGEST_MAP_TO_LOAD


def read(expected: Expected, data: Any, condition: Any, weights: Any) -> Source:
    """Read and check what `fit` was given."""
    if not _holds_batches(expected, data):
        labels = Labels("data", column_names(data))
        rows = _checked(expected, Rows(data, condition, weights), "", empty=False)
        return Source(rows, labels, features=column_names(condition))
    if condition is not None or weights is not None:
        raise ValueError(
            "fit: when data is an iterable of batches, each batch brings its own condition and "
            "weights, as a tuple (data, condition) or (data, condition, weights)."
        )
    stream, parts, size = Stream(expected, data), [], 0
    for part in stream.first_pass:
        parts.append(part)
        size += part.size
        if ongoing := size >= min(_HEAD_ROWS, max(part.rows_in(VALUES_AT_ONCE), 64)):
            break
    if not parts:
        raise ValueError("fit: data has no rows. Has the iterator been used up already?")
    batch_size = min(parts[0].size, _LARGEST_DEFAULT_BATCH)
    labels = Labels("data", stream.columns)
    return Source(concatenate(parts), labels, stream if ongoing else None, batch_size)


class Stream:
    """The checked batches of an iterable, which is read again at its end if it allows that."""

    def __init__(self, expected: Expected, batches: Iterable[Any]) -> None:
        self._expected, self._batches = expected, batches
        self._layout: Any = None
        self.columns: list[Any] | None = None
        self.first_pass = self._read()

    def training_rows(self, head: Rows, held_out: np.ndarray) -> Iterator[Rows]:
        """Pass after pass, without the rows of the head whose positions are in `held_out`."""
        parts: Iterator[Rows] = itertools.chain([head], self.first_pass)
        while True:
            first = 0
            for part in parts:
                kept = (
                    ~np.isin(np.arange(first, first + part.size), held_out)
                    if first < head.size
                    else None
                )
                yield part if kept is None else part.take(kept)
                first += part.size
            if first <= len(held_out) or isinstance(self._batches, Iterator):
                return
            parts = self._read()

    def _read(self) -> Iterator[Rows]:
        for number, batch in enumerate(self._batches):
            if isinstance(batch, Mapping) and "data" in batch and set(batch) <= _BATCH_KEYS:
                given = Rows(**batch)
            elif isinstance(batch, tuple) and len(batch) <= 3:
                given = Rows(*batch)
            else:
                given = Rows(batch)
            if not (
                rows := _checked(self._expected, given, f" in batch {number}", empty=True)
            ).size:
                continue
            names = column_names(given.data)
            layout = names, [None if array is None else array.shape[1:] for array in rows]
            if self._layout is None:
                self._layout, self.columns = layout, names
            if layout != self._layout:
                raise ValueError(
                    f"fit: batch {number} has the column names and row shapes {layout}, but the "
                    f"first had {self._layout}."
                )
            yield jax.tree.map(np.array, rows)  # A loader may fill the same buffer again.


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


def _checked(expected: Expected, given: Rows, where: str, *, empty: bool) -> Rows:
    censored = given.data if isinstance(given.data, Censored) else None
    data = read_array(given.data, f"data{where}") if censored is None else censored.low
    if data.ndim and not len(data):
        if empty:
            return Rows(data)
        raise ValueError("fit: data has no rows.")
    row, condition_row = expected.row_shapes(data.shape)
    data, condition, weights = shaped(data, row, f"data{where}"), None, None
    if condition_row is None and given.condition is not None:
        raise ValueError(f"fit: this model takes no condition, but got one{where}.")
    if condition_row is not None:
        if given.condition is None:
            raise ValueError(f"fit: this model is conditional, but got no condition{where}.")
        name = f"condition{where}"
        condition = read_array(given.condition, name)
        row = condition.shape[1:] if condition_row is ... else condition_row
        condition = shaped(condition, row, name, len(data))
    if given.weights is not None:
        weights = shaped(read_array(given.weights, "weights"), (), f"weights{where}", len(data))
    bounds = None
    if censored is not None:
        low, high = data, censored.high.reshape(data.shape)
        data = stand_ins(low, high, expected.support.hull())
        bounds = np.stack([low, high], -1)
    rows = Rows(data, condition, weights, bounds)
    check_values(
        rows,
        expected,
        Labels(f"data{where}", column_names(given.data)),
        Labels(f"condition{where}", column_names(given.condition)),
    )
    return rows
