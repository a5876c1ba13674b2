"""A distribution function as a bijector."""

import jax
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

    _passes_condition = True

    codomain = constraints.interval(0.0, 1.0)

    @property
    def domain(self) -> Interval:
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
        y = self.distribution.cdf(x, condition=condition)
        return _sloped(y == 0, y, x, log_det), log_det

    @jax.numpy_rank_promotion("allow")
    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        distribution, inside = self.distribution, (y > 0) & (y < 1)
        x, log_prob = distribution._scored_quantile(jnp.where(inside, y, 0.5), False, condition)
        low, high = (jnp.zeros_like(y) + end for end in (self.domain.low, self.domain.high))
        end = jnp.where(y > 0, high, low)
        log_det = -jnp.where(inside, log_prob, distribution._guarded_log_prob(end, condition))
        x = _sloped(inside & (x == 0) & (low == 0), x, y, log_det)
        return jnp.where(inside, x, end), log_det

    def _increasing(self, condition: Array | None) -> bool:
        return True


def _sloped(underflowed: Array, value: Array, argument: Array, log_det: Array) -> Array:
    """`value`, with its slope put back where the chain rule went through a 0."""
    slope = jax.lax.stop_gradient(jnp.exp(log_det))
    lost = underflowed & (slope > 0) & (slope < jnp.inf)
    argument = jnp.where(lost, argument, 0)
    change = jnp.where(lost, slope, 0) * (argument - jax.lax.stop_gradient(argument))
    return jnp.where(lost, change, value)
