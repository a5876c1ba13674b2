"""Powers, and the Box-Cox and Yeo-Johnson maps that are built on them."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import (
    Real,
    divide,
    epsilon,
    expm1,
    largest,
    log1p,
    multiply_add,
    power_series,
    scaled_exp,
    side,
    times_log,
)
from bijectors.math.rules import define_partials

# `grow(times, over)` is `times * exp(power * log) / over`, however the caller best computes it.
Grow = Callable[[Real, Real], Array]


@jax.custom_jvp
def power(x: Array, p: Array) -> Array:
    """`xᵖ`, with derivatives that survive where the value overflows or underflows."""
    return jnp.power(x, p)


@jax.custom_jvp
def root(y: Array, p: Array) -> Array:
    """`y^(1/p)`, likewise."""
    return jnp.power(y, 1 / p)


def _power_partials(_: Array, x: Array, p: Array) -> tuple[Array, Array]:
    z = p * jnp.log(x)
    return scaled_exp(z, p, x), scaled_exp(z, jnp.log(x), 1.0)


def _root_partials(_: Array, y: Array, p: Array) -> tuple[Array, Array]:
    z = jnp.log(y) / p
    return scaled_exp(z, 1 / p, y), scaled_exp(z, -z, p)


define_partials(power, _power_partials)
define_partials(root, _root_partials)


def _branches(log: Array, p: Array) -> tuple[Array, Array, Array, Array]:
    """`z = p * log`, whether it is near 0, and `z` and `p` made safe for the near and far forms."""
    z = times_log(p, log)
    near = jnp.abs(z) < 1
    return z, near, jnp.where(near, z, 0), jnp.where(near, 1, p)


def _deformed(log: Array, p: Array, grow: Grow) -> Array:
    """`(exp(p * log) - 1) / p`, which is smooth through `p = 0`."""
    _, near, small, p = _branches(log, p)
    series = power_series(small, lambda k: 1 / math.factorial(k + 1))
    return jnp.where(near, log * series, grow(1.0, p) - 1 / p)


def _deformed_by_power(log: Array, p: Array, grow: Grow) -> Array:
    """The derivative of `_deformed` by `p`."""
    z, near, small, p = _branches(log, p)
    series = power_series(small, lambda k: (k + 1) / math.factorial(k + 2))
    return jnp.where(near, log * (log * series), grow(z - 1, p * p) + 1 / (p * p))


@jax.custom_jvp
def deformed(log: Array, p: Array, factor: Real) -> Array:
    """`factor * (exp(p * log) - 1) / p`, right also where only the factor keeps it in range."""
    z, near, _, far = _branches(log, p)
    large = scaled_exp(z, factor, far) - factor / far
    return jnp.where(near, factor * _deformed(log, p, lambda *_: z), large)


def _deformed_partials(_: Array, log: Array, p: Array, factor: Real) -> tuple[Array, ...]:
    grow = partial(scaled_exp, times_log(p, log))
    return grow(factor, 1.0), factor * _deformed_by_power(log, p, grow), _deformed(log, p, grow)


define_partials(deformed, _deformed_partials)


def _base(y: Array, p: Array) -> Array:
    """`1 + p * y`, exact next to the bound, where the rounded product can be -1."""
    close = p * y < -0.5
    exact = jnp.maximum(multiply_add(p, jnp.where(close, y, 0), 1.0), 0)
    return jnp.where(close, exact, 1 + p * y)


@jax.custom_jvp
def undeformed(y: Array, p: Array) -> Array:
    """`log(1 + p * y) / p`, which is smooth through `p = 0` and survives overflow in `p * y`."""
    w = times_log(p, y)
    z = jnp.where(w < -0.5, jnp.log(_base(y, p)), log1p(w))
    z = jnp.where(w > largest(y), jnp.log(jnp.abs(p)) + jnp.log(jnp.abs(y)), z)
    return jnp.where(jnp.abs(w) < epsilon(y), y, z / jnp.where(p == 0, 1, p))


def _undeformed_partials(log: Array, y: Array, p: Array) -> tuple[Array, Array]:
    by_y = divide(1.0, _base(y, p))
    z, near, small, p = _branches(log, p)
    series = power_series(-small, lambda k: 1 / math.factorial(k + 2))
    return by_y, -jnp.where(near, log * (log * series), (by_y + (z - 1)) / (p * p))


define_partials(undeformed, _undeformed_partials)


@jax.custom_jvp
def box_cox(x: Array, p: Array) -> Array:
    """`(xᵖ - 1) / p`, and `log(x)` at `p = 0`."""
    return _deformed(jnp.log(x), p, partial(scaled_exp, p * jnp.log(x)))


def _box_cox_partials(_: Array, x: Array, p: Array) -> tuple[Array, Array]:
    grow = partial(scaled_exp, p * jnp.log(x))
    return grow(1.0, x), _deformed_by_power(jnp.log(x), p, grow)


@jax.custom_jvp
def inverse_box_cox(y: Array, p: Array) -> Array:
    """`(1 + p * y)^(1/p)`, and `exp(y)` at `p = 0`."""
    return scaled_exp(undeformed(y, p), 1.0, 1.0)


def _inverse_box_cox_partials(_: Array, y: Array, p: Array) -> tuple[Array, Array]:
    log = undeformed(y, p)
    # The factor overflows only where the exponential is 0 or infinite; that settles the product.
    by_power = jnp.maximum(_undeformed_partials(log, y, p)[1], -largest(y))
    return scaled_exp((1 - p) * log, 1.0, 1.0), scaled_exp(log, by_power, 1.0)


define_partials(box_cox, _box_cox_partials)
define_partials(inverse_box_cox, _inverse_box_cox_partials)


def mirror(x: Array, p: Array) -> tuple[Array, Array, Array]:
    """Yeo-Johnson's side of 0, its distance from 0, and its Box-Cox power on that side."""
    return side(x), side(x) * x, jnp.where(x < 0, 2 - p, p)


def _steep(x: Array, p: Array) -> Array:
    """Where rounding `2 - p` would lose digits of `p`, so the square is taken out of the power."""
    return (x < 0) & (p < 0.5)


def _yeo_johnson_terms(x: Array, p: Array) -> tuple[Array, Array, Grow, Array]:
    """`log(1 + |x|)`, the power, its `Grow`, and the slope."""
    _, size, q = mirror(x, p)
    log, steep = log1p(size), _steep(x, p)
    z, lift = times_log(jnp.where(steep, -p, q), log), jnp.where(steep, 1 + size, 1)
    slope = scaled_exp(z, lift, jnp.where(steep, 1, 1 + size))
    return log, q, lambda times, over: scaled_exp(z, times, over) * lift * lift, slope


@jax.custom_jvp
def yeo_johnson(x: Array, p: Array) -> Array:
    """Box-Cox of `1 + x` from 0 up, and minus Box-Cox of `1 - x` with power `2 - p` below."""
    return jnp.where(jnp.isinf(x), x, side(x) * _deformed(*_yeo_johnson_terms(x, p)[:3]))


def _yeo_johnson_partials(_: Array, x: Array, p: Array) -> tuple[Array, Array]:
    log, q, grow, slope = _yeo_johnson_terms(x, p)
    return slope, _deformed_by_power(log, q, grow)


def _inverse_terms(y: Array, p: Array) -> tuple[Array, Array, Array]:
    """`log(1 + |x|)`, and a `rate` and a `lift` with `1 + |x| = lift * exp(rate * log)`."""
    _, size, q = mirror(y, p)
    steep = _steep(y, p)
    lift = 2 * jnp.sqrt(0.25 + jnp.where(steep, q / 4 * size, 0))
    return undeformed(size, q), jnp.where(steep, p / 2, 1), lift


@jax.custom_jvp
def inverse_yeo_johnson(y: Array, p: Array) -> Array:
    """The inverse of `yeo_johnson`."""
    log, rate, lift = _inverse_terms(y, p)
    large = scaled_exp(times_log(rate, log), lift, 1.0) - 1
    return side(y) * jnp.where(log < 1, expm1(log), large)


def _inverse_yeo_johnson_partials(_: Array, y: Array, p: Array) -> tuple[Array, Array]:
    _, size, q = mirror(y, p)
    log, rate, lift = _inverse_terms(y, p)
    by_y = scaled_exp(jnp.where(_steep(y, p), rate, 1 - q) * log, 1.0, lift)
    return by_y, scaled_exp(rate * log, _undeformed_partials(log, size, q)[1] * lift, 1.0)


define_partials(yeo_johnson, _yeo_johnson_partials)
define_partials(inverse_yeo_johnson, _inverse_yeo_johnson_partials)
