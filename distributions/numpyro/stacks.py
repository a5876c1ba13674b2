"""Our objects after NumPyro has stacked their leaves.

NumPyro's `scan` returns one distribution for all steps, with a time axis in front of each leaf,
and its plates and censored distributions put axes of length 1 there. Those axes do not broadcast as
batch axes do, so the result is used under `vmap`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape

Ranks = tuple[int, ...]


def ranks_of(tree: Any) -> Ranks:
    """The number of axes of each leaf, to be recorded before any stacking."""
    return tuple(map(jnp.ndim, jax.tree.leaves(tree)))


def stack_shape(tree: Any, ranks: Ranks) -> Shape:
    """The axes that every leaf has gained."""
    gained = set(_gained(tree, ranks))
    return gained.pop() if len(gained) == 1 else ()


def map_stack(function: Callable[..., Any], tree: Any, ranks: Ranks, *arrays: Array) -> Any:
    """`function(member, *slices)` for each member. The first axes of `arrays` are the stack's."""
    leaves, structure = jax.tree.flatten(tree)
    stack, gained = stack_shape(tree, ranks), _gained(tree, ranks)
    if not stack:
        if any(gained):  # Only some leaves were padded, with axes of length 1.
            leaves = [x.reshape(x.shape[len(g) :]) for x, g in zip(leaves, gained, strict=True)]
        return function(jax.tree.unflatten(structure, leaves), *arrays)
    ndims = len(stack)
    stack = jnp.broadcast_shapes(stack, *(array.shape[:ndims] for array in arrays))
    for _ in stack:
        function = jax.vmap(function)
    return function(
        *jax.tree.map(lambda x: jnp.broadcast_to(x, stack + x.shape[ndims:]), (tree, *arrays))
    )


def _gained(tree: Any, ranks: Ranks) -> list[Shape]:
    pairs = zip(jax.tree.leaves(tree), ranks, strict=True)
    return [jnp.shape(leaf)[: max(jnp.ndim(leaf) - rank, 0)] for leaf, rank in pairs]
