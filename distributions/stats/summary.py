"""A bounded part of the data, and the statistics that starts and units are taken from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bijectors.arrays import Shape
from distributions.stats.outliers import FEW_OUTLIERS

Rule = Literal["median", "mean", "keep"]

_NORMAL_QUARTILE = 0.6745


@dataclass(frozen=True)
class DataSummary:
    """Weighted rows in float64.

    Attributes:
        data: Shape `(n, *row)`. The gaps of a series are NaN, and the statistics skip them.
        weights: Shape `(n,)`, or that followed by leading axes of a row.
        condition: Shape `(n, ...)`, or None.
        rule: Where a location goes: to the median, to the mean, or nowhere.
        flexible: Whether the start is to suit new rows, and not those given: correlations shrink.
        frozen: The paths, in the model that is being started, of parameters that stay as they are.
        features: The names of the condition's columns, if it has any.
        condition_weights: The weights of the rows, where `weights` are those of one cluster.
        dtype: That of the model that is being started, once it is fitted.
        partial: Whether the fit may have rows besides these.
    """

    data: np.ndarray
    weights: np.ndarray
    condition: np.ndarray | None = None
    rule: Rule = "mean"
    flexible: bool = False
    frozen: frozenset[str] = frozenset()
    features: Sequence[Any] | None = None
    condition_weights: np.ndarray | None = None
    dtype: np.dtype = np.dtype(np.float32)
    partial: bool = False

    def within(self, prefix: str) -> "DataSummary":
        """The summary for the member of the model whose paths start with `prefix`."""
        inside = (path.removeprefix(prefix) for path in self.frozen if path.startswith(prefix))
        return replace(self, frozen=frozenset(inside))

    def tamed(self) -> "DataSummary":
        """For a flexible model: rows far out in a heavy tail, drawn in towards the median.

        A few of them would decide the moments. A group of over 3 rows and over 1% is never moved.
        """
        if not self.flexible or self.data.ndim > 2 or len(self.data) < 20:
            return self
        columns = self.data.reshape(len(self.data), -1)
        few = max(min(FEW_OUTLIERS, len(columns) // 10) / (len(columns) - 1), 0.01)
        low, center, high = np.quantile(columns, [few, 0.5, 1 - few], 0, method="nearest")
        reach = np.where(high > low, 2 * (high - low), np.inf)
        excess = np.maximum((np.abs(columns - center) / reach).max(1, keepdims=True), 1)
        tame = np.where(excess > 1, center + (columns - center) / excess, columns)
        return replace(self, data=tame.reshape(self.data.shape))

    def location(self, current: np.ndarray) -> np.ndarray:
        """The data's location, pooled to the shape of a parameter that is now `current`."""
        return current if self.rule == "keep" else self._typical(self.data, current.shape)

    def spread(self, location: np.ndarray, shape: Shape) -> np.ndarray:
        """The data's spread about `location`, pooled to `shape`: for normal data, its σ."""
        distance = np.abs(self.data - location)
        largest = max(np.nanmax(distance), np.finfo(float).tiny)  # Keeps the squares in range.
        spread = largest * np.sqrt(self.mean((distance / largest) ** 2, shape))
        if self.rule == "median":  # It is zero where most values are equal.
            robust = self._typical(distance, shape) / _NORMAL_QUARTILE
            spread = np.where(robust > 0, robust, spread)
        return np.where(spread > 0, spread, 1.0)

    def cholesky(self, location: np.ndarray, shape: Shape) -> np.ndarray:
        """The Cholesky factor, of this shape, of the second moments about `location`."""
        spread = self.spread(location, shape[:-1])
        z = (self.data - location) / spread
        known, weights = self._weighted(z)
        root = known * np.sqrt(weights / weights.sum(0))
        moments = np.einsum("n...i,n...j->...ij", root, root, optimize=True)
        moments = _pooled(moments[None], shape).mean(0)
        if not np.isfinite(moments).all():
            return np.full(shape, np.nan)
        if self.flexible and z.ndim == 2 and 8 <= shape[-1] > len(z) / 100 and len(z) >= 10:
            share = _shrinkage(root)
            moments = (1 - share) * moments + share * moments * np.eye(shape[-1])
        # The ridge keeps the factor invertible when one column is a multiple of another.
        ridge = 1e-6 * (1 + np.diagonal(moments, 0, -2, -1))[..., None] * np.eye(shape[-1])
        return spread[..., None] * np.linalg.cholesky(moments + ridge)

    def mean(self, values: np.ndarray, shape: Shape) -> np.ndarray:
        """The weighted mean of `values`, which are shaped as the data, pooled to `shape`."""
        values, weights = (_pooled(x, shape) for x in self._weighted(values))
        return np.average(values, axis=0, weights=weights)

    def quantile(self, level: float, shape: Shape) -> np.ndarray:
        """The data's weighted quantile, pooled to `shape`."""
        values, weights = (_pooled(x, shape) for x in self._weighted(self.data))
        return np.quantile(values, level, 0, method="inverted_cdf", weights=weights)

    def _typical(self, values: np.ndarray, shape: Shape) -> np.ndarray:
        if self.rule != "median":
            return self.mean(values, shape)
        return replace(self, data=values).quantile(0.5, shape)

    def _weighted(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values that are shaped as the data, and a weight for each. Both are 0 at a gap."""
        missing = (1,) * (values.ndim - self.weights.ndim)
        weights = np.broadcast_to(self.weights.reshape(self.weights.shape + missing), values.shape)
        gaps = np.isnan(self.data)
        empty = gaps.all(tuple(range(self.weights.ndim)))
        if gaps.shape != values.shape or not gaps.any() or empty.any():
            return values, weights
        return np.where(gaps, 0.0, values), np.where(gaps, 0.0, weights)


def _pooled(values: np.ndarray, shape: Shape) -> np.ndarray:
    """`values` as `(-1, *shape)`: the axes along which `shape` broadcasts join the rows."""
    sizes = (1,) * (values.ndim - len(shape)) + shape
    shared = [axis for axis, size in enumerate(sizes) if size == 1]
    return np.moveaxis(values, shared, range(len(shared))).reshape(-1, *shape)


def _shrinkage(rows: np.ndarray) -> float:
    """The share of the identity in a correlation matrix that best predicts every fifth row."""
    held = np.arange(len(rows)) % 5 == 0
    variances, axes = np.linalg.eigh(rows[~held].T @ rows[~held] / (~held).mean())
    seen = np.square(rows[held] @ axes).sum(0) / held.mean()
    shares = np.append(0.0, np.geomspace(1e-5, 1, 31))[:, None]
    blended = (1 - shares) * np.maximum(variances, 0) + shares + 1e-6
    return float(shares[np.argmin((np.log(blended) + seen / blended).sum(1)), 0])
