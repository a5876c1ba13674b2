"""Values of the model as columns of a user's table."""

from typing import Any

import numpy as np

from distributions.data.cells import Cells, as_label
from distributions.table.columns import Column, Number
from distributions.table.zones import to_wall


def write_column(kind: str, column: Column, x: np.ndarray, gaps: np.ndarray | None = None) -> Any:
    """`x` in the type that was fitted, but for the cells that `gaps` marks."""
    storage = column.storage.fractional() if _has_fractions(column, x) else column.storage
    return storage.series(kind, storage.objects(storage.array(column.write(x))), gaps)


def fill_column(kind: str, column: Column, x: np.ndarray, source: Cells) -> Any:
    """`source` with its gaps filled from `x`. Its known cells keep their type and their digits."""
    # Dates may have come as text, and a column of gaps has no type to keep.
    untyped = source.missing.all() and not source.storage.codes
    if untyped or (isinstance(column, Number) and source.holds == "text"):
        return write_column(kind, column, x)
    storage = source.storage.fractional() if _has_fractions(column, x) else source.storage
    known, values = ~source.missing, column.write(np.nan_to_num(x))
    if source.local and column.storage.zone:
        values = to_wall(values, column.storage.zone)
    if not isinstance(column, Number):  # It may have labels that the fit never saw.
        values[known] = np.array(source.as_labels(), object)[known]
    array = storage.objects(storage.array(values))
    if source.exact is not None and source.exact.dtype == array.dtype:
        if not source.numeric and array.dtype == object:
            own = {as_label(label): label for label in (*source.exact[known], *source.levels)}
            array = np.fromiter((own.get(label, label) for label in array), object, len(array))
        array[known] = source.exact[known]
    return storage.series(kind, array, levels=source.levels)


def _has_fractions(column: Column, x: np.ndarray) -> bool:
    return isinstance(column, Number) and bool((x != np.rint(x)).any())
