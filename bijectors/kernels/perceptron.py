"""Dense layers in turn, with a backward pass that stores little."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from bijectors.kernels.modulation import soft_clip

T = TypeVar("T", Array, list[Array])
Activation = Callable[[Array], Array]

_HIDDEN = "bijectors_hidden"
_MOST_RECOMPUTED = 32  # Inputs of a layer that a backward pass runs again.
_POLICY = jax.checkpoint_policies.save_only_these_names(_HIDDEN)


def bound_input(x: Array) -> Array:
    """What a network sees of `x`: an outlier cannot take it far from where it was trained."""
    return soft_clip(x, 3.0)


def perceptron(layers: Sequence[Callable[[T], T]], activation: Activation, x: T) -> T:
    """Each layer in turn on the bounded input, with the activation between them."""

    def run(x: T) -> T:
        x = jax.tree.map(bound_input, x)
        for layer in layers[:-1]:
            inputs, x = sum(map(len, jax.tree.leaves(x))), layer(x)
            if inputs > _MOST_RECOMPUTED:
                x = checkpoint_name(x, _HIDDEN)
            x = jax.tree.map(activation, x)
        return layers[-1](x)

    # Recomputing an activation is cheaper than storing its intermediate arrays.
    return jax.checkpoint(run, policy=_POLICY, prevent_cse=False)(x)
