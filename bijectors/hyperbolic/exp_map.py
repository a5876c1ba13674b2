"""Bijectors from tangent coordinates onto the hyperboloid."""

from collections.abc import Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, check_event_shape
from bijectors.constraints import Constraint
from bijectors.constraints.manifolds import Hyperboloid, hyperboloid
from bijectors.core import Bijector, Param, param
from bijectors.hyperbolic.centre import centre_of
from bijectors.hyperbolic.chart import resized
from bijectors.math.lorentz import cosh_distance_m1, lift, squared_norm, translate
from bijectors.math.radial import log_sinhc_of_root, sinhc_of_root, squared_acosh1p
from bijectors.parameters import with_values
from bijectors.supports import register


class OntoHyperboloid(Bijector):
    """The exponential map at (1, 0, ..., 0), in any number of dimensions."""

    @property
    def codomain(self) -> Constraint:
        return hyperboloid

    @property
    def event_ndims_in(self) -> int:
        return 1

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        return resized(self, shape, 1)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        return resized(self, shape, -1)

    def _moved(self, space: Array, sign: int) -> Array:
        """`space` carried from (1, 0, ..., 0) to the origin, or back if `sign` is -1."""
        return space

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        s = squared_norm(x)
        log_det = (x.shape[-1] - 1) * log_sinhc_of_root(s[..., 0])
        return lift(self._moved(sinhc_of_root(s) * x, 1)), log_det

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        space = self._moved(y[..., 1:], -1)
        s = squared_acosh1p(cosh_distance_m1(jnp.zeros(space.shape[-1], y.dtype), space))
        log_stretch = log_sinhc_of_root(s)
        return space * jnp.exp(-log_stretch), (1 - space.shape[-1]) * log_stretch[..., 0]


class LorentzExpMap(OntoHyperboloid):
    """`y = exp_map(origin, v)`, where `v` has the coordinates `x` in the frame at `origin`.

    The frame is carried there from (1, 0, ..., 0) by parallel transport (Nagano et al., 2019).
    `x` has n coordinates and `y` has n + 1. The log-det, `(n - 1) log(sinh|x| / |x|)`, is per unit
    of Riemannian volume, so any density on the reals becomes one on the hyperboloid.

    Attributes:
        origin: A point of the hyperboloid, or a batch of them. Fitting keeps it there.

    Examples:
        >>> LorentzExpMap([1.25, 0.75, 0.0]).forward([0.0, 1.0]).tolist()
        [1.92885, 1.15731, 1.17520]
    """

    origin: Param = param(hyperboloid)

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (self.origin.shape[-1] - 1,))
        return super().forward_event_shape(shape)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, self.origin.shape[-1:])
        return super().inverse_event_shape(shape)

    def _moved(self, space: Array, sign: int) -> Array:
        return translate(sign * self.origin[..., 1:], space)

    def _start(self, summary: Any) -> Self:
        """Move an origin that is still at (1, 0, ..., 0) to the data."""
        if summary.rule == "keep" or np.asarray(self.origin)[..., 1:].any():
            return self
        origin = centre_of(summary.data, lambda x: summary.mean(x, self.origin.shape))
        return with_values(self, {"origin": origin})


@register
def _onto_hyperboloid(constraint: Hyperboloid) -> Bijector:
    return OntoHyperboloid()
