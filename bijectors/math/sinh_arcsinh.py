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

from bijectors.math.elementary import LOG_2, Real, divide
from bijectors.math.hyperbolic import (
    asinh,
    coth_excess,
    decay,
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


def multiplier(tailweight: Array, rescale: bool) -> Real:
    """The factor that keeps 2 at 2 when there is no skew, or 1 without rescaling."""
    return divide(2.0, sinh(_ASINH_2 * tailweight)) if rescale else 1.0


def _log_cosh_over(u: Array, r: Array) -> Array:
    """`log(cosh(u) / r)` from one logarithm."""
    return jnp.abs(u) - LOG_2 - jnp.log(r / (1 + decay(u)))


def _forward(rescale: bool, x: Array, s: Array, t: Array) -> Pair:
    m = multiplier(t, rescale)
    w = asinh(x) + s
    y = scaled_sinh(w * t, m, 1.0)
    if rescale:
        y = jnp.where(jnp.abs(w) < _LINEAR, w * (m * t), y)
    return y, _log_cosh_over(w * t, hypot(x, 1.0)) + jnp.log(m * t)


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
    w = scaled_asinh(y, m) * (1 / t)
    if rescale:
        w = jnp.where(jnp.abs(y) < _LINEAR * m, y * (1 / (m * t)), w)
    return sinh(w - s), _log_cosh_over(w - s, hypot(y, m)) - jnp.log(t)


def _inverse_partials(rescale: bool, _: Pair, y: Array, s: Array, t: Array) -> Table:
    m, k = multiplier(t, rescale), 1 / t
    a, r = scaled_asinh(y, m), hypot(y, m)
    v, tanh_a = a * k - s, divide(y, r)
    if rescale:
        excess = coth_excess(_ASINH_2 * t)
        v_by_t = tanh_a * ((excess - coth_excess(a)) * (k * k))
        log_factor_by_t = (excess * divide(m, r) ** 2 - tanh_a**2) * k
    else:
        v_by_t, log_factor_by_t = -a * (k * k), -k
    return [
        (scaled_cosh(v, k, r), scaled_cosh(v, -1.0, 1.0), scaled_cosh(v, v_by_t, 1.0)),
        (divide(k * tanh(v) - tanh_a, r), -tanh(v), v_by_t * tanh(v) + log_factor_by_t),
    ]


# Indexed by `rescale`; each takes (input, skewness, tailweight) and gives (output, log-slope).
FORWARD = {rescale: jax.custom_jvp(partial(_forward, rescale)) for rescale in (False, True)}
INVERSE = {rescale: jax.custom_jvp(partial(_inverse, rescale)) for rescale in (False, True)}

for _rescale in (False, True):
    define_partials(FORWARD[_rescale], partial(_forward_partials, _rescale))
    define_partials(INVERSE[_rescale], partial(_inverse_partials, _rescale))
