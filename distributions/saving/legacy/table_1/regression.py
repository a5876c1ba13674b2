"""The linear-Gaussian model that each flow of a version-1 table density ends in."""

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
