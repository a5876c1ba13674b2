"""Calls outside `jit` on a neural model, in chunks of one size.

Compiling a flow takes about a second, and a notebook asks for another number of rows in every cell.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Shape, is_traced, split_shape
from bijectors.core.conditions import condition_readers
from bijectors.core.module import holds_network

_ROWS, _NUMBERS = 256, 8192  # The most in a chunk on a CPU.
_MOST_CHUNKS, _GROWTH = 256, 64  # Beyond so many, chunks are so much larger.


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Outline:
    """The shapes of a neural model that is not a batch. `condition` is None if it takes none."""

    event: Shape
    condition: Shape | None
    embeds: bool  # Whether a network reads the condition first, which may be costly.

    def condition_batch(self, condition: Array | None) -> Shape | None:
        """The batch axes of a condition, or None if it does not fit."""
        if condition is None or self.condition is None:
            return () if condition is self.condition else None
        given, event = split_shape(condition.shape, len(self.condition))
        return given if event == self.condition else None

    def repeats(self, given: Shape | None, batch: Shape) -> bool:
        """Whether each event of `batch` can cheaply be given its own copy of its condition."""
        if given is None or not batch or 0 in batch or given != batch[len(batch) - len(given) :]:
            return False
        return not (given and self.embeds)


def is_eager(*arguments: Any) -> bool:
    """Whether a call on these is outside every transformation, and on one device."""
    leaves = jax.tree.leaves(arguments)
    if is_traced(leaves) or is_traced(_staged()) or not jax.sharding.get_abstract_mesh().empty:
        return False
    return not any(isinstance(x, Array) and len(x.sharding.device_set) > 1 for x in leaves)


def eager_outline(model: Any, *arrays: Array | None) -> Outline | None:
    """The model's outline, if it has one and the call is eager."""
    return _outline(model) if is_eager(model, arrays) else None


def placed_like(array: np.ndarray, *arguments: Any) -> Array:
    """A result on the device that any of a call's arguments is committed to."""
    placed = [x for x in jax.tree.leaves(arguments) if getattr(x, "committed", False)]
    return jax.device_put(array, placed[0].device if placed else None)


@jax.jit
def _staged() -> bool:
    """Under `jit` even this gives a tracer."""
    return False


@jax.jit  # For its cache: a flow takes milliseconds to work out its shapes.
def _outline(model: Any) -> Outline | None:
    per_step = model._condition_ndims != len(model.condition_shape or ())
    if per_step or model.batch_shape or not holds_network(model):
        return None
    embeds = any(getattr(x, "embedding", None) is not None for _, x in condition_readers(model))
    return Outline(model.event_shape, model.condition_shape, embeds)


def in_chunks(
    function: Callable[..., Any],
    model: Any,
    batch: Shape,
    rows: Any,
    given: Shape | None,
    condition: Any,
) -> Any:
    """`function(model, rows, condition)`, where those have the leading axes `batch` and `given`."""
    count, arguments = math.prod(batch), (rows, condition, model)
    rows = jax.tree.map(lambda x: np.asarray(x).reshape(count, *x.shape[len(batch) :]), rows)
    numbers, conditions = jax.tree.leaves(rows)[0][0].size, None
    if given:
        conditions = np.asarray(condition).reshape(math.prod(given), *condition.shape[len(given) :])
        numbers += conditions[0].size
    size = min(_ROWS, max(_NUMBERS // max(numbers, 1), 1))
    if count > _MOST_CHUNKS * size or jax.default_backend() != "cpu":
        size *= _GROWTH

    def chunk(start: int) -> Any:
        index = np.arange(start, start + size) % count
        own = condition if conditions is None else conditions[index % len(conditions)]
        return function(model, jax.tree.map(lambda x: x[index], rows), own)

    def joined(*parts: Array) -> Array:
        whole = np.concatenate(parts)[:count].reshape(*batch, *parts[0].shape[1:])
        return placed_like(whole, arguments)

    return jax.tree.map(joined, *map(chunk, range(0, count, size)))


def padded_count(key: Array, count: int, size: int) -> int:
    """A round number of normal draws of `size` numbers that begin with the `count` wanted."""
    settings: Any = jax.config
    impl = str(jax.random.key_impl(key))
    if not (settings.jax_threefry_partitionable and "threefry" in impl):
        return count
    rounds = (max(2**bits // max(size, 1), 1) for bits in (16, 20, 23))
    return next((rows for rows in rounds if rows >= count), count)
