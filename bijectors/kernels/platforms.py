"""Choosing code by the platform that it is lowered for, which is not known while tracing."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array

T = TypeVar("T")

_LONGEST_UNROLLED = 8


def by_platform(*arguments: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """`cpu(*arguments)` or `accelerator(*arguments)`. Both are traced, and one is compiled."""
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)


def short_scan(body: Callable[..., Any], start: Any, entries: Any, **options: Any) -> Any:
    """`lax.scan`, unrolled on an accelerator if it is short. `options` must hold the `length`.

    There each turn of a loop launches its kernels again, and none of them fuses with the next.
    """
    loop: Any = functools.partial(jax.lax.scan, body, **options)
    if not 1 < options["length"] <= _LONGEST_UNROLLED:
        return loop(start, entries)
    return by_platform(start, entries, cpu=loop, accelerator=functools.partial(loop, unroll=True))


def quick_entry(number: Array, stacked: Array, entry: Array) -> Array:
    """`entry`, which is what a scan takes from `stacked` at this turn, by a faster copy.

    A CPU's loop copies a matrix one number at a time, which takes longer than multiplying one
    vector by it. It copies a run of a flat array in vectors.
    """
    return _from_flat(number, jax.lax.stop_gradient(stacked).ravel(), entry)


@jax.custom_jvp
def _from_flat(number: Array, flat: Array, entry: Array) -> Array:
    start, size = number * entry.size, entry.size
    run = jax.lax.dynamic_slice_in_dim(flat, start, size, allow_negative_indices=False)
    return run.reshape(entry.shape)


# The gradient of the slice would be as large as the whole stack, at each turn.
_from_flat.defjvp(lambda primals, tangents: (primals[2], tangents[2]))
