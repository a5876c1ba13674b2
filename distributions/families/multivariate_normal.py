"""The multivariate normal distribution."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Param, param
from bijectors.core.module import unchecked
from bijectors.math import gaussian
from distributions.distribution import Distribution
from distributions.families.normal import Normal


class MultivariateNormal(Distribution):
    """`x = loc + scale_tril @ z` for standard normal `z`.

    The covariance is `scale_tril @ scale_tril.T`, so `scale_tril` is its Cholesky factor. Leading
    axes of both parameters broadcast to the batch.

    Examples:
        >>> normal = MultivariateNormal([0.0, 1.0], [[2.0, 0.0], [3.0, 4.0]])
        >>> normal.stddev().tolist()
        [2.0, 5.0]
    """

    loc: Param = param(event_ndims=1, role="location")
    scale_tril: Param = param(constraints.lower_cholesky, role="scale")

    @property
    def event_shape(self) -> Shape:
        return jnp.shape(self.loc)[-1:]

    def covariance(self) -> Array:
        """The covariance matrix, with shape `batch_shape + event_shape * 2`."""
        scale = jnp.asarray(self.scale_tril)
        covariance = jnp.matmul(scale, scale.mT, precision="highest")
        return jnp.broadcast_to(covariance, self.batch_shape + self.event_shape * 2)

    def _validate(self) -> None:
        loc, scale = jnp.shape(self.loc), jnp.shape(self.scale_tril)
        if not loc or scale[-2:] != loc[-1:] * 2:
            raise ValueError(
                "MultivariateNormal: loc must have shape (..., n) and scale_tril (..., n, n), got "
                f"{loc} and {scale}."
            )
        super()._validate()

    def _log_prob(self, value: Array, condition: None) -> Array:
        # One solve for each factor, not for each value: the batch needs only a matrix product.
        scale = jnp.asarray(self.scale_tril)
        identity = jnp.broadcast_to(jnp.eye(scale.shape[-1], dtype=scale.dtype), scale.shape)
        z = _times(solve_triangular(scale, identity, lower=True), value - self.loc)
        # Overflow in the product can give inf - inf, where the density has long been zero.
        defined = jnp.isfinite(scale).all((-2, -1)) & jnp.isfinite(self.loc).all(-1)
        z = jnp.where(jnp.isnan(z) & defined[..., None], jnp.inf, z)
        return gaussian.log_density(z).sum(-1) - self._log_det()

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        z = jax.random.normal(key, shape + self.event_shape, dtype)
        value = self.loc + _times(jnp.tril(self.scale_tril), z)
        return value, gaussian.log_density(z).sum(-1) - self._log_det()

    @property
    def _only_margin(self) -> Normal:
        fields = {"loc": self.loc[..., 0], "scale": self.scale_tril[..., 0, 0]}
        return unchecked(Normal, fields)

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        return self._only_margin._log_tail(value, upper, None)

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return self._only_margin._quantile(p, upper, None)

    def _mean(self) -> Array:
        return self.loc

    def _mode(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return jnp.square(jnp.tril(self.scale_tril)).sum(-1)

    def _stddev(self) -> Array:
        scale = jnp.tril(self.scale_tril)
        unit = jax.lax.stop_gradient(jnp.abs(scale).max(-1))  # The variance may overflow.
        return unit * jnp.linalg.norm(scale / unit[..., None], axis=-1)

    def _entropy(self) -> Array:
        return self.event_shape[0] * (0.5 + gaussian.HALF_LOG_TWO_PI) + self._log_det()

    def _log_det(self) -> Array:
        on_diagonal = np.eye(self.event_shape[0], dtype=bool)
        return jnp.log(jnp.where(on_diagonal, self.scale_tril, 0).sum(-1)).sum(-1)


def _times(matrix: Array, vector: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrix, vector, precision="highest")
