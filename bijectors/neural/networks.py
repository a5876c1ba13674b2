"""The pieces that conditioners are made of.

Conditioners keep features on the first axis and the batch on the others, so that a CPU's vector
lanes run over the batch however few the features are.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from bijectors.core import Module, Param, param, require, static
from bijectors.core.sizes import check_size as check_size

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "elu": jax.nn.elu,
    "gelu": jax.nn.gelu,
    "leaky_relu": jax.nn.leaky_relu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "tanh": jnp.tanh,
}

# An inverse has to see the very numbers that the forward pass saw, on any accelerator.
_PRECISION = jax.lax.Precision.HIGHEST
_HIDDEN = "bijectors_hidden"


def soft_clip(x: Array, limit: float) -> Array:
    """Close to `x` near 0, and never beyond `limit`."""
    return limit * jnp.tanh(x * (1 / limit))


def bound_input(x: Array) -> Array:
    """What a network sees of `x`: an outlier cannot take it far from where it was trained."""
    return soft_clip(x, 3.0)


def matmul(weight: Array, x: Array) -> Array:
    """`weight` applied along the first axis of `x`."""
    return jnp.tensordot(weight, x, 1, precision=_PRECISION)


def column(vector: Array, like: Array) -> Array:
    """`vector` with an axis of length 1 for each batch axis of `like`."""
    return vector.reshape(vector.shape + (1,) * (like.ndim - 1))


class Dense(Module):
    """`weight @ x + bias`, along the last axis of `x`."""

    weight: Param = param()
    bias: Param = param()

    def __init__(self, key: Array, n_in: int, n_out: int, *, zero: bool = False) -> None:
        shape, limit = (n_out, n_in + 1), 1 / math.sqrt(max(n_in, 1))
        values = jnp.zeros(shape) if zero else jax.random.uniform(key, shape, float, -limit, limit)
        self._assign(weight=values[:, 1:], bias=values[:, 0])

    def __call__(self, x: Array) -> Array:
        return jnp.matmul(x, self.weight.T, precision=_PRECISION) + self.bias

    def on_columns(self, x: Array) -> Array:
        """The same map along the first axis."""
        return matmul(self.weight, x) + column(self.bias, x)

    def _validate(self) -> None:
        if self.weight.ndim != 2 or self.bias.shape != self.weight.shape[:1]:
            raise ValueError(
                f"Dense: a weight of shape {self.weight.shape} does not go with a bias of shape "
                f"{self.bias.shape}."
            )


class MLP(Module):
    """A multilayer perceptron along the first axis, whose outputs start at 0."""

    layers: tuple[Dense, ...]
    activation: str = static()

    def __init__(
        self, key: Array, n_in: int, hidden: Sequence[int], n_out: int, activation: str
    ) -> None:
        shapes = list(itertools.pairwise([n_in, *hidden, n_out]))
        keys = jax.random.split(key, len(shapes))
        layers = [Dense(keys[i], *shape, zero=i == len(hidden)) for i, shape in enumerate(shapes)]
        self._assign(layers=layers, activation=activation)

    def __call__(self, x: Array) -> Array:
        return perceptron([layer.on_columns for layer in self.layers], self.activation, x)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return self.layers[0].weight.shape[-1], *(d.weight.shape[-2] for d in self.layers)

    @property
    def is_fresh(self) -> bool:
        """Whether the outputs still ignore the inputs."""
        return not self.layers[-1].weight.any()

    def _validate(self) -> None:
        check_activation("MLP", self.activation)
        require(self, "layers", self.layers, tuple)
        for layer in self.layers or [None]:
            require(self, "each of layers", layer, Dense)
        shapes = [layer.weight.shape for layer in self.layers]
        if any(before[0] != after[1] for before, after in itertools.pairwise(shapes)):
            raise ValueError(f"MLP: weights of shapes {shapes} do not follow one another.")


def check_activation(owner: str, activation: Any) -> None:
    """Raise unless `activation` is the name of one."""
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(
            f"{owner}: activation must be one of the names {list(ACTIVATIONS)}, got {activation!r}."
        )


def perceptron(layers: Sequence[Callable[[Array], Array]], activation: str, x: Array) -> Array:
    """Each layer in turn, with the activation between them."""

    def run(x: Array) -> Array:
        for position, layer in enumerate(layers):
            x = layer(ACTIVATIONS[activation](checkpoint_name(x, _HIDDEN)) if position else x)
        return x

    # Recomputing an activation is cheaper than storing its intermediate arrays.
    policy = jax.checkpoint_policies.save_only_these_names(_HIDDEN)
    return jax.checkpoint(run, policy=policy, prevent_cse=False)(x)
