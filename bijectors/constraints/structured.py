"""Constraints on vectors and matrices."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import namespace
from bijectors.constraints.base import Constraint


class LowerCholeskyFactors(Constraint):
    """Lower triangular matrices with a positive diagonal."""

    event_ndims = 2
    _name = "lower_cholesky"

    def _holds(self, x: Any) -> Any:
        xp = namespace(x)
        triangular = (xp.isfinite(x) & (xp.tril(x) == x)).all((-2, -1))
        return triangular & (xp.diagonal(x, axis1=-2, axis2=-1) > 0).all(-1)

    def _feasible(self, x: Array) -> Array:
        return jnp.eye(x.shape[-1])

    def _describe(self) -> str:
        return "lower triangular with a positive diagonal"


lower_cholesky = LowerCholeskyFactors()

__all__ = ["lower_cholesky"]
