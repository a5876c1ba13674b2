"""The network that a coupling or an autoregressive layer builds for itself."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Module, require, static
from bijectors.core.module import fields_of, unchecked
from bijectors.kernels.initial_weights import split_key
from bijectors.kernels.masked import MaskedDense, MaskedNetwork
from bijectors.kernels.perceptron import perceptron
from bijectors.networks.activations import ACTIVATIONS, check_activation
from bijectors.networks.dense import Dense


class Conditioner(Module):
    """A multilayer perceptron along the first axis, whose outputs start at 0."""

    layers: tuple[Dense, ...]
    activation: str = static()

    def __init__(
        self, key: Array, n_in: int, hidden: Sequence[int], n_out: int, activation: str
    ) -> None:
        shapes = list(itertools.pairwise([n_in, *hidden, n_out]))
        keys = split_key(key, len(shapes))
        layers = [Dense(keys[i], *shape, zero=i == len(hidden)) for i, shape in enumerate(shapes)]
        self.layers = tuple(layers)
        self.activation = activation

    def __call__(self, x: Array) -> Array:
        layers = [layer.on_columns for layer in self.layers]
        return perceptron(layers, ACTIVATIONS[self.activation], x)

    def masked(self, degrees: Sequence[np.ndarray]) -> MaskedNetwork:
        """The network in which a unit sees only those of its own degree or less.

        `degrees` holds an ascending array for the inputs, each hidden layer and the outputs.
        """
        pairs = zip(self.layers, itertools.pairwise(degrees), strict=True)
        layers = [MaskedDense(dense.weight, dense.bias, *pair) for dense, pair in pairs]
        return MaskedNetwork(layers, ACTIVATIONS[self.activation])

    def pruned(self, degrees: Sequence[np.ndarray]) -> "Conditioner":
        """What `masked` computes, as a plain network with zeros among its weights."""
        layers = tuple(
            unchecked(
                Dense, {"weight": jnp.where(after[:, None] >= before, d.weight, 0), "bias": d.bias}
            )
            for d, (before, after) in zip(self.layers, itertools.pairwise(degrees), strict=True)
        )
        return unchecked(type(self), fields_of(self) | {"layers": layers})

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return self.layers[0].weight.shape[-1], *(d.weight.shape[-2] for d in self.layers)

    def _readouts(self) -> list[str]:
        return [f"layers.{len(self.layers) - 1}.{name}" for name in ("weight", "bias")]

    def _validate(self) -> None:
        check_activation("Conditioner", self.activation)
        require(self, "layers", self.layers, tuple)
        for layer in self.layers or [None]:
            require(self, "each of layers", layer, Dense)
        shapes = [layer.weight.shape for layer in self.layers]
        if any(before[0] != after[1] for before, after in itertools.pairwise(shapes)):
            raise ValueError(f"Conditioner: weights of shapes {shapes} do not follow one another.")
