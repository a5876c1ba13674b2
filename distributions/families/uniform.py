"""The uniform distribution."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, is_traced, select
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Param, param
from bijectors.math.elementary import log1p
from distributions.distribution import Distribution


class Uniform(Distribution):
    """`p(x) = 1 / (high - low)` for `low <= x <= high`. Fitting does not move the bounds.

    Examples:
        >>> Uniform(0.0, 4.0).cdf([-1.0, 1.0, 5.0]).tolist()
        [0.0, 0.25, 1.0]
    """

    low: Param = param(default=0.0, trainable=False)
    high: Param = param(default=1.0, trainable=False)

    @property
    def support(self) -> Constraint:
        return Interval(self.low, self.high, True, True)

    @property
    def _half_width(self) -> Array:
        return self.high / 2 - self.low / 2  # The whole width can overflow.

    def _validate(self) -> None:
        super()._validate()
        if not is_traced(self) and not np.all(np.asarray(self.low) < np.asarray(self.high)):
            raise ValueError(f"Uniform: low must be less than high, got {self!r}.")

    def _log_prob(self, value: Array, condition: None) -> Array:
        return jnp.zeros_like(value) - self._entropy()

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        # A draw of exactly 0 would be infinite after a map such as the logarithm.
        p = jax.random.uniform(key, shape, dtype, minval=jnp.finfo(dtype).epsneg)
        return self._quantile(p, False, None)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        return select(upper, self.high / 2 - value / 2, value / 2 - self.low / 2) / self._half_width

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        mass, rest = self._tail(value, upper, None), self._tail(value, upper ^ True, None)
        return jnp.where(mass < 0.5, jnp.log(mass), log1p(-jnp.where(mass < 0.5, 0, rest)))

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        # Measured from the nearer bound, so that rounding cannot cross either.
        from_high = (p > 0.5) ^ upper
        distance = 2 * jnp.where(p > 0.5, 1 - p, p) * self._half_width
        return jnp.where(from_high, self.high - distance, self.low + distance)

    def _mean(self) -> Array:
        return self.low / 2 + self.high / 2

    def _mode(self) -> Array:
        return self._mean()  # As good as any other point.

    def _variance(self) -> Array:
        return self._half_width**2 / 3

    def _stddev(self) -> Array:
        return self._half_width / 3**0.5

    def _entropy(self) -> Array:
        width = self.high - self.low
        fits = jnp.isfinite(width)
        return jnp.log(jnp.where(fits, width, self._half_width)) + jnp.where(fits, 0, jnp.log(2.0))
