"""A large batch on a CPU, one block of rows at a time.

Beyond a few tens of megabytes, the arrays of one pass leave the cache, and the allocator hands
their pages back after each call. Blocks keep the time per row, and the memory, at those of a small
batch. A gradient runs each block again rather than keep its arrays.

Each function here computes `function(shared, arrays)`, which has to treat every row along the
first axis of the pytree `arrays` by itself, and to give results with that first axis.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from bijectors.kernels.platforms import by_platform

T = TypeVar("T")


def in_blocks(function: Callable[[Any, Any], T], shared: Any, arrays: Any, block: int) -> T:
    """The results, and any derivatives, from blocks of about `block` rows."""
    if _stays_whole(arrays, block):
        return function(shared, arrays)
    rows = len(jax.tree.leaves(arrays)[0])
    block = _even_block(rows, block)
    count = math.ceil(rows / block)

    def split(x: Array) -> Array:
        padded = jnp.concatenate([x, x[: count * block - rows]])
        return padded.reshape(count, block, *x.shape[1:])

    def join(blocks: Array) -> Array:
        return blocks.reshape(count * block, *blocks.shape[2:])[:rows]

    def by_block(shared: Any, arrays: Any) -> Any:
        one = jax.checkpoint(lambda parts: function(shared, parts), prevent_cse=False)
        return jax.tree.map(join, jax.lax.map(one, jax.tree.map(split, arrays)))

    return by_platform(shared, arrays, cpu=by_block, accelerator=function)


def derivatives_in_blocks(
    function: Callable[[Any, Any], T], shared: Any, arrays: Any, block: int
) -> T:
    """`in_blocks` under differentiation only, for a function that by itself is one fused pass."""
    if _stays_whole(arrays, block):
        return function(shared, arrays)
    leaves, structure = jax.tree.flatten((shared, arrays))
    whole = jax.custom_jvp(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))

    def rule(primals: Any, tangents: Any) -> Any:
        # A zero tangent would be multiplied out, and give NaN where its partial overflows.
        moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]

        def blocked(*values: Array) -> T:
            changed = dict(zip(moving, values, strict=True))
            leaves = [changed.get(i, primal) for i, primal in enumerate(primals)]
            shared, arrays = jax.tree.unflatten(structure, leaves)
            return in_blocks(function, shared, arrays, block)

        return jax.jvp(blocked, [primals[i] for i in moving], [tangents[i] for i in moving])

    whole.defjvp(rule, symbolic_zeros=True)
    return whole(*leaves)


def _stays_whole(arrays: Any, block: int) -> bool:
    """Two blocks are not worth a loop, and a loop over a sharded axis would gather it."""
    leaves = jax.tree.leaves(arrays)
    meshes = [jax.sharding.get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in leaves)]
    return len(leaves[0]) <= 2 * block or not all(mesh.empty for mesh in meshes)


def _even_block(rows: int, block: int) -> int:
    """A round size near `block` that needs the least padding. Round sizes fill vector lanes."""
    step = max(2 ** (block.bit_length() - 5), 1)
    sizes = range(block // step * step, block * 3 // 4, -step)
    return min(sizes, key=lambda size: -rows % size)
