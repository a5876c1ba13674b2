"""Straight lines."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.core import Bijector, Param, param
from bijectors.elementwise.base import Increasing, concrete
from bijectors.kernels.modulation import modulated_affine
from bijectors.math.elementary import divide


class Identity(Increasing):
    """`y = x`.

    Examples:
        >>> float(Identity().forward(2.0))
        2.0
    """

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return x, 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return y, 0.0


class Affine(Bijector):
    """`y = shift + scale * x`.

    Attributes:
        shift: Any number.
        scale: Any nonzero number. Fitting keeps its sign.

    Examples:
        >>> Affine(shift=1.0, scale=[2.0, -2.0]).forward(3.0).tolist()
        [7.0, -5.0]
    """

    shift: Param = param(default=0.0, role="location")
    scale: Param = param(constraints.nonzero, default=1.0, role="scale")

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return self.shift + self.scale * x, jnp.log(jnp.abs(self.scale))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return divide(y - self.shift, self.scale), -jnp.log(jnp.abs(self.scale))

    def _modulated(self, outputs: Array, x: Array, inverse: bool) -> tuple[Array, Array]:
        return modulated_affine(self.shift, self.scale, outputs, x, inverse)

    def _increasing(self, condition: Array | None) -> Any:
        return concrete(self.scale) > 0
