"""A distribution function as a bijector."""

import jax.numpy as jnp
from jax import Array

from bijectors import Bijector, constraints
from bijectors.arrays import Shape
from bijectors.constraints.base import Interval
from bijectors.core import require
from distributions.distribution import Distribution


class CDF(Bijector):
    """`y = distribution.cdf(x)`, from the support of a scalar distribution onto (0, 1).

    It makes the distribution's own draws uniform, and its inverse, the quantile, gives a copula its
    margins. Far in the upper tail the result rounds to 1. The support must have no gaps.

    Examples:
        >>> from distributions import Exponential
        >>> float(CDF(Exponential(rate=2.0)).inverse(0.5))
        0.346574
    """

    distribution: Distribution

    codomain = constraints.interval(0.0, 1.0)

    @property
    def domain(self) -> constraints.Constraint:
        bounds = self.distribution._bounds
        return Interval(bounds.low, bounds.high)

    @property
    def batch_shape(self) -> Shape:
        return self.distribution.batch_shape

    @property
    def condition_shape(self) -> Shape | None:
        return self.distribution.condition_shape

    def _validate(self) -> None:
        require(self, "distribution", self.distribution, Distribution)
        if event := self.distribution.event_shape:
            raise ValueError(f"CDF: the distribution must have scalar events, got {event}.")

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        log_det = self.distribution.log_prob(x, condition=condition)
        return self.distribution.cdf(x, condition=condition), log_det

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        x = self.distribution.quantile(y, condition=condition)
        return x, jnp.negative(self.distribution.log_prob(x, condition=condition))

    def _increasing(self, condition: Array | None) -> bool:
        return True
