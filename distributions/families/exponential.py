"""The exponential distribution."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape, select
from bijectors.core import Param, param
from bijectors.math.elementary import log1p
from bijectors.parameters import with_values
from distributions.distribution import Distribution
from distributions.stats.summary import DataSummary


class Exponential(Distribution):
    """`p(x) = rate * exp(-rate * x)` for `x >= 0`.

    Examples:
        >>> float(Exponential(rate=2.0).log_sf(100.0))
        -200.0
    """

    rate: Param = param(constraints.positive, default=1.0)

    support = constraints.interval(0.0, math.inf, closed=(True, False))

    def _log_prob(self, value: Array, condition: None) -> Array:
        return jnp.log(self.rate) - self.rate * value

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        # A draw of exactly 0 would be infinite after a map such as the logarithm.
        p = jax.random.uniform(key, shape, dtype, minval=jnp.finfo(dtype).epsneg)
        return self._quantile(p, False, None)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        z = self.rate * value
        survival = jnp.exp(-z)
        # The derivative of `expm1` is its value plus 1, which is 0 in the tail.
        return select(upper, survival, jnp.where(z < 1, -jnp.expm1(-z), 1 - survival))

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        z = self.rate * value
        small = jnp.log(-jnp.expm1(-jnp.where(z < 1, z, 1)))
        large = log1p(-jnp.exp(-jnp.where(z < 1, 1, z)))
        return select(upper, -z, jnp.where(z < 1, small, large))

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return -select(upper, jnp.log(p), log1p(-p)) / self.rate

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        log_sf = select(upper, jnp.log(p), log1p(-p))
        return self._quantile(p, upper, None), log_sf + jnp.log(self.rate)

    def _mean(self) -> Array:
        return 1 / self.rate

    def _mode(self) -> float:
        return 0.0

    def _variance(self) -> Array:
        return self.rate**-2

    def _stddev(self) -> Array:
        return 1 / self.rate

    def _entropy(self) -> Array:
        return 1 - jnp.log(self.rate)

    def _start(self, summary: DataSummary) -> Self:
        return with_values(self, {"rate": 1 / summary.mean(summary.data, self.rate.shape)})
