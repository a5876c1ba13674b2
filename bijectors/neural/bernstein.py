"""The monotone Bernstein polynomial."""

import math
import numbers
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Param, param, static
from bijectors.core.arguments import check_size
from bijectors.elementwise.base import Increasing
from bijectors.math.newton import invert_increasing

_HIGHEST_DEGREE = 100  # Beyond it, binomial coefficients overflow in float32.


class Bernstein(Increasing):
    """`y = Σ_k θ_k C(n, k) tᵏ (1 - t)ⁿ⁻ᵏ` for `t = (x + bound) / (2 bound)`, and lines outside.

    Sick et al., "Deep transformation models" (2021). The coefficients `θ` rise from `-bound` to
    `bound`, and the lines go on with the slopes at the ends. Unlike a spline, the map has no knots
    inside, so it is smooth there. `forward` is the fast direction, and `inverse` takes a few
    Newton steps. As a transformer, `Inverse(Bernstein.identity())` has the faster `log_prob`.

    Attributes:
        increments: The `n` rises of `θ` along the last axis, in any unit: they are scaled to fill
            the interval. There may be up to 100.
        bound: Where the lines take over.

    Examples:
        >>> float(Bernstein([3.0, 1.0], bound=1.0).forward(0.0))
        0.250
    """

    increments: Param = param(constraints.positive, event_ndims=1)
    bound: float = static(default=5.0, kw_only=True)

    @classmethod
    def identity(cls, degree: int = 16, *, bound: float = 5.0) -> Self:
        """The polynomial with equal increments, which is `y = x`."""
        check_size(cls.__name__, "degree", degree)
        return cls(np.ones(degree), bound=bound)

    def _validate(self) -> None:
        if not (isinstance(self.bound, numbers.Real) and 0 < self.bound < math.inf):
            raise ValueError(f"Bernstein: bound must be a positive number, got {self.bound!r}.")
        if not 1 <= (degree := self.increments.shape[-1]) <= _HIGHEST_DEGREE:
            raise ValueError(
                f"Bernstein: the degree must be from 1 to {_HIGHEST_DEGREE}, got {degree}."
            )
        super()._validate()

    def _slopes(self, ndims: int) -> Array:
        """The Bernstein coefficients of the slope, along the first of `1 + ndims` axes."""
        rises = jnp.moveaxis(jax.lax.broadcast_to_rank(self.increments, ndims + 1), -1, 0)
        rises = rises / jax.lax.stop_gradient(rises.max(0, keepdims=True))
        rises = jnp.maximum(rises, 8 * jnp.finfo(rises.dtype).eps)
        return rises / rises.mean(0, keepdims=True)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        inner = _within(x, self.bound)
        value, slope = _polynomial(inner / self.bound, self._slopes(x.ndim))
        return self.bound * value + slope * (x - inner), jnp.log(slope)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        inner, slopes = _within(y, self.bound), self._slopes(y.ndim)
        target, one = inner / self.bound, jnp.ones_like(y)
        root = invert_increasing(_polynomial, target, slopes, -one, one, target)
        slope = _polynomial(root, slopes)[1]
        return self.bound * root + (y - inner) / slope, -jnp.log(slope)


def _within(x: Array, bound: float) -> Array:
    return jnp.where(x < -bound, -bound, jnp.where(x > bound, bound, x))  # `clip` halves gradients.


def _polynomial(x: Array, slopes: Array) -> tuple[Array, Array]:
    """The map of `[-1, 1]` onto itself and its slope, by Horner's rule in `1 - t`."""
    n, t, u = len(slopes), (1 + x) / 2, (1 - x) / 2
    power = jnp.ones_like(x)
    theta, value, slope = -power, -power, jnp.zeros_like(x)
    for k, coefficient in enumerate(jnp.unstack(slopes)):
        slope = slope * u + float(math.comb(n - 1, k)) * power * coefficient
        power, theta = power * t, theta + coefficient * (2 / n)
        value = value * u + float(math.comb(n, k + 1)) * power * theta
    return jnp.where(jnp.abs(x) == 1, value + jax.lax.stop_gradient(x - value), value), slope
