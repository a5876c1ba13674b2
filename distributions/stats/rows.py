"""Observations, with their conditions and weights, as NumPy arrays."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

VALUES_AT_ONCE = 2**20
"""How many numbers are read at a time from data that may not fit in memory."""


class Rows(NamedTuple):
    """Observations along the first axis. The arrays may be views or memory maps.

    Censored data has `bounds`, with the low one, the high one and any entry along a last axis. Its
    `data` then holds a value for each interval, which starts and units are taken from.
    `precomputed` is what `Task.precomputed` gave for the rows.
    """

    data: np.ndarray
    condition: np.ndarray | None = None
    weights: np.ndarray | None = None
    bounds: np.ndarray | None = None
    precomputed: np.ndarray | None = None

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.data)

    def take(self, rows: np.ndarray | slice | int) -> "Rows":
        """Some of the rows."""
        return jax.tree.map(lambda array: np.asarray(array[rows]), self)

    def rows_in(self, values: int) -> int:
        """How many rows hold about this many numbers."""
        width = sum(math.prod(array.shape[1:]) for array in self[:2] if array is not None)
        return max(values // max(width, 1), 1)

    def chunks(self) -> Iterator[tuple[int, "Rows"]]:
        """All the rows, a bounded number at a time, each chunk with the number of its first."""
        length = self.rows_in(VALUES_AT_ONCE)
        for first in range(0, self.size, length):
            yield first, self.take(slice(first, first + length))

    def total_weight(self) -> float:
        """The sum of the weights, which are 1 if there are none."""
        return self.size if self.weights is None else float(self.weights.sum(dtype=np.float64))


def equal_batches(array: np.ndarray, length: int) -> np.ndarray:
    """The rows in batches that share a compiled program. The first rows fill up the last batch."""
    return np.resize(array, (-(-len(array) // length), length, *array.shape[1:]))


def concatenate(parts: list[Rows]) -> Rows:
    """The rows of all the parts."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
