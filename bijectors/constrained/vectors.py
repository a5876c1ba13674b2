"""Bijectors onto the simplex and onto ordered vectors."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from bijectors import constraints, supports
from bijectors.arrays import Shape, check_event_shape, with_rank
from bijectors.constraints.structured import OrderedVectors, Simplex
from bijectors.core import Bijector


def pad_last(x: Array, before: int, after: int) -> Array:
    """`x` with zeros added at the ends of its last axis."""
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])


def positive_exp(x: Array) -> Array:
    """`exp(x)`, kept above 0 so that an underflow does not leave the codomain."""
    return jnp.maximum(jnp.exp(x), jnp.finfo(x.dtype).tiny)


class StickBreaking(Bijector):
    """`y_k = z_k ∏_{j<k} (1 - z_j)` with `z_k = sigmoid(x_k - log(K - k))` and `z_K = 1`.

    It maps K - 1 reals onto K probabilities, and zeros to the uniform vector. The log-det is over
    the first K - 1 probabilities. It stays exact where a probability underflows, and that
    probability is returned as the dtype's smallest normal number.

    Examples:
        >>> StickBreaking().forward([0.0, 0.0, 0.0]).tolist()
        [0.25, 0.25, 0.25, 0.25]
    """

    event_ndims_in = 1
    codomain = constraints.simplex

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,))
        return (*shape[:-1], shape[-1] + 1)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,))
        if shape[-1] == 0:
            raise ValueError("StickBreaking: a simplex needs at least one coordinate, got none.")
        return (*shape[:-1], shape[-1] - 1)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        logits = x - _log_pieces_left(x)
        log_remainders = jnp.cumsum(jax.nn.log_sigmoid(-logits), -1)
        log_y = pad_last(jax.nn.log_sigmoid(logits), 0, 1) + pad_last(log_remainders, 1, 0)
        return positive_exp(log_y), log_y.sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        # Summing what follows keeps the digits that `1 - cumsum(y)` cancels.
        remainders = jax.lax.cumsum(y[..., 1:], y.ndim - 1, reverse=True)
        log_y = jnp.log(y)
        x = log_y[..., :-1] - jnp.log(remainders) + _log_pieces_left(remainders)
        return x, -log_y.sum(-1)


def _log_pieces_left(x: Array) -> Array:
    return with_rank(jnp.log(jnp.arange(x.shape[-1], 0, -1, dtype=x.dtype)), x.ndim)


class Ordered(Bijector):
    """`y_1 = x_1` and `y_k = y_{k-1} + exp(x_k)`: onto strictly increasing vectors.

    A gap smaller than the spacing of floats at `y` rounds to a tie, whose inverse is NaN. The
    forward log-det is exact all the same.

    Examples:
        >>> Ordered().forward([-1.0, 0.0, 0.0]).tolist()
        [-1.0, 0.0, 1.0]
    """

    event_ndims_in = 1
    codomain = constraints.ordered

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        first, log_gaps = x[..., :1], x[..., 1:]
        y = jnp.concatenate([first, first + jnp.cumsum(jnp.exp(log_gaps), -1)], -1)
        return y, log_gaps.sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        log_gaps = jnp.log(y[..., 1:] - y[..., :-1])
        return jnp.concatenate([y[..., :1], log_gaps], -1), -log_gaps.sum(-1)


@supports.register
def _onto_simplex(constraint: Simplex) -> Bijector:
    return StickBreaking()


@supports.register
def _onto_ordered(constraint: OrderedVectors) -> Bijector:
    return Ordered()
