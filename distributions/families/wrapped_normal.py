"""The wrapped normal distribution on the hyperboloid."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, broadcast_batches
from bijectors.constraints import Constraint, positive
from bijectors.constraints.manifolds import hyperboloid
from bijectors.core import Param, param
from bijectors.core.module import unchecked
from bijectors.hyperbolic import LorentzExpMap
from bijectors.hyperbolic.centre import centre_of
from bijectors.math import gaussian
from bijectors.parameters import with_values
from distributions.distribution import Distribution
from distributions.numerics.pulling import pulled_back
from distributions.stats.summary import DataSummary


class WrappedNormal(Distribution):
    """`y = LorentzExpMap(loc)(scale * z)` for a standard normal `z` in n dimensions.

    From Nagano et al. (2019), "A Wrapped Normal Distribution on Hyperbolic Space for
    Gradient-Based Learning". The density is per unit of Riemannian volume.

    Attributes:
        loc: Points of the hyperboloid, of shape `(..., n + 1)`.
        scale: One standard deviation per tangent axis, of shape `(..., n)`, or a scalar for all.

    Examples:
        >>> dist = WrappedNormal([1.0, 0.0, 0.0], [0.5, 2.0])
        >>> dist.log_prob([[1.0, 0.0, 0.0], [2.0, 0.0, 0.0]]).tolist()
        [-1.83788, -inf]
    """

    loc: Param = param(hyperboloid)
    scale: Param = param(positive)

    @property
    def batch_shape(self) -> Shape:
        return broadcast_batches(self, self.loc.shape[:-1], self.scale.shape[:-1])

    @property
    def event_shape(self) -> Shape:
        return self.loc.shape[-1:]

    @property
    def support(self) -> Constraint:
        return hyperboloid

    def _validate(self) -> None:
        n = self.loc.shape[-1] - 1
        if self.scale.shape[-1:] not in ((), (1,), (n,)):
            raise ValueError(
                f"WrappedNormal: loc has {n + 1} coordinates, so scale must be a scalar or end in "
                f"an axis of {n}, got shape {self.scale.shape}."
            )
        super()._validate()

    @property
    def _wrap(self) -> LorentzExpMap:
        return unchecked(LorentzExpMap, {"origin": self.loc})

    def _tangent_log_prob(self, z: Array) -> Array:
        return jnp.sum(gaussian.log_density(z) - jnp.log(self.scale), axis=-1)

    def _log_prob(self, value: Array, condition: None) -> Array:
        tangent, log_det = self._wrap._inverse_and_log_det(value, None)
        return self._tangent_log_prob(tangent / self.scale) + log_det

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        z = jax.random.normal(key, (*shape, self.loc.shape[-1] - 1), dtype)
        value, log_det = self._wrap._forward_and_log_det(self.scale * z, None)
        return value, self._tangent_log_prob(z) - log_det

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return jnp.zeros(shape + self.event_shape, dtype) + self.loc

    def _start(self, summary: DataSummary) -> Self:
        model = self
        if summary.rule != "keep":
            loc = centre_of(summary.data, lambda x: summary.mean(x, self.loc.shape))
            model = with_values(self, {"loc": loc})
        tangent = replace(summary, data=pulled_back(model._wrap, summary.data)[0])
        scale = tangent.spread(np.zeros(()), self.scale.shape)
        return with_values(model, {"scale": scale})
