"""The Gumbel distribution."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape, select
from bijectors.core import Param, param
from bijectors.math.elementary import divide, expm1, log1p, scaled_exp
from bijectors.math.logistic import log1mexp
from distributions.distribution import Distribution


class Gumbel(Distribution):
    """`P(X <= x) = exp(-exp(-z))` with `z = (x - loc) / scale`: the law of maxima.

    It is SciPy's `gumbel_r`.

    Examples:
        >>> float(Gumbel().log_sf(200.0))
        -200.0
    """

    loc: Param = param(default=0.0, role="location")
    scale: Param = param(constraints.positive, default=1.0, role="scale")

    def _standardise(self, value: Array) -> Array:
        return divide(value - self.loc, self.scale)

    def _standard_log_prob(self, z: Array) -> Array:
        z = jnp.maximum(z, -1e4)  # Never inf - inf.
        return -z - scaled_exp(-z, 1.0, 1.0) - jnp.log(self.scale)

    def _log_prob(self, value: Array, condition: None) -> Array:
        return self._standard_log_prob(self._standardise(value))

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        # A uniform draw of exactly 0 would be an outlier.
        p = jax.random.uniform(key, shape, dtype, minval=jnp.finfo(dtype).epsneg)
        z = -jnp.log(-jnp.log(p))
        return self.loc + self.scale * z, self._standard_log_prob(z)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        log_cdf = -jnp.exp(-jnp.maximum(self._standardise(value), -10))
        return select(upper, -expm1(log_cdf), jnp.exp(log_cdf))

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        z = self._standardise(value)
        log_sf = jnp.where(z > 40, -z, log1mexp(-jnp.exp(-jnp.clip(z, -10, 41))))
        return select(upper, log_sf, -jnp.exp(-select(upper, 0.0, z)))

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return self._scored_quantile(p, upper, condition)[0]

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        log_cdf = select(upper, log1p(-p), jnp.log(p))
        z = -jnp.log(-log_cdf)
        return self.loc + self.scale * z, log_cdf - z - jnp.log(self.scale)

    def _mean(self) -> Array:
        return self.loc + np.euler_gamma * self.scale

    def _stddev(self) -> Array:
        return math.pi / math.sqrt(6) * self.scale

    def _variance(self) -> Array:
        return self._stddev() ** 2

    def _entropy(self) -> Array:
        return jnp.log(self.scale) + np.euler_gamma + 1

    def _mode(self) -> Array:
        return self.loc
