"""The Cauchy distribution."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape
from distributions.families.location_scale import Symmetric
from distributions.families.reflection import reflected_quantile
from distributions.families.student_t import log_kernel


class Cauchy(Symmetric):
    """`p(x) = 1 / (π scale (1 + z²))` with `z = (x - loc) / scale`. Its moments are NaN.

    Examples:
        >>> float(Cauchy().quantile(0.75))
        1.00000
    """

    _tail_index = 1.0

    def _standard_log_prob(self, z: Array) -> Array:
        return -log_kernel(z, jnp.ones((), z.dtype)) - math.log(math.pi)

    def _standard_sample(self, key: Array, shape: Shape, dtype: DTypeLike) -> Array:
        p = jax.random.uniform(key, shape, dtype, minval=jnp.finfo(dtype).epsneg)
        return reflected_quantile(self._left_quantile, p)

    def _left_cdf(self, z: Array) -> Array:
        return jnp.arctan2(1, -z) / math.pi

    def _left_log_cdf(self, z: Array) -> Array:
        far = z < -1e9  # The slope of the cdf underflows long before that of its logarithm.
        near = jnp.log(self._left_cdf(jnp.where(far, 0, z)))
        return jnp.where(far, -jnp.log(jnp.where(far, -z, 1)) - math.log(math.pi), near)

    def _left_quantile(self, p: Array) -> Array:
        outer = p < 0.25
        tangent = jnp.tan(math.pi * jnp.where(outer, p, 0.5 - p))
        return -jnp.where(outer, 1 / jnp.where(outer, tangent, 1), tangent)

    def _mean(self) -> float:
        return math.nan

    def _standard_variance(self) -> float:
        return math.nan

    def _standard_entropy(self) -> float:
        return math.log(4 * math.pi)
