"""An iterable of batches, read once into a temporary file.

From there its rows are shuffled and split as those of an array are. So their order does not
matter, and a loader that reshuffles cannot bring a held-out row into training.
"""

import math
import tempfile
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distributions.stats.rows import VALUES_AT_ONCE, Rows

MOST_NUMBERS = 2**30


class Spooled(NamedTuple):
    """The rows that were kept, the size of each batch that was read, and whether that was all."""

    rows: Rows
    sizes: list[int]
    ended: bool


def spool(batches: Iterable[Rows], steps: float, batch_size: int) -> Spooled:
    """Read to the end, or as far as `steps` batches of at least `batch_size` rows.

    Past `MOST_NUMBERS`, a uniform sample of the rows is kept (Vitter, 1985).
    """
    files: list[_File | None] = []
    sizes: list[int] = []
    seen, rng, ended = 0, np.random.default_rng(0), True
    for batch in batches:
        if not sizes:
            files = [None if array is None else _File(array) for array in batch]
            capacity, most = batch.rows_in(MOST_NUMBERS), steps * max(batch.size, batch_size)
        if seen >= most:
            ended = False
            break
        room = min(max(capacity - seen, 0), batch.size)
        slots = rng.integers(seen + 1 + np.arange(room, batch.size)) if room < batch.size else None
        for file, array in zip(files, batch, strict=True):
            if file is not None and array is not None:
                file.append(array[:room])
                if slots is not None:
                    file.mapped()[slots[slots < capacity]] = array[room:][slots < capacity]
        sizes.append(batch.size)
        seen += batch.size
    if not sizes:
        raise ValueError("fit: data has no rows. Has the iterator been used up already?")
    return Spooled(Rows(*(file and file.mapped() for file in files)), sizes, ended)  # type: ignore[arg-type]


class _File:
    """Rows of one shape in a file that has no name, and is gone with its last user."""

    def __init__(self, like: np.ndarray) -> None:
        self._row, self._dtype, self._count = like.shape[1:], like.dtype, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def append(self, array: np.ndarray) -> None:
        if not np.can_cast(array.dtype, self._dtype):  # Whole numbers at first, say.
            old, wider = self.mapped(), np.result_type(array, self._dtype)
            self._file.close()
            self._file, self._dtype, self._count = tempfile.TemporaryFile(), wider, 0  # noqa: SIM115
            for part in np.array_split(old, math.ceil(old.size / VALUES_AT_ONCE) or 1):
                self.append(part)
        self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(array, self._dtype).tobytes())
        self._count += len(array)

    def mapped(self) -> np.ndarray:
        self._file.flush()
        return np.memmap(self._file, self._dtype, "r+", shape=(self._count, *self._row))

    def __del__(self) -> None:
        self._file.close()  # A map outlives it.
