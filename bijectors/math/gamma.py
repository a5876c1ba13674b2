"""Gamma and beta densities that keep their digits at any shape.

`lgamma(a)` and `a log x` cancel at large `a`. Here the terms that would cancel are never formed,
as in Loader (2000), "Fast and accurate computation of binomial probabilities".
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.math.elementary import expm1, log1p, power_series
from bijectors.math.gaussian import HALF_LOG_TWO_PI
from bijectors.math.roots import value_and_slope
from bijectors.math.rules import define_partials

# Stirling's series for lgamma, in odd powers of 1 / a.
_STIRLING = np.array(
    [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400]
)


@jax.custom_jvp
def exp_excess(t: Array) -> Array:
    """`exp(t) - 1 - t`, with all its digits near 0."""
    series = t * t * power_series(t, lambda k: 1 / math.factorial(k + 2))
    return jnp.where(jnp.abs(t) < 1, series, jnp.exp(t) - 1 - t)


define_partials(exp_excess, lambda y, t: (expm1(t),))


def refined(rough: Array, exact: Array) -> Array:
    """The value of `exact`, with the derivatives of `rough`, a finite formula for the same."""
    return jax.lax.stop_gradient(exact) + (rough - jax.lax.stop_gradient(rough))


def log_ratio(excess: Array, base: Array, log_top: Array) -> Array:
    """`log(top / base)`, given `excess = top - base` and `log(top)`; `top` may be out of range."""
    rough = log_top - jnp.log(base)
    change = jax.lax.stop_gradient(excess / base)
    ordinary = (change > -0.9) & (change < 1e30)
    return refined(rough, jnp.where(ordinary, log1p(jnp.where(ordinary, change, 0)), rough))


def _stirling_terms(like: Array) -> tuple[int, np.ndarray, np.ndarray]:
    """An `n` from which `n` terms of the series suffice, `arange(n)` and their coefficients."""
    n = 4 if like.dtype.itemsize < 8 else 8
    return n, np.arange(n, dtype=like.dtype), _STIRLING[:n].astype(like.dtype)


def log_peak(a: Array) -> Array:
    """`a log a - a - lgamma(a)`, which is near `log(a / 2π) / 2` for large `a`."""
    n, k, coefficients = _stirling_terms(a)
    shifted = a[..., None] + k
    series = coefficients * jnp.exp(-(2 * k + 1) * jnp.log(a[..., None] + n))
    # Below 1 the derivative of log1p(1 / a) would pass through 1 / a², which overflows.
    small = jnp.log1p(shifted) - jnp.log(shifted)
    step = jnp.where(shifted < 1, small, jnp.log1p(1 / jnp.where(shifted < 1, 1, shifted)))
    # The steps sum to under 1e-17 beyond this, and their rounding would swamp the derivative.
    steps = jnp.where(a[..., None] < 1e9, (shifted + 0.5) * step - 1, 0)
    return 0.5 * jnp.log(a) - HALF_LOG_TWO_PI - (series + steps).sum(-1)


def digamma_gap(a: Array) -> Array:
    """`log a - ψ(a)`, which is near `1 / 2a` for large `a`."""
    return value_and_slope(log_peak, a)[1]


def log_rising(b: Array, a: Array, x: Array | float) -> Array:
    """`lgamma(b + a) - lgamma(b) + a log x`, with all its digits as `a` goes to 0."""
    n, k, coefficients = _stirling_terms(a)
    growth = jnp.log1p(a / (b + n))
    powers = jnp.exp(-(2 * k + 1) * jnp.log(b[..., None] + n))
    series = coefficients * powers * jnp.expm1(-(2 * k + 1) * growth[..., None])
    steps = jnp.log1p(a[..., None] / (b[..., None] + k))
    return a * (jnp.log(x * (b + n)) - 1) + (b + n + a - 0.5) * growth + (series - steps).sum(-1)


def log_factorial(t: Array) -> Array:
    """`lgamma(1 + t)`, with all its digits near 0."""
    return log_rising(jnp.ones_like(t), t, 1.0)


def log_density(a: Array, excess: Array, log_z: Array) -> Array:
    """`log(z^(a - 1) exp(-z) / Γ(a))`, given `excess = z - a` and `log z`."""
    t = log_ratio(excess, a, log_z)
    near = jnp.abs(t) < 1
    drop = jnp.where(near, a * exp_excess(jnp.where(near, t, 0)) + t, excess - (a - 1) * t)
    return log_peak(a) - jnp.log(a) - drop


def entropy(a: Array) -> Array:
    """The entropy of the gamma distribution of rate 1."""
    peak, gap = value_and_slope(log_peak, a)
    return jnp.log(a) - peak + (a - 1) * gap


def beta_log_density(a: Array, b: Array, x: Array) -> Array:
    """`log(x^(a - 1) (1 - x)^(b - 1) / B(a, b))`, as two gamma densities over that of their sum."""
    excess, log_total = b * x - a * (1 - x), jnp.log(a + b)
    first = log_density(a, excess, log_total + jnp.log(x))
    second = log_density(b, -excess, log_total + log1p(-x))
    return first + second - log_peak(a + b) + 2 * log_total
