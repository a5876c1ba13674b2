"""The map from logits onto the range of a pixel."""

import math

import jax.numpy as jnp
from jax import Array

from bijectors.constraints.base import Constraint, Interval
from bijectors.core import static
from bijectors.core.arguments import check_size
from bijectors.elementwise.base import Increasing
from bijectors.math import logistic

_LEAST = 1e-9


class PixelSigmoid(Increasing):
    """`y = levels * sigmoid(x)`, onto `[0, levels)`.

    A result never rounds up to `levels`, and 0 stands for a point just above it.
    """

    levels: int = static()

    @property
    def codomain(self) -> Constraint:
        return Interval(0.0, float(self.levels), True, False)

    def _validate(self) -> None:
        check_size("PixelSigmoid", "levels", self.levels)

    def _log_slope(self, x: Array) -> Array:
        return math.log(self.levels) + logistic.log_sigmoid_slope(x)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        share = jnp.minimum(logistic.sigmoid(x), 1 - jnp.finfo(x.dtype).eps)
        return self.levels * share, self._log_slope(x)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        x = jnp.log(jnp.where(y > 0, y, _LEAST)) - jnp.log(self.levels - y)
        return x, -self._log_slope(x)
