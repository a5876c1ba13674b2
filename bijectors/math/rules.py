"""Derivative rules of elementwise functions, written as tables of partial derivatives."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal


def define_partials(
    function: jax.custom_jvp, partials: Callable[..., Sequence[Any]], *, spread: bool = False
) -> None:
    """Give an elementwise `function` its derivative rule.

    `partials(result, *arguments)` returns one partial derivative per argument, with `None` for
    zero. For a function that returns a tuple, it returns one such row per result. Higher
    derivatives come from differentiating `partials`, so build it from functions with sound rules.

    Arguments that nobody differentiates are skipped. Otherwise their partials would be kept for
    the backward pass, and one that overflowed would turn the result into `0 * inf`.

    With `spread`, the tangents of parameters are first broadcast against the first argument. The
    backward pass then forms one array for each parameter and sums it once, which is faster when
    the partials have many ingredients.
    """

    @jax.numpy_rank_promotion("allow")  # A rule runs later than the call that broadcast.
    def rule(arguments: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        result = function(*arguments)
        table = partials(result, *arguments)
        if spread:
            tangents = [_spread(tangent, arguments[0]) for tangent in tangents]
        if not isinstance(result, tuple):
            return result, _tangent(result, table, tangents)
        rows = zip(result, table, strict=True)
        return result, tuple(_tangent(value, row, tangents) for value, row in rows)

    function.defjvp(rule, symbolic_zeros=True)


def _spread(tangent: Any, like: Array) -> Any:
    if isinstance(tangent, SymbolicZero) or tangent.shape == like.shape:
        return tangent
    # Unlike broadcast_to, a select takes the sharding too, and it ends XLA's kernel before the sum
    # over the batch. It drops the derivative at infinite points only, where none exists.
    return jnp.where(jnp.isinf(like), 0, tangent)


def _tangent(value: Array, partials: Sequence[Any], tangents: Sequence[Any]) -> Any:
    terms = [
        partial * tangent
        for partial, tangent in zip(partials, tangents, strict=True)
        if partial is not None and not isinstance(tangent, SymbolicZero)
    ]
    if not terms:
        return zero_from_primal(value, symbolic_zeros=True)
    total = reduce(add, terms)
    return total if total.shape == value.shape else total * jnp.ones_like(value)
