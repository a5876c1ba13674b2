"""A diagonal matrix plus one of low rank."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Bijector, Param, param

_PRECISION = jax.lax.Precision.HIGHEST


class LowRankLinear(Bijector):
    """`y = (diag(diagonal) + factor @ factor.T) @ x`.

    For `n` features and rank `r`, a point costs `O(n r)` in either direction, by the Woodbury
    identity and the matrix determinant lemma. No `n × n` matrix is formed.

    Attributes:
        diagonal: `n` positive numbers.
        factor: Shape `(n, r)`. To fit it, start from small random numbers: at 0 it has no gradient.

    Examples:
        >>> LowRankLinear([1.0, 2.0], [[1.0], [1.0]]).forward([1.0, 0.0]).tolist()
        [2.0, 1.0]
    """

    diagonal: Param = param(constraints.positive, event_ndims=1)
    factor: Param = param(event_ndims=2)

    event_ndims_in = 1

    @property
    def _event_shape(self) -> Shape:
        return self.diagonal.shape[-1:]

    def _validate(self) -> None:
        if self.factor.shape[-2] != self.diagonal.shape[-1]:
            raise ValueError(
                f"LowRankLinear: a diagonal of {self.diagonal.shape[-1]} numbers needs a factor "
                f"of shape ({self.diagonal.shape[-1]}, rank), got {self.factor.shape}."
            )
        super()._validate()

    def _woodbury(self) -> tuple[Array, Array]:
        """The `V` with `matrix⁻¹ = diag(1 / diagonal) - V Vᵀ`, and the matrix's log-det."""
        batch = self.batch_shape
        factor = jnp.broadcast_to(self.factor, batch + self.factor.shape[-2:])
        diagonal = jnp.broadcast_to(self.diagonal, batch + self._event_shape)
        scaled = factor.mT / diagonal[..., None, :]
        identity = jax.lax.broadcast(jnp.eye(factor.shape[-1], dtype=factor.dtype), batch)
        root = jnp.linalg.cholesky(identity + jnp.matmul(scaled, factor, precision=_PRECISION))
        log_det = jnp.log(diagonal).sum(-1) + 2 * jnp.log((root * identity).sum(-1)).sum(-1)
        return solve_triangular(root, scaled, lower=True).mT, log_det

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        diagonal = jax.lax.broadcast_to_rank(self.diagonal, x.ndim)
        return diagonal * x + _gram_times(self.factor, x), self._woodbury()[1]

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        diagonal = jax.lax.broadcast_to_rank(self.diagonal, y.ndim)
        correction, log_det = self._woodbury()

        def solve(y: Array) -> Array:
            return y / diagonal - _gram_times(correction, y)

        # The two terms cancel where the factor dwarfs the diagonal, so refine once.
        x = solve(y)
        return x + solve(y - diagonal * x - _gram_times(self.factor, x)), -log_det


def _gram_times(factor: Array, x: Array) -> Array:
    inner = jnp.einsum("...ir,...i->...r", factor, x, precision=_PRECISION)
    return jnp.einsum("...ir,...r->...i", factor, inner, precision=_PRECISION)
