"""The sinh-arcsinh map, its inverse and their log-slopes.

A value, its log-slope and all their first derivatives share one square root, one exponential and
two logarithms. Each partial is formed whole, because the chain rule would pass through
`cosh(u)`, which overflows long before `cosh(u) / sqrt(1 + x²)` does.

Throughout, `s` is the skewness, `t` the tailweight and `m` the multiplier of the rescaled form.
For a small `t` that is about `1 / t`, so the derivatives through `m` and through `t` all but
cancel. The rules take the difference analytically, with `coth_excess`.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import (
    Real,
    divide,
    expm1,
    in_units,
    known_exp,
    materialize,
    saturate,
    where_like,
)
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


@jax.custom_jvp
def _rescaling(t: Array) -> Array:
    """`2 / sinh(asinh(2) t)`, in a form that compiles to one small kernel."""
    return -4 * jnp.exp(-_ASINH_2 * t) / expm1(-2 * _ASINH_2 * t)


@jax.custom_jvp
def _rescaled_gain(t: Array) -> Array:
    """`m t`, the slope at the centre."""
    return _rescaling(t) * t


define_partials(_rescaling, lambda m, t: (-_ASINH_2 * divide(m, tanh(_ASINH_2 * t)),))
define_partials(_rescaled_gain, lambda gain, t: (-gain * divide(coth_excess(_ASINH_2 * t), t),))


def multiplier(tailweight: Array, rescale: bool) -> Real:
    """The factor that keeps 2 at 2 when there is no skew, or 1 without rescaling."""
    return _rescaling(tailweight) if rescale else 1.0


def _magnifier(w: Array) -> Pair:
    """A factor and its reciprocal that keep a tiny `w` from underflowing between `t` and `m`.

    Both maps are linear there, so the two may stand on either side of a sinh or an asinh.
    """
    tiny = jnp.abs(w) < 2.0**-80
    return where_like(tiny, 2.0**30, 1.0, w), where_like(tiny, 2.0**-30, 1.0, w)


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
    up, down = _magnifier(w) if rescale else (1.0, 1.0)
    y = scaled_sinh(w * up * t, m * down, 1.0)
    return y, _log_cosh_ratio(w * t, y * (1 / m), a, x) + jnp.log(m * t)


def _forward_partials(rescale: bool, result: Pair, x: Array, s: Array, t: Array) -> Table:
    w, r = asinh(x) + s, hypot(x, 1.0)
    u = w * t
    if rescale:
        gain, excess = _rescaled_gain(t), coth_excess(_ASINH_2 * t)
        y_by_t = result[0] * ((coth_excess(u) - excess) * (1 / t))
        log_gain_by_t = -excess / t
    else:
        gain, y_by_t, log_gain_by_t = t, scaled_cosh(u, w, 1.0), 1 / t
    tanh_u = tanh(u)
    return [
        (scaled_cosh(u, gain, r), scaled_cosh(u, gain, 1.0), y_by_t),
        (divide(t * tanh_u - divide(x, r), r), t * tanh_u, w * tanh_u + log_gain_by_t),
    ]


@jax.custom_jvp
def _rescaled_angle(y: Array, t: Array) -> Array:
    """`asinh(y / m) / t`."""
    m = _rescaling(t)
    up, down = _magnifier(y * (1 / m))
    return scaled_asinh(y * up, m) * (1 / t) * down


def _angle_rate(y: Array, t: Array) -> Array:
    """`(b coth b - a coth a) / t²`, with `a = asinh(y / m)` and `b = asinh(2 / m)`.

    It is the derivative of `_rescaled_angle` by `t`, over `tanh(a)`. Large `a` and `b` cancel
    near `|y| = 2`, so there their difference comes from one logarithm.
    """

    def beyond_linear(u: Array) -> Array:  # u coth(u) - u
        return 2 * u * jnp.exp(-2 * u) / (1 - jnp.exp(-2 * u))

    m = _rescaling(t)
    a, b = scaled_asinh(y, m), _ASINH_2 * t
    large = jnp.minimum(jnp.abs(a), b) > 1.5
    gap = jnp.log((jnp.abs(y) / 2 + hypot(y, m) / 2) / (1 + hypot(m / 2, 1.0)))
    apart = beyond_linear(b) - beyond_linear(jnp.where(large, jnp.abs(a), 1)) - gap
    return jnp.where(large, apart, coth_excess(b) - coth_excess(a)) * (1 / t) ** 2


def _angle_partials(_: Array, y: Array, t: Array) -> Pair:
    r = hypot(y, _rescaling(t))
    return divide(1 / t, r), _angle_rate(y, t) * divide(y, r)


define_partials(_rescaled_angle, _angle_partials)


def _angle(rescale: bool, y: Array, t: Array) -> Array:
    """`asinh(x) + s`, from `y`."""
    return _rescaled_angle(y, t) if rescale else asinh(y) * (1 / t)


def _inverse(rescale: bool, y: Array, s: Array, t: Array) -> Pair:
    m, w = multiplier(t, rescale), _angle(rescale, y, t)
    x = sinh(w - s)
    a = w * t if rescale else asinh(y)
    return x, _log_cosh_ratio(w - s, x, a, y * (1 / m)) - jnp.log(m * t)


def _inverse_partials(rescale: bool, result: Pair, y: Array, s: Array, t: Array) -> Table:
    m, k = multiplier(t, rescale), 1 / t
    w, r = _angle(rescale, y, t), hypot(y, m)
    v, tanh_a = w - s, divide(y, r)
    if rescale:
        rate, unit = _angle_rate(y, t), jnp.maximum(m, 1)
        v_by_t = rate * tanh_a
        # A multiplier above 1 is divided out first, or y / r could underflow before cosh lifts it.
        x_by_t = scaled_cosh(v, rate, unit) * divide(y, r * (1 / unit))
        log_rest_by_t = (coth_excess(_ASINH_2 * t) * divide(m, r) ** 2 - tanh_a**2) * k
    else:
        v_by_t, log_rest_by_t = -w * k, -k
        x_by_t = -asinh(y) * scaled_cosh(v, k * k, 1.0)
    tanh_v = tanh(v)
    return [
        (known_exp(result[1], scaled_cosh(v, k, r)), scaled_cosh(v, -1.0, 1.0), x_by_t),
        (divide(k * tanh_v - tanh_a, r), -tanh_v, v_by_t * tanh_v + log_rest_by_t),
    ]


# Indexed by `rescale`; each takes (input, skewness, tailweight) and gives (output, log-slope).
FORWARD = {rescale: jax.custom_jvp(partial(_forward, rescale)) for rescale in (False, True)}
INVERSE = {rescale: jax.custom_jvp(partial(_inverse, rescale)) for rescale in (False, True)}

for _rescale in (False, True):
    define_partials(FORWARD[_rescale], partial(_forward_partials, _rescale), spread=True)
    define_partials(INVERSE[_rescale], partial(_inverse_partials, _rescale), spread=True)


@jax.custom_jvp
def stretched(x: Array, k: Array, b: Array) -> Pair:
    """`sinh(k asinh(x) + b)`, and its log-slope less `log(k)`. Either direction has this form.

    Its partials follow from its value, so a stack of layers compiles far less than with `FORWARD`.
    """
    a = asinh(x)
    y = sinh(u := k * a + b)
    return y, _log_cosh_ratio(u, y, a, x)


def _stretched_partials(result: Pair, x: Array, k: Array, b: Array) -> Table:
    y, a, r = saturate(result[0]), asinh(x), hypot(x, 1.0)
    cosh_u = hypot(y, 1.0)
    tanh_u = divide(y, cosh_u)
    return [
        (k * divide(cosh_u, r), a * cosh_u, cosh_u),
        (divide(k * tanh_u - divide(x, r), r), a * tanh_u, tanh_u),
    ]


define_partials(stretched, _stretched_partials)


@jax.custom_jvp
def normal_log_density(x: Array, loc: Array, unit: Array, s: Array, t: Array) -> Array:
    """The log-density at `x` of `loc + unit * sinh((asinh(z) + s) * t)`, for a standard normal `z`.

    It equals the sum of `INVERSE`'s log-slope and the normal's term, but the derivatives of those
    two merge into one product, so its gradient stores under half as many arrays.
    """
    y = x - loc
    a = scaled_asinh(y, unit)
    v = a * (1 / t) - s
    z = sinh(v)
    log_factor = jnp.log(unit) + jnp.log(t)
    return log_density(z) + _log_cosh_ratio(v, z, a, in_units(y, unit)) - log_factor


def _density_partials(
    _: Array, x: Array, loc: Array, unit: Array, s: Array, t: Array
) -> list[Array]:
    y, k = x - loc, 1 / t
    a, r = scaled_asinh(y, unit), hypot(y, unit)
    v = a * k - s
    by_s = materialize(tanh(v) * sinh(v) ** 2)
    by_loc = divide(k * by_s + divide(y, r), r)
    # A light tail overflows within 50 scales, where a mixture gives it a cotangent of 0.
    partials = -by_loc, by_loc, (by_loc * y - 1) * (1 / unit), by_s, (by_s * a * k - 1) * k
    return [saturate(p) for p in partials]


define_partials(normal_log_density, _density_partials, spread=True)
