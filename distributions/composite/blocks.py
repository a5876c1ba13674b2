"""How many rows of a large batch a transformed distribution takes at once."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array

from bijectors.core.conditions import condition_batch_shape
from bijectors.core.module import holds_network
from bijectors.kernels.blocks import derivatives_in_blocks, in_blocks
from distributions.distribution import Distribution

D = TypeVar("D", bound=Distribution)
T = TypeVar("T")

_NUMBERS_PER_BLOCK = 2**22  # A gradient keeps about 7 bytes for each.
_COPIES_OF_AN_EVENT = 16
_FEWEST_EVENTS = 1024  # Matrix products of fewer rows are slower for each.


def by_blocks(
    method: Callable[[D, Array, Array | None], T],
    model: D,
    x: Array,
    condition: Array | None,
    event_ndims: int,
) -> T:
    """`method(model, x, condition)`, in blocks along the first axis if the batch is large."""
    batch, given = x.shape[: x.ndim - event_ndims], condition_batch_shape(model, condition)
    known = all(isinstance(size, int) for size in x.shape)  # An export may leave sizes open.
    if not (known and x.size) or len(batch) <= len(model.batch_shape) or len(given) > len(batch):
        return method(model, x, condition)
    event, neural = math.prod(x.shape[len(batch) :]), holds_network(model)
    numbers = _COPIES_OF_AN_EVENT * event + (_count_units(model) if neural else 0)
    # Each block prepares the weights again, and may invert a matrix as wide as the event.
    events = max(_NUMBERS_PER_BLOCK // numbers, _FEWEST_EVENTS, 4 * event)
    block = math.ceil(events / math.prod(batch[1:]))
    by_row = len(given) == len(batch) and given[0] == batch[0]

    def run(shared: Any, rows: Any) -> T:
        return method(shared[0], rows[0], rows[1] if by_row else shared[1])

    shared, rows = (model, None if by_row else condition), (x, condition if by_row else None)
    return (in_blocks if neural else derivatives_in_blocks)(run, shared, rows, block)


def _count_units(model: Distribution) -> int:
    """About how many numbers the networks make for one event: one for each row of weights."""
    return sum(math.prod(leaf.shape[:-1]) for leaf in jax.tree.leaves(model) if leaf.ndim > 1)
