"""Masked networks, and the parallel direction of an autoregressive layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.kernels.perceptron import Activation, perceptron
from bijectors.kernels.platforms import by_platform
from bijectors.kernels.products import column, matmul

# Takes a network's outputs for some numbers, one row per parameter, and those numbers. Gives their
# images and log-dets.
Transform = Callable[[Array, Array], tuple[Array, Array]]

_WIDE = 192  # From this width on, skipping masked weights is worth the longer compilation.


@dataclass(frozen=True)
class MaskedDense:
    """The layer of Germain et al., "MADE" (2015), with degrees in ascending order."""

    unmasked: Array
    bias: Array
    input_degrees: np.ndarray
    degrees: np.ndarray

    @property
    def weight(self) -> Array:
        """The weights, with zeros where a unit may not look."""
        allowed = self.degrees[:, None] >= self.input_degrees
        return self.unmasked * allowed.astype(self.unmasked.dtype)

    def __call__(self, parts: list[Array]) -> list[Array]:
        """The layer along the first axis of an input that is whole or cut in two by degree.

        The result is cut at the same degree. Its low part cannot see the input's high part, which
        saves a quarter of the product.
        """
        weight, bias = self.weight, column(self.bias, parts[0])
        if len(parts) == 1:
            return [matmul(weight, parts[0]) + bias]
        low, high = parts
        n, cut = len(low), int(np.searchsorted(self.degrees, self.input_degrees[len(low)]))
        if len(self.degrees) - cut > len(high):  # Joining the inputs is less work than adding.
            rest = matmul(weight[cut:], jnp.concatenate(parts))
        else:
            rest = matmul(weight[cut:, :n], low) + matmul(weight[cut:, n:], high)
        return [matmul(weight[:cut, :n], low) + bias[:cut], rest + bias[cut:]]


class MaskedNetwork(NamedTuple):
    """Masked layers, whose outputs are those of the first feature, then the second's, and so on."""

    layers: list[MaskedDense]
    activation: Activation


def in_parallel(
    network: MaskedNetwork, transform: Transform, y: Array, context: list[Array]
) -> tuple[Array, Array]:
    """`transform(network(context, y)[j], y[j])` for every feature j, from one pass."""

    def whole(seen: Array) -> Array:
        return perceptron(*network, [seen])[0]

    def split(seen: Array) -> Array:
        parts = jnp.split(seen, [len(seen) - len(y) // 2 - 1])
        return jnp.concatenate(perceptron(*network, parts))

    seen = jnp.concatenate([*context, y])
    narrowest = min((len(layer.bias) for layer in network.layers[:-1]), default=0)
    if len(y) >= 4 and narrowest >= _WIDE:
        outputs = by_platform(seen, cpu=split, accelerator=whole)
    else:
        outputs = whole(seen)
    return jax.vmap(transform)(outputs.reshape(len(y), len(outputs) // len(y), *y.shape[1:]), y)
