"""One cell's distribution: atoms, and logistic components over the warped or the plain value."""

from typing import Any, NamedTuple

import jax
import numpy as np

from distributions.stats.warps import Warp
from distributions.table import calendars
from distributions.table.calendars import Calendar, Period
from distributions.table.gaussians import SLOTS
from distributions.table.schema import FAR, FLOOR, FLOOR_SCALE

WARPED = 4
"""How many components are over the warped value. The slots of the Gaussians follow them."""

COMPONENTS = WARPED + SLOTS
_NEGLIGIBLE = 1e-30


class Logistics(NamedTuple):
    """Components on the first axis, and rows on the last.

    Within its limits, a smooth density is the sum of `weight` times each logistic density. The
    part of a component that is beyond the limits does not count.
    """

    weight: Any
    loc: Any
    scale: Any

    def density(self, start: Any, stretch: Any, step: Any, xp: Any) -> Any:
        """The mass from `start` to `start + stretch * step`, over `step`; or its limit at 0.

        `start` and `stretch` have the two spaces on their first axis. This form keeps its digits in
        a narrow cell and in the tails.
        """
        rate = 1 / self.scale
        start = (by_component(start, len(rate), xp) - self.loc) * rate
        stretch = by_component(stretch, len(rate), xp) * rate
        width = xp.maximum(stretch * step, 1e-9)
        ends = sigmoid(start + width, xp) * sigmoid(-start, xp)
        return (self.weight * ends * stretch * (xp.expm1(-width) / -width)).sum(0)

    def masses(self, edges: Any, xp: Any) -> Any:
        """The mass between neighbouring `edges`, which are `(2, count + 1, rows)`."""
        spread = Logistics(*(array[:, None] for array in self))
        return spread.density(edges[:, :-1], edges[:, 1:] - edges[:, :-1], 1.0, xp)


class Cell(NamedTuple):
    """One column's distribution for each row (last axis), in standard units."""

    atoms: Any  # (atoms, rows): probabilities.
    smooth: Logistics  # (components, rows), with no weight in a column that is not smooth.
    limits: Any  # (2, rows): the range of the smooth part.
    pin: Any  # (rows,): the one value that the rules leave, or NaN.
    slack: Any  # The rounding error of that.
    logits: Any  # (calendar's weights, rows), or None.


class Targets(NamedTuple):
    """The cells that are to be scored."""

    atom: Any  # (columns, rows)
    atom_density: Any  # What turns an atom's probability into a density in standard units.
    log_floor: Any
    start: Any  # (2, smooth columns, rows): where the cell starts, warped and plain.
    stretch: Any  # Its width there over the grid's step, or the limit of that without a grid.
    periods: dict[int, tuple[Period, ...]]  # For each smooth column that has a calendar.
    settled: Any = None  # Where the rules give the density, that density. Elsewhere it is -1.


def sigmoid(x: Any, xp: Any) -> Any:
    if xp is not np:
        return jax.nn.sigmoid(x)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def padded(array: Any, length: int, xp: Any) -> Any:
    """`array` with rows of zeros after it, for the columns that have no smooth part."""
    return xp.concatenate([array, xp.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def both_spaces(warp: Warp, x: Any, xp: Any) -> Any:
    """Standard values, warped and plain, along a new first axis."""
    return xp.stack([warp.forward(x, xp), x])


def by_component(spaces: Any, count: int, xp: Any) -> Any:
    """One array for each of `count` components, from one for each of the two spaces."""
    is_warped = (np.arange(count) % COMPONENTS < WARPED).reshape(-1, *[1] * (spaces.ndim - 1))
    return xp.where(is_warped, spaces[0], spaces[1])


def make_targets(
    value: Any,
    atom: Any,
    atom_width: Any,
    constants: tuple[Warp, Any, Any, dict[int, Calendar]],
    limits: Any,
    xp: Any,
    *,
    exclusive: Any,
) -> Targets:
    """Targets for some modelled columns, of which the first `len(limits[0])` are smooth.

    Args:
        value: In standard units.
        atom: The atom that each value is, or -1.
        atom_width: The width over which each atom's probability is spread.
        constants: The smooth columns' warps, steps and calendars, and every column's log-floor.
        limits: The range of each smooth part.
        xp: NumPy or `jax.numpy`.
        exclusive: Where an atom is scored by its probability alone, with no density added.
    """
    (warp, step, log_floor, dated), count = constants, len(limits[0])
    alone = exclusive & (atom >= 0)
    x = xp.clip(value[:count], -FAR / 2, FAR / 2)
    below = xp.minimum(x - limits[0], step / 2)
    width = below + xp.minimum(limits[1] - x, step / 2)
    inside = (width >= 0) & ~alone[:count]
    divisor = xp.where(step > 0, step, 1.0)
    share = xp.where(inside, xp.where(step > 0, width / divisor, 1.0), 0.0)
    start, slope = both_spaces(warp, x - below, xp), warp.slope(x, xp)
    wide = xp.maximum(warp.forward(start[1] + share * step, xp) - start[0], 0.0) / divisor
    # That difference would cancel in a narrow cell.
    stretch = xp.stack([xp.where(step * slope < 3e-3 * warp.gain, share * slope, wide), share])
    log_floor = log_floor - 1.5 * xp.log(xp.clip(value / FLOOR_SCALE, -FAR, FAR) ** 2 + 2)
    periods = {}
    for i, calendar in dated.items():
        own = Warp(*(field[i] for field in warp))
        around = (calendar.period(j, x[i], limits[:, i], xp) for j in range(calendar.depth))
        periods[i] = tuple(p._replace(edges=both_spaces(own, p.edges, xp)) for p in around)
    # An atom gets none of the floor, but stays above the -FAR of a column that has no floor.
    log_floor = xp.where(alone, xp.minimum(log_floor, -FAR / 4), log_floor)
    return Targets(atom, 1 / atom_width, log_floor, start, stretch, periods)


def log_probs(
    atom_mass: Any, smooth: Logistics, logits: Any, targets: Targets, step: Any, xp: Any
) -> Any:
    """The log-density of each target in standard units: `(columns, rows)`.

    Args:
        atom_mass: The probability of the atom that each target is, if any.
        smooth: The components of the smooth columns.
        logits: The weights of each calendar, in the order of the targets' periods.
        targets: What to score.
        step: The grids of the smooth columns.
        xp: NumPy or `jax.numpy`.
    """
    density = smooth.density(targets.start, targets.stretch, step, xp)
    for own_logits, (i, periods) in zip(logits, sorted(targets.periods.items()), strict=True):
        own, factor = Logistics(*(array[:, i] for array in smooth)), 1.0
        for period in periods:
            factor *= calendars.tilt(period, own.masses(period.edges, xp), own_logits, xp)
        density = density * xp.where(np.arange(len(density))[:, None] == i, factor, 1)
    density = padded(density, len(atom_mass), xp) + atom_mass * targets.atom_density
    if targets.settled is not None:
        density = xp.where(targets.settled < 0, density, targets.settled)
    some = density > _NEGLIGIBLE
    log_density = xp.where(some, xp.log(xp.where(some, density, 1.0)), -FAR)
    return xp.logaddexp(
        log_density + float(np.log1p(-FLOOR)) * (targets.log_floor > -FAR / 2), targets.log_floor
    )


def draw(cell: Cell, warp: Warp, calendar: Calendar | None, uniform: Any, xp: Any) -> Any:
    """One draw a row, from five uniform numbers a row.

    Returns the position of the atom that was drawn, or -1, and a value of the smooth part.
    """
    choice, value = _draw(cell.atoms, cell.smooth, cell.limits, warp, uniform, xp)
    if calendar is not None:

        def masses(edges: Any) -> Any:
            return cell.smooth.masses(both_spaces(warp, edges, xp), xp)

        start = calendar.nearest(value, xp)
        ends = calendar.descend(masses, cell.logits, start, uniform[2], cell.limits, xp)[0]
        value = _draw(cell.atoms[:0], cell.smooth, ends, warp, uniform[3:], xp)[1]
        value = xp.clip(value, ends[0] + calendar.step / 4, ends[1] - calendar.step / 4)
    free = xp.isnan(cell.pin)
    return xp.where(free & (choice < len(cell.atoms)), choice, -1), xp.where(free, value, cell.pin)


def _draw(atoms: Any, smooth: Logistics, limits: Any, warp: Warp, uniform: Any, xp: Any) -> Any:
    """The position of an atom or, after those, of a component; and a value of that component."""
    count = len(smooth.loc)
    spaces = by_component(both_spaces(warp, limits, xp), count, xp).swapaxes(0, 1)
    low, high = (spaces - smooth.loc) / smooth.scale
    sign = xp.where(low > 0, -1, 1)  # The upper tail has its digits in the mirror image.
    low, high = sigmoid(sign * low, xp), sigmoid(sign * high, xp)
    cumulative = xp.cumsum(xp.concatenate([atoms, smooth.weight * xp.abs(high - low)]), axis=0)
    # Counted from the top, so that a uniform number of 0 picks no entry of weight 0.
    choice = (cumulative < (1 - uniform[0]) * cumulative[-1]).sum(0)
    component = xp.maximum(choice - len(atoms), 0)
    low, high, sign, loc, scale = (
        calendars.pick(array, component, xp) for array in (low, high, sign, *smooth[1:])
    )
    precision = xp.finfo(loc.dtype)
    p = xp.clip(low + uniform[1] * (high - low), precision.tiny, 1 - precision.eps)
    value = loc + sign * scale * (xp.log(p) - xp.log1p(-p))
    value = xp.where(component % COMPONENTS < WARPED, warp.inverse(value, xp), value)
    return choice, xp.clip(value, *limits)
