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
    find_grid,
    point_masses,
    snapped,
)
from distributions.stats.warps import Warp, fit_warp
from distributions.table.checks import MAX_CATEGORIES
from distributions.table.columns import Category, Number

# Up to this many distinct values are each given a probability of their own.
_FEW_LEVELS = 20
_SHAPE_ROWS = 50_000


def recognise_category(name: Name, cells: Cells) -> Category:
    """Describe a column of labels, booleans or codes."""
    values = cells.values[~cells.missing]
    if cells.numeric:
        values = cells.storage.array(values)
    counts = Counter(values.tolist())
    declared = [label for label in cells.storage.categories if label in counts]
    labels = declared or sorted(counts, key=lambda label: (isinstance(label, str), label))
    shares = tuple(counts[label] / len(values) for label in labels)
    return Category(name, cells.storage, tuple(labels), shares)


def recognise_number(
    name: Name, cells: Cells, bounds: tuple[float, float], *, discrete: bool
) -> Number:
    """Describe a column of numbers or times. Without `discrete`, it is taken as continuous."""
    x = snapped(cells.values[~cells.missing], *bounds) + 0.0  # No negative zero.
    center, scale = center_and_scale(x)
    column = Number(
        name, cells.storage, center, scale, Warp(), seen=(float(x.min()), float(x.max()))
    )
    column = replace(column, low=bounds[0], high=bounds[1], least=bounds[0], most=bounds[1])
    if discrete:
        column = _with_discrete_structure(column, x)
    elif x.min() == x.max():
        column = replace(column, atoms=(float(x[0]),), smooth=False)
    else:
        on_bounds = tuple(bound for bound in bounds if (x == bound).any())
        column = replace(column, storage=cells.storage.fractional(), atoms=on_bounds)
    for bound in (column.most, column.least):
        if abs(center - bound) < scale:  # Values that crowd against it keep their float32 digits.
            column = replace(column, center=bound)
    if len(x) > _SHAPE_ROWS:
        x = np.r_[np.random.default_rng(0).choice(x, _SHAPE_ROWS), x.min(), x.max()]
    standard = column.standardize(x)
    free = column.atom_of(x) < 0
    shape_from = standard if column.coarse or free.sum() < 20 else standard[free]
    if len(column.atoms) > MOST_POINT_MASSES:
        shape_from = standard
    zero, step = -column.center / scale, column.grid.step / scale
    return replace(column, warp=fit_warp(shape_from, standard, zero, step))


def _with_discrete_structure(column: Number, x: np.ndarray) -> Number:
    """Add the grid, the levels or point masses, and the ends that no value passes."""
    storage = column.storage
    precision = float(np.finfo(storage.dtype if storage.kind == "f" else float).eps)
    grid = find_grid(x, column.scale, precision)
    values, counts = np.unique(x, return_counts=True)
    if grid.step:
        cells, in_cells = np.unique(grid.nearest(x), return_counts=True)
        adjacent = np.diff(cells) < 1.5 * grid.step
    filled = bool(grid.step) and len(cells) > 2 and adjacent.mean() >= 0.5
    # Few values that were seen only once mean that few are unseen (Good and Turing).
    repeated = np.sum(counts == 1) <= 0.15 * (len(x) - counts.max())
    few = len(values) <= _FEW_LEVELS and len(x) >= 5 * len(values) and repeated
    few &= np.mean(counts == 1) <= 1 / 3  # Or else they are continuous values between masses.
    if len(values) == 1 or (not filled and (few or (len(values) == 2 and len(x) >= 10))):
        return replace(column, atoms=tuple(values.tolist()), smooth=False)
    if grid.step:
        values, counts = cells, in_cells
    if filled and len(values) <= _FEW_LEVELS and grid.step > column.scale / 4:
        atoms = values[counts >= 10]
    elif not filled and repeated and len(values) <= MAX_CATEGORIES:
        atoms = values[counts > 1]
    else:
        atoms = point_masses(values, counts, grid)
    atoms = atoms[(atoms >= column.low) & (atoms <= column.high)]
    least = _wall(values, counts, grid, column.low, column.scale)
    mirrored = Grid(grid.step, -grid.origin, grid.digits)
    most = 0.0 - _wall(-values[::-1], counts[::-1], mirrored, -column.high, column.scale)
    return replace(column, grid=grid, atoms=tuple(atoms.tolist()), least=least, most=most)


def _wall(values: np.ndarray, counts: np.ndarray, grid: Grid, bound: float, scale: float) -> float:
    """The least value to draw: one that many rows reach and none passes, or 0, or the bound."""
    rows, least = counts.sum(), float(values[0])
    if least >= bound and (
        counts[0] >= np.clip(rows / 50, 5, 10) or (grid.step and least == bound)
    ):
        return least
    # So many values near 0 and none below it: the quantity has no negative values.
    if rows >= 50 and 0 <= least < 2 * scale and bound < 0:
        if least == 0:
            return 0.0
        bound = 0.0
    if not (grid.step and math.isfinite(bound)):
        return bound
    return float(grid.value(np.floor(grid.position(bound) + 1e-6) + 1))
