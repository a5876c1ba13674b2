"""A dense layer in which a unit sees only inputs of its own degree or less."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.neural.networks import column, matmul

_MOST_BLOCKS = 4
_LEAST_BLOCK = 16384  # Weights.


class MaskedDense(NamedTuple):
    """Germain et al., "MADE" (2015), with degrees in ascending order."""

    unmasked: Array
    bias: Array
    input_degrees: np.ndarray
    degrees: np.ndarray

    @property
    def weight(self) -> Array:
        """The weights, with zeros where a unit may not look."""
        return jnp.where(
            jnp.greater_equal(self.degrees[:, None], self.input_degrees), self.unmasked, 0
        )

    def __call__(self, x: Array) -> Array:
        """The layer along the first axis of `x`.

        The weight is block triangular, so each block of rows skips the inputs that it cannot see.
        """
        count = int(np.clip(self.unmasked.size // _LEAST_BLOCK, 1, _MOST_BLOCKS))
        ends = len(self.degrees) * np.arange(1, count) // count
        products = []
        for block, degrees in zip(
            jnp.split(self.weight, ends), np.split(self.degrees, ends), strict=True
        ):
            seen = (
                np.searchsorted(self.input_degrees, degrees.max(initial=0), side="right")
                if count > 1
                else len(x)
            )
            products.append(matmul(block[:, :seen], x[:seen]))
        return jnp.concatenate(products) + column(self.bias, x)
