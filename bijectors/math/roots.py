"""The inverse of a monotone function, by bracketing and bisection."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Function = Callable[[Array], Array]


def value_and_slope(function: Function, x: Array) -> tuple[Array, Array]:
    """An elementwise function and its derivative. Reverse mode respects any kind of custom rule."""
    value, pull_back = jax.vjp(function, x)
    return value, pull_back(jnp.ones_like(value))[0]


def solve(function: Function, y: Array, low: Any, high: Any, start: Any, rising: Any) -> Array:
    """The `x` between `low` and `high` with `function(x) = y`, to the last bit, or NaN.

    Derivatives of any order, by `y` and by what `function` closes over, are implicit ones.

    Args:
        function: Monotone and elementwise.
        y: The values to reach.
        low: The lower end of the domain, which may be infinite.
        high: The upper end.
        start: A point of the domain, where the search begins.
        rising: Whether `function` increases.
    """
    pure, constants = jax.closure_convert(function, y)
    sign = jnp.where(rising, 1, -1)
    search = [jnp.zeros_like(y) + jnp.asarray(v, y.dtype) for v in (low, high, start, sign)]
    return _root(pure, y, constants, jax.lax.stop_gradient(search))


def _find(function: Callable[..., Array], y: Array, constants: Any, search: list[Array]) -> Array:
    low, high, start, sign = search
    largest = jnp.finfo(y.dtype).max

    def miss(x: Array) -> Array:
        return sign * (function(x, *constants) - y)

    side = jnp.where(miss(start) < 0, 1, -1).astype(y.dtype)
    end = jnp.where(side > 0, high, low)
    low, high, limit = (jnp.clip(bound, -largest, largest) for bound in (low, high, end))

    def short(x: Array) -> Array:
        return side * miss(x) < 0  # False at NaN, which formulas give when they overflow.

    # The bracket grows gradually, so that the function never sees values far beyond the root.
    def grow(state: tuple[Array, ...]) -> tuple[Array, ...]:
        near, far, step, open_ = state
        further = jnp.clip(start + side * step, low, high)
        near, far = jnp.where(open_, far, near), jnp.where(open_, further, far)
        return near, far, 8 * step, open_ & short(far) & (far != limit)

    state: tuple[Array, ...] = (start, start, jnp.maximum(1, jnp.abs(start)), short(start))
    near, far, _, _ = jax.lax.while_loop(lambda state: state[3].any(), grow, state)

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = _middle_float(*bracket)
        is_short = short(middle)
        return jnp.where(is_short, middle, bracket[0]), jnp.where(is_short, bracket[1], middle)

    near, far = jax.lax.fori_loop(0, jnp.finfo(y.dtype).bits, halve, (near, far))
    root = jnp.where(jnp.abs(miss(far)) <= jnp.abs(miss(near)), far, near)
    return jnp.where(jnp.isinf(y), end, jnp.where(short(far) | jnp.isnan(y), jnp.nan, root))


def _middle_float(a: Array, b: Array) -> Array:
    """The float with as many floats on one side as on the other, so each halving gains a bit."""
    integer = jnp.dtype(f"int{jnp.finfo(a.dtype).bits}")

    def mirror(bits: Array) -> Array:  # Makes the integers' order the floats' order, and back.
        return jnp.where(bits < 0, bits ^ jnp.iinfo(integer).max, bits)

    i, j = (mirror(jax.lax.bitcast_convert_type(x, integer)) for x in (a, b))
    return jax.lax.bitcast_convert_type(mirror((i & j) + ((i ^ j) >> 1)), a.dtype)


_root = jax.custom_jvp(_find, nondiff_argnums=(0,))


@_root.defjvp
def _root_jvp(function: Callable[..., Array], primals: Any, tangents: Any) -> tuple[Array, Array]:
    constants, (change, constant_changes, _) = primals[1], tangents
    x = _root(function, *primals)
    if constants:
        change -= jax.jvp(lambda c: function(x, *c), (constants,), (constant_changes,))[1]
    return x, change / value_and_slope(lambda x: function(x, *constants), x)[1]
