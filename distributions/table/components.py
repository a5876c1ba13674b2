"""The part of a predicted column that is not in its atoms: its cdf, inverse and mean."""

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logit

from distributions.table import calendars
from distributions.table.columns import Number
from distributions.table.mixtures import COMPONENTS, WARPED, Cell, both_spaces
from distributions.table.schema import FAR

# The trapezoidal rule after a double-exponential change of variable, for integrals over (0, 1).
_STEPS = np.linspace(-2.25, 2.25, 31)
_NODES = expit(np.pi * np.sinh(_STEPS))
_NODE_WEIGHTS = _NODES * (1 - _NODES) * np.cosh(_STEPS)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
# This many cells on each side of the median are summed one by one. Rounding cancels in the rest.
_CELLS = 16
# What a calendar adds to the mean is averaged over this many quantiles.
_CALENDAR_NODES = 48


class Components:
    """Logistic components, of shape `(components, rows)`. Values are in the column's own units."""

    def __init__(self, column: Number, cell: Cell) -> None:
        self.column, self._cell = column, cell
        self._weight, self._loc, self._scale = cell.smooth
        self._is_warped = np.arange(len(self._loc))[:, None] % COMPONENTS < WARPED
        self._calendar = None if cell.logits is None else column.calendar
        self._floor = self._levels(cell.limits[0])

    def ends(self) -> np.ndarray:
        """The least and the greatest value of each row."""
        column, limits = self.column, self._cell.limits
        inside = column.rounded(
            limits + np.array([[0.5], [-0.5]]) * column.grid.step / column.scale
        )
        return np.where(
            limits == np.clip(column.limits, -FAR, FAR)[:, None],
            [[column.least], [column.most]],
            inside,
        )

    def below(self, x: np.ndarray) -> np.ndarray:
        """The probability under `x`, before rounding."""
        standard, calendar = self._standard(x), self._calendar
        if calendar is None:
            return self._untilted(standard)
        inside = calendar.nearest(np.nan_to_num(standard) - calendar.step / 4, np)
        total, left = None, None
        for level in range(calendar.depth):
            period = calendar.period(level, inside, self._cell.limits, np)
            masses = self._masses(period.edges)
            if total is None or left is None:
                total, left = self._untilted(period.edges[0]), masses.sum(0)
            chances = calendars.shares(period, masses, self._cell.logits, np)
            total = total + left * calendars.pick(chances.cumsum(0) - chances, period.own, np)
            left = left * calendars.pick(chances, period.own, np)
        start, end = (calendars.pick(period.edges, period.own + k, np) for k in (0, 1))
        part, rest = self._masses(np.stack([start, standard.clip(start, end), end]))
        return total + left * part / np.maximum(part + rest, 1e-300)

    def inverse(self, mass: np.ndarray) -> np.ndarray:
        """The value that has `mass` under it, rounded as draws are."""
        return self.column.rounded(self._tilted(self._root(mass), mass))

    def first_moment(self) -> np.ndarray:
        """The integral of the rounded value's distance from the column's centre."""
        column, (least, most) = self.column, self._cell.limits
        total = self._untilted(most)
        if self._calendar is not None:
            masses = ((k + 0.5) / _CALENDAR_NODES * total for k in range(_CALENDAR_NODES))
            moves = [self._tilted(x := self._root(mass), mass) - x for mass in masses]
            return self._moment(least, most) + column.scale * total * np.mean(moves, axis=0)
        if not (step := column.grid.step):
            return self._moment(least, most)
        cells = self.inverse(total / 2) + step * np.arange(-_CELLS, _CELLS + 1)[:, None]
        edges = np.concatenate([cells[:1] - step / 2, cells + step / 2])
        near = (cells - column.center) * np.diff([self.below(edge) for edge in edges], axis=0)
        low, high = self._standard(edges[[0, -1]])
        return near.sum(0) + self._moment(least, low) + self._moment(high, most)

    def quantiles_of_each(self, levels: np.ndarray) -> np.ndarray:
        """Each component's value at its own cdf `levels`, in standard units."""
        own = self._loc + self._scale * logit(np.clip(levels, 1e-16, 1 - 1e-16))
        warped = self._is_warped[:, 0]
        own[warped] = self.column.warp.inverse(own[warped])
        return np.clip(own, *self._cell.limits)

    def _standard(self, x: np.ndarray) -> np.ndarray:
        return np.clip(self.column.standardize(x), *self._cell.limits)

    def _untilted(self, standard: np.ndarray) -> np.ndarray:
        return (self._weight * (self._levels(standard) - self._floor)).sum(0)

    def _masses(self, edges: np.ndarray) -> np.ndarray:
        return self._cell.smooth.masses(both_spaces(self.column.warp, edges, np), np)

    def _tilted(self, standard: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """Where the calendar moves the values that have `mass` under them without it."""
        calendar, cell = self._calendar, self._cell
        if calendar is None:
            return standard
        inside = calendar.nearest(standard, np)
        year = calendar.period(0, inside, cell.limits, np).edges
        start, end = self._untilted(year[0]), self._untilted(year[-1])
        share = np.clip((mass - start) / np.maximum(end - start, 1e-300), 0, 1)
        ends, share = calendar.descend(self._masses, cell.logits, inside, share, cell.limits, np)
        start, end = map(self._untilted, ends)
        margin = calendar.step / 4
        return np.clip(
            self._root(start + share * (end - start)), ends[0] + margin, ends[1] - margin
        )

    def _levels(self, standard: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each component's own cdf."""
        own = np.where(self._is_warped, self.column.warp.forward(standard), standard)
        return expit((own - self._loc[:, rows]) / self._scale[:, rows])

    def _moment(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The integral of the distance from the centre, between two standard values."""
        start = self._levels(low)
        mass = self._levels(high) - start
        nodes = zip(_NODES, _NODE_WEIGHTS, strict=True)
        mean = sum(weight * self.quantiles_of_each(start + node * mass) for node, weight in nodes)
        return self.column.scale * (self._weight * mass * mean).sum(0)

    def _root(self, mass: np.ndarray) -> np.ndarray:
        """A bracketing search in the warped value."""
        warp, floor = self.column.warp, self._floor
        span = self._levels(self._cell.limits[1]) - floor
        share = np.clip(mass / np.maximum((self._weight * span).sum(0), 1e-300), 0, 1)
        # A mixture's quantile lies among those of its components.
        own = warp.forward(self.quantiles_of_each(floor + share * span))
        low, high = own.min(0), own.max(0)

        def miss(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
            levels = self._levels(warp.inverse(z), rows) - floor[:, rows]
            return (self._weight[:, rows] * levels).sum(0) - mass[rows]

        rows = np.arange(len(mass))
        found = find_root(miss, (low, high), args=(rows,), tolerances={"xatol": 1e-12})
        # Rounding can put the root just outside its bracket.
        end = np.where(miss(low, rows) >= 0, low, high)
        return warp.inverse(np.where(found.success, found.x, end))
