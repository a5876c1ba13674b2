"""Arithmetic, exponentials and logarithms that keep their digits and their derivatives.

Everything here takes float32 or float64, and trusts only XLA's `exp`, `log` and `sqrt`.
"""

import math
from collections.abc import Callable
from itertools import count

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.rules import define_partials

Real = Array | float

LOG_2 = math.log(2.0)


def epsilon(x: Array) -> float:
    """The spacing of `x`'s dtype at 1."""
    return float(jnp.finfo(x.dtype).eps)


def largest(x: Array) -> float:
    """The largest finite number of `x`'s dtype."""
    return float(jnp.finfo(x.dtype).max)


def where_like(condition: Array | bool, a: float, b: float, like: Array) -> Array:
    """`a` or `b` in the dtype of `like`; with x64 on, `where` alone would make a float64 array."""
    return jnp.where(condition, like.dtype.type(a), like.dtype.type(b))


def side(x: Array) -> Array:
    """-1 below zero and 1 elsewhere; `sign` is 0 at 0, which erases derivatives there."""
    return where_like(x < 0, -1.0, 1.0, x)


def saturate(x: Array) -> Array:
    """`x` with infinities held at the largest float, so that 0 times it is 0 and not NaN."""
    return jnp.clip(x, -largest(x), largest(x))


def materialize(x: Array) -> Array:
    """`x`, in a form that makes XLA keep this one array for its users, and not its ingredients.

    XLA recomputes a shared product in each kernel that needs it, and stores every exponential and
    root that goes into it. A shared quotient it computes once, so divide by a 1 that it cannot see.
    """
    return x / where_like(jnp.isnan(x), 2.0, 1.0, x)


def in_units(x: Array, unit: Real) -> Array:
    """`x / unit` as a product, which XLA recomputes where it would store the quotient."""
    shrink = where_like(unit > largest(x) / 4, 0.25, 1.0, x)  # Or the reciprocal would underflow.
    return x * shrink * (1 / (unit * shrink))


def power_series(x: Array, coefficient: Callable[[int], float], radius: float = 1.0) -> Array:
    """`Σ coefficient(k) xᵏ`, with as many terms as the dtype resolves for `|x| <= radius`."""
    negligible = epsilon(x) * abs(coefficient(0)) / 4
    terms = next(k for k in count(2) if abs(coefficient(k)) * radius**k < negligible)
    total = coefficient(terms - 1) * x + coefficient(terms - 2)
    for k in reversed(range(terms - 2)):
        total = total * x + coefficient(k)
    return total


def double(half: Array) -> Array:
    """`2 * half`, held at the largest float where rounding in an exponent could explain more."""
    top = largest(half) / 2
    slack = 1 + 4 * math.log(top) * epsilon(half)
    return 2 * jnp.where(jnp.abs(half) < top * slack, jnp.clip(half, -top, top), half)


@jax.custom_jvp
def divide(a: Array, b: Array) -> Array:
    """`a / b`, with a derivative that never forms `b²`, which overflows or underflows."""
    return a / b


@jax.custom_jvp
def times_reciprocal(a: Real, b: Array) -> Array:
    """`a / b` for an `a` that is itself a quotient; XLA would merge two divisors, and overflow."""
    return a * (1 / b)


define_partials(divide, lambda y, a, b: (1 / b, -times_reciprocal(y, b)))
define_partials(times_reciprocal, lambda y, a, b: (1 / b, -times_reciprocal(y, b)))


@jax.custom_jvp
def multiply_add(a: Array, b: Array, c: Real) -> Array:
    """`a * b + c` without rounding the product, for when the two all but cancel (Dekker, 1971)."""
    info = jnp.finfo(a.dtype)
    a1, b1 = (jax.lax.reduce_precision(v, info.nexp, (info.nmant - 1) // 2) for v in (a, b))
    a2, b2 = a - a1, b - b1
    return (a1 * b1 + c) + (a1 * b2 + a2 * b1) + a2 * b2


define_partials(multiply_add, lambda y, a, b, c: (b, a, 1.0))


def times_log(c: Array, log: Array) -> Array:
    """`c * log`, which is 0 and not NaN when `c` is 0 and the logarithm is infinite."""
    return c * jnp.where((c == 0) & jnp.isinf(log), 0, log)


@jax.custom_jvp
def scaled_exp(z: Array, times: Real, over: Real) -> Array:
    """`times * exp(z) / over`, right even where `exp(z)` alone overflows or underflows."""
    bound = round(math.log(largest(z)) / 2)
    head = jnp.clip(z, -bound, bound)
    rest = jnp.exp((z - head) / 2)
    most = times * jnp.exp(head) / over * rest
    return jnp.where(rest > 1, double(most * (rest / 2)), most * rest)


define_partials(
    scaled_exp, lambda y, z, times, over: (y, scaled_exp(z, 1.0, over), -y * (1 / over))
)


@jax.custom_jvp
def known_exp(log: Array, value: Array) -> Array:
    """`value`, which is `exp(log)`, with the derivatives of `log`, for when its own cancel."""
    return value


define_partials(known_exp, lambda y, log, value: (y, None))


@jax.custom_jvp
def expm1(x: Array) -> Array:
    """`exp(x) - 1`; XLA's is several ulp off, and its derivative can round to 0 by -20."""
    series = x * power_series(x, lambda k: 1 / math.factorial(k + 1), 0.5)
    return jnp.where(jnp.abs(x) < 0.5, series, jnp.exp(x) - 1)


define_partials(expm1, lambda y, x: (jnp.exp(x),))


def lost_in_sum(x: Array, total: Array) -> Array:
    """What rounding took from `total = 1 + x` below 2; added to `log(total)`, it gives `log1p`."""
    # The minimum also stops XLA from simplifying (1 + x) - 1 to x.
    return jnp.minimum(x, 1) - (jnp.minimum(total, 2) - 1)


@jax.custom_jvp
def log1p(x: Array) -> Array:
    """`log(1 + x)`; XLA's can be 100 ulp off near -0.41 in float64."""
    total = 1 + x
    return jnp.log(total) + lost_in_sum(x, total)


define_partials(log1p, lambda y, x: (1 / (1 + x),))


@jax.custom_jvp
def log1m_square(x: Array) -> Array:
    """`log(1 - x²)`, with all its digits near 0 and near ±1."""
    return jnp.where(jnp.abs(x) < 0.5, log1p(-x * x), jnp.log((1 - x) * (1 + x)))


define_partials(log1m_square, lambda y, x: (-2 * x / ((1 - x) * (1 + x)),))
