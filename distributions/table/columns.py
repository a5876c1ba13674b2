"""What is remembered of a modelled column, to map it to the model's units and back in float64."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.data.wording import plural
from distributions.table.rounding import rounding_step, whole_unit

# In units of a column's scale. Float32 cannot square a value much past the first.
MAX_OUTLIER = 1e12
# Measured from a bound further off than this, the data would lose their digits in float32.
_FAR_BOUND = 1e3
# So many rows at a column's least or greatest value are no accident.
_WALL_ROWS = 10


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
    # Such samples also stay within these. A smooth density leaks past a value that many rows
    # reach and none passes, such as a count of 0; `log_prob` keeps the leak, to stay finite there.
    least: float = -math.inf
    most: float = math.inf
    boolean: bool = False

    def __post_init__(self) -> None:
        widths = (self.scale, self.step, self.low_cell, self.high_cell, self.unit)
        if not (
            np.isfinite([self.center, self.origin, *widths]).all()
            and min(widths) >= 0
            and self.scale > 0
            and max(self.low, self.least) < min(self.high, self.most)
            and self.edges[0] < self.edges[1]
        ):
            raise ValueError(f"Column {self.name!r} has inconsistent units or bounds: {self}.")

    @classmethod
    def measure(
        cls, name: Name, cells: Cells, bounds: tuple[float, float], dequantize: bool
    ) -> "Modelled":
        """Describe a column from its complete rows."""
        boolean = cells.holds == "booleans"
        low, high = (0.0, 1.0) if boolean else bounds
        x = _snapped(cells.values, low, high)
        center, scale = center_and_scale(x)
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
        if not unit:
            return column
        least, most = (
            float(end) if np.sum(x == end) >= _WALL_ROWS else default
            for end, default in [(x.min(), -math.inf), (x.max(), math.inf)]
        )
        return replace(column, unit=unit, origin=float(x[0] % unit), least=least, most=most)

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
        x = _snapped(x, self.low, self.high)
        offset: np.ndarray | float = self.step * (position - 0.5)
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
        x = _snapped(x, self.low, self.high)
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
        first = math.ceil(max(low, self.least, -(2**53))) - int(self.origin)
        last = math.floor(min(high, self.most, 2**53)) - int(self.origin)
        index = np.rint((x - self.origin) / self.unit)
        index = np.clip(index, -(-first // self.unit), last // self.unit)
        return (self.origin + self.unit * index).astype(np.int64)


def center_and_scale(x: np.ndarray) -> tuple[float, float]:
    """The median and a standard deviation that outliers do not move."""
    lower, center, upper = np.quantile(x, [0.25, 0.5, 0.75])
    scale = (upper - lower) / 1.349 or np.median(np.abs(x[x != center] - center))
    return float(center), float(scale)


def require_in_range(
    name: Name, cells: Cells, kept: np.ndarray, center: float, scale: float
) -> None:
    """Raise for a value that is too far out to be data, such as a code for "missing"."""
    if (far := kept & (np.abs(cells.values - center) > MAX_OUTLIER * scale)).any():
        raise ValueError(
            f"Column {name!r} has {plural(int(far.sum()), 'value')} ({cells.where(far)}) over "
            f"{MAX_OUTLIER:.0e} times its usual spread from the rest, such as "
            f"{cells.values[far][0]:g}. If that stands for a missing value, replace it with NaN; "
            "otherwise take logarithms."
        )


def require_support(name: Name, cells: Cells, kept: np.ndarray, low: float, high: float) -> None:
    """Raise for a value beyond a bound."""
    x = _snapped(cells.values, low, high)
    if (outside := kept & ((x < low) | (x > high))).any():
        raise ValueError(
            f"Column {name!r} has {plural(int(outside.sum()), 'value')} ({cells.where(outside)}) "
            f"outside its support from {low} to {high}, such as {x[outside][0]}. "
            "Correct those rows or widen the support."
        )


def warn_of_point_mass(column: Modelled, x: np.ndarray) -> None:
    """Warn of a value that many rows share at one end of a column, if it is not a bound."""
    if column.step > column.scale / 10:
        return
    for end, cell, support in [
        (x.min(), column.low_cell, "greater_than"),
        (x.max(), column.high_cell, "less_than"),
    ]:
        if not cell and (count := int(np.sum(x == end))) >= max(_WALL_ROWS, len(x) / 5):
            warnings.warn(
                f"Column {column.name!r} is exactly {end} in {count:,} of {len(x):,} rows, where "
                "the density will grow a spike. If that value is a limit, pass "
                f"supports={{{column.name!r}: constraints.{support}({end})}}.",
                stacklevel=3,
            )


def _snapped(x: np.ndarray, *bounds: float) -> np.ndarray:
    """A float32 column holds a bound of 0.3 as 0.30000001, which has to count as on it."""
    for bound in bounds:
        if math.isfinite(bound) and not float(bound).is_integer():
            x = np.where(x == float(np.float32(bound)), bound, x)
    return x
