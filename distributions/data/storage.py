"""How a column was kept, so that new values can be kept in the same way."""

import importlib
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

_DTYPES = re.compile(
    r"bool|object|str|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[(D|s|ms|us|ns)\]"
)
_ZONES = re.compile(r"(?!dateutil)([\w+:-]+(/[\w+-]+)*)?")


@dataclass(frozen=True)
class Storage:
    """A column's type as plain values, which a file can hold.

    Attributes:
        dtype: The nearest NumPy dtype. Times are in UTC.
        native: The library's own name for the type, if `dtype` does not imply it.
        zone: The time zone, if there is one.
        categories: The levels that a categorical type declares, in its order.
        ordered: Whether that order means something.
    """

    dtype: str = "float64"
    native: str = ""
    zone: str = ""
    categories: tuple[Any, ...] = ()
    ordered: bool = False

    def __post_init__(self) -> None:
        labels = all(isinstance(label, str | int | float) for label in self.categories)
        if not (_DTYPES.fullmatch(self.dtype) and is_zone(self.zone) and labels):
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

    def series(self, library: str, array: np.ndarray) -> Any:
        """The result of `array` as a series of pandas, Polars or Arrow, or else unchanged."""
        if library not in ("pandas", "polars", "pyarrow"):
            return array
        if library == "pandas" and self.native == "object":
            return importlib.import_module("pandas").Series(array.astype(object), dtype=object)
        backend: Any = library
        items = array.tolist() if array.dtype.kind in "OU" and len(array) else array
        if array.dtype.kind in "OU" and not len(array):
            items = array.astype(str)
        series = nw.new_series("", items, backend=backend)
        if self.zone:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        native = series.to_native()
        # A type that its library cannot build from its name is left as the plain one.
        with suppress(TypeError, ValueError, NotImplementedError):
            return getattr(self, f"_in_{library}")(native) if self.native else native
        return native

    def _in_pandas(self, series: Any) -> Any:
        if self.native != "category":
            return series.astype(self.native)
        pandas = nw.dependencies.get_pandas()
        return series.astype(pandas.CategoricalDtype(self._levels(series.unique()), self.ordered))

    def _in_polars(self, series: Any) -> Any:
        polars = nw.dependencies.get_polars()
        if digits := re.fullmatch(r"Decimal\(precision=(\d+), scale=(\d+)\)", self.native):
            return series.cast(polars.Decimal(*map(int, digits.groups())), strict=False)
        if self.native != "category":
            return series
        levels = self._levels(series.unique(maintain_order=True))
        return series.cast(polars.Enum(levels) if self.ordered else polars.Categorical)

    def _in_pyarrow(self, series: Any) -> Any:
        arrow = nw.dependencies.get_pyarrow()
        if digits := re.fullmatch(r"decimal128\((\d+), (\d+)\)", self.native):
            return series.cast(arrow.decimal128(*map(int, digits.groups())))
        if types := re.fullmatch(r"dictionary<values=(\w+), indices=(\w+), .*", self.native):
            labels = series.to_pylist()
            places = {label: i for i, label in enumerate(self._levels(labels))}
            indices = arrow.array([places[label] for label in labels], types[2])
            levels = arrow.array(list(places), types[1])
            return arrow.chunked_array(
                [arrow.DictionaryArray.from_arrays(indices, levels, ordered=self.ordered)]
            )
        return series.cast(arrow.type_for_alias(self.native))

    def _levels(self, present: Any) -> list[Any]:
        return list(dict.fromkeys([*self.categories, *present]))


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
