"""What is remembered of a modelled column, to map it to the model's units and back in float64."""

import math
from dataclasses import dataclass

import numpy as np

from distributions.data.cells import Name
from distributions.stats.grids import snapped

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
        x = snapped(x, self.low, self.high)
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
        x = snapped(x, self.low, self.high)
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
