"""Invertible activations that are linear from 0 up. At 0 the derivative is the right-hand one."""

import math

import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.constraints.base import Interval
from bijectors.core import Param, param
from bijectors.elementwise.base import Increasing, concrete
from bijectors.math import exponential_linear
from bijectors.math.elementary import divide
from bijectors.math.functions import SELU_ALPHA, SELU_SCALE


class ELU(Increasing):
    """`y = x` from 0 up and `alpha * (exp(x) - 1)` below, onto `(-alpha, inf)`.

    From Clevert, Unterthiner and Hochreiter (2016).

    Attributes:
        alpha: Positive.

    Examples:
        >>> float(ELU(alpha=2.0).forward(-2.0))
        -1.729329
    """

    alpha: Param = param(constraints.positive, default=1.0)

    @property
    def codomain(self) -> constraints.Constraint:
        return Interval(-concrete(self.alpha), math.inf)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return exponential_linear.selu_and_log_slope(x, self.alpha, jnp.ones((), x.dtype))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return exponential_linear.inverse_selu(y, self.alpha, jnp.ones((), y.dtype))


class SELU(Increasing):
    """`y = scale * ELU(alpha)(x)`, onto `(-scale * alpha, inf)`.

    From Klambauer, Unterthiner, Mayr and Hochreiter (2017). With the default constants, a
    standard normal input gives an output of mean 0 and variance 1.

    Attributes:
        alpha: Positive.
        scale: Positive.

    Examples:
        >>> float(SELU(alpha=1.0, scale=2.0).forward(-1.0))
        -1.264241
    """

    alpha: Param = param(constraints.positive, default=SELU_ALPHA)
    scale: Param = param(constraints.positive, default=SELU_SCALE)

    @property
    def codomain(self) -> constraints.Constraint:
        return Interval(-concrete(self.scale) * concrete(self.alpha), math.inf)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return exponential_linear.selu_and_log_slope(x, self.alpha, self.scale)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return exponential_linear.inverse_selu(y, self.alpha, self.scale)


class LeakyReLU(Increasing):
    """`y = x` from 0 up and `negative_slope * x` below.

    From Maas, Hannun and Ng (2013).

    Attributes:
        negative_slope: Positive.

    Examples:
        >>> LeakyReLU(negative_slope=0.5).forward([-2.0, 2.0]).tolist()
        [-1.0, 2.0]
    """

    negative_slope: Param = param(constraints.positive, default=0.01)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        slope = jnp.where(x < 0, self.negative_slope, 1)
        return slope * x, jnp.where(x < 0, jnp.log(self.negative_slope), 0)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        slope = jnp.where(y < 0, self.negative_slope, 1)
        return divide(y, slope), jnp.where(y < 0, -jnp.log(self.negative_slope), 0)
