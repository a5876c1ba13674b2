"""A bijector onto vectors that sum to zero."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from bijectors import supports
from bijectors.arrays import Shape, check_event_shape
from bijectors.constraints.sums import ZeroSumVectors, zero_sum
from bijectors.core import Bijector


class ZeroSum(Bijector):
    """`y = [x - s / (n + √n), -s / √n]` for `s = Σ x`: `n - 1` reals onto `n` that sum to 0.

    The map is a reflection of `[x, 0]`, so it keeps lengths, and a standard normal `x` gives
    every `y[k]` the same variance. Densities are by area on the plane, so the log-det is 0, as in
    NumPyro and PyMC.

    Examples:
        >>> ZeroSum().forward([6.0, 0.0, 0.0]).tolist()
        [5.0, -1.0, -1.0, -3.0]
    """

    event_ndims_in = 1
    codomain = zero_sum

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,))
        return (*shape[:-1], shape[-1] + 1)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,))
        if shape[-1] == 0:
            raise ValueError("ZeroSum: the inverse needs at least one coordinate, got none.")
        return (*shape[:-1], shape[-1] - 1)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        root = math.sqrt(x.shape[-1] + 1)
        last = -(x / root).sum(-1, keepdims=True)
        return jnp.concatenate([x + last / (root + 1), last], -1), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return y[..., :-1] - y[..., -1:] / (math.sqrt(y.shape[-1]) + 1), 0.0


@supports.register
def _onto_zero_sum(constraint: ZeroSumVectors) -> Bijector:
    return ZeroSum()
