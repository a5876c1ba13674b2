"""The inverse of a monotone function, by bracketing and bisection."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import zero_from_primal

from bijectors.math.undefined import nan_where

Function = Callable[[Array], Array]


def value_and_slope(function: Function, x: Array) -> tuple[Array, Array]:
    """An elementwise function and its derivative. Reverse mode respects any kind of custom rule."""
    value, pull_back = jax.vjp(function, x)
    return value, pull_back(jnp.ones_like(value))[0]


def solve(
    function: Function,
    y: Array,
    low: Any,
    high: Any,
    start: Any,
    rising: Any,
    *,
    step: Any = None,
    clamp: bool = False,
) -> Array:
    """The `x` between `low` and `high` with `function(x) = y`, to the last bit, or NaN.

    Derivatives of any order, by `y` and by the floats that `function` closes over, are implicit.

    Args:
        function: Monotone and elementwise.
        y: The values to reach.
        low: The lower end of the domain, which may be infinite.
        high: The upper end.
        start: A point of the domain, where the search begins.
        rising: Whether `function` increases.
        step: The length of the first step. By default it is `max(1, |start|)`.
        clamp: Whether a `y` that is out of reach gives the nearer end, with no gradient.
    """
    pure, constants = jax.closure_convert(function, y)
    step = jnp.maximum(1, jnp.abs(start)) if step is None else step
    settings = low, high, start, jnp.where(rising, 1, -1), step
    search = [jnp.zeros_like(y) + jnp.asarray(v, y.dtype) for v in settings]
    x, found = _root(pure, y, constants, jax.lax.stop_gradient(search))
    return nan_where(jnp.isnan(y) if clamp else ~(found | jnp.isinf(y)), x)


class _Search(NamedTuple):
    """The root lies beyond `near`, as seen from the start, and once `bracketed` before `far`."""

    x: Array  # The latest trial, which `near` and `far` do not yet reflect.
    miss: Array
    near: Array
    near_miss: Array
    far: Array
    far_miss: Array
    side: Array
    step: Array
    bracketed: Array
    active: Array
    first: Array


def _find(
    function: Callable[..., Array], y: Array, constants: Any, search: list[Array]
) -> tuple[Array, Array]:
    """The root, or the end of the domain beyond which it lies, and whether it is the root.

    The function is compiled once, and each value is stored before it is judged. XLA rounds each
    copy of an expression differently, so two copies can disagree on a sign next to the root.
    """
    low, high, start, sign, step = search
    largest = jnp.finfo(y.dtype).max
    lowest, highest = jnp.maximum(low, -largest), jnp.minimum(high, largest)

    def advance(s: _Search) -> _Search:
        side = jnp.where((s.side == 0) & ~s.first, jnp.where(s.miss < 0, 1, -1), s.side)
        # A NaN, which formulas give when they overflow, counts as past the root.
        short = s.first | jnp.where(side > 0, s.miss < 0, s.miss > 0)
        new_near, new_far = s.active & short, s.active & ~short
        near, far = jnp.where(new_near, s.x, s.near), jnp.where(new_far, s.x, s.far)
        bracketed = s.bracketed | new_far
        # The bracket grows gradually, so that the function never sees values far beyond the root.
        further = jnp.clip(start + side * s.step, lowest, highest)
        x = jnp.where(bracketed, _middle_float(near, far), further)
        room = jnp.where(
            bracketed, (x != near) & (x != far), near != jnp.where(side > 0, highest, lowest)
        )
        return _Search(
            x=x,
            miss=sign * (function(x, *constants) - target),
            near=near,
            near_miss=jnp.where(new_near, s.miss, s.near_miss),
            far=far,
            far_miss=jnp.where(new_far, s.miss, s.far_miss),
            side=side,
            step=jnp.where(s.first, s.step, 8 * s.step),
            bracketed=bracketed,
            active=s.active & (s.first | room),
            first=jnp.asarray(False),
        )

    zero, target = jnp.zeros_like(y), jnp.where(jnp.isinf(y), 0, y)
    step = jnp.fmax(step, jnp.finfo(y.dtype).tiny)
    searchable = ~(jnp.isnan(y) | jnp.isnan(lowest) | jnp.isnan(highest)) & jnp.isfinite(start)
    state = _Search(
        *(start, zero, start, zero, start, zero, zero, step),
        *(zero != 0, searchable, jnp.asarray(True)),
    )
    with jax.debug_nans(False):  # Trials far from the root may overflow.
        s = jax.lax.while_loop(lambda s: s.active.any(), advance, state)
    root = jnp.where(jnp.abs(s.far_miss) <= jnp.abs(s.near_miss), s.far, s.near)
    # A function that is NaN where the search starts has no root to find.
    failed = ~searchable | (jnp.isnan(s.far_miss) & (s.far == start))
    found = s.bracketed & ~jnp.isinf(y)
    end = jnp.where(jnp.where(jnp.isinf(y), (y > 0) == (sign > 0), s.side > 0), high, low)
    return nan_where(failed, jnp.where(found, root, end)), found


def _middle_float(a: Array, b: Array) -> Array:
    """The float with as many floats on one side as on the other, so each halving gains a bit."""
    integer = jnp.dtype(f"int{jnp.finfo(a.dtype).bits}")

    def mirror(bits: Array) -> Array:  # Makes the integers' order the floats' order, and back.
        return jnp.where(bits < 0, bits ^ jnp.iinfo(integer).max, bits)

    i, j = (mirror(jax.lax.bitcast_convert_type(x, integer)) for x in (a, b))
    return jax.lax.bitcast_convert_type(mirror((i & j) + ((i ^ j) >> 1)), a.dtype)


_root = jax.custom_jvp(_find, nondiff_argnums=(0,))


@_root.defjvp
@jax.numpy_rank_promotion("allow")
def _root_jvp(function: Callable[..., Array], primals: Any, tangents: Any) -> tuple[Any, Any]:
    (_, constants, search), (change, constant_changes, _) = primals, tangents
    root, found = _root(function, *primals)
    x = jnp.where(found, root, search[2])
    if constants:
        change -= jax.jvp(lambda c: function(x, *c), (constants,), (constant_changes,))[1]
    slope = jnp.where(found, value_and_slope(lambda x: function(x, *constants), x)[1], 1)
    return (root, found), (jnp.where(found, change / slope, 0), zero_from_primal(found))
