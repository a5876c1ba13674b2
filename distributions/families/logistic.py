"""The logistic distribution."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape
from bijectors.math import hyperbolic
from distributions.families.location_scale import Symmetric


class Logistic(Symmetric):
    """`P(X <= x) = 1 / (1 + exp(-z))` with `z = (x - loc) / scale`.

    Examples:
        >>> float(Logistic().log_sf(200.0))
        -200.0
    """

    def _standard_log_prob(self, z: Array) -> Array:
        return -2 * hyperbolic.log_cosh(z / 2) - math.log(4)

    def _standard_sample(self, key: Array, shape: Shape, dtype: DTypeLike) -> Array:
        # `jax.random.logistic` turns the one uniform draw in 2²³ that is 0 into an outlier of -87.
        limit = 1 - jnp.finfo(dtype).epsneg
        return 2 * jnp.arctanh(jax.random.uniform(key, shape, dtype, -limit, limit))

    def _left_cdf(self, z: Array) -> Array:
        odds = jnp.exp(z)
        return odds / (1 + odds)

    def _left_log_cdf(self, z: Array) -> Array:
        return z - jnp.log1p(jnp.exp(z))

    def _left_quantile(self, p: Array) -> Array:
        return jnp.log(p / (1 - p))

    def _standard_variance(self) -> float:
        return math.pi**2 / 3

    def _standard_entropy(self) -> float:
        return 2.0
