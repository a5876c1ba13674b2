"""Recognise what kind of column some values make."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.stats.grids import (
    MOST_POINT_MASSES,
    Grid,
    center_and_scale,
    decimal_grid,
    find_grid,
    point_masses,
    snapped,
    stands_out,
)
from distributions.stats.warps import Warp, fit_warp, ordinary
from distributions.table.checks import MAX_CATEGORIES
from distributions.table.columns import FEWEST_ROWS, Category, Number
from distributions.table.seasons import keeps_to_the_clock, with_calendar
from distributions.table.zones import DAY, to_wall

# Up to this many distinct values are each given a probability of their own.
_FEW_LEVELS = 20
# A value is wild beyond this share of the warped range of the others.
_WILD = 0.6
# Values that are all positive stay so, if they are this many and this near 0 in their spreads.
_SIGN_ROWS, _SIGN_REACH = 10, 5.0


def recognise_category(name: Name, cells: Cells) -> Category:
    """Describe a column of labels, booleans or codes."""
    present = cells.take(np.flatnonzero(~cells.missing))
    values = present.as_labels()
    counts = Counter(map(bool, values) if cells.holds == "booleans" else values)
    declared = [label for label in cells.storage.categories if label in counts]
    labels = declared or sorted(counts, key=lambda label: (isinstance(label, str), label))
    shares = np.array([counts[label] for label in labels], float)
    rare = np.flatnonzero(shares < FEWEST_ROWS)
    shares[rare] = rows_each = shares[rare].mean() if len(rare) else 1.0
    found = tuple((shares / len(values)).tolist()), tuple(rare.tolist())
    return Category(name, cells.storage, tuple(labels), *found, float(rows_each / len(values)))


def merges_in_float64(cells: Cells) -> bool:
    """Whether a column is of integers so large and so close that as numbers they would be one."""
    if cells.exact is None or cells.exact.dtype.kind not in "iu":
        return False
    large = ~cells.missing & (np.abs(cells.values) >= 2**53)
    return len(np.unique(cells.values[large])) < 0.9 * len(np.unique(cells.exact[large]))


def recognise_number(
    name: Name, cells: Cells, bounds: tuple[float, float], *, discrete: bool
) -> Number:
    """Describe a column of numbers or times. Without `discrete`, it is taken as continuous."""
    x = snapped(cells.values[~cells.missing], *bounds) + 0.0  # No negative zero.
    is_dated, zone = discrete and cells.holds == "dates", cells.storage.zone
    blank = Number(name, cells.storage, 0.0, 1.0, Warp(), low=bounds[0], high=bounds[1])
    blank = replace(blank, least=bounds[0], most=bounds[1])
    if is_dated and keeps_to_the_clock(x, zone):
        blank, x = replace(blank, wall_clock=True), to_wall(x, zone)
    column = _fitted(blank, x := np.sort(x), discrete=discrete)
    if (wild := is_wild(column, x)).any():
        column = _fitted(blank, x := x[~wild], discrete=discrete)
    return with_calendar(column, x) if is_dated and column.smooth else column


def is_wild(column: Number, x: np.ndarray) -> np.ndarray:
    """The few values so far beyond all others that a model could only learn them by heart."""
    if not column.smooth:
        return (column.atom_of(x) < 0) & ~np.isnan(x)
    ends, z = (column.warp.forward(column.standardize(np.array(a))) for a in (column.seen, x))
    reach = _WILD * max(ends[1] - ends[0], 4.0)
    return ((z < ends[0] - reach) | (z > ends[1] + reach)) & (column.atom_of(x) < 0)


def _blended(x: np.ndarray, trim: int) -> np.ndarray:
    """Sorted values, each mixed with its two neighbours, and with `trim` at each end winsorised.

    Units are taken from these, so that none is a single row's value. The weights are irrational, or
    else a blend could land on another value of a grid.
    """
    if len(x) < FEWEST_ROWS:
        return x
    middle = x[1:-1] + (x[:-2] - x[1:-1]) / np.pi + (x[2:] - x[1:-1]) / (np.e + 0.4)
    trim = min(trim, len(middle) // 6)
    return np.pad(middle[trim : len(middle) - trim], trim + 1, "edge")


def _fitted(column: Number, x: np.ndarray, *, discrete: bool) -> Number:
    """The column with the units, the structure and the warp of the sorted values `x`."""
    if len(x) < FEWEST_ROWS:  # Only their order of magnitude is kept.
        scale = float(np.pi ** np.ceil(np.log(np.abs(x).max() or 1.0) / np.log(np.pi) + 0.5))
        return replace(column, scale=scale, seen=(-scale, scale))
    blended = _blended(x, FEWEST_ROWS - 1)
    center, scale = center_and_scale(blended)
    column = replace(column, center=center, scale=scale, seen=tuple(blended[[0, -1]].tolist()))
    if discrete:
        column = _with_discrete_structure(column, x)
    elif x[0] == x[-1]:
        column = replace(column, atoms=(float(x[0]),), smooth=False)
    else:
        on_bounds = tuple(bound for bound in (column.low, column.high) if (x == bound).any())
        column = replace(column, storage=column.storage.fractional(), atoms=on_bounds)
    for bound in (column.most, column.least):
        if abs(center - bound) < scale:  # Values that crowd against it keep their float32 digits.
            column = replace(column, center=bound)
    free = column.atom_of(x) < 0
    whole = column.coarse or free.sum() < 20 or len(column.atoms) > MOST_POINT_MASSES
    shape_from = x if whole else x[free]
    shape_from = column.standardize(_blended(shape_from[ordinary(shape_from)], 0))
    zero, step = -column.center / scale, column.grid.step / scale
    return replace(column, warp=fit_warp(shape_from, column.standardize(blended), zero, step))


def _with_discrete_structure(column: Number, x: np.ndarray) -> Number:
    """Add the grid, the levels or point masses, and the ends that no value passes."""
    precision = column.precision
    grid = find_grid(x, column.scale, precision)
    values, counts = np.unique(x, return_counts=True)
    # A grid that most rows are near may miss a value that many hold, as 0 beside 4.99 and 9.99.
    if misses_grid(grid, values[counts >= max(FEWEST_ROWS, len(x) / 200)], precision):
        grid = decimal_grid(values, column.scale, precision)
    if grid.step:
        cells, in_cells = np.unique(grid.nearest(x), return_counts=True)
        adjacent = np.diff(cells) < 1.5 * grid.step
    filled = bool(grid.step) and len(cells) > 2 and adjacent.mean() >= 0.5
    # Few values that were seen only once mean that few are unseen (Good and Turing).
    repeated = np.sum(counts == 1) <= 0.15 * (len(x) - counts.max())
    few = len(values) <= _FEW_LEVELS and len(x) >= 5 * len(values) and repeated
    few &= np.mean(counts == 1) <= 1 / 3  # Or else they are continuous values between masses.
    common = counts >= FEWEST_ROWS
    few = (
        (few or len(values) == 2)
        and counts[~common].sum() <= max(0.02 * len(x), 1)
        and common.any()
    )
    if len(values) == 1 or (few and not filled):
        return replace(column, atoms=tuple(values[common].tolist()), smooth=False)
    if grid.step:
        values, counts = cells, in_cells
    if filled and len(values) <= _FEW_LEVELS and grid.step > column.scale / 4:
        atoms = values[counts >= 10]
    elif not filled and repeated and len(values) <= MAX_CATEGORIES:
        atoms = values[counts >= FEWEST_ROWS]
    else:
        atoms = point_masses(values, counts, grid)
        if column.holds == "dates" and grid.step:
            # The nearest cells may be a weekend or a night. A calendar explains, to the half hour,
            # whatever comes round every week.
            week = 7 * DAY / grid.step
            for stride in (1, int(week)) if week % 1 == 0 and grid.step >= DAY / 48 else (1,):
                atoms = atoms[stands_out(atoms, values, counts, grid, stride)]
    atoms = atoms[(atoms >= column.low) & (atoms <= column.high)]
    reach = 0.0 if column.holds == "dates" else _SIGN_REACH * column.scale  # 1970 is no end.
    least = _wall(values, counts, grid, column.low, reach)
    mirrored = Grid(grid.step, -grid.origin, grid.digits)
    most = 0.0 - _wall(-values[::-1], counts[::-1], mirrored, -column.high, reach)
    return replace(column, grid=grid, atoms=tuple(atoms.tolist()), least=least, most=most)


def misses_grid(grid: Grid, x: np.ndarray, precision: float) -> bool:
    """Whether any value is further from the grid than rounding explains."""
    slack = 1e-6 * grid.step + max(2 * precision, 1e-7 * (grid.digits < 0)) * np.abs(x)
    return bool((np.abs(grid.nearest(x) - x) > slack).any())


def _wall(values: np.ndarray, counts: np.ndarray, grid: Grid, bound: float, reach: float) -> float:
    """The least value to draw: one that many rows reach and none passes, or 0, or the bound."""
    rows, least = counts.sum(), float(values[0])
    if least >= bound and (
        counts[0] >= np.clip(rows / 50, 5, 10) or (grid.step and least == bound)
    ):
        return least
    # So many values near 0 and none below it: the quantity has no negative values.
    if rows >= _SIGN_ROWS and 0 <= least < reach and bound < 0:
        if not grid.step:
            return 0.0
        # Nor is it ever 0, unless the values come within a few steps of that.
        margin = 1e-3 if least > 3.5 * grid.step else -1e-3
        return max(float(grid.value(np.ceil(grid.position(0.0) + margin))), 0.0)
    if not (grid.step and math.isfinite(bound)):
        return bound
    return float(grid.value(np.floor(grid.position(bound) + 1e-6) + 1))
