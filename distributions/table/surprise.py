"""How much of a cell's probability lies on values that are no likelier than a given one."""

import numpy as np
from scipy.special import expit
from scipy.stats import qmc

from distributions.table.cell import CellDistribution
from distributions.table.columns import Category, Number
from distributions.table.mixtures import COMPONENTS, Logistics, both_spaces
from distributions.table.schema import FAR, FLOOR, FLOOR_SCALE

# Where the density is looked at: these quantiles of each component, and of all of them together.
_OF_EACH = expit(np.array([-2, -0.7, 0.7, 2]))
_TAILS = expit(np.array([2.5, 3.25, 4, 5, 6.5, 9, 13, 20, 35]))
_DRAWS = 64


def p_value(cells: CellDistribution, x: np.ndarray) -> np.ndarray:
    """`P(surprise >= that of x)` for each row. A label that is NaN is an unseen one.

    Discrete values are compared by their probabilities, and others by their densities. Where a
    column has both, a smooth value counts by the probability of all that are no denser than it.
    """
    column, chances, atom = cells.column, cells.chances, cells.column.atom_of(x)
    own, total = (chances * (np.arange(len(chances))[:, None] == atom)).sum(0), 0.0
    if isinstance(column, Category):
        own = np.where(atom < 0, column.rare_share, own)
        return np.clip(np.where(chances <= own * (1 + 1e-9), chances, 0).sum(0), own, 1)
    if column.smooth and column.coarse:
        p = _by_nodes(column, cells, x, with_atoms=True)
    else:
        if column.smooth:
            compare = _by_nodes if cells.cell.logits is None else _by_draws
            own, total = np.where(atom < 0, compare(column, cells, x), own), 1 - chances.sum(0)
        p = np.where(chances <= own * (1 + 1e-9), chances, 0).sum(0) + np.minimum(own, total)
    p = np.where(np.isnan(cells.cell.pin), p, cells.is_pinned_at(x))
    # Far out, only the heavy-tailed floor is left, and that keeps the p-values falling.
    t = np.abs(column.standardize(x)).clip(None, FAR) / FLOOR_SCALE
    p = p + FLOOR * 2 / (2 + t**2 + t * np.sqrt(2 + t**2))
    return np.where((x < column.low) | (x > column.high), 0.0, p.clip(0, 1))


def _by_nodes(
    column: Number, cells: CellDistribution, x: np.ndarray, *, with_atoms: bool = False
) -> np.ndarray:
    """Compare the density at some nodes with that at `x`, and interpolate its logarithm between."""
    cell, smooth, x = cells.cell, cells.smooth, column.grid.nearest(x)
    step, levels = column.grid.step / column.scale, cells.levels[:, None]
    nodes = [smooth.quantiles_of_each(np.array(level)) for level in _OF_EACH]
    nodes += [smooth.quantiles_of_each(np.array(level)).max(0)[None] for level in _TAILS]
    nodes += [smooth.quantiles_of_each(np.array(1 - level)).min(0)[None] for level in _TAILS]
    values = [column.rounded(np.concatenate(nodes)), x[None], *[levels + 0 * x] * with_atoms]
    points = np.sort(np.concatenate(values), axis=0)

    def density(values: np.ndarray) -> np.ndarray:
        standard = column.standardize(values)
        inside = (standard >= cell.limits[0]) & (standard <= cell.limits[1])
        start = both_spaces(column.warp, standard.clip(*cell.limits) - step / 2, np)
        stretch = np.stack([column.warp.slope(start[1]), np.ones_like(values)])
        if step > 1e-6:
            stretch[0] = (column.warp.forward(start[1] + step) - start[0]) / step
        found = inside * cell.smooth.density(start, stretch, step, np)
        if with_atoms:
            found += (cell.atoms * (np.abs(levels - values) < column.grid.step / 2)).sum(0) / step
        return found

    def below(values: np.ndarray) -> np.ndarray:
        atoms = (cell.atoms * (levels < values)).sum(0) if with_atoms else 0.0
        return smooth.below(values) + atoms

    densities = np.array([density(point) for point in points])
    excess = np.log(densities + 1e-300) - np.log(density(x) + 1e-300)
    # On a grid each node is a cell, which counts whole or not at all, and only once.
    own = step * densities * np.r_[np.ones((1, len(x))), np.diff(points, axis=0) > 0]
    under = np.array([below(point - column.grid.step / 2) for point in points])
    between = np.maximum(np.diff(under, axis=0) - step * densities[:-1], 0)
    low, high = np.minimum(excess[:-1], excess[1:]), np.maximum(excess[:-1], excess[1:])
    # If the log-density is linear between two nodes, so is the mass in the density.
    low, high = np.exp(low.clip(None, 300)), np.exp(high.clip(None, 300))
    share = np.where(high <= 1 + 1e-9, 1, (1 - low).clip(0) / np.maximum(high - low, 1e-300))
    return (between * share).sum(0) + (own * (excess <= 1e-9)).sum(0)


def _by_draws(column: Number, cells: CellDistribution, x: np.ndarray) -> np.ndarray:
    """A calendar makes the density a comb, which is compared at quasi-random draws instead.

    The members take turns, so that the cost does not grow with their number.
    """
    cell, members = cells.cell, len(cells.cell.smooth.loc) // COMPONENTS
    points = qmc.Sobol(5, seed=0).random(_DRAWS)[..., None] + np.zeros(len(x))
    margins = []
    for member, arrays in enumerate(zip(*(np.split(a, members) for a in cell.smooth), strict=True)):
        own = CellDistribution(
            column, cell._replace(atoms=0 * cell.atoms, smooth=Logistics(*arrays))
        )
        score = own.log_prob(x)
        margins += [score - own.log_prob(own.draw(u)) for u in points[member::members]]
    # Under the least of them, the count goes on falling with the density.
    count = (np.array(margins) >= 0).sum(0) + np.exp(np.minimum(np.max(margins, 0), 0))
    return count / (_DRAWS + 1) * (1 - cell.atoms.sum(0))
