"""What is remembered of each column, to map it to the model's units and back in float64."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distributions.table.checks import require_numbers, require_variation
from distributions.table.frames import Cells, Name, listing, plural, where
from distributions.table.rounding import rounding_step, whole_unit

MAX_CATEGORIES = 1000
# In units of a column's scale. Float32 cannot square a value much past the first.
_MAX_OUTLIER = 1e12
# Measured from a bound further off than this, the data would lose their digits in float32.
_FAR_BOUND = 1e3


@dataclass(frozen=True)
class Modelled:
    """A column that the density is over. All lengths are in the column's own units."""

    name: Name
    center: float
    scale: float
    low: float = -math.inf
    high: float = math.inf
    # Each value stands for a cell this wide; 0 in a continuous column.
    step: float = 0.0
    # Rows on a bound are a point mass. They are spread over a cell that reaches past the bound,
    # and samples that fall there are put back on it. The width is 0 if there were no such rows.
    low_cell: float = 0.0
    high_cell: float = 0.0
    # Samples are rounded to `origin` plus a multiple of `unit`, unless that is 0.
    unit: float = 0.0
    origin: float = 0.0
    boolean: bool = False

    def __post_init__(self) -> None:
        widths = (self.scale, self.step, self.low_cell, self.high_cell, self.unit)
        if not (
            np.isfinite([self.center, self.origin, *widths]).all()
            and min(widths) >= 0
            and self.scale > 0
            and self.low < self.high
            and self.edges[0] < self.edges[1]
        ):
            raise ValueError(f"Column {self.name!r} has inconsistent units or bounds: {self}.")

    @classmethod
    def measure(
        cls, name: Name, cells: Cells, bounds: tuple[float, float], dequantize: bool
    ) -> "Modelled":
        """Describe a column from its complete rows."""
        x, boolean = cells.values, cells.holds == "booleans"
        low, high = (0.0, 1.0) if boolean else bounds
        center, scale = _center_and_scale(name, x)
        step = rounding_step(x, scale) if dequantize else 0.0

        def cell(bound: float) -> float:
            # About as wide as makes the spread-out mass as dense as the rest of the column.
            share = float(np.mean(x == bound))
            return max(step, scale * min(2.5 * share, 1.0)) if share else 0.0

        for bound in (high, low):
            if abs(center - bound) < scale:
                center = bound  # values that crowd against it keep their digits in float32
        unit = whole_unit(x) if dequantize else 0.0
        column = cls(name, center, scale, low, high, step, cell(low), cell(high), boolean=boolean)
        return replace(column, unit=unit, origin=float(x[0] % unit)) if unit else column

    @property
    def edges(self) -> tuple[float, float]:
        """The model's support, in standardised units."""
        low, high = self.low - self.center, self.high - self.center
        low += self.step / 2 - self.low_cell if self.low_cell else 0.0
        high -= self.step / 2 - self.high_cell if self.high_cell else 0.0
        low, high = low / self.scale, high / self.scale
        return low if low > -_FAR_BOUND else -math.inf, high if high < _FAR_BOUND else math.inf

    def encode(self, x: np.ndarray, position: np.ndarray | float = 0.5) -> np.ndarray:
        """Standardise, placing each value at `position`, from 0 to 1, within its cell."""
        offset = self.step * (position - 0.5)
        if self.low_cell:
            offset = np.where(x == self.low, self.step / 2 - self.low_cell * position, offset)
        if self.high_cell:
            offset = np.where(x == self.high, self.high_cell * position - self.step / 2, offset)
        z = (x - self.center + offset) / self.scale
        # A value in range must still be strictly inside once it is rounded to float32.
        low, high = (
            edge + inward * (5e-7 * abs(edge) + 1e-30) if math.isfinite(edge) else -inward * 1e38
            for edge, inward in zip(self.edges, (1, -1), strict=True)
        )
        return np.where((x < self.low) | (x > self.high), z, np.clip(z, low, high))

    def log_det(self, x: np.ndarray) -> np.ndarray:
        """What turns a log-density at `encode(x)` into one in the column's own units."""
        log_det = np.where((x < self.low) | (x > self.high), -np.inf, -math.log(self.scale))
        for bound, cell in [(self.low, self.low_cell), (self.high, self.high_cell)]:
            if cell:
                log_det[x == bound] += math.log(cell / (self.step or 1.0))
        return log_det

    def decode(self, z: np.ndarray) -> np.ndarray:
        """Turn standardised draws into values that the column could hold."""
        x = self.center + self.scale * z.astype(np.float64)
        if self.boolean:
            return x > 0.5
        # Draws land on a bound only if some of the data did.
        low = self.low if self.low_cell else np.nextafter(self.low, np.inf)
        high = self.high if self.high_cell else np.nextafter(self.high, -np.inf)
        if not self.unit:
            return np.clip(x, low, high)
        first = math.ceil(max(low, -(2**53))) - int(self.origin)
        last = math.floor(min(high, 2**53)) - int(self.origin)
        index = np.rint((x - self.origin) / self.unit)
        index = np.clip(index, -(-first // self.unit), last // self.unit)
        return (self.origin + self.unit * index).astype(np.int64)


@dataclass(frozen=True)
class GivenNumber:
    """A numeric column to condition on."""

    name: Name
    center: float
    scale: float
    # A heavy-tailed column goes through asinh, or a network could not tell its large values apart.
    squash: bool
    whole: bool

    def __post_init__(self) -> None:
        if not (math.isfinite(self.center) and 0 < self.scale < math.inf):
            raise ValueError(f"Column {self.name!r} has inconsistent units: {self}.")

    @classmethod
    def measure(cls, name: Name, cells: Cells) -> "GivenNumber":
        x = cells.values
        center, scale = _center_and_scale(name, x)
        squash = bool(np.quantile(np.abs(x - center), 0.99) > 6 * scale)
        return cls(name, center, scale, squash, whole_unit(x) > 0)

    @property
    def width(self) -> int:
        return 1

    def encode(self, cells: Cells) -> np.ndarray:
        require_numbers(self.name, cells, "It held numbers when the density was fitted.")
        z = (cells.values[:, None] - self.center) / self.scale
        return np.arcsinh(z) if self.squash else np.clip(z, -_MAX_OUTLIER, _MAX_OUTLIER)

    def echo(self, cells: Cells) -> np.ndarray:
        """The column as it appears in a sample."""
        x = cells.values
        whole = self.whole and (np.abs(x) < 2**53).all() and (x == np.rint(x)).all()
        return x.astype(np.int64) if whole else x


@dataclass(frozen=True)
class GivenCategory:
    """A column of labels to condition on, one-hot encoded."""

    name: Name
    categories: tuple[str | bool | int | float, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(label, str | int | float) for label in self.categories):
            raise ValueError(f"The categories of column {self.name!r} must be text or numbers.")
        if not 0 < len(set(self.categories)) == self.width <= MAX_CATEGORIES:
            raise ValueError(
                f"Column {self.name!r} has {self.width:,} categories, but there must be 1 to "
                f"{MAX_CATEGORIES:,} distinct ones. Merge the rare ones or leave it out."
            )

    @classmethod
    def measure(cls, name: Name, cells: Cells) -> "GivenCategory":
        values = cells.values.astype(bool) if cells.holds == "booleans" else cells.values
        require_variation(name, values)
        labels = sorted(set(values.tolist()), key=lambda label: (isinstance(label, str), label))
        return cls(name, tuple(labels))

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, cells: Cells) -> np.ndarray:
        return self._codes(cells)[:, None] == np.arange(self.width)

    def echo(self, cells: Cells) -> np.ndarray:
        """The column as it appears in a sample."""
        mixed = len(set(map(type, self.categories))) > 1
        return np.array(self.categories, object if mixed else None)[self._codes(cells)]

    def _codes(self, cells: Cells) -> np.ndarray:
        lookup = {label: code for code, label in enumerate(self.categories)}
        codes = np.array([lookup.get(label, -1) for label in cells.values.tolist()], int)
        if (unseen := (codes < 0) & ~cells.missing).any():
            labels = dict.fromkeys(cells.values[unseen].tolist())
            raise ValueError(
                f"Column {self.name!r} holds {listing(labels)} ({where(unseen)}), which the fit "
                f"never saw. Its categories are {listing(self.categories)}."
            )
        return codes


Given = GivenNumber | GivenCategory


def measure_given(name: Name, cells: Cells) -> Given:
    """Describe a column to condition on from its complete rows."""
    return (GivenNumber if cells.holds == "numbers" else GivenCategory).measure(name, cells)


def encode_given(given: Sequence[Given], cells: dict[Name, Cells]) -> np.ndarray | None:
    """The condition of each row; `None` if nothing is given."""
    parts = [column.encode(cells[column.name]) for column in given]
    return np.concatenate(parts, axis=1, dtype=np.float32) if parts else None


def require_in_range(column: Modelled | GivenNumber, x: np.ndarray, kept: np.ndarray) -> None:
    """Raise for a value that is too far out to be data, such as a code for "missing"."""
    if (far := kept & (np.abs(x - column.center) > _MAX_OUTLIER * column.scale)).any():
        raise ValueError(
            f"Column {column.name!r} has {plural(int(far.sum()), 'value')} ({where(far)}) over "
            f"{_MAX_OUTLIER:.0e} times its usual spread from the rest, such as {x[far][0]:g}. "
            "If that stands for a missing value, replace it with NaN; otherwise take logarithms."
        )


def _center_and_scale(name: Name, x: np.ndarray) -> tuple[float, float]:
    """The median and a standard deviation that outliers do not move."""
    require_variation(name, x)
    lower, center, upper = np.quantile(x, [0.25, 0.5, 0.75])
    scale = (upper - lower) / 1.349 or np.median(np.abs(x[x != center] - center))
    return float(center), float(scale)
