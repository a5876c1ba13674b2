"""A distribution of one number as the numerical methods see it, and a coordinate along it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.math.elementary import epsilon, largest


class Line(NamedTuple):
    """`y = push(x)`, for an `x` whose density is simple. Arrays have the batch as their last axes.

    Working in `x` needs no inverse, and reaches tails in which `y` has long saturated.

    Attributes:
        log_density: That of `x`, at any point.
        push: `y` and `log |dy / dx|`.
        low: The lower bound of `x`.
        high: The upper bound.
        landmarks: Computes the three quartiles of `x`, and then any other points near which it has
            mass, along a first axis.
    """

    log_density: Callable[[Array], Array]
    push: Callable[[Array], tuple[Array, Array]]
    low: Any
    high: Any
    landmarks: Callable[[], Array]


class Axis(NamedTuple):
    """A coordinate `w` that is 0 at the median and runs out to each bound, or to the largest float.

    It is linear near the median and logarithmic far from it, so that a power law, in a tail or
    next to a bound, is an exponential in `w`.
    """

    median: Array
    unit: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, line: Line, quartiles: Array) -> "Axis":
        """The axis whose unit is the distance from the median to the nearer quartile."""
        first, median, third = quartiles
        low, high = (jnp.zeros_like(median) + bound for bound in (line.low, line.high))
        # Next to a bound there must be room to see how the density falls.
        margins = [jnp.minimum(128 * _resolution(end), (high - low) / 4) for end in (low, high)]
        median = jnp.clip(median, low + margins[0], high - margins[1])
        unit = jnp.minimum(median - first, third - median)
        return cls(median, jnp.maximum(unit, _resolution(median) / 4), low, high)

    def place(self, w: Array) -> tuple[Array, Array, Array]:
        """`x`, `log |dx / dw|`, and how far `w` has in effect been moved outwards by rounding."""
        sign, bound, room, bounded = self._side(w < 0)
        far = jnp.exp(jnp.abs(w) + jnp.log(self.unit)) - self.unit
        reach = jnp.where(jnp.abs(w) < 1, self.unit * jnp.expm1(jnp.minimum(jnp.abs(w), 1)), far)
        log_share = jnp.where(bounded, -jax.nn.softplus(jnp.log(reach) - jnp.log(room)), 0)
        rest, close = room * jnp.exp(log_share), bounded & (reach > room)
        x = jnp.where(close, bound - sign * rest, self.median + sign * reach * jnp.exp(log_share))
        moved = jax.lax.stop_gradient(jnp.where(close, jnp.log(rest / jnp.abs(bound - x)), 0))
        return x, jnp.abs(w) + jnp.log(self.unit) + 2 * log_share - moved, moved

    def locate(self, x: Array) -> Array:
        """The `w` of a point: infinite at and beyond the bounds."""
        sign, bound, room, bounded = self._side(x < self.median)
        stretch = jnp.where(bounded, room / jnp.maximum(sign * (bound - x), 0), 1)
        return sign * jnp.log1p(jnp.abs(x - self.median) / self.unit * stretch)

    def probes(self, count: int) -> Array:
        """Values of `w` of shape `(count, 2, *batch)`: outwards to the left, and to the right."""
        left = jnp.stack([jnp.ones_like(self.median, bool), jnp.zeros_like(self.median, bool)])
        sign, bound, room, bounded = self._side(left)
        most = 0.9 * math.log(largest(room))
        closest = jnp.minimum(_resolution(bound), room / 8)
        within = jnp.log(room) + jnp.minimum(jnp.log(room) - jnp.log(closest), most)
        log_reach = jnp.minimum(jnp.where(bounded, within, jnp.inf), 1.08 * most)
        end = jax.nn.softplus(log_reach - jnp.log(self.unit))
        shares = np.arange(1, count + 1).reshape(-1, *[1] * end.ndim) / count
        return sign * jnp.sinh(shares.astype(end.dtype) * jnp.arcsinh(end))

    def _side(self, left: Array) -> tuple[Array, Array, Array, Array]:
        """The direction, the bound that way, the distance to it, and whether it is finite."""
        sign = jnp.where(left, -1, 1).astype(self.median.dtype)
        bound = jnp.where(left, self.low, self.high)
        bounded = jnp.isfinite(bound)
        bound = jnp.where(bounded, bound, 0)
        return sign, bound, jnp.where(bounded, sign * (bound - self.median), 1), bounded


def _resolution(x: Array) -> Array:
    """A distance from `x` that floats still resolve."""
    size = jnp.where(jnp.isfinite(x), jnp.abs(x), 0)
    return jnp.maximum(8 * epsilon(x) * size, 64 * jnp.finfo(x.dtype).tiny)
