"""Tables of any library in and out, as NumPy columns."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

Name = str | int

KINDS = ("pandas", "polars", "pyarrow", "dict", "records", "array")


class Cells(NamedTuple):
    """One column: float64 for numbers and booleans, Python objects otherwise."""

    values: np.ndarray
    holds: Literal["numbers", "booleans", "text", "categories", "dates", "objects"]
    missing: np.ndarray

    @property
    def numeric(self) -> bool:
        return self.holds in ("numbers", "booleans")

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.values[rows], self.holds, self.missing[rows])


class Frame:
    """A user's table. Only the columns that are asked for are converted."""

    def __init__(self, table: Any) -> None:
        self.index = None
        self._columns: dict[Any, Any]
        if isinstance(table, Mapping):
            self.kind, self._columns = "dict", dict(table)
        elif (frame := _as_narwhals(table)) is not None:
            library = frame.implementation
            self.kind = "polars" if library.is_polars() else "pandas"
            self.kind = "pyarrow" if library.is_pyarrow() else self.kind
            self.index = nw.maybe_get_index(frame)
            self._columns = {name: frame.get_column(name) for name in frame.columns}
        elif getattr(getattr(table, "dtype", None), "names", None):
            self.kind, self._columns = "records", {n: table[n] for n in table.dtype.names}
        else:
            array = _as_array(table)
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

    def label(self, *choices: Sequence[Name]) -> None:
        """Name an array's columns by position, with the first choice of the right length."""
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
        columns = {name: _cells(name, self._columns[name]) for name in names}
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
        return columns


def build(kind: str, columns: dict[Any, np.ndarray], index: Any = None) -> Any:
    """Make a table of one of `KINDS`. Only pandas has a use for `index`."""
    if kind == "dict":
        return columns
    if kind == "records":
        return np.rec.fromarrays(list(columns.values()), names=list(columns))
    if kind == "array":
        if all(values.dtype.kind in "biuf" for values in columns.values()):
            return np.column_stack(list(columns.values()))
        return np.column_stack([values.astype(object) for values in columns.values()])
    table = nw.from_dict(columns, backend=nw.Implementation.from_string(kind)).to_native()
    return table.set_axis(index) if kind == "pandas" and index is not None else table


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it equals."""
    return value.item() if isinstance(value, np.generic) else value


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Iterable[Any], most: int = 12) -> str:
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(plain(item)) for item in items[:most]) + rest


def where(mask: np.ndarray) -> str:
    """The positions of the true entries, as in "rows 3, 271"."""
    rows = np.flatnonzero(mask)
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows)}"


def _as_narwhals(table: Any) -> nw.DataFrame | None:
    try:
        frame = nw.from_native(table, allow_series=True, pass_through=True)
    except DuplicateError:
        names = Counter(getattr(table, "column_names", None) or list(table.columns))
        repeated = listing(name for name, count in names.items() if count > 1)
        raise ValueError(
            f"The table has more than one column named {repeated}. Rename or drop the repeats."
        ) from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if isinstance(frame, nw.Series):
        return frame.to_frame()
    return frame if isinstance(frame, nw.DataFrame) else None


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    # NumPy would turn a list such as ["a", nan] into the strings "a" and "nan".
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def _cells(name: Name, column: Any) -> Cells:
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series)
    values = np.atleast_1d(_as_array(column))
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} has shape {values.shape}; it must be one-dimensional.")
    if values.dtype.kind in "biuf":
        return _numeric(values, boolean=values.dtype.kind == "b")
    if values.dtype.kind in "mM":
        return Cells(values, "dates", np.isnat(values))
    return _from_objects(values.tolist())


def _from_series(series: nw.Series) -> Cells:
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean:
        return _numeric(series.cast(nw.Float64).to_numpy(), boolean=dtype == nw.Boolean)
    nulls = series.is_null().to_numpy()
    cells = _from_objects([None if n else v for v, n in zip(series.to_list(), nulls, strict=True)])
    if cells.numeric and dtype in (nw.Categorical, nw.Enum):
        return Cells(np.array(series.to_list(), object), "categories", cells.missing)
    return cells._replace(holds="dates") if dtype.is_temporal() else cells


def _numeric(values: np.ndarray, *, boolean: bool) -> Cells:
    values = np.asarray(values, np.float64)
    return Cells(values, "booleans" if boolean else "numbers", np.isnan(values))


def _from_objects(items: list[Any]) -> Cells:
    """Decide what a column of Python objects holds from its values."""
    values = np.fromiter(map(plain, items), object, len(items))
    missing = np.fromiter((v is None or (v != v) is True for v in values), bool, len(values))
    types = set(map(type, values[~missing]))
    if all(issubclass(t, numbers.Real | Decimal) for t in types):
        return _numeric(np.where(missing, np.nan, values), boolean=types == {bool})
    if all(issubclass(t, str | int | float) for t in types):
        return Cells(values, "text", missing)
    dated = any(hasattr(t, "isoformat") for t in types)
    return Cells(values, "dates" if dated else "objects", missing)
