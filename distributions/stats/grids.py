"""Recognise rounded columns and point masses by their values, in any units."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

# Ties among this many rows show any rounding that is coarse enough for a model to resolve.
_ROWS = 10_000
MOST_POINT_MASSES = 64


def whole_unit(x: np.ndarray) -> float:
    """The largest whole number that divides every difference; 0 unless all values are whole."""
    # From 2**53 on, every float64 is whole.
    if np.abs(x).max() >= 2**53 or (x != np.rint(x)).any():
        return 0.0
    return float(np.gcd.reduce((x - x[0]).astype(np.int64)))


def rounding_step(x: np.ndarray, scale: float) -> float:
    """The spacing of the grid that most values lie on; 0 for a continuous column.

    Rounding shows as neighbouring values that are both repeated. Looking for those rather than
    for decimal digits also finds a grid after a change of units, or among stray finer values.
    """
    unit = whole_unit(x)
    if len(x) > _ROWS:
        x = np.random.default_rng(0).choice(x, _ROWS, replace=False)
    x = np.sort(x)
    # Values that differ by arithmetic noise alone, as 0.1 + 0.2 and 0.3 do, are ties.
    starts = np.flatnonzero(np.diff(x, prepend=-np.inf) > 1e-6 * scale)
    values, counts = x[starts], np.diff(starts, append=len(x))
    # The commonest value does not count: it may be a point mass in a continuous column.
    if (counts == 1).sum() <= 0.1 * (len(x) - counts.max()):
        values, counts = values[counts > 1], counts[counts > 1]
    ties = np.minimum(counts[:-1], counts[1:]) - 1
    if ties.sum() <= 0.01 * (len(x) - counts.max()):
        return unit
    step = float(np.quantile(np.diff(values), 0.5, weights=ties, method="inverted_cdf"))
    if unit and np.mean((x - values[counts.argmax()]) % step == 0) < 0.9:
        return unit
    return step


class Grid(NamedTuple):
    """The values `origin + step * i`, rounded to `digits` decimals unless that is negative."""

    step: float = 0.0
    origin: float = 0.0
    digits: int = -1

    def position(self, x: np.ndarray | float) -> np.ndarray:
        """The position of `x` in steps, which is whole for a value on the grid."""
        return (np.asarray(x) - self.origin) / self.step

    def value(self, index: np.ndarray | float) -> np.ndarray:
        """The value at a whole position."""
        x = self.origin + self.step * np.asarray(index)
        return (np.round(x, self.digits) if self.digits >= 0 else x) + 0.0  # No negative zero.

    def nearest(self, x: np.ndarray) -> np.ndarray:
        """The closest values on the grid; `x` itself if there is no grid."""
        return self.value(np.rint(self.position(x))) if self.step else x


def find_grid(x: np.ndarray, scale: float, precision: float) -> Grid:
    """The grid that a column lies on, if any. `precision` is the relative error of its dtype."""
    distinct, counts = np.unique(x, return_counts=True)
    exact = decimal_grid(distinct, scale, precision)
    step = rounding_step(x, scale)
    if step <= 1.5 * exact.step:
        return exact
    # Most values may be on a coarser grid than all are, or on one that has no short decimals.
    mode = float(distinct[counts.argmax()])
    for reach in (10, 100, math.inf):  # The step's error grows with the distance from the mode.
        position = (distinct - mode) / step
        index = np.rint(position)
        on = np.abs(position - index) < 0.02
        if (index[used := on & (np.abs(index) <= reach)]).any():
            slopes = (distinct - mode)[used & (index != 0)] / index[used & (index != 0)]
            step = float(np.median(slopes))
    # Evenly spaced by chance, two or three levels are no sign of rounding.
    if counts[on].sum() - counts.max() < 0.8 * (len(x) - counts.max()) or on.sum() < 3:
        return exact
    on = np.abs((distinct - mode) / step - index) < 1e-3
    decimal = decimal_grid(distinct[on], scale, precision)
    return decimal if math.isclose(decimal.step, step, rel_tol=1e-2) else Grid(step, mode)


def decimal_grid(distinct: np.ndarray, scale: float, precision: float) -> Grid:
    """The coarsest grid of short decimals that holds every value."""
    if len(distinct) < 2:
        return Grid()
    if unit := whole_unit(distinct):
        return Grid(unit, float(distinct[0] % unit), 0)
    # More decimals than these are the digits that a file kept, not a grid that was measured on.
    for digits in range(1, min(max(4, 4 - math.floor(math.log10(scale))), 22) + 1):
        scaled = distinct * 10.0**digits
        slack = 2 * precision * np.abs(scaled) + 1e-9
        if slack.max() > 0.1:
            break
        if (np.abs(scaled - np.rint(scaled)) <= slack).all():
            unit = whole_unit(np.rint(scaled))
            return Grid(
                unit / 10**digits, float(np.rint(scaled[0]) % (unit or 1)) / 10**digits, digits
            )
    return Grid()


def snapped(x: np.ndarray, *bounds: float) -> np.ndarray:
    """A float32 column holds a bound of 0.3 as 0.30000001, which has to count as on it."""
    for bound in bounds:
        if math.isfinite(bound) and not float(bound).is_integer():
            x = np.where(x == float(np.float32(bound)), bound, x)
    return x


def point_masses(values: np.ndarray, counts: np.ndarray, grid: Grid) -> np.ndarray:
    """The values that far more rows hold than hold the values around them."""
    common = np.flatnonzero(counts >= max(5, counts.sum() / 1000))
    offsets = np.array([-3, -2, -1, 1, 2, 3])
    if grid.step:
        index = np.rint(grid.position(values))
        wanted = index[common, None] + offsets
        found = np.minimum(np.searchsorted(index, wanted), len(index) - 1)
        around = np.where(index[found] == wanted, counts[found], 0)
    else:
        around = np.pad(counts, 3)[common[:, None] + 3 + offsets]
    expected = np.sort(around, axis=1)[:, 3]
    masses = common[counts[common] > 1.5 * expected + 5 * np.sqrt(expected + 0.5)]
    largest = masses[np.argsort(-counts[masses], kind="stable")[:MOST_POINT_MASSES]]
    return values[np.sort(largest)]


def stands_out(
    x: np.ndarray, values: np.ndarray, counts: np.ndarray, grid: Grid, stride: int
) -> np.ndarray:
    """Which of `x` hold more rows than chance gives any value, beside cells `stride` steps apart.

    At equal rates, a cell's count is binomial given the total of it and its neighbours.
    """
    index, own = np.rint(grid.position(values)), np.searchsorted(values, x)
    wanted = index[own, None] + stride * np.r_[-12:0, 1:13]
    found = np.minimum(np.searchsorted(index, wanted), len(index) - 1)
    around = np.where(index[found] == wanted, counts[found], 0)
    # One or two other masses nearby must not hide this one.
    around = np.minimum(around, np.sort(around, axis=1)[:, -3, None] + 1)
    cells = ((wanted >= index[0]) & (wanted <= index[-1])).sum(1)
    chance = bdtrc(counts[own] - 1, counts[own] + around.sum(1), 1 / (cells + 1))
    return (chance < 0.01 / len(values)) | (cells == 0)


def center_and_scale(x: np.ndarray) -> tuple[float, float]:
    """The median and a standard deviation that outliers do not move."""
    lower, center, upper = np.quantile(x, [0.25, 0.5, 0.75])
    others = np.abs(x[x != center] - center)
    scale = (upper - lower) / 1.349 or (np.median(others) if len(others) else 1.0)
    return float(center), float(scale)
