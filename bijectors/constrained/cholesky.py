"""Bijectors from vectors onto Cholesky factors."""

import math
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints, supports
from bijectors.arrays import Shape, check_event_shape, with_rank
from bijectors.constrained.vectors import pad_last, positive_exp
from bijectors.constraints.structured import CorrCholeskyFactors, LowerCholeskyFactors
from bijectors.core import Bijector
from bijectors.math import asinh, log_cosh, tanh


class OntoTriangle(Bijector):
    """A bijector whose input vector fills a lower triangle, row by row."""

    event_ndims_in = 1
    event_ndims_out = 2
    _offset: ClassVar[int]  # 0 if the vector fills the diagonal too, and 1 if it stops below.

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,))
        rows = math.isqrt(2 * shape[-1])
        rows -= rows * (rows + 1) > 2 * shape[-1]
        if (fits := rows * (rows + 1) // 2) != shape[-1]:
            raise ValueError(
                f"{type(self).__name__}: a vector of length {shape[-1]} fills no triangle. The "
                f"nearest lengths that do are {fits} and {fits + rows + 1}."
            )
        return (*shape[:-1], rows + self._offset, rows + self._offset)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None, None))
        if shape[-2] != shape[-1]:
            raise ValueError(
                f"{type(self).__name__}: expected square matrices, got shape {tuple(shape)}."
            )
        rows = shape[-1] - self._offset
        return (*shape[:-2], rows * (rows + 1) // 2)

    def _fill(self, x: Array) -> Array:
        size = self.forward_event_shape(x.shape)[-1]
        positions = np.zeros((size, size), np.int32)  # Position 0 holds the padding.
        positions[np.tril_indices(size, -self._offset)] = np.arange(1, x.shape[-1] + 1)
        return pad_last(x, 1, 0)[..., positions]

    def _read(self, matrix: Array) -> Array:
        rows, columns = np.tril_indices(matrix.shape[-1], -self._offset)
        return matrix[..., rows, columns]


class LowerCholesky(OntoTriangle):
    """`L_ij = x_ij` below the diagonal and `L_ii = exp(x_ii)`: onto Cholesky factors.

    The n (n + 1) / 2 inputs fill the lower triangle row by row, and the log-det is over it.

    Examples:
        >>> LowerCholesky().forward([0.0, 3.0, 0.0]).tolist()
        [[1.0, 0.0], [3.0, 1.0]]
    """

    codomain = constraints.lower_cholesky
    _offset = 0

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        matrix = self._fill(x)
        log_diagonal = _diagonal(matrix)
        return _with_diagonal(matrix, jnp.exp(log_diagonal)), log_diagonal.sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        log_diagonal = jnp.log(_diagonal(y))
        return self._read(_with_diagonal(y, log_diagonal)), -log_diagonal.sum(-1)


class CorrCholesky(OntoTriangle):
    """`L_ij = tanh(x_ij) ∏_{k<j} sech(x_ik)`, and `L_ii` completes row i to length 1.

    It maps n (n - 1) / 2 reals, row by row, onto Cholesky factors of correlation matrices. The
    log-det is over the strict lower triangle. Products are taken in log space, so small entries
    keep their digits where `tanh` rounds to ±1.

    Lewandowski, Kurowicka and Joe (2009), "Generating random correlation matrices based on vines
    and extended onion method".

    Examples:
        >>> factor = CorrCholesky().forward([jnp.arctanh(0.6)])
        >>> factor[1].tolist()
        [0.600, 0.800]
    """

    codomain = constraints.corr_cholesky
    _offset = 1

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        log_sech = self._fill(-log_cosh(x))
        log_lengths = pad_last(jnp.cumsum(log_sech[..., :-1], -1), 1, 0)
        below = self._fill(tanh(x)) * jnp.exp(log_lengths)
        return _with_diagonal(below, positive_exp(log_sech.sum(-1))), _log_det(log_sech)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        # sinh(x_ij) is L_ij over the length of the rest of its row, which never cancels.
        def step(rest: Array, column: Array) -> tuple[Array, Array]:
            return _hypot(rest, column), asinh(column / rest)

        columns = jnp.moveaxis(jnp.tril(y, -1), -1, 0)
        x = jnp.moveaxis(jax.lax.scan(step, _diagonal(y), columns, reverse=True)[1], 0, -1)
        return self._read(x), -_log_det(-log_cosh(x))


def _log_det(log_sech: Array) -> Array:
    """Entry (i, j) counts twice for itself, and once for each later free entry of its row."""
    index = np.arange(log_sech.shape[-1])
    counts = np.tril(index[:, None] - index + 1, -1)
    return (log_sech * with_rank(counts.astype(log_sech.dtype), log_sech.ndim)).sum((-2, -1))


def _hypot(positive: Array, other: Array) -> Array:
    """`hypot` without underflow. Unlike JAX's, its second derivative is right at a tie."""
    unit = jax.lax.stop_gradient(jnp.maximum(positive, jnp.abs(other)))
    return unit * jnp.sqrt(jnp.square(positive / unit) + jnp.square(other / unit))


def _diagonal(matrix: Array) -> Array:
    return jnp.where(np.eye(matrix.shape[-1], dtype=bool), matrix, 0).sum(-1)


def _with_diagonal(matrix: Array, diagonal: Array) -> Array:
    return jnp.where(np.eye(matrix.shape[-1], dtype=bool), diagonal[..., None], matrix)


@supports.register
def _onto_lower_cholesky(constraint: LowerCholeskyFactors) -> Bijector:
    return LowerCholesky()


@supports.register
def _onto_corr_cholesky(constraint: CorrCholeskyFactors) -> Bijector:
    return CorrCholesky()
