"""Choosing code by the platform that it is lowered for, which is not known while tracing."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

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
