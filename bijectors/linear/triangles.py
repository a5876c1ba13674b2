"""Invertible lower triangles: their constraint, and their inverses."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from bijectors.arrays import namespace
from bijectors.constraints import Constraint, lower_cholesky

_LARGEST_SUBSTITUTED = 128
_matmul = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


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


@jax.custom_jvp
def invert_lower(matrix: Array) -> Array:
    """The inverse of the lower triangle of each matrix.

    Small ones avoid LAPACK, whose threads spin after a call and slow down the layers that follow.
    """
    n = matrix.shape[-1]
    if n > _LARGEST_SUBSTITUTED:
        identity = jnp.broadcast_to(jnp.eye(n, dtype=matrix.dtype), matrix.shape)
        return solve_triangular(matrix, identity, lower=True)

    def next_row(i: Array, inverse: Array) -> Array:
        row = jax.lax.dynamic_slice_in_dim(matrix, i, 1, -2, allow_negative_indices=False)
        pivot = jax.lax.dynamic_slice_in_dim(row, i, 1, -1, allow_negative_indices=False)
        # Rows from i on are still 0, so the upper triangle does not count.
        row = ((jnp.arange(n) == i) - _matmul(row, inverse)) / pivot
        return jax.lax.dynamic_update_slice_in_dim(
            inverse, row, i, -2, allow_negative_indices=False
        )

    return jax.lax.fori_loop(0, n, next_row, jnp.zeros_like(matrix))


@invert_lower.defjvp
def _invert_lower_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    inverse = invert_lower(*primals)
    return inverse, -_matmul(_matmul(inverse, jnp.tril(tangents[0])), inverse)
