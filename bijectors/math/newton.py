"""The inverse of a smooth increasing function, by Newton's method inside a bracket."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Curve = Callable[[Array, Any], tuple[Array, Array]]
"""`curve(x, parameters)`: the values of an elementwise function, and its slopes."""


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def invert_increasing(
    curve: Curve, y: Array, parameters: Any, low: Array, high: Array, start: Array
) -> Array:
    """The `x` between `low` and `high` at which `curve` is `y`, to a few `eps * max(|x|, 1)`.

    It takes a handful of evaluations where `roots.solve` takes one for each bit, which on a
    Bernstein polynomial is over three times the work. Derivatives of any order, by `y` and by
    `parameters`, are implicit ones.
    """
    info = jnp.finfo(y.dtype)

    def improve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        x, low, high, earlier, last, count = state
        value, slope = curve(x, parameters)
        low, high = jnp.where(value < y, x, low), jnp.where(value < y, high, x)
        step = (y - value) / slope
        unit = info.eps * jnp.maximum(jnp.abs(x), 1)
        close = (jnp.abs(step) <= 4 * unit) | (jnp.abs(y - value) <= 2 * info.eps * jnp.abs(y))
        # Newton's steps can cycle about an inflection, so they have to keep shrinking.
        sound = (low <= x + step) & (x + step <= high) & (2 * jnp.abs(step) <= earlier)
        step = jnp.where(sound | close, step, (low / 2 + high / 2) - x)
        moving = (last > 0) & ~close & (high - low > 4 * unit)
        x = jnp.where(last > 0, x + step, x)
        return x, low, high, last, jnp.where(moving, jnp.abs(step), 0), count + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[4] > 0).any() & (state[5] < 4 * info.bits)

    zero = jnp.zeros_like(y)
    far = jnp.where(jnp.isfinite(y), jnp.inf, zero)  # A last step of 0 marks a point as done.
    state = start + zero, low + zero, high + zero, far, far, 0
    return jax.lax.while_loop(unfinished, improve, state)[0]


@invert_increasing.defjvp
def _implicitly(curve: Curve, primals: Any, tangents: Any) -> tuple[Array, Array]:
    x = invert_increasing(curve, *primals)
    (_, slope), (drift, _) = jax.jvp(functools.partial(curve, x), primals[1:2], tangents[1:2])
    return x, (tangents[0] - drift) / slope
