"""The plain elementwise bijectors."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.core import Bijector, Param, param


class Increasing(Bijector):
    """An elementwise bijector that increases whatever its parameters are."""

    def _increasing(self, condition: Array | None) -> bool:
        return True


class Identity(Increasing):
    """`y = x`."""

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return x, 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return y, 0.0


class Affine(Bijector):
    """`y = shift + scale * x`."""

    shift: Param = param(default=0.0)
    scale: Param = param(constraints.nonzero, default=1.0)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return self.shift + self.scale * x, jnp.log(jnp.abs(self.scale))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return (y - self.shift) / self.scale, -jnp.log(jnp.abs(self.scale))

    def _increasing(self, condition: Array | None) -> Any:
        return self.scale > 0


class Exp(Increasing):
    """`y = exp(x)`."""

    codomain = constraints.positive

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return jnp.exp(x), x

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        x = jnp.log(y)
        return x, -x


class Sigmoid(Increasing):
    """`y = low + (high - low) / (1 + exp(-x))`."""

    low: Param = param(default=0.0, trainable=False)
    high: Param = param(default=1.0, trainable=False)

    @property
    def codomain(self) -> constraints.Constraint:
        return constraints.Interval(self.low, self.high)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        width = self.high - self.low
        log_det = jnp.log(width) - jax.nn.softplus(x) - jax.nn.softplus(-x)
        return self.low + width * jax.nn.sigmoid(x), log_det

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        below, above = jnp.log(y - self.low), jnp.log(self.high - y)
        return below - above, jnp.log(self.high - self.low) - below - above
