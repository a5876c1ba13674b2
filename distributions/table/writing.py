"""Values of the model as columns of a user's table."""

from typing import Any

import numpy as np

from distributions.data.cells import Cells
from distributions.table.columns import Column, Number
from distributions.table.recognition import as_continuous


def write_column(kind: str, column: Column, x: np.ndarray, source: Cells | None = None) -> Any:
    """`x` in the type that was fitted, or in that of the `source` whose gaps it fills."""
    storage = column.storage
    # Dates may have come as text, and a column of gaps has no type to keep.
    if source and not (
        source.missing.all() or (isinstance(column, Number) and source.holds == "text")
    ):
        storage = source.storage
    if isinstance(column, Number) and (x != np.rint(x)).any():
        storage = as_continuous(storage)
    array = storage.array(column.write(x))
    if source is not None and source.exact is not None and source.exact.dtype == array.dtype:
        array[~source.missing] = source.exact[~source.missing]
    return storage.series(kind, array)
