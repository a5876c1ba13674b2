"""The increasing map that makes one column roughly normal, for NumPy and for JAX."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

_QUANTILES = 200
_POWER = 3.0


class Warp(NamedTuple):
    """`z = gain * (asinh(t) - shift)` for `t = (x - origin) / width`, as in Johnson's SU family.

    It can be a line, a logarithm or anything between. For tails that are lighter than a normal's, a
    `power` above 1 puts `sinh(power * asinh(t)) / power` in place of `asinh(t)`. Outside `low <= t
    <= high` it goes on as a straight line, so that a tail in `z` does not become an astronomical
    one in `x`. The fields may be arrays, with one entry for each column.
    """

    origin: Any = 0.0
    width: Any = 1.0
    low: Any = 0.0
    high: Any = 0.0
    shift: Any = 0.0
    gain: Any = 1.0
    power: Any = 0.0

    def forward(self, x: Any, xp: Any = np) -> Any:
        t = (x - self.origin) / self.width
        inner = xp.clip(t, self.low, self.high)
        bent, steepness = self._bend(xp.arcsinh(inner), xp)
        return self.gain * (bent + (t - inner) * steepness / xp.sqrt(1 + inner**2) - self.shift)

    def slope(self, x: Any, xp: Any = np) -> Any:
        inner = xp.clip((x - self.origin) / self.width, self.low, self.high)
        steepness = self._bend(xp.arcsinh(inner), xp)[1]
        return self.gain * steepness / (self.width * xp.sqrt(1 + inner**2))

    def inverse(self, z: Any, xp: Any = np) -> Any:
        bent = z / self.gain + self.shift
        inner = xp.clip(bent, *(self._bend(xp.arcsinh(t), xp)[0] for t in (self.low, self.high)))
        power = xp.maximum(self.power, 1)
        angle = xp.where(self.power > 0, xp.arcsinh(power * inner) / power, inner)
        beyond = (bent - inner) * xp.cosh(angle) / self._bend(angle, xp)[1]
        return self.origin + self.width * (xp.sinh(angle) + beyond)

    def _bend(self, angle: Any, xp: Any) -> tuple[Any, Any]:
        """`sinh(power * angle) / power`, or its limit at `power = 0`, and its slope."""
        if xp is np and not np.any(self.power):
            return angle, 1.0
        bent = xp.sinh(self.power * angle) / xp.maximum(self.power, 1)
        return xp.where(self.power > 0, bent, angle), xp.cosh(self.power * angle)


def fit_warp(shape_from: np.ndarray, x: np.ndarray, zero: float, step: float) -> Warp:
    """The warp with the straightest normal quantile plot of `shape_from`, and unit spread on `x`.

    Args:
        shape_from: Standardised values, without point masses.
        x: All the column's standardised values.
        zero: Where 0 of the column's own units lies, which is the natural origin of a logarithm.
        step: The spacing of the column's grid.
    """
    count = min(len(shape_from), _QUANTILES)
    levels = (np.arange(count) + 0.5) / count
    points = np.sort(shape_from)[(levels * len(shape_from)).astype(int)]
    normal = special.ndtri(levels)
    warp = Warp()
    # A normal sample misses the line by about 2 / rows.
    if len(np.unique(points)) > 4 and qq_misfit(points, normal) > 5 / len(shape_from) + 1e-3:
        beyond = np.geomspace(1e-3, 3, 8)
        inner = points[np.linspace(0, count - 1, 15).astype(int)]
        origins = np.r_[zero, shape_from.min() - beyond, shape_from.max() + beyond, inner]
        distances = np.abs(points - origins[:, None])
        nearest = np.where(distances > 0, distances, np.inf).min(1)
        narrowest = np.clip(np.maximum(0.03 * nearest, step / 2), 1e-12, 10)
        widths = np.geomspace(narrowest, 30, 20, axis=1)
        curves = np.arcsinh((points - origins[:, None])[:, None] / widths[..., None])
        misses = qq_misfit(curves, normal)
        misses[0] *= 0.5  # Zero wins a close contest.
        row, column = np.unravel_index(misses.argmin(), misses.shape)
        origin, width = origins[row], widths[row, column]
        ends = np.array([x.min(), x.max()]) - origin
        warp = Warp(origin, width, *(np.sort([*ends, *(2 * ends), *(ends / 2)])[[0, -1]] / width))
        if len(shape_from) >= 100:
            warp = (
                _lighter(points, normal, x, float(qq_misfit(curves[row, column], normal))) or warp
            )
    z = warp.forward(x[ordinary(x)])
    return Warp(*map(float, warp._replace(shift=z.mean(), gain=1 / (z.std() or 1.0))))


def _lighter(points: np.ndarray, normal: np.ndarray, x: np.ndarray, rival: float) -> Warp | None:
    """A warp for light tails, if one is clearly straighter than the misfit `rival`."""
    origins, widths = np.quantile(points, np.linspace(0.1, 0.9, 17)), np.geomspace(0.5, 8, 9)
    curves = np.sinh(_POWER * np.arcsinh((points - origins[:, None, None]) / widths[:, None]))
    misses = qq_misfit(curves, normal)
    row, column = np.unravel_index(misses.argmin(), misses.shape)
    if misses.min() > 0.7 * rival:
        return None
    low, high = (np.array([x.min(), x.max()]) - origins[row]) / widths[column]
    warp = Warp(origins[row], widths[column], low, high, power=_POWER)
    # The quantiles do not show a few outliers, which this warp would throw much further out.
    reach = np.abs(warp.forward(x) - warp.forward(np.median(points))).max()
    return warp if reach < 4.5 * warp.forward(points).std() else None


def ordinary(x: np.ndarray) -> np.ndarray:
    """Which values are no far outliers. A group of over 1% of the values is never one."""
    low, high = np.quantile(x, 0.01, method="higher"), np.quantile(x, 0.99, method="lower")
    reach = 4 * (high - low) if high > low and len(x) > 10 else np.inf
    return (x >= low - reach) & (x <= high + reach)


def qq_misfit(curves: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """One minus the squared correlation with the normal quantiles, along the last axis."""
    centred = curves - curves.mean(-1, keepdims=True)
    return 1 - (centred @ normal) ** 2 / ((centred**2).sum(-1) * (normal @ normal) + 1e-300)
