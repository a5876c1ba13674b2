"""Turning a list of layers into one whose arrays have a leading axis over them."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors.arrays import is_traced
from bijectors.composite.sequential import Sequential
from bijectors.core import Bijector, Indices
from bijectors.linear.rearrange import Permute


def stack(layers: Sequence[Any]) -> tuple[Bijector, Indices | None]:
    """The layers as one, and the permutations that they end in, one after another, if they do.

    A permutation is static, so layers with different ones could not be stacked as they are.
    """
    if not layers:
        raise ValueError("Scan: layers is empty. Pass at least one bijector.")
    for position, layer in enumerate(layers):
        if not isinstance(layer, Bijector):
            raise TypeError(f"Scan: layers[{position}] must be a Bijector, got {layer!r}.")
    permutations = None
    if all(map(_ends_in_permutation, layers)):
        orders = [layer.bijectors[-1].permutation.array for layer in layers]
        if len({len(order) for order in orders}) == 1:
            permutations = Indices(np.concatenate(orders))
            layers = [_without_last(layer) for layer in layers]
    for position, layer in enumerate(layers[1:], 1):
        _check_alike(layers[0], layer, position)
    return jax.tree.map(_stack_arrays, *layers), permutations


def _stack_arrays(*arrays: Any) -> jax.Array:
    if is_traced(arrays):
        return jnp.stack(arrays)
    with jax.ensure_compile_time_eval():  # Concrete parameters stay concrete under jit.
        return jax.device_put(np.stack(arrays))


def _ends_in_permutation(layer: Bijector) -> bool:
    return (
        type(layer) is Sequential
        and len(layer.bijectors) > 1
        and type(layer.bijectors[-1]) is Permute
        and all(member._ranks(False) == (1, 1) for member in layer.bijectors)
    )


def _without_last(layer: Sequential) -> Bijector:
    members = layer.bijectors[:-1]
    return members[0] if len(members) == 1 else Sequential(members)


def _check_alike(first: Bijector, layer: Bijector, position: int) -> None:
    advice = "Use Sequential for layers that differ."
    if len({jax.tree.structure(layer), jax.tree.structure(first)}) > 1:
        raise ValueError(
            f"Scan: layers[{position}] differs from layers[0] in its class or in a static field, "
            f"such as a mask, an activation or a Permute that is not its last step. {advice}"
        )
    for (keys, a), b in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(layer), strict=True):
        if jnp.shape(a) != jnp.shape(b):
            path = jax.tree_util.keystr(keys, simple=True, separator=".")
            raise ValueError(
                f"Scan: {path} has shape {jnp.shape(a)} in layers[0] but {jnp.shape(b)} in "
                f"layers[{position}]. {advice}"
            )
