"""Compilation for programs that users wait for, and that run for only a moment."""

import functools
from collections.abc import Callable
from typing import Any

import jax


def quick_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for a function that is only called at the top level, with less effort on a CPU.

    LLVM's first level of optimisation compiles about a quarter faster, and runs as fast.
    """

    @functools.cache
    def compiled() -> Callable[..., Any]:  # Not before it is needed: asking starts the backend.
        effort = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else None
        return jax.jit(function, compiler_options=effort, **options)

    return functools.wraps(function)(lambda *arguments: compiled()(*arguments))
