"""The Laplace distribution."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape
from distributions.families.location_scale import Symmetric


class Laplace(Symmetric):
    """`p(x) = exp(-|z|) / (2 scale)` with `z = (x - loc) / scale`.

    Examples:
        >>> float(Laplace(scale=3.0).variance())
        18.0
    """

    def _standard_log_prob(self, z: Array) -> Array:
        return -z * jnp.sign(z) - math.log(2)  # The gradient at the peak is 0; `abs` gives 1.

    def _standard_sample(self, key: Array, shape: Shape, dtype: DTypeLike) -> Array:
        return jax.random.laplace(key, shape, dtype)

    def _left_cdf(self, z: Array) -> Array:
        return jnp.exp(z) / 2

    def _left_log_cdf(self, z: Array) -> Array:
        return z - math.log(2)

    def _left_quantile(self, p: Array) -> Array:
        return jnp.log(2 * p)

    def _standard_variance(self) -> float:
        return 2.0

    def _standard_entropy(self) -> float:
        return 1 + math.log(2)
