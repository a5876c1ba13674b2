"""The sinh-arcsinh map, its inverse and their log-slopes.

A value, its log-slope and all their first derivatives share one square root, one exponential and
two logarithms. Each partial is formed whole, because the chain rule would pass through
`cosh(u)`, which overflows long before `cosh(u) / sqrt(1 + x²)` does.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import Real, divide, expm1
from bijectors.math.gaussian import log_density
from bijectors.math.hyperbolic import (
    asinh,
    coth_excess,
    hypot,
    scaled_asinh,
    scaled_cosh,
    scaled_sinh,
    sinh,
    tanh,
)
from bijectors.math.rules import define_partials

Pair = tuple[Array, Array]
Table = list[tuple[Array, Array, Array]]

_ASINH_2 = math.asinh(2.0)
# Below this both maps are linear. Rescaling multiplies there first, or a product could underflow.
_LINEAR = 2.0**-100


@jax.custom_jvp
def _rescaling(t: Array) -> Array:
    """`2 / sinh(asinh(2) t)`, in a form that compiles to one small kernel."""
    return -4 * jnp.exp(-_ASINH_2 * t) / expm1(-2 * _ASINH_2 * t)


define_partials(_rescaling, lambda m, t: (-_ASINH_2 * divide(m, tanh(_ASINH_2 * t)),))


def multiplier(tailweight: Array, rescale: bool) -> Real:
    """The factor that keeps 2 at 2 when there is no skew, or 1 without rescaling."""
    return _rescaling(tailweight) if rescale else 1.0


def _log_cosh_ratio(u: Array, sinh_u: Array, a: Array, sinh_a: Array) -> Array:
    """`log(cosh(u) / cosh(a))` from one logarithm; a sinh is not read where it could overflow."""

    def split(v: Array, sinh_v: Array) -> Pair:
        far = jnp.abs(v) > 20
        return jnp.where(far, 0.25, 1 + sinh_v * sinh_v), jnp.where(far, jnp.abs(v), 0)

    (top, rise), (bottom, fall) = split(u, sinh_u), split(a, sinh_a)
    return jnp.log(top / bottom) / 2 + (rise - fall)


def _forward(rescale: bool, x: Array, s: Array, t: Array) -> Pair:
    m, a = multiplier(t, rescale), asinh(x)
    w = a + s
    y = scaled_sinh(w * t, m, 1.0)
    log_slope = _log_cosh_ratio(w * t, y * (1 / m), a, x) + jnp.log(m * t)
    if rescale:
        y = jnp.where(jnp.abs(w) < _LINEAR, w * (m * t), y)
    return y, log_slope


def _forward_partials(rescale: bool, result: Pair, x: Array, s: Array, t: Array) -> Table:
    m = multiplier(t, rescale)
    w, r = asinh(x) + s, hypot(x, 1.0)
    u = w * t
    if rescale:
        # Both the argument and the multiplier contribute a term y / t, and the two cancel.
        excess = coth_excess(_ASINH_2 * t)
        y_by_t = result[0] * ((coth_excess(u) - excess) * (1 / t))
        log_factor_by_t = -excess / t
    else:
        y_by_t, log_factor_by_t = scaled_cosh(u, w, 1.0), 1 / t
    return [
        (scaled_cosh(u, m * t, r), scaled_cosh(u, m * t, 1.0), y_by_t),
        (divide(t * tanh(u) - divide(x, r), r), t * tanh(u), w * tanh(u) + log_factor_by_t),
    ]


def _inverse(rescale: bool, y: Array, s: Array, t: Array) -> Pair:
    m = multiplier(t, rescale)
    a = scaled_asinh(y, m)
    w = a * (1 / t)
    if rescale:
        w = jnp.where(jnp.abs(y) < _LINEAR * m, y * (1 / (m * t)), w)
    x = sinh(w - s)
    return x, _log_cosh_ratio(w - s, x, a, y * (1 / m)) - jnp.log(m * t)


def _inverse_partials(rescale: bool, _: Pair, y: Array, s: Array, t: Array) -> Table:
    m, k = multiplier(t, rescale), 1 / t
    a, r = scaled_asinh(y, m), hypot(y, m)
    v, tanh_a = a * k - s, divide(y, r)
    if rescale:
        excess = coth_excess(_ASINH_2 * t)
        rate, unit = (excess - coth_excess(a)) * (k * k), jnp.maximum(m, 1)
        v_by_t = rate * tanh_a
        # A multiplier above 1 is divided out first, or y / r could underflow before cosh lifts it.
        x_by_t = scaled_cosh(v, rate, unit) * divide(y, r * (1 / unit))
        log_factor_by_t = (excess * divide(m, r) ** 2 - tanh_a**2) * k
    else:
        v_by_t, log_factor_by_t = -a * (k * k), -k
        x_by_t = -a * scaled_cosh(v, k * k, 1.0)
    return [
        (scaled_cosh(v, k, r), scaled_cosh(v, -1.0, 1.0), x_by_t),
        (divide(k * tanh(v) - tanh_a, r), -tanh(v), v_by_t * tanh(v) + log_factor_by_t),
    ]


# Indexed by `rescale`; each takes (input, skewness, tailweight) and gives (output, log-slope).
FORWARD = {rescale: jax.custom_jvp(partial(_forward, rescale)) for rescale in (False, True)}
INVERSE = {rescale: jax.custom_jvp(partial(_inverse, rescale)) for rescale in (False, True)}

for _rescale in (False, True):
    define_partials(FORWARD[_rescale], partial(_forward_partials, _rescale))
    define_partials(INVERSE[_rescale], partial(_inverse_partials, _rescale))


@jax.custom_jvp
def _shape_term(v: Array, a: Array, sinh_a: Array) -> Array:
    """`log(φ(sinh v) cosh v / cosh a)`; `sinh_a` only saves an exponential."""
    return log_density(sinh(v)) + _log_cosh_ratio(v, sinh(v), a, sinh_a)


define_partials(_shape_term, lambda _, v, a, sinh_a: (-tanh(v) * sinh(v) ** 2, -tanh(a), None))


def normal_log_density(y: Array, unit: Array, s: Array, t: Array) -> Array:
    """The log-density at `y` of `unit * sinh((asinh(z) + s) * t)`, for a standard normal `z`.

    It equals the sum of `INVERSE`'s log-slope and the normal's term, but the derivatives of those
    two merge into one product, so its gradient stores half as many arrays.
    """
    a = scaled_asinh(y, unit)
    return _shape_term(a * (1 / t) - s, a, y / unit) - jnp.log(unit * t)
