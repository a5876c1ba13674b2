"""Hyperbolic functions of real float32 or float64 arrays, over the whole float range.

All the functions of `u` take the same exponential, and all those of `x` the same square root, so
that XLA computes each once however many of them a formula and its derivatives use.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import (
    LOG_2,
    Real,
    divide,
    double,
    in_units,
    largest,
    log1p,
    lost_in_sum,
    materialize,
    power_series,
    side,
    times_reciprocal,
    where_like,
)
from bijectors.math.rules import define_partials

# Beyond this, 1 + x² is x² in either dtype, and x² is yet to overflow.
HUGE = 2.0**30


def _exponentials(u: Array) -> tuple[Array, Array, Array]:
    """`(root, boost, decay)`, with `root² * boost = exp|u|` and `decay = exp(-|u|)`."""
    # The root alone would overflow just short of where cosh(u) / hypot(x) does.
    far = jnp.abs(u) > 1.5 * math.log(largest(u))
    root = jnp.exp(jnp.abs(u) / 2 - where_like(far, 4.0, 0.0, u))
    return root, where_like(far, math.exp(8.0), 1.0, u), (1 / root) ** 2


def _small_sinh(u: Array) -> Array:
    """`sinh|u|` up to 1. Beyond that the series would overflow, in a branch that is discarded."""
    u = jnp.minimum(jnp.abs(u), 1)
    return u * power_series(u * u, lambda k: 1 / math.factorial(2 * k + 1))


@jax.custom_jvp
def scaled_sinh(u: Array, times: Real, over: Real) -> Array:
    """`times * sinh(u) / over`, right even where `sinh(u)` alone overflows."""
    root, boost, decay = _exponentials(u)
    large = double((root / over) * (root * times * ((1 - decay**2) / 4)) * boost)
    small = times * _small_sinh(u) / over
    return materialize(side(u) * jnp.where(jnp.abs(u) < 1, small, large))


@jax.custom_jvp
def scaled_cosh(u: Array, times: Real, over: Real) -> Array:
    """`times * cosh(u) / over`, right even where `cosh(u)` alone overflows."""
    root, boost, decay = _exponentials(u)
    return double((root / over) * (root * times * ((1 + decay**2) / 4)) * boost)


define_partials(
    scaled_sinh,
    lambda y, u, a, b: (scaled_cosh(u, a, b), scaled_sinh(u, 1.0, b), -y * (1 / b)),
)
define_partials(
    scaled_cosh,
    lambda y, u, a, b: (scaled_sinh(u, a, b), scaled_cosh(u, 1.0, b), -y * (1 / b)),
)


def sinh(u: Array) -> Array:
    """`sinh(u)`; XLA's can be hundreds of ulp off."""
    return scaled_sinh(u, 1.0, 1.0)


@jax.custom_jvp
def tanh(u: Array) -> Array:
    """`tanh(u)`; XLA's is up to 7 ulp off, and its derivative `1 - tanh²` is 0 from about 8."""
    decay = _exponentials(u)[2]
    top = jnp.where(jnp.abs(u) < 1, 2 * _small_sinh(u) * decay, 1 - decay**2)
    return side(u) * top / (1 + decay**2)


@jax.custom_jvp
def sech_squared(u: Array) -> Array:
    """`1 / cosh²(u)`, the derivative of `tanh`."""
    q = jnp.exp(-2 * jnp.abs(u))
    return 4 * q / ((1 + q) * (1 + q))


define_partials(tanh, lambda y, u: (sech_squared(u),))
define_partials(sech_squared, lambda y, u: (-2 * y * tanh(u),))


@jax.custom_jvp
def log_cosh(u: Array) -> Array:
    """`log(cosh(u))`, which neither rounds to 0 near 0 nor overflows."""
    small, decay = jnp.abs(u) < 1, _exponentials(u)[2]
    excess = u * u * power_series(u * u, lambda k: 1 / math.factorial(2 * k + 2))
    return log1p(jnp.where(small, excess, decay**2)) + jnp.where(small, 0, jnp.abs(u) - LOG_2)


define_partials(log_cosh, lambda y, u: (tanh(u),))


def coth_excess(u: Array) -> Array:
    """`u coth(u) - 1`, without the cancellation near 0."""
    small = jnp.abs(u) < 1
    v = jnp.where(small, u, 0) ** 2
    top = v * power_series(v, lambda k: (2 * k + 2) / math.factorial(2 * k + 3))
    bottom = power_series(v, lambda k: 1 / math.factorial(2 * k + 1))
    return jnp.where(small, top, u - tanh(u)) / jnp.where(small, bottom, tanh(u))


def _root(x: Array) -> Array:
    return jnp.sqrt(1 + x * x)


@jax.custom_jvp
def hypot(x: Array, unit: Real) -> Array:
    """`sqrt(unit² + x²)`, which does not overflow with `x²`."""
    z = in_units(x, unit)
    return jnp.where(jnp.abs(z) > HUGE, jnp.abs(x), unit * _root(z))


define_partials(hypot, lambda r, x, unit: (divide(x, r), divide(unit, r)))


@jax.custom_jvp
def scaled_asinh(x: Array, unit: Real) -> Array:
    """`asinh(x / unit)` from one logarithm, right even where `x / unit` overflows."""
    z = in_units(x, unit)
    huge = jnp.abs(z) > HUGE
    excess = jnp.abs(z) + jnp.minimum(z * z, HUGE**2) / (1 + _root(z))
    total = jnp.where(huge, jnp.abs(x), 1 + excess)
    size = jnp.log(total) + jnp.where(huge, LOG_2 - jnp.log(unit), lost_in_sum(excess, total))
    return materialize(side(x) * size)


def _asinh_partials(_: Array, x: Array, unit: Real) -> tuple[Array, Array]:
    r = hypot(x, unit)
    return divide(1.0, r), -times_reciprocal(divide(x, r), unit)


define_partials(scaled_asinh, _asinh_partials)


def asinh(x: Array) -> Array:
    """`asinh(x)`; JAX's derivative can be 0 from 1.8e19."""
    return scaled_asinh(x, 1.0)


@jax.custom_jvp
def log_hypot(x: Array) -> Array:
    """`log(sqrt(1 + x²))`, which neither rounds to 0 near 0 nor overflows."""
    huge = jnp.abs(x) > HUGE
    return log1p(jnp.where(huge, jnp.abs(x) - 1, x * x)) * where_like(huge, 1.0, 0.5, x)


def _log_hypot_partials(_: Array, x: Array) -> tuple[Array]:
    reciprocal = divide(1.0, hypot(x, 1.0))
    return (x * reciprocal * reciprocal,)


define_partials(log_hypot, _log_hypot_partials)


@jax.custom_jvp
def atanh(x: Array) -> Array:
    """`atanh(x)`, with a derivative that keeps its digits near ±1."""
    return (log1p(x) - log1p(-x)) / 2


define_partials(atanh, lambda y, x: (1 / ((1 - x) * (1 + x)),))
