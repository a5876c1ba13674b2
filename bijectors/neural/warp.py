"""A smooth, increasing map that evens out a skewed or heavy-tailed condition."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from bijectors import constraints
from bijectors.core import Module, Param, param
from bijectors.kernels.products import row
from bijectors.math.hyperbolic import scaled_asinh

# A misfit is the share of a column's variance that its normal scores do not explain. It is 0.05
# for a uniform column, 0.18 for an exponential one and 0.42 for a standard log-normal one.
_HARMLESS_MISFIT = 0.1
_AS_GOOD = 5e-4
_MOST_POINTS = 1024
_ORIGIN_LEVELS = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)
_WIDTH_LEVELS = (0.0, 0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)


class ConditionWarp(Module):
    """`asinh((c - origin) / width)` for the features whose `active` is 1, and `c` for the others.

    It is linear within `width` of `origin` and logarithmic beyond, so it is a logarithm for an
    origin at one end of the data, and draws in both tails for an origin in the middle.
    """

    origin: Param = param(trainable=False)
    width: Param = param(constraints.positive, trainable=False)
    active: Param = param(trainable=False)

    def __call__(self, condition: Array) -> Array:
        origin, width, active = (row(p, condition) for p in (self.origin, self.width, self.active))
        return jnp.where(active > 0, scaled_asinh(condition - origin, width), condition)

    def _validate(self) -> None:
        if not self.origin.shape == self.width.shape == self.active.shape:
            raise ValueError("ConditionWarp: origin, width and active must have one shape.")


def fit_warp(columns: np.ndarray, weights: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The fields of the warp, which is active in the columns that need it, and its result."""
    warped, fields = columns.copy(), np.tile([[0.0], [1.0], [0.0]], columns.shape[1])
    for j, values in enumerate(columns.T):
        if found := _origin_and_width(values, weights):
            fields[:, j] = *found, 1.0
            warped[:, j] = np.arcsinh((values - found[0]) / found[1])
    return dict(zip(("origin", "width", "active"), fields, strict=True)), warped


def _origin_and_width(values: np.ndarray, weights: np.ndarray) -> tuple[float, float] | None:
    """The mildest of the warps that make a column most nearly normal, if it is far from that."""
    levels, index = np.unique(values, return_inverse=True)
    if len(levels) < 3:
        return None
    shares = np.bincount(index, weights) / weights.sum()
    ranks = np.cumsum(shares) - shares / 2
    scores = ndtri(np.clip(ranks, 1e-12, 1 - 1e-12))
    unwarped = _misfit(levels, scores, shares)
    if unwarped < _HARMLESS_MISFIT:
        return None
    if len(levels) > _MOST_POINTS:
        # Each kept level stands for those nearest to it. The ends and heavy ties are among them.
        by_rank = np.searchsorted(ranks + shares / 2, np.linspace(0, 1, _MOST_POINTS)[:-1])
        kept = np.unique([*by_rank, 0, 1, len(levels) - 2, len(levels) - 1])
        shares = np.add.reduceat(shares, np.append(0, (kept[:-1] + kept[1:] + 1) // 2))
        levels, scores, ranks = levels[kept], scores[kept], ranks[kept]
    candidates = [
        (origin, width)
        # Rounded as the model will hold them.
        for origin in np.unique(
            np.r_[0, np.interp(_ORIGIN_LEVELS, ranks, levels)].astype("f4")
        ).tolist()
        for width in _widths(levels, origin)
    ]
    misfits = np.array(
        [_misfit(np.arcsinh((levels - o) / width), scores, shares) for o, width in candidates]
    )
    if misfits.min() > unwarped / 2:  # Separate clusters, say, which no such warp would help.
        return None
    good = [c for c, m in zip(candidates, misfits, strict=True) if m <= misfits.min() + _AS_GOOD]
    return max(good, key=lambda candidate: candidate[1])


def _widths(levels: np.ndarray, origin: float) -> list[float]:
    resolution = max(1e-6 * abs(origin), 1e-30)  # Of float32 about the origin.
    distances = np.abs(levels - origin)
    distances = np.append(distances[distances > resolution], max(distances.max(), resolution))
    return np.unique(np.quantile(distances, _WIDTH_LEVELS, method="lower")).tolist()


def _misfit(values: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> float:
    a, b = (v - (shares * v).sum() for v in (values, scores))
    a = a / (np.abs(a).max() or 1.0)
    spread = (shares * a * a).sum() * (shares * b * b).sum()
    return 1 - (shares * a * b).sum() ** 2 / spread if spread > 0 else 1.0
