"""The residual convolutional network of an image flow's layers."""

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.core import Module
from bijectors.kernels.perceptron import bound_input
from bijectors.networks.convolution import patches, with_positions
from bijectors.networks.dense import Dense
from bijectors.networks.layers import check_follow, random_layers, sizes_of, zero_layer


class ResidualConditioner(Module):
    """A 3 × 3 convolution, residual blocks, and a 1 × 1 convolution whose outputs start at 0.

    A block is a 1 × 1 convolution to half the width and a 3 × 3 one back, so its patches are small.
    """

    layers: tuple[Dense, ...]

    def __init__(self, key: Array, n_in: int, width: int, blocks: int, n_out: int) -> None:
        self.layers = (*random_layers(key, _sizes(n_in, width, blocks)), zero_layer(width, n_out))

    def __call__(self, image: Array) -> Array:
        first, *blocks, last = self.layers
        h = first(patches(with_positions(bound_input(image), 2), 2))
        for narrow, wide in zip(blocks[::2], blocks[1::2], strict=True):
            h = h + wide(patches(jax.nn.relu(narrow(jax.nn.relu(h))), 2))
        return last(jnp.maximum(h, 0))

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of channels in and out."""
        sizes = sizes_of(self, "layers")
        return sizes[0][0] // 9 - 2, sizes[-1][1]

    def _readouts(self) -> list[str]:
        return [f"layers.{len(self.layers) - 1}.{name}" for name in ("weight", "bias")]

    def _validate(self) -> None:
        sizes, (n_in, n_out) = sizes_of(self, "layers"), self.sizes
        width = sizes[0][1]
        wanted = [*_sizes(n_in, width, len(sizes) // 2 - 1), (width, n_out)]
        check_follow(
            self, [n for size in wanted for n in size], [n for size in sizes for n in size]
        )


def _sizes(n_in: int, width: int, blocks: int) -> list[tuple[int, int]]:
    half = -(-width // 2)
    return [(9 * (n_in + 2), width), *[(width, half), (9 * half, width)] * blocks]
