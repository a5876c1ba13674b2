"""Normal distributions."""

import math
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, last_axes, select
from bijectors.core import static
from bijectors.math import gaussian
from distributions.distribution import Distribution, as_shape
from distributions.families.location_scale import Symmetric
from distributions.families.reflection import reflected_log_cdf


def _left_log_cdf(z: Array) -> Array:
    # erfc underflows in the far tail, where Laplace's continued fraction for φ / Φ takes over.
    far = z < -10
    distance = jnp.where(far, -z, 10)
    hazard = distance
    for k in range(12, 0, -1):
        hazard = distance + k / hazard
    near = jnp.log(gaussian.cdf(jnp.where(far, 0, z)))
    return jnp.where(far, gaussian.log_density(distance) - jnp.log(hazard), near)


def normal_log_cdf(z: Array) -> Array:
    """The logarithm of the standard normal's distribution function, right in both tails."""
    return reflected_log_cdf(gaussian.cdf, _left_log_cdf, z)


class Normal(Symmetric):
    """`p(x) = exp(-z² / 2) / (scale √(2π))` with `z = (x - loc) / scale`.

    Examples:
        >>> float(Normal(loc=1.0, scale=2.0).cdf(1.0))
        0.5
    """

    def _standard_log_prob(self, z: Array) -> Array:
        return gaussian.log_density(z)

    def _standard_sample(self, key: Array, shape: Shape, dtype: DTypeLike) -> Array:
        return jax.random.normal(key, shape, dtype)

    def _left_cdf(self, z: Array) -> Array:
        return gaussian.cdf(z)

    def _left_log_cdf(self, z: Array) -> Array:
        return _left_log_cdf(z)

    def _left_quantile(self, p: Array) -> Array:
        return gaussian.quantile(p)

    def _standard_variance(self) -> float:
        return 1.0

    def _standard_entropy(self) -> float:
        return 0.5 + gaussian.HALF_LOG_TWO_PI


class StandardNormal(Distribution):
    """Independent standard normals with no parameters: the default base of a flow.

    It draws JAX's default float, and scores in the dtype it is given.

    Examples:
        >>> StandardNormal((3,)).sample(jax.random.key(0), 10).shape
        (10, 3)
    """

    event_shape: Shape = static(default=())

    _draws_in_sequence = True

    def __init__(self, event_shape: int | Sequence[int] = ()) -> None:
        self.event_shape = cast(Shape, event_shape)  # Converted as it is checked.

    def _validate(self) -> None:
        self.event_shape = as_shape(self.event_shape, "StandardNormal: event_shape")

    def _log_prob(self, value: Array, condition: None) -> Array:
        return gaussian.log_density(value).sum(last_axes(len(self.event_shape)))

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        # A guard on each element fuses into the sum; one on each event takes two more passes.
        finite = jnp.isfinite(value)
        terms = jnp.where(finite, gaussian.log_density(jnp.where(finite, value, 0)), -jnp.inf)
        total = terms.sum(last_axes(len(self.event_shape)))
        return jnp.where(total > -jnp.inf, total, -jnp.inf)  # So that gradients are 0 there.

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return jax.random.normal(key, shape + self.event_shape, dtype)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        return gaussian.cdf(select(upper, -value, value))

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        return normal_log_cdf(select(upper, -value, value))

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return jnp.where(upper, -1, 1) * gaussian.quantile(p)

    def _mean(self) -> float:
        return 0.0

    def _mode(self) -> float:
        return 0.0

    def _variance(self) -> float:
        return 1.0

    def _entropy(self) -> float:
        return math.prod(self.event_shape) * (0.5 + gaussian.HALF_LOG_TWO_PI)
