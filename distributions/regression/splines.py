"""Cubic splines of each covariate, in a basis whose roughness is a sum of squares."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import make_interp_spline

from bijectors import constraints
from bijectors.core import Module, Param, param, require
from bijectors.neural.conditions import ConditionUnits
from bijectors.parameters import values_of

_LINES = 2  # The second is 0, unless a long tail is warped: then it is straight before the warp.


class SplineBasis(Module):
    """For each feature, straight lines and then ever rougher curves, all with mean 0.

    Each is a sum of cubics in the share `t` of each piece that lies below the feature. That needs
    no search for the piece, and is constant beyond the outermost ones.

    Attributes:
        units: Those in which the pieces are measured.
        starts: Shape `(features, pieces)`. So has `widths`.
        cubics: The factors of `t`, `t²` and `t³`, with shape `(features, 3, pieces, size)`.
        lowest: The values below all the pieces, with shape `(features, size)`.
    """

    units: ConditionUnits
    starts: Param = param(trainable=False)
    widths: Param = param(constraints.positive, trainable=False)
    cubics: Param = param(trainable=False)
    lowest: Param = param(trainable=False)

    @classmethod
    def of(
        cls, units: ConditionUnits, columns: np.ndarray, weights: np.ndarray, size: int
    ) -> "SplineBasis":
        """`size` functions of each of the columns, which are in these units."""
        host, parts = jax.device_get(units), []
        for i, column in enumerate(columns.T):
            warped = host.warp is not None and host.warp.active[i] > 0
            parts.append(
                _pieces(column, weights, size, (host.center[i], host.scale[i]) if warped else None)
            )
        return cls(units, *map(np.stack, zip(*parts, strict=True)))

    def __call__(self, condition: Array) -> Array:
        t = jnp.clip((self.units(condition)[..., None] - self.starts) / self.widths, 0, 1)
        powers = jnp.stack([t, t * t, t * t * t], -2)
        values = jnp.einsum("...fdp,fdpk->...fk", powers, self.cubics, precision="highest")
        return (values + self.lowest).reshape(*condition.shape[:-1], self.lowest.size)

    def on_host(self, columns: np.ndarray) -> np.ndarray:
        """The functions of rows of float64 features, for which nothing is compiled."""
        own, parts = values_of(self), []
        for i, column in enumerate(self.units.on_host(columns).T):
            t = np.clip((column[:, None] - own["starts"][i]) / own["widths"][i], 0, 1)
            parts.append(own["lowest"][i] + _cubic_sums(t, own["cubics"][i]))
        return np.hstack(parts)

    def without_long_lines(self, functions: Array) -> Array:
        """The functions with 0 for each second line, which under a log link would explode."""
        features, size = self.lowest.shape
        return functions * np.tile(np.arange(size) != 1, features)

    def groups(self) -> np.ndarray:
        """For each function, a number: each feature has one a line, and one for its curves."""
        feature, order = np.indices(self.lowest.shape).reshape(2, -1)
        return (_LINES + 1) * feature + order.clip(max=_LINES)

    def _validate(self) -> None:
        require(self, "units", self.units, ConditionUnits)
        features, pieces, size = self.units.center.size, self.starts.shape[-1:], self.lowest.shape
        shapes = self.starts.shape, self.widths.shape, self.cubics.shape, size[:-1]
        each = (features, *pieces)
        if shapes != (each, each, (features, 3, *pieces, *size[-1:]), (features,)):
            raise ValueError("SplineBasis: the shapes of the pieces do not go together.")


class _Pieces(NamedTuple):
    starts: np.ndarray
    widths: np.ndarray
    cubics: np.ndarray
    lowest: np.ndarray


def _pieces(
    column: np.ndarray, weights: np.ndarray, size: int, warp: tuple[Array, Array] | None
) -> _Pieces:
    """One feature's basis. With too few different values, the last functions and pieces are 0."""
    count = size + 3
    found = _Pieces(np.zeros(count), np.ones(count), np.zeros((3, count, size)), np.zeros(size))
    levels, index = np.unique(column.astype(np.float32), return_inverse=True)
    if len(levels) < 2:
        return found
    levels, shares = levels.astype(np.float64), np.bincount(index, weights) / weights.sum()
    knots = _knots(levels, shares, size)
    before, after = np.diff(knots)[[0, -1], None] * [1, 2]
    edges = np.concatenate([knots[0] - before[::-1], knots, knots[-1] + after])
    cubics, roughness = _cardinal_splines(knots)

    t = np.clip((levels[:, None] - edges[:-1]) / np.diff(edges), 0, 1)
    values = _cubic_sums(t, cubics)
    mean = shares @ values
    covariance = (values - mean).T @ (shares[:, None] * (values - mean))
    lines = [knots, 0 * knots] if warp is None else [knots, np.sinh(warp[0] + warp[1] * knots)]
    lines = [line / (np.sqrt(line @ covariance @ line) or 1.0) for line in lines]
    mixing = np.column_stack([*lines, _curves(knots, covariance, roughness)])

    used, functions = len(edges) - 1, mixing.shape[1]
    found.starts[:used], found.widths[:used] = edges[:-1], np.diff(edges)
    found.cubics[:, :used, :functions], found.lowest[:functions] = cubics @ mixing, -mean @ mixing
    return found


def _cubic_sums(t: np.ndarray, cubics: np.ndarray) -> np.ndarray:
    # Keep this order: its rounding sets the signs of the curves, on which checkpoints depend.
    return np.asarray(sum(t ** (power + 1) @ cubics[power] for power in range(3)))


def _knots(levels: np.ndarray, shares: np.ndarray, count: int) -> np.ndarray:
    """Halfway between even spacing and equal numbers of rows, or each value if there are few."""
    if len(levels) <= count:
        return levels[np.append(True, np.diff(levels) > 1e-4 * np.ptp(levels))]
    position = np.cumsum(shares) - shares / 2 + levels / np.ptp(levels)
    knots = np.interp(np.linspace(position[0], position[-1], count), position, levels)
    return knots[np.append(True, np.diff(knots) > 1e-4 * np.ptp(levels))]


def _cardinal_splines(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cubics of the splines that are 1 at one knot and 0 at the others, and their roughness.

    Roughness is `∫ f''(t)² dt` in each piece's own `t`, so curves may bend more where knots crowd.
    """
    widths, steps = np.diff(knots)[:, None], np.diff(np.eye(len(knots)), axis=0)
    bends = np.zeros((2, 2))
    if len(knots) > 2:
        parabola = [(3, np.zeros(len(knots)))]  # At each end.
        bends = make_interp_spline(knots, np.eye(len(knots)), bc_type=[parabola] * 2)(knots, 2)
    left, right = bends[:-1] * widths**2, bends[1:] * widths**2
    cubics = np.stack([steps - (2 * left + right) / 6, left / 2, (right - left) / 6])
    roughness = ((left + right).T @ (left + right) + left.T @ left + right.T @ right) / 6

    # Beyond each end, one piece goes straight on, and in the next a parabola levels off.
    first, last = cubics[0, 0], np.array([1, 2, 3]) @ cubics[:, -1]
    before = np.multiply.outer(np.array([[0, 1], [0.5, 0], [0, 0]]), first)
    after = np.multiply.outer(np.array([[1, 1], [0, -0.5], [0, 0]]), last)
    return np.concatenate([before, cubics, after], 1), roughness


def _curves(knots: np.ndarray, covariance: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """Columns of values at the knots: curves of equal roughness, uncorrelated and with no trend."""
    line = knots[:, None] / np.sqrt(knots @ covariance @ knots)
    sizes, axes = np.linalg.eigh(roughness)
    curves = axes[:, 2:] / np.sqrt(np.maximum(sizes[2:], 1e-12 * sizes[-1]))
    curves -= line @ (line.T @ covariance @ curves)
    variances, turn = np.linalg.eigh(curves.T @ covariance @ curves)
    return curves @ turn[:, ::-1] / np.sqrt(variances.max(initial=1e-30))
