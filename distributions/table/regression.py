"""The linear-Gaussian model that each of a table's flows starts from."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, is_traced
from bijectors.core import Bijector, Param, param


class Regression(Bijector):
    """`y = shift + slope @ condition + matrix @ x`. With no slopes it takes no condition."""

    shift: Param = param()
    slope: Param = param()
    matrix: Param = param()

    @property
    def event_ndims_in(self) -> int:
        return 1

    @property
    def condition_shape(self) -> Shape | None:
        return self.slope.shape[-1:] if self.slope.shape[-1] else None

    @property
    def _event_shape(self) -> Shape:
        return self.shift.shape[-1:]

    def _validate(self) -> None:
        shift, slope, matrix = shapes = self.shift.shape, self.slope.shape, self.matrix.shape
        if len(shift) != 1 or slope[:-1] != shift or matrix != shift * 2:
            raise ValueError(f"Regression: the fields need shapes d, (d, c) and (d, d): {shapes}.")
        if not is_traced(self.matrix) and not np.linalg.slogdet(np.asarray(self.matrix, float))[0]:
            raise ValueError("Regression: matrix must be invertible.")

    def _mean(self, condition: Array | None) -> Array:
        return self.shift if condition is None else self.shift + _times(self.slope, condition)

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._mean(condition) + _times(self.matrix, x), jnp.linalg.slogdet(self.matrix)[1]

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        x = _times(jnp.linalg.inv(self.matrix), y - self._mean(condition))
        return x, -jnp.linalg.slogdet(self.matrix)[1]


def _times(matrix: Array, vectors: Array) -> Array:
    return jnp.matmul(vectors, matrix.T, precision="highest")


class LeastSquares(NamedTuple):
    """The fields of a `Regression`, on the host in float64."""

    shift: np.ndarray
    slope: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, y: np.ndarray, condition: np.ndarray, order: np.ndarray) -> "LeastSquares":
        """Regress each column, taken in `order`, on the condition and the columns before it."""
        y, condition = y.astype(np.float64), condition.astype(np.float64)
        dy, dc = y - y.mean(0), condition - condition.mean(0)
        # A slight ridge, because the one-hot columns of a category sum to a constant.
        gram = dc.T @ dc + np.diag(0.01 + 1e-9 * (dc**2).sum(0))
        slope = np.linalg.solve(gram, dc.T @ dy).T
        residuals = (dy - dc @ slope.T)[:, order]
        # The floor keeps a column that is a sum of others within the reach of float32.
        floor = np.diag(1e-8 * (1 + y.var(0)[order]))
        factor = np.linalg.cholesky(residuals.T @ residuals / len(y) + floor)
        # New rows miss by more than the fitted ones did: Akaike's final prediction error.
        used = np.minimum(1 + dc.shape[1] + np.arange(len(order)), len(y) - 1)
        factor *= np.sqrt((len(y) + used) / (len(y) - used))
        return cls(y.mean(0) - slope @ condition.mean(0), slope, factor[np.argsort(order)])

    @property
    def log_det(self) -> float:
        return float(np.linalg.slogdet(self.matrix)[1])

    def whiten(self, y: np.ndarray, condition: np.ndarray) -> np.ndarray:
        """The inverse map, in the dtype of `y` so that a large table is not widened."""
        shift, slope, inverse = (a.astype(y.dtype) for a in (*self[:2], np.linalg.inv(self.matrix)))
        return (y - shift - condition @ slope.T) @ inverse.T
