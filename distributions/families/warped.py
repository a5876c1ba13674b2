"""What families that are a monotone function of a standard distribution share."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, cast
from distributions.distribution import Distribution
from distributions.numerics.line import Line


class Warped(Distribution):
    """`x = warp(z)` for a scalar `z` with no parameters. Unlike `Transformed`, it has formulas."""

    _rising: ClassVar[bool] = True

    @abc.abstractmethod
    def _standard(self) -> Distribution:
        """The distribution of `z`."""

    @abc.abstractmethod
    def _warp(self, z: Array) -> tuple[Array, Array]:
        """`x` and `log |dx / dz|`."""

    @abc.abstractmethod
    def _unwarp(self, x: Array) -> tuple[Array, Array]:
        """`z` and `log |dz / dx|`."""

    def _standard_in(self, dtype: DTypeLike) -> Distribution:
        return cast(self._standard(), dtype)

    def _log_prob(self, value: Array, condition: None) -> Array:
        z, log_det = self._unwarp(value)
        return self._standard_in(z.dtype)._guarded_log_prob(z, None) + log_det

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        z, log_prob = self._standard_in(dtype)._sample_and_log_prob(key, shape, dtype, None)
        x, log_det = self._warp(z)
        # A draw that underflows stays inside the support.
        return jnp.maximum(x, self._bounds.low + jnp.finfo(dtype).tiny), log_prob - log_det

    def _warped_tail(self, value: Array, upper: Any, log: bool) -> Array:
        z = self._unwarp(value)[0]
        return self._standard_in(z.dtype)._guarded_tail(z, upper == self._rising, log, None)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        return self._warped_tail(value, upper, False)

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        return self._warped_tail(value, upper, True)

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return self._scored_quantile(p, upper, condition)[0]

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        z, log_prob = self._standard_in(p.dtype)._scored_quantile(p, upper == self._rising, None)
        x, log_det = self._warp(z)
        return x, log_prob - log_det

    def _line(self, shape: Shape, dtype: DTypeLike, condition: None) -> Line:
        return self._standard_in(dtype)._line(shape, dtype, None)._replace(push=self._warp)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._warp(jnp.zeros(shape, dtype))[0]
