"""Maps from the reals onto a half-line or an interval."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import is_traced
from bijectors.constraints.base import Interval
from bijectors.core import Param, param
from bijectors.elementwise.base import Increasing
from bijectors.math import logistic


class Exp(Increasing):
    """`y = exp(x)`, onto the positive numbers.

    Examples:
        >>> float(Exp().inverse(1.0))
        0.0
    """

    codomain = constraints.positive

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return jnp.exp(x), x

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        x = jnp.log(y)
        return x, -x


class Softplus(Increasing):
    """`y = log(1 + exp(x))`, onto the positive numbers.

    Examples:
        >>> float(Softplus().forward(0.0))
        0.693147
    """

    codomain = constraints.positive

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return logistic.softplus(x), -logistic.softplus(-x)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        shortfall = logistic.log1mexp(-y)
        return y + shortfall, -shortfall


class Sigmoid(Increasing):
    """`y = low + (high - low) / (1 + exp(-x))`, onto the interval between the bounds.

    Far from 0 the result rounds to a bound, where the inverse is infinite.

    Attributes:
        low: The lower bound. Fitting leaves it alone.
        high: The upper bound, likewise.

    Examples:
        >>> float(Sigmoid(low=2.0, high=4.0).forward(0.0))
        3.0
    """

    low: Param = param(default=0.0, trainable=False)
    high: Param = param(default=1.0, trainable=False)

    @property
    def codomain(self) -> constraints.Constraint:
        return Interval(self.low, self.high)

    def _validate(self) -> None:
        super()._validate()
        if not is_traced(self.low, self.high) and not np.all(np.less(self.low, self.high)):
            raise ValueError(
                f"Sigmoid: low must be less than high, got {self.low} and {self.high}."
            )

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        log_det = jnp.log(self.high - self.low) + logistic.log_sigmoid_slope(x)
        return logistic.sigmoid_between(x, self.low, self.high), log_det

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return logistic.logit_between(y, self.low, self.high)
