"""The map that a ready-made flow ends in when its support is a box."""

import math

import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.constraints.base import Interval
from bijectors.core import Param, param, static
from bijectors.elementwise.base import Increasing
from bijectors.math import gaussian


class ProbitBox(Increasing):
    """`y = low + (high - low) Φ(x)`, which makes a standard normal uniform on the box.

    So a density need not vanish at the walls, as it does behind a sigmoid. A point that rounds
    onto a wall stands for one just inside, in both directions.
    """

    low: Param = param(trainable=False)
    high: Param = param(trainable=False)
    closed: tuple[bool, bool] = static(default=(False, False))

    @property
    def codomain(self) -> constraints.Constraint:
        return Interval(self.low, self.high, *self.closed)

    def _sides(self, lower: Array) -> tuple[Array, Array, Array]:
        """The nearer wall, the direction from it into the box, and half the box's width."""
        wall = jnp.where(lower, self.low, self.high)
        return wall, jnp.where(lower, 1, -1), self.high / 2 - self.low / 2

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        wall, inward, half = self._sides(x < 0)
        info = jnp.finfo(x.dtype)
        distance = 2 * gaussian.cdf(inward * x) * half
        distance = jnp.maximum(distance, jnp.abs(wall) * info.eps + info.tiny)
        return wall + inward * distance, _log_slope(x, half)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        wall, inward, half = self._sides(y < self.low / 2 + self.high / 2)
        info = jnp.finfo(y.dtype)
        share = inward * (y - wall) / half / 2
        share = jnp.where(share > 0, share, info.eps / 4)
        x = inward * gaussian.quantile(share)
        return x, -_log_slope(x, half)


def _log_slope(x: Array, half: Array) -> Array:
    return gaussian.log_density(x) + jnp.log(half) + math.log(2)
