"""What families of the form `loc + scale * z` share."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape, select
from bijectors.core import Param, param
from distributions.distribution import Distribution
from distributions.families.reflection import (
    Function,
    reflected_cdf,
    reflected_log_cdf,
    reflected_quantile,
)

_FAR = 1e9  # Beyond it a power tail is exact in float64.


class Symmetric(Distribution):
    """`loc + scale * z` for a `z` that is symmetric about 0.

    Subclasses describe `z`. Its tail functions are needed on the left only: `z <= 0`, `p <= 1/2`.
    """

    loc: Param = param(default=0.0, role="location")
    scale: Param = param(constraints.positive, default=1.0, role="scale")

    @abc.abstractmethod
    def _standard_log_prob(self, z: Array) -> Array: ...

    @abc.abstractmethod
    def _standard_sample(self, key: Array, shape: Shape, dtype: DTypeLike) -> Array: ...

    @abc.abstractmethod
    def _left_cdf(self, z: Array) -> Array: ...

    @abc.abstractmethod
    def _left_log_cdf(self, z: Array) -> Array: ...

    @abc.abstractmethod
    def _left_quantile(self, p: Array) -> Array: ...

    @abc.abstractmethod
    def _standard_variance(self) -> Any: ...

    @abc.abstractmethod
    def _standard_entropy(self) -> Any: ...

    @property
    def _tail_index(self) -> Any:
        """`ν`, if the tails fall as `|z| ^ -ν`."""
        return None

    def _standardise(self, value: Array, upper: Any) -> tuple[Array, Any]:
        """`z`, and a 0 that stands for `log |z|` in derivatives far out in a power tail.

        The slope in `z` underflows there, although that in the scale does not.
        """
        distance = value - self.loc
        rough = jax.lax.stop_gradient(distance / self.scale)
        # Where the quotient overflows, a flat tail's derivative would be 0 * inf.
        held, log_size = jnp.isinf(rough), None
        if self._tail_index is not None:
            far = (jnp.abs(rough) > _FAR * jnp.sqrt(1 + self._tail_index)) & ~held
            log_size = jnp.log(jnp.abs(jnp.where(far, distance, 1))) - jnp.log(self.scale)
            held, log_size = (
                held | far,
                jnp.where(far, log_size - jax.lax.stop_gradient(log_size), 0),
            )
        z = jnp.where(held, rough, jnp.where(held, 0, distance) / self.scale)
        return select(upper, -z, z), log_size

    def _log_prob(self, value: Array, condition: None) -> Array:
        if self._tail_index is None:
            return self._standard_log_prob((value - self.loc) / self.scale) - jnp.log(self.scale)
        z, log_size = self._standardise(value, False)
        return self._standard_log_prob(z) - (self._tail_index + 1) * log_size - jnp.log(self.scale)

    def _left_tails(self, log_size: Any) -> tuple[Function, Function]:
        """`_left_cdf` and its logarithm, with the derivatives that `log_size` carries."""
        if log_size is None:
            return self._left_cdf, self._left_log_cdf
        fall = self._tail_index * log_size
        return lambda z: self._left_cdf(z) * jnp.exp(-fall), lambda z: self._left_log_cdf(z) - fall

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self.loc + self.scale * self._standard_sample(key, shape, dtype)

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        z = self._standard_sample(key, shape, dtype)
        return self.loc + self.scale * z, self._standard_log_prob(z) - jnp.log(self.scale)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        z, log_size = self._standardise(value, upper)
        return reflected_cdf(self._left_tails(log_size)[0], z)

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        z, log_size = self._standardise(value, upper)
        return reflected_log_cdf(*self._left_tails(log_size), z)

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return self._scored_quantile(p, upper, condition)[0]

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        z = reflected_quantile(self._left_quantile, p)
        log_prob = self._standard_log_prob(z) - jnp.log(self.scale)
        return self.loc + self.scale * select(upper, -z, z), log_prob

    def _mean(self) -> Array | float:
        return self.loc

    def _mode(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return self.scale**2 * self._standard_variance()

    def _stddev(self) -> Array:
        return self.scale * self._standard_variance() ** 0.5

    def _entropy(self) -> Array:
        return self._standard_entropy() + jnp.log(self.scale)
