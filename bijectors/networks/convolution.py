"""Convolutions as a dense layer over patches, which is fast inside loops on any device."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Module, static
from bijectors.kernels.perceptron import bound_input
from bijectors.kernels.products import row
from bijectors.networks.activations import ACTIVATIONS, check_activation
from bijectors.networks.dense import Dense
from bijectors.networks.layers import check_follow, random_layers, sizes_of, zero_layer


def patches(x: Array, ndims: int, stride: int = 1) -> Array:
    """The channels of each position's neighbours, along the `ndims` axes before the channels."""
    for axis in range(x.ndim - 1 - ndims, x.ndim - 1):
        n, padded = x.shape[axis], jnp.pad(x, [(int(i == axis),) * 2 for i in range(x.ndim)])
        shifted = [jax.lax.slice_in_dim(padded, i, i + n, stride, axis) for i in range(3)]
        x = jnp.concatenate(shifted, -1)
    return x


def with_positions(x: Array, ndims: int) -> Array:
    """`x` with one more channel for each of those axes, which runs from -1 to 1 along it."""
    ticks = [np.linspace(-1, 1, n) for n in x.shape[-1 - ndims : -1]]
    grid = jnp.asarray(np.stack(np.meshgrid(*ticks, indexing="ij"), -1), x.dtype)
    return jnp.concatenate([x, row(grid, x) + jnp.zeros_like(x[..., :1])], -1)


class ImageConditioner(Module):
    """3 × 3 convolutions that keep an image's size, and a 1 × 1 one whose outputs start at 0."""

    layers: tuple[Dense, ...]
    activation: str = static()

    def __init__(
        self, key: Array, n_in: int, hidden: Sequence[int], n_out: int, activation: str
    ) -> None:
        widths = [n_in + 2, *hidden]
        layers = random_layers(key, [(9 * a, b) for a, b in itertools.pairwise(widths)])
        self.layers = (*layers, zero_layer(widths[-1], n_out))
        self.activation = activation

    def __call__(self, image: Array) -> Array:
        image = with_positions(bound_input(image), 2)
        for layer in self.layers[:-1]:
            image = ACTIVATIONS[self.activation](layer(patches(image, 2)))
        return self.layers[-1](image)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of channels in and out."""
        sizes = sizes_of(self, "layers")
        return sizes[0][0] // (9 if sizes[1:] else 1) - 2, sizes[-1][1]

    def _readouts(self) -> list[str]:
        return [f"layers.{len(self.layers) - 1}.{name}" for name in ("weight", "bias")]

    def _validate(self) -> None:
        check_activation("ImageConditioner", self.activation)
        *hidden, last = sizes_of(self, "layers")
        widths = [self.sizes[0] + 2, *(n_out for _, n_out in hidden)]
        given = [*(9 * width for width in widths[:-1]), widths[-1]]
        check_follow(self, given, [n_in for n_in, _ in (*hidden, last)])
