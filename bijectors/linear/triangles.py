"""The constraint of invertible lower triangles."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import namespace
from bijectors.constraints import Constraint, lower_cholesky


class InvertibleLowerTriangles(Constraint):
    """Cholesky factors with any of their columns negated."""

    event_ndims = 2

    def _holds(self, x: Any) -> Any:
        xp = namespace(x)
        if x.shape[-1] != x.shape[-2]:
            return xp.zeros(x.shape[:-2], bool)
        triangular = (xp.isfinite(x) & (xp.tril(x) == x)).all((-2, -1))
        return triangular & (xp.diagonal(x, axis1=-2, axis2=-1) != 0).all(-1)

    def _split_signs(self, x: Array) -> tuple[Array, Constraint]:
        diagonal = jnp.diagonal(x, axis1=-2, axis2=-1)
        return jnp.where(diagonal < 0, -1, 1)[..., None, :], lower_cholesky

    def _describe(self) -> str:
        return "square and lower triangular, with no zero on the diagonal"


invertible_lower_triangle = InvertibleLowerTriangles()
