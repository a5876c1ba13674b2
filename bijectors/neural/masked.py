"""A dense layer in which a unit sees only inputs of its own degree or less."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.neural.networks import column, matmul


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
