"""One cell's distribution: atoms, and logistic components over the warped or the plain value."""

from typing import Any, NamedTuple

import jax
import numpy as np

from distributions.stats.warps import Warp
from distributions.table.gaussians import SLOTS
from distributions.table.layout import FAR, FLOOR, FLOOR_SCALE, ColumnLayout

WARPED = 4
"""How many components are over the warped value. The slots of the Gaussians follow them."""

COMPONENTS = WARPED + SLOTS
_NEGLIGIBLE = 1e-30


class Mixtures(NamedTuple):
    """The distributions of some columns, for each row (last axis).

    Within its column's limits, the smooth density is the sum of `weight` times each logistic
    density. The part of a component that is beyond the limits does not count.
    """

    atoms: Any  # (atoms, rows): probabilities.
    weight: Any  # (components, smooth columns, rows)
    loc: Any
    scale: Any


class Targets(NamedTuple):
    """The cells that are to be scored."""

    atom: Any  # (columns, rows)
    atom_density: Any  # What turns an atom's probability into a density in standard units.
    log_floor: Any
    start: Any  # (2, smooth columns, rows): where the cell starts, warped and plain.
    stretch: Any  # Its width there over the grid's step, or the limit of that without a grid.


def sigmoid(x: Any, xp: Any) -> Any:
    if xp is not np:
        return jax.nn.sigmoid(x)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def padded(array: Any, length: int, xp: Any) -> Any:
    """`array` with rows of zeros after it, for the columns that have no smooth part."""
    return xp.concatenate([array, xp.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def by_component(warped: Any, plain: Any, xp: Any) -> Any:
    """One array for each component, from one for each of the two spaces."""
    is_warped = (np.arange(COMPONENTS) < WARPED).reshape(-1, *[1] * xp.ndim(plain))
    return xp.where(is_warped, warped, plain)


def component_limits(layout: ColumnLayout, smooth: Any, xp: Any) -> tuple[Any, Any]:
    """The range of the `smooth` columns in each component's own space."""
    warp = Warp(*layout.warp[:, : layout.smooth][:, smooth])
    low, high = (by_component(warp.forward(end, xp), end, xp) for end in layout.limits[:, smooth])
    return low, high


def make_targets(
    layout: ColumnLayout, value: Any, atom: Any, atom_width: Any, xp: Any, *, exclusive: Any = False
) -> Targets:
    """Targets for the modelled columns of rows.

    Args:
        layout: The table's constants.
        value: In standard units.
        atom: The atom that each value is, or -1.
        atom_width: The width over which each atom's probability is spread.
        xp: NumPy or `jax.numpy`.
        exclusive: Where an atom is scored by its probability alone, with no density added.
    """
    count = layout.smooth
    alone = exclusive & (atom >= 0)
    warp, step = Warp(*layout.warp[:, :count]), layout.step[:count]
    x = xp.clip(value[:count], -FAR / 2, FAR / 2)
    below = xp.minimum(x - layout.limits[0], step / 2)
    width = below + xp.minimum(layout.limits[1] - x, step / 2)
    inside = (width >= 0) & ~alone[:count]
    divisor = xp.where(step > 0, step, 1.0)
    share = xp.where(inside, xp.where(step > 0, width / divisor, 1.0), 0.0)
    start, slope = x - below, warp.slope(x, xp)
    warped = warp.forward(start, xp)
    wide = xp.maximum(warp.forward(start + share * step, xp) - warped, 0.0) / divisor
    # That difference would cancel in a narrow cell.
    stretch = xp.stack([xp.where(step * slope < 3e-3 * warp.gain, share * slope, wide), share])
    log_floor = layout.log_floor - 3 * xp.log(xp.hypot(value / FLOOR_SCALE, 2**0.5))
    log_floor = xp.where(alone, -FAR, log_floor)
    return Targets(atom, 1 / atom_width, log_floor, xp.stack([warped, start]), stretch)


def cell_density(start: Any, stretch: Any, step: Any, xp: Any) -> Any:
    """`(sigmoid(start + stretch * step) - sigmoid(start)) / step`, or its limit at `step = 0`.

    This form keeps its digits in a narrow cell and in the tails.
    """
    width = xp.maximum(stretch * step, 1e-9)
    return sigmoid(start + width, xp) * sigmoid(-start, xp) * stretch * (-xp.expm1(-width) / width)


def log_probs(
    layout: ColumnLayout,
    mixtures: Mixtures,
    targets: Targets,
    xp: Any,
    part: Any = (slice(None),) * 3,
) -> Any:
    """The log-density of each target of `part`, in standard units: `(columns, rows)`."""
    columns, smooth, atoms = part
    rate = 1 / mixtures.scale
    start = (
        by_component(targets.start[0, smooth], targets.start[1, smooth], xp) - mixtures.loc
    ) * rate
    stretch = by_component(targets.stretch[0, smooth], targets.stretch[1, smooth], xp) * rate
    mass = cell_density(start, stretch, layout.step[: layout.smooth][smooth], xp)
    density = (mixtures.weight * mass).sum(0)
    membership = layout.membership[columns, atoms]
    outputs = len(layout.atom_feature)
    chosen = targets.atom[xp.minimum(layout.atom_column[:outputs][atoms], layout.modelled - 1)]
    hit = chosen == xp.arange(outputs)[atoms, None]
    density = padded(density, len(membership), xp)
    density += membership @ xp.where(hit, mixtures.atoms, 0.0) * targets.atom_density[columns]
    density *= xp.where(layout.log_floor[columns] > -FAR / 2, 1 - FLOOR, 1.0)
    some = density > _NEGLIGIBLE
    log_density = xp.where(some, xp.log(xp.where(some, density, 1.0)), -FAR)
    return xp.logaddexp(log_density, targets.log_floor[columns])


def draw(
    mixture: Mixtures, is_warped: Any, warp: Warp, limits: Any, uniform: Any, xp: Any
) -> tuple[Any, Any]:
    """One draw a row of one column, from two uniform numbers a row.

    The mixture's components have the shape `(components, rows)`. Returns the position of the atom
    that was drawn, or -1, and a value of the smooth part in standard units.
    """
    low, high = (
        sigmoid((xp.where(is_warped, warp.forward(end, xp), end) - mixture.loc) / mixture.scale, xp)
        for end in limits
    )
    cumulative = xp.cumsum(xp.concatenate([mixture.atoms, mixture.weight * (high - low)]), axis=0)
    # Counted from the top, so that a uniform number of 0 picks no entry of weight 0.
    choice = (cumulative < (1 - uniform[0]) * cumulative[-1]).sum(0) - len(mixture.atoms)
    component = xp.maximum(choice, 0)[None]
    low, high, loc, scale, warped = (
        xp.take_along_axis(xp.broadcast_to(array, low.shape), component, axis=0)[0]
        for array in (low, high, mixture.loc, mixture.scale, is_warped)
    )
    tiny = xp.finfo(loc.dtype).eps
    p = xp.clip(low + uniform[1] * (high - low), tiny, 1 - tiny)
    value = loc + scale * (xp.log(p) - xp.log1p(-p))
    value = xp.clip(xp.where(warped, warp.inverse(value, xp), value), *limits)
    return xp.where(choice < 0, choice + len(mixture.atoms), -1), value
