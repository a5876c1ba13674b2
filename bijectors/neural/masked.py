"""A dense layer in which a unit sees only inputs of its own degree or less."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.neural.networks import column, matmul

# Each block saves less than the one before, and takes as long to compile.
_MOST_BLOCKS = 4
_LEAST_WEIGHTS_PER_BLOCK = 16384


class MaskedDense(NamedTuple):
    """The layer of Germain et al., "MADE" (2015), with degrees in ascending order."""

    unmasked: Array
    bias: Array
    input_degrees: np.ndarray
    degrees: np.ndarray

    @property
    def weight(self) -> Array:
        """The weights, with zeros where a unit may not look."""
        allowed = jnp.greater_equal(self.degrees[:, None], self.input_degrees)
        return jnp.where(allowed, self.unmasked, 0)

    def __call__(self, x: Array) -> Array:
        """The layer along the first axis of `x`."""
        count = min(self.unmasked.size // _LEAST_WEIGHTS_PER_BLOCK, _MOST_BLOCKS, len(self.degrees))
        if count < 2:
            return matmul(self.weight, x) + column(self.bias, x)
        # The weight is block triangular, so each block of rows skips the inputs it cannot see.
        ends = len(self.degrees) * np.arange(1, count + 1) // count
        widths = np.searchsorted(self.input_degrees, self.degrees[ends - 1], side="right")
        blocks = zip(jnp.split(self.weight, ends[:-1]), widths, strict=True)
        products = [matmul(block[:, :width], x[:width]) for block, width in blocks]
        return jnp.concatenate(products) + column(self.bias, x)
