"""A user's own network, from any library whose models are pytrees, as a conditioner."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.core import Module, Param, param, require, static
from bijectors.core.foreign import Skeleton
from bijectors.kernels.perceptron import bound_input
from bijectors.kernels.products import column, conditioner_precision, row
from bijectors.networks.foreign import for_each, split_network

_GATE_RATE = 10.0  # At Adam's usual step of 1e-3, the gate opens in 100 steps and not 1,000.


class UserNetwork(Module):
    """A network from one vector to one vector, or one image to another, times a gate.

    The gate starts at 0, which makes a fresh layer the identity however the network was
    initialised. `pixels` is an image's height and width, and then the sizes count channels.
    """

    weights: Any  # The network itself if it is a `Module`, and otherwise its float arrays by path.
    gate: Param = param()
    skeleton: Skeleton | None = static()
    n_in: int = static()
    pixels: Shape = static()

    def __init__(self, network: Any, n_in: int, n_out: int, pixels: Shape) -> None:
        own = isinstance(network, Module)
        weights, skeleton = (network, None) if own else split_network("Coupling", network)
        self.weights = weights
        self.gate = np.zeros(n_out)
        self.skeleton = skeleton
        self.n_in = n_in
        self.pixels = pixels

    @property
    def network(self) -> Any:
        """The user's network, with its present weights."""
        return self.weights if self.skeleton is None else self.skeleton.fill(self.weights)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of inputs and of outputs."""
        return self.n_in, self.gate.shape[-1]

    def _readouts(self) -> list[str]:
        return ["gate"]

    def _one(self, vector: Array) -> Array:
        # Rebuilt for each call, as Flax NNX lets a module change only in the trace that made it.
        with jax.default_matmul_precision(conditioner_precision()):
            return self.network(vector)

    def __call__(self, x: Array) -> Array:
        """The outputs for vectors along the first axis of `x`, or images along its last three."""
        if self.pixels:
            return _GATE_RATE * row(self.gate, x) * for_each(self._one, bound_input(x), 3)
        apply: Callable[[Array], Array] = self._one
        for _ in x.shape[1:]:
            apply = jax.vmap(apply, -1, -1)
        return _GATE_RATE * column(self.gate, x) * apply(bound_input(x)).astype(x.dtype)

    def _validate(self) -> None:
        if self.skeleton is not None:
            require(self, "skeleton", self.skeleton, Skeleton)
        if not callable(self.network):
            raise TypeError(
                "Coupling: conditioner(key, n_in, n_out) must return a network that can be "
                f"called, got a {type(self.network).__name__}."
            )
        shapes = [(*self.pixels, n) for n in self.sizes]
        problem = f"Coupling: the conditioner must map an input of shape {shapes[0]} to {shapes[1]}"
        try:
            output = jax.eval_shape(self._one, jax.ShapeDtypeStruct(shapes[0], self.gate.dtype))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{problem}. {error}") from error
        if getattr(output, "shape", None) != shapes[1]:
            raise ValueError(f"{problem}, but it returned {output}.")
