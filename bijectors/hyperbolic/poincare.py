"""Bijectors onto the open unit ball."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints import Constraint
from bijectors.constraints.manifolds import Ball, ball, hyperboloid
from bijectors.core import Bijector
from bijectors.hyperbolic.chart import resized
from bijectors.math.elementary import log1p
from bijectors.math.lorentz import lift, squared_norm, time_of
from bijectors.supports import register


class LorentzToPoincare(Bijector):
    """`y = (x₁, ..., xₙ) / (1 + x₀)`: from the hyperboloid onto the Poincaré ball.

    The log-det, `-n log(1 + x₀)`, turns a density per unit of Riemannian volume into one per unit
    of ordinary volume. Beyond a distance of 17 in float32, or 37 in float64, `y` rounds onto the
    boundary.

    Examples:
        >>> LorentzToPoincare().forward([3.0, 2.0, -2.0]).tolist()
        [0.5, -0.5]
    """

    @property
    def domain(self) -> Constraint:
        return hyperboloid

    @property
    def codomain(self) -> Constraint:
        return ball

    @property
    def event_ndims_in(self) -> int:
        return 1

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        return resized(self, shape, -1)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        return resized(self, shape, 1)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        space = x[..., 1:]
        time = time_of(space)
        return space / (1 + time), -space.shape[-1] * jnp.log1p(time[..., 0])

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        stretch = 2 / (1 - squared_norm(y))
        return lift(stretch * y), y.shape[-1] * jnp.log(stretch[..., 0])


class OntoBall(Bijector):
    """`y = x / sqrt(1 + |x|²)`, which rounds onto the boundary far later than `tanh` does."""

    @property
    def codomain(self) -> Constraint:
        return ball

    @property
    def event_ndims_in(self) -> int:
        return 1

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        time = time_of(x)
        return x / time, -(x.shape[-1] + 2) * jnp.log(time[..., 0])

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        s = squared_norm(y)
        return y / jnp.sqrt(1 - s), -(y.shape[-1] + 2) / 2 * log1p(-s[..., 0])


@register
def _onto_ball(constraint: Ball) -> Bijector:
    return OntoBall()
