"""The vector field that an `ODE` builds for itself."""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.core import Module, static
from bijectors.kernels.initial_weights import split_key
from bijectors.kernels.products import row
from bijectors.networks.dense import Dense
from bijectors.networks.layers import check_follow, random_layers, sizes_of, tempered, zero_layer

_WAVES = 6
_LAST_PACE = 0.05


def pace(t: Array) -> Array:
    """How fast a flow moves at time `t`, as a rate of turning that adds up to π / 2.

    A density's fine detail appears last, so slowing down lets equal steps resolve it.
    """
    return (1 + _LAST_PACE - t) * (math.pi / (1 + 2 * _LAST_PACE))


def angle_left(t: Array) -> Array:
    """The integral of `pace` from `t` to 1."""
    return (1 - t) * pace((1 + t) / 2)


class VelocityField(Module):
    """Residual layers, each scaled by a linear function of the point, the time and the condition.

    The outputs start at 0.
    """

    layers: tuple[Dense, ...]
    gates: tuple[Dense, ...]
    condition_features: int = static()

    def __init__(
        self, key: Array, features: int, hidden: Sequence[int], condition_features: int
    ) -> None:
        n_in, keys = features + _WAVES + condition_features, split_key(key, 2)
        layers = random_layers(keys[0], itertools.pairwise([n_in, *hidden]))
        self.layers = (*layers, zero_layer([n_in, *hidden][-1], features))
        self.gates = tuple(random_layers(keys[1], [(n_in, width) for width in hidden[1:]], 1.0))
        self.condition_features = condition_features

    def __call__(self, t: Array, x: Array, context: list[Array]) -> Array:
        """`t` has the shape of `x` but for a last axis of length 1."""
        waves = jnp.cos(t * row(jnp.arange(1, _WAVES + 1, dtype=x.dtype) * math.pi, t))
        inputs = jnp.concatenate([tempered(x), waves, *map(tempered, context)], -1)
        h = inputs
        for layer, gate in zip(self.layers[:-1], (None, *self.gates), strict=False):
            update = jax.nn.silu(layer(h))
            if gate is not None:
                update *= 1 + gate(inputs)
            h = h + update if gate is not None and update.shape == h.shape else update
        return pace(t) * self.layers[-1](h)

    def _readouts(self) -> list[str]:
        return [f"layers.{len(self.layers) - 1}.{name}" for name in ("weight", "bias")]

    def _validate(self) -> None:
        inputs, outputs = zip(*sizes_of(self, "layers"), strict=True)
        check_follow(self, [outputs[-1] + _WAVES + self.condition_features, *outputs[:-1]], inputs)
        gates = sizes_of(self, "gates") if self.gates else []
        if gates != [(inputs[0], width) for width in outputs[1:-1]]:
            raise ValueError(f"VelocityField: gates of sizes {gates} do not fit its layers.")
