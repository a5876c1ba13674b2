"""How a column was kept, so that new values can be kept in the same way."""

import importlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

_DTYPES = re.compile(
    r"bool|object|str|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[(D|s|ms|us|ns)\]"
)
_MOST_DIGITS = 76
_ZONES = re.compile(r"(?!dateutil)([\w+:-]+(/[\w+-]+)*)?")


@dataclass(frozen=True)
class Storage:
    """A column's type as plain values, which a file can hold.

    Attributes:
        dtype: The nearest NumPy dtype. Times are in UTC.
        library: The library that the column came from, if any.
        native: That library's own name for the type. It is only ever handed back to the library.
        zone: The time zone, if there is one.
        nullable: Whether it is a pandas type that marks gaps with `NA`.
        digits: The precision and the scale of a decimal type.
        codes: The integer dtype of a categorical type's codes. Other types have none.
        categories: The levels that a categorical type declares, in its order.
        ordered: Whether that order means something.
    """

    dtype: str = "float64"
    library: str = ""
    native: str = ""
    zone: str = ""
    nullable: bool = False
    digits: tuple[int, ...] = ()
    codes: str = ""
    categories: tuple[Any, ...] = ()
    ordered: bool = False

    def __post_init__(self) -> None:
        labels = all(isinstance(label, str | int | float) for label in self.categories)
        digits = [type(n) is int and abs(n) <= _MOST_DIGITS for n in self.digits]
        if not (
            _DTYPES.fullmatch(self.dtype)
            and _DTYPES.fullmatch(self.codes or "int8")
            and is_zone(self.zone)
            and labels
            and digits in ([], [True, True])
        ):
            raise ValueError(f"A column cannot be kept as {self}.")

    @property
    def kind(self) -> str:
        """NumPy's letter for `dtype`."""
        return np.dtype(self.dtype).kind

    def array(self, values: np.ndarray) -> np.ndarray:
        """Labels, or float64 numbers with times in seconds, as an array of `dtype`."""
        dtype = np.dtype(self.dtype)
        if dtype.kind in "mM":
            return _from_seconds(values, dtype)
        if dtype.kind in "iu" and values.dtype.kind == "f":
            limits = np.iinfo(dtype)
            highest = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
            values = np.clip(np.rint(values), limits.min, highest)
        return values.astype(dtype)

    def fractional(self) -> "Storage":
        """The type for the column once its values need no longer be whole."""
        if self.kind not in "iu":
            return self
        return Storage(library=self.library, native="Float64" if self.nullable else "")

    def objects(self, array: np.ndarray) -> np.ndarray:
        """The result of `array`, with the numbers of a decimal type as `Decimal`s."""
        if not self.digits:
            return array
        places = max(self.digits[1], 0)
        decimals = (None if x != x else Decimal(f"{x:.{places}f}") for x in array.tolist())
        return np.fromiter(decimals, object, len(array))

    def series(
        self, library: str, array: np.ndarray, gaps: Any = None, levels: Sequence[Any] = ()
    ) -> Any:
        """The result of `objects` as a series of pandas, Polars or Arrow, or else as an array.

        Args:
            library: The kind of table that it is for.
            array: The values.
            gaps: Marks the cells that are to be missing.
            levels: The categories as their library holds them, if they are not plain labels.
        """
        gaps = np.zeros(len(array), bool) if gaps is None else gaps
        native = self.native if library == self.library else ""
        known = array[~gaps] if self.codes else ()
        levels = list(dict.fromkeys([*(levels or self.categories), *known]))
        match library:
            case "pandas":
                return self._in_pandas(array, gaps, native, levels)
            case "polars":
                return self._in_polars(array, gaps, levels)
            case "pyarrow":
                return self._in_arrow(array, gaps, native, levels)
        if not gaps.any():
            return array
        if array.dtype.kind in "mM":
            return np.where(gaps, np.array("NaT", array.dtype), array)
        return np.where(gaps, np.nan if array.dtype.kind in "iuf" else np.array(None), array)

    def _in_pandas(self, array: np.ndarray, gaps: np.ndarray, native: str, levels: list) -> Any:
        pandas = importlib.import_module("pandas")
        if self.codes:
            values = pandas.Categorical(np.where(gaps, np.array(None), array), levels, self.ordered)
            return pandas.Series(values)
        if native == "object":
            return pandas.Series(array.astype(object), dtype=object).mask(gaps, None)
        if self.digits and native:
            decimal = importlib.import_module("pyarrow").decimal128(*self.digits)
            return pandas.Series(array, dtype=pandas.ArrowDtype(decimal)).mask(gaps)
        series = self._plain("pandas", array).to_native()
        with suppress(TypeError, ValueError, NotImplementedError):  # Not every name builds a type.
            series = series.astype(native) if native else series
        return series.mask(gaps) if gaps.any() else series

    def _in_polars(self, array: np.ndarray, gaps: np.ndarray, levels: list) -> Any:
        polars = importlib.import_module("polars")
        series = self._plain("polars", array).to_native()
        if self.digits:
            series = series.cast(polars.Decimal(*self.digits), strict=False)
        if self.codes and series.dtype == polars.String:
            series = series.cast(polars.Enum(levels) if self.ordered else polars.Categorical)
        return series.to_frame("x").select(polars.when(polars.Series(~gaps)).then("x")).to_series()

    def _in_arrow(self, array: np.ndarray, gaps: np.ndarray, native: str, levels: list) -> Any:
        arrow, compute = map(importlib.import_module, ("pyarrow", "pyarrow.compute"))
        if self.codes:
            places = {label: i for i, label in enumerate(levels)}
            codes = np.array([places.get(label, 0) for label in array], self.codes)
            values = _arrow_cast(arrow.array(levels), native)
            indices = arrow.array(codes, mask=gaps)
            encoded = arrow.DictionaryArray.from_arrays(indices, values, ordered=self.ordered)
            return arrow.chunked_array([encoded])
        series = self._plain("pyarrow", array).to_native()
        if self.digits:
            series = series.cast(arrow.decimal128(*self.digits))
        return compute.if_else(arrow.array(gaps), None, _arrow_cast(series, native))

    def _plain(self, backend: Any, array: np.ndarray) -> nw.Series:
        items: Any = array
        if array.dtype.kind in "OU":
            items = array.tolist() if len(array) else array.astype(float if self.digits else str)
        series = nw.new_series("", items, backend=backend)
        if not self.zone:
            return series
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)


def _arrow_cast(values: Any, native: str) -> Any:
    with suppress(ValueError, NotImplementedError):  # Not every name builds a type.
        return values.cast(importlib.import_module("pyarrow").type_for_alias(native))
    return values


def is_zone(name: str) -> bool:
    """Whether `name` has the form of a time zone's, and so is no path to a file."""
    return bool(_ZONES.fullmatch(name))


def _from_seconds(seconds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    unit = np.datetime_data(dtype)[0]
    per_second = {"D": 1 / 86_400, "s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    reach = 9e18 / max(per_second, 1)
    known = np.clip(np.nan_to_num(seconds), -reach, reach)
    if per_second <= 1:
        ticks = np.rint(known * per_second).astype(np.int64)
    else:  # Float64 seconds since 1970 hold microseconds, but nothing finer.
        whole = np.floor(known)
        part = np.round(known - whole, 6 if dtype.kind == "M" else 9)
        ticks = whole.astype(np.int64) * int(per_second) + np.rint(part * per_second).astype(int)
    return np.where(np.isnan(seconds), np.iinfo(np.int64).min, ticks).astype(dtype)
