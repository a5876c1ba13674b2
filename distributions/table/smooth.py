"""The part of a predicted column that is not in its atoms: its cdf, inverse and mean."""

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logit

from distributions.table.columns import Number
from distributions.table.layout import FAR, FLOOR, lay_out
from distributions.table.mixtures import COMPONENTS, WARPED, Mixtures, cell_density, make_targets

# The trapezoidal rule after a double-exponential change of variable, for integrals over (0, 1).
_STEPS = np.linspace(-2.25, 2.25, 31)
_NODES = expit(np.pi * np.sinh(_STEPS))
_NODE_WEIGHTS = _NODES * (1 - _NODES) * np.cosh(_STEPS)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
# This many cells on each side of the median are summed one by one. Rounding cancels in the rest.
_CELLS = 16


class Smooth:
    """Logistic components, of shape `(components, rows)`. Values are in the column's own units."""

    def __init__(self, column: Number, mixture: Mixtures) -> None:
        self.column = column
        _, self._weight, self._loc, self._scale = mixture
        self._is_warped = np.arange(len(self._loc))[:, None] % COMPONENTS < WARPED
        self._limits = np.clip(column.limits, -FAR, FAR)

    def below(self, x: np.ndarray) -> np.ndarray:
        """The probability under `x`, before rounding."""
        low, level = self._levels(self._limits[0]), self._levels(self._standard(x))
        return (self._weight * (level - low)).sum(0)

    def inverse(self, mass: np.ndarray) -> np.ndarray:
        """The value that has `mass` under it, rounded as draws are."""
        return self.column.rounded(self._root(mass))

    def first_moment(self) -> np.ndarray:
        """The integral of the rounded value."""
        grid = self.column.grid
        if not grid.step:
            return self._moment(*self._limits)
        median = self.inverse(self.below(np.array(np.inf)) / 2)
        cells = median + grid.step * np.arange(-_CELLS, _CELLS + 1)[:, None]
        edges = np.concatenate([cells[:1] - grid.step / 2, cells + grid.step / 2])
        near = (cells * np.diff([self.below(edge) for edge in edges], axis=0)).sum(0)
        low, high = self._standard(edges[[0, -1]])
        far = self._moment(self._limits[0], low) + self._moment(high, self._limits[1])
        return near + far

    def log_prob(self, x: np.ndarray, atom_mass: np.ndarray) -> np.ndarray:
        """The score of `x`, which has the probability `atom_mass` if it is an atom."""
        column, layout = self.column, lay_out([self.column], 1, ())
        standard, atom = np.nan_to_num(column.standardize(x))[None], column.atom_of(x)[None]
        targets = make_targets(layout, standard, atom, 1.0, np, exclusive=layout.step == 0)
        step = layout.step.item()
        density = atom_mass / (step or 1.0)
        if column.smooth:
            start = (np.where(self._is_warped, *targets.start) - self._loc) / self._scale
            stretch = np.where(self._is_warped, *targets.stretch) / self._scale
            density += (self._weight * cell_density(start, stretch, step, np)).sum(0)
        scores = np.logaddexp(np.log((1 - FLOOR) * density), targets.log_floor[0])
        scores -= np.where((atom[0] >= 0) & (step == 0), 0.0, np.log(column.scale))
        return np.where((x < column.low) | (x > column.high) | np.isinf(x), -np.inf, scores)

    def _standard(self, x: np.ndarray) -> np.ndarray:
        return np.clip((x - self.column.center) / self.column.scale, *self._limits)

    def _levels(self, standard: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each component's own cdf."""
        own = np.where(self._is_warped, self.column.warp.forward(standard), standard)
        return expit((own - self._loc[:, rows]) / self._scale[:, rows])

    def _values(self, levels: np.ndarray) -> np.ndarray:
        """The inverse of `_levels`."""
        own = self._loc + self._scale * logit(np.clip(levels, 1e-16, 1 - 1e-16))
        warped = self._is_warped[:, 0]
        own[warped] = self.column.warp.inverse(own[warped])
        return np.clip(own, *self._limits)

    def _moment(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The integral of the value between two standard values."""
        start = self._levels(low)
        mass = self._levels(high) - start
        nodes = zip(_NODES, _NODE_WEIGHTS, strict=True)
        mean = sum(weight * self._values(start + node * mass) for node, weight in nodes)
        return (self._weight * mass * (self.column.center + self.column.scale * mean)).sum(0)

    def _root(self, mass: np.ndarray) -> np.ndarray:
        """A bracketing search in the warped value."""
        warp, floor = self.column.warp, self._levels(self._limits[0])
        span = self._levels(self._limits[1]) - floor
        share = np.clip(mass / np.maximum((self._weight * span).sum(0), 1e-300), 0, 1)
        # A mixture's quantile lies among those of its components.
        own = warp.forward(self._values(floor + share * span))
        low, high = own.min(0), own.max(0)

        def miss(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
            levels = self._levels(warp.inverse(z), rows) - floor[:, rows]
            return (self._weight[:, rows] * levels).sum(0) - mass[rows]

        rows = np.arange(len(mass))
        found = find_root(miss, (low, high), args=(rows,), tolerances={"xatol": 1e-12})
        # Rounding can put the root just outside its bracket.
        end = np.where(miss(low, rows) >= 0, low, high)
        return warp.inverse(np.where(found.success, found.x, end))
