"""The inverse of a lower triangular matrix."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from bijectors.kernels.platforms import by_platform

_LARGEST_SUBSTITUTED = 128
_matmul = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


@jax.custom_jvp
def invert_lower(matrix: Array) -> Array:
    """The inverse of the lower triangle of each matrix."""
    if matrix.shape[-1] > _LARGEST_SUBSTITUTED:
        return _by_solve(matrix)
    return by_platform(matrix, cpu=_row_by_row, accelerator=_by_solve)


def _by_solve(matrix: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)
    return solve_triangular(matrix, identity + jnp.zeros_like(matrix), lower=True)


def _row_by_row(matrix: Array) -> Array:
    """It avoids LAPACK, whose threads spin after a call and slow down the layers that follow."""
    n = matrix.shape[-1]

    def next_row(i: Array, inverse: Array) -> Array:
        row = jax.lax.dynamic_slice_in_dim(matrix, i, 1, -2, allow_negative_indices=False)
        pivot = jax.lax.dynamic_slice_in_dim(row, i, 1, -1, allow_negative_indices=False)
        unit = jax.lax.broadcasted_iota(int, row.shape, row.ndim - 1) == i
        # Rows from i on are still 0, so the upper triangle does not count.
        row = (unit - _matmul(row, inverse)) / pivot
        return jax.lax.dynamic_update_slice_in_dim(
            inverse, row, i, -2, allow_negative_indices=False
        )

    return jax.lax.fori_loop(0, n, next_row, jnp.zeros_like(matrix))


@invert_lower.defjvp
def _invert_lower_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    inverse = invert_lower(*primals)
    return inverse, -_matmul(_matmul(inverse, jnp.tril(tangents[0])), inverse)
