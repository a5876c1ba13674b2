"""Tables of any library in and out, as NumPy columns."""

import importlib
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from distributions.data.cells import Cells, Name, as_array, library_of, read_column
from distributions.data.wording import listing, plain, plural

KINDS = ("pandas", "polars", "pyarrow", "dict", "records", "array")


class UserTable:
    """A user's table. Only the columns that are asked for are converted."""

    def __init__(self, table: Any) -> None:
        self.index: Any = None
        self._table = table
        self._frame: nw.DataFrame | None = None
        self._columns: dict[Any, Any]
        if isinstance(table, Mapping):
            self.kind, self._columns = "dict", dict(table)
        elif (found := as_narwhals(table)) is not None:
            frame = found.collect() if isinstance(found, nw.LazyFrame) else found
            frame = frame.to_frame() if isinstance(frame, nw.Series) else frame
            self.kind = library_of(frame)
            self.index = nw.maybe_get_index(frame)
            self._frame = frame
            self._columns = {name: frame.get_column(name) for name in frame.columns}
        elif getattr(getattr(table, "dtype", None), "names", None):
            self.kind, self._columns = "records", {n: table[n] for n in table.dtype.names}
        else:
            array = as_array(table)
            if array.ndim not in (1, 2):
                raise ValueError(
                    "A table is a pandas, Polars or Arrow table, a dict of columns or a 2-D "
                    f"array; got {type(table).__name__} with shape {array.shape}."
                )
            self.kind = "array"
            self._columns = dict(enumerate(array.T if array.ndim == 2 else [array]))

    @property
    def names(self) -> list[Any]:
        return [plain(name) for name in self._columns]

    @property
    def columns(self) -> list[Any]:
        """The columns as their library keeps them."""
        return [nw.to_native(column, pass_through=True) for column in self._columns.values()]

    def label(self, *choices: Sequence[Name]) -> None:
        """Find the columns of a table that has no names for them.

        An array's are named by position, with the first choice of the right length. A pandas
        series that has the names in its index is one row, as `table.iloc[0]` is.
        """
        one_row = self.index is not None and self._table.ndim == 1
        if one_row and set(choices[0]) - set(self.names) and set(choices[0]) <= set(self.index):
            self._columns, self.index, self._frame = self._table.to_dict(), None, None
        if self.kind != "array":
            return
        for names in choices:
            if len(names) == len(self._columns):
                self._columns = dict(zip(names, self._columns.values(), strict=True))
                return
        raise ValueError(
            f"An array must have the {len(choices[0])} columns {listing(choices[0])} in that "
            f"order, but it has {len(self._columns)}."
        )

    def read(self, names: Sequence[Name], *, scalars: bool = False) -> dict[Name, Cells]:
        """Convert the named columns. With `scalars`, a single value fills its column."""
        if absent := [name for name in names if name not in self._columns]:
            raise ValueError(
                f"The table lacks {plural(len(absent), 'column')}: {listing(absent)}. "
                f"It has {listing(self.names)}."
            )
        columns = {name: read_column(name, self._columns[name]) for name in names}
        lengths = {name: len(cells.values) for name, cells in columns.items()}
        longest = max(lengths, key=lengths.__getitem__)
        for name, length in lengths.items():
            if length == lengths[longest]:
                continue
            if not (scalars and length == 1):
                raise ValueError(
                    f"Column {name!r} has {plural(length, 'row')} but {longest!r} has "
                    f"{lengths[longest]}. All columns must have the same length."
                )
            columns[name] = columns[name].take(np.zeros(lengths[longest], int))
        _require_alignment(columns)
        return columns

    def with_columns(self, columns: dict[Name, Any], rows: int) -> Any:
        """A copy of the table with some columns replaced or added, and the others untouched."""
        if self._frame is None:
            kept = {name: _filled(column, rows) for name, column in self._columns.items()}
            return build(self.kind, kept | columns)
        table = self._frame.to_native()
        if self.kind == "pandas":
            table = table.copy()
            for name, column in columns.items():
                table[name] = column.set_axis(table.index)
            return table
        series = (nw.from_native(c, series_only=True).alias(str(n)) for n, c in columns.items())
        return self._frame.with_columns(*series).to_native()


def _filled(column: Any, rows: int) -> Any:
    """A single value as a column, and any other column as it is."""
    return np.full(rows, column) if np.ndim(column) == 0 else column


def as_names(names: Any) -> list[Name]:
    """One column name, or any collection of them, as a list."""
    names = plain(names)
    return [plain(name) for name in ([names] if isinstance(names, Name) else names)]


def build(kind: str, columns: dict[Any, Any], index: Any = None) -> Any:
    """Make a table of one of `KINDS`. Only pandas has a use for `index`."""
    if kind == "dict":
        return columns
    if kind == "records":
        fields = [(name, values.dtype) for name, values in columns.items()]
        return np.rec.fromarrays(list(columns.values()), dtype=fields)
    if kind == "array":
        if all(values.dtype.kind in "biuf" for values in columns.values()):
            return np.column_stack(list(columns.values()))
        return np.column_stack([values.astype(object) for values in columns.values()])
    if kind == "pandas":
        table = importlib.import_module("pandas").DataFrame(columns)
        return table if index is None else table.set_axis(index)
    backend: Any = kind
    return nw.from_dict(columns, backend=backend).to_native()


def unlike_indexes(indexes: Mapping[Any, Any]) -> tuple[Any, Any] | None:
    """The names of two pandas indexes that differ, if any do. `None` stands for no index."""
    indexed = [name for name, index in indexes.items() if index is not None]
    pairs = itertools.pairwise(indexed)
    return next((pair for pair in pairs if not indexes[pair[0]].equals(indexes[pair[1]])), None)


def _require_alignment(columns: dict[Name, Cells]) -> None:
    """Pairing pandas series by position would silently mix up their rows."""
    if pair := unlike_indexes({name: cells.labels for name, cells in columns.items()}):
        raise ValueError(
            f"Columns {pair[0]!r} and {pair[1]!r} are series with different indexes. Align them "
            "with pandas.DataFrame(columns), or pair them by position with .to_numpy()."
        )


def as_narwhals(table: Any) -> nw.DataFrame | nw.LazyFrame | nw.Series | None:
    """A table or a series of any library behind one interface, and `None` for anything else."""
    try:
        if hasattr(table, "__arrow_c_array__") and hasattr(table, "column_names"):
            return nw.from_arrow(table, backend="pyarrow")  # a record batch
        found = nw.from_native(table, allow_series=True, pass_through=True)
    except DuplicateError:
        names = Counter(getattr(table, "column_names", None) or list(table.columns))
        repeated = listing(name for name, count in names.items() if count > 1)
        raise ValueError(
            f"The table has more than one column named {repeated}. Rename or drop the repeats."
        ) from None
    return found if isinstance(found, nw.DataFrame | nw.LazyFrame | nw.Series) else None
