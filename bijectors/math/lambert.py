"""The heavy-tail Lambert W map, `x exp(δ x² / 2)`, its inverse and their log-slopes."""

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import divide, epsilon, largest, log1p, scaled_exp, side
from bijectors.math.rules import define_partials


def _exponent(x: Array, delta: Array) -> Array:
    """`δ x² / 2`, in an order that overflows only if the result does."""
    return jnp.where(delta == 0, 0, delta / 2 * x) * jnp.where(delta == 0, 0, x)


@jax.custom_jvp
def stretch(x: Array, delta: Array) -> tuple[Array, Array]:
    """`x exp(δ x² / 2)` and the log of its slope."""
    h = _exponent(x, delta)
    return scaled_exp(h, x, 1.0), h + log1p(jnp.minimum(2 * h, largest(x)))


def _stretch_partials(_: object, x: Array, delta: Array) -> list[tuple[Array, Array]]:
    h = delta / 2 * x * x
    factor = 0.5 + divide(0.5, 0.5 + h)
    return [
        (scaled_exp(h, 1 + 2 * h, 1.0), scaled_exp(h, x * x * (x / 2), 1.0)),
        (2 * delta * factor * x, factor * x * x),
    ]


define_partials(stretch, _stretch_partials, spread=True)


def _lambert_w(y: Array, delta: Array) -> Array:
    """The `w` with `w exp(w) = δ y²`, even where that overflows."""
    exact = 2 * _exponent(y, delta)
    z = jnp.maximum(exact, epsilon(y))  # At 0, the steps below would divide 0 by 0.
    log_z, huge = jnp.log(delta) + 2 * jnp.log(jnp.abs(y)), z > 2.0**60
    # Winitzki's (2003) approximation is within 2%, and each Newton step squares the error.
    start = jnp.where(huge, log_z, log1p(z))
    w = start * (1 - log1p(start) / (2 + start))
    for _ in range(2 if y.dtype == jnp.float32 else 4):
        residual = jnp.log(jnp.where(huge, 1, z) / w) + jnp.where(huge, log_z, 0) - w
        w = w + w * (residual / (1 + w))
    return jnp.where((exact < epsilon(y)) | jnp.isinf(y), exact, w)


@jax.custom_jvp
def _solve(y: Array, delta: Array) -> tuple[Array, Array, Array]:
    """The inverse `x`, `w = δ x²` and `x / y`."""
    w = _lambert_w(y, delta)
    # exp(-w / 2) magnifies the error of a large w, and the square root fails as δ goes to 0.
    near, ratio = w < 1, jnp.exp(-w / 2)
    x = jnp.where(near, y * ratio, side(y) * jnp.sqrt(w / jnp.where(near, 1, delta)))
    return x, w, jnp.where(near, ratio, x / jnp.where(near, 1, y))


def _solve_partials(result: tuple[Array, ...], y: Array, delta: Array) -> list[tuple[Array, ...]]:
    x, w, ratio = result
    k = 1 / (1 + w)
    w_by_y, w_by_delta = 2 * delta * k * x * ratio, k * x * x
    return [
        (k * ratio, -x / 2 * w_by_delta),
        (w_by_y, w_by_delta),
        (-ratio / 2 * w_by_y, -ratio / 2 * w_by_delta),
    ]


define_partials(_solve, _solve_partials, spread=True)


def unstretch(y: Array, delta: Array) -> tuple[Array, Array]:
    """The inverse of `stretch`, and the log of its slope."""
    x, w, _ = _solve(y, delta)
    return x, -w / 2 - log1p(w)
