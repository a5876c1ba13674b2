"""Vectors that sum to zero."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import namespace
from bijectors.constraints.base import Constraint


class ZeroSumVectors(Constraint):
    """Vectors whose sum is 0, up to the rounding of their entries."""

    event_ndims = 1
    _name = "zero_sum"

    def _holds(self, x: Any) -> Any:
        if not x.ndim:
            raise ValueError("zero_sum needs an array with at least 1 axis, got shape ().")
        tolerance = 1e-5 + x.shape[-1] * 2.0**-23 + float(jnp.finfo(x.dtype).eps)
        shares = x.astype(jnp.promote_types(x.dtype, jnp.float32)) / max(x.shape[-1], 1)
        balanced = abs(shares.sum(-1)) <= tolerance * abs(shares).sum(-1)
        return balanced & namespace(x).isfinite(x).all(-1)

    def safe_point(self, x: Array) -> float:
        return 0.0

    def widened(self, x: Array, dtype: Any) -> Array:
        wide = x.astype(dtype)
        return jnp.where(self._holds(x)[..., None], wide - wide.mean(-1, keepdims=True), wide)

    def _describe(self) -> str:
        return "finite and sum to 0"


zero_sum = ZeroSumVectors()
