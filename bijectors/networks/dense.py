"""The dense layer."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Module, Param, param
from bijectors.kernels.products import column, conditioner_precision, matmul, row


@functools.partial(jax.jit, static_argnums=(1, 2))
def _random_weights(key: Array, n_in: int, n_out: int) -> tuple[Array, Array]:
    limit = 1 / math.sqrt(max(n_in, 1))
    values = jax.random.uniform(key, (n_out, n_in + 1), float, -limit, limit)
    return values[:, 1:], values[:, 0]


class Dense(Module):
    """`weight @ x + bias`, along the last axis of `x`."""

    weight: Param = param()
    bias: Param = param()

    def __init__(self, key: Array, n_in: int, n_out: int, *, zero: bool = False) -> None:
        if zero:
            weight, bias = np.zeros((n_out, n_in)), np.zeros(n_out)
        else:
            weight, bias = _random_weights(key, int(n_in), int(n_out))
        self.weight = weight
        self.bias = bias

    def __call__(self, x: Array) -> Array:
        return jnp.matmul(x, self.weight.T, precision=conditioner_precision()) + row(self.bias, x)

    def on_columns(self, x: Array) -> Array:
        """The same map along the first axis."""
        return matmul(self.weight, x) + column(self.bias, x)

    def _validate(self) -> None:
        if self.weight.ndim != 2 or self.bias.shape != self.weight.shape[:1]:
            raise ValueError(
                f"Dense: a weight of shape {self.weight.shape} does not go with a bias of shape "
                f"{self.bias.shape}."
            )
