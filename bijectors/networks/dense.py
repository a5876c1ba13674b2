"""The dense layer."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Module, Param, param
from bijectors.kernels.initial_weights import symmetric_uniform
from bijectors.kernels.products import column, conditioner_precision, matmul, row


class Dense(Module):
    """`weight @ x + bias`, along the last axis of `x`."""

    weight: Param = param()
    bias: Param = param()

    def __init__(self, key: Array, n_in: int, n_out: int, *, zero: bool = False) -> None:
        shape, limit = (n_out, n_in + 1), 1 / math.sqrt(max(n_in, 1))
        values = np.zeros(shape) if zero else symmetric_uniform(key, shape, limit)
        self.weight = values[:, 1:]
        self.bias = values[:, 0]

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
