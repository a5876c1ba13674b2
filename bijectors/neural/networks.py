"""The pieces that conditioners are made of.

Conditioners keep features on the first axis and the batch on the others, so that a CPU's vector
lanes run over the batch however few the features are.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from bijectors.core import Module, Param, param, require, static

T = TypeVar("T", Array, list[Array])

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
_MOST_UNROLLED = 8  # Inputs of a product that is done elementwise.
_MOST_RECOMPUTED = 32  # Inputs of a layer that a backward pass runs again.


def soft_clip(x: Array, limit: float) -> Array:
    """Close to `x` near 0, and never beyond `limit`."""
    return limit * jnp.tanh(x * (1 / limit))


def bound_input(x: Array) -> Array:
    """What a network sees of `x`: an outlier cannot take it far from where it was trained."""
    return soft_clip(x, 3.0)


def matmul(weight: Array, x: Array) -> Array:
    """`weight` applied along the first axis of `x`."""
    return (_outer_products if 0 < len(x) <= _MOST_UNROLLED else _dot)(weight, x)


def _dot(weight: Array, x: Array) -> Array:
    return jnp.tensordot(weight, x, 1, precision=_PRECISION)


@jax.custom_jvp
def _outer_products(weight: Array, x: Array) -> Array:
    """`_dot` as elementwise operations, which fuse with the activation that follows."""
    return functools.reduce(operator.add, (column(weight[:, k], x) * x[k] for k in range(len(x))))


_outer_products.defjvps(
    lambda d_weight, _, weight, x: _dot(d_weight, x), lambda d_x, _, weight, x: _dot(weight, d_x)
)


def column(vector: Array, like: Array) -> Array:
    """`vector` with an axis of length 1 for each batch axis of `like`."""
    return vector.reshape(vector.shape + (1,) * (like.ndim - 1))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _random_weights(key: Array, n_in: int, n_out: int) -> tuple[Array, Array]:
    limit = 1 / math.sqrt(max(n_in, 1))
    values = jax.random.uniform(key, (n_out, n_in + 1), float, -limit, limit)
    return values[:, 1:], values[:, 0]


class Dense(Module):
    """`weight @ x + bias`, along the last axis of `x`."""

    weight: Param = param()
    bias: Param = param()

    def __init__(self, key: Array, n_in: int, n_out: int, *, zero: bool = False) -> None:
        if zero:
            weight, bias = np.zeros((n_out, n_in)), np.zeros(n_out)
        else:
            weight, bias = _random_weights(key, int(n_in), int(n_out))
        self.weight = weight
        self.bias = bias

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
        self.layers = layers
        self.activation = activation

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


def perceptron(layers: Sequence[Callable[[T], T]], activation: str, x: T) -> T:
    """Each layer in turn on the bounded input, with the activation between them."""

    def run(x: T) -> T:
        x = jax.tree.map(bound_input, x)
        for layer in layers[:-1]:
            inputs, x = sum(map(len, jax.tree.leaves(x))), layer(x)
            if inputs > _MOST_RECOMPUTED:
                x = checkpoint_name(x, _HIDDEN)
            x = jax.tree.map(ACTIVATIONS[activation], x)
        return layers[-1](x)

    # Recomputing an activation is cheaper than storing its intermediate arrays.
    policy = jax.checkpoint_policies.save_only_these_names(_HIDDEN)
    return jax.checkpoint(run, policy=policy, prevent_cse=False)(x)
