"""Tail functions of a symmetric distribution, from their left halves.

The left half holds the small numbers, so nothing is ever computed as `1 - almost one`.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import log1p

Function = Callable[[Array], Array]


def fold_left(z: Array) -> Array:
    """`-|z|`, with a slope at 0 that keeps the derivatives of a smooth even function right."""
    return jnp.where(z > 0, -z, z)


def reflected_cdf(left_cdf: Function, z: Array) -> Array:
    """`F(z)`."""
    tail = left_cdf(fold_left(z))
    return jnp.where(z > 0, 1 - tail, tail)


def reflected_log_cdf(left_cdf: Function, left_log_cdf: Function, z: Array) -> Array:
    """`log F(z)`."""
    left = fold_left(z)
    return jnp.where(z > 0, log1p(-left_cdf(left)), left_log_cdf(left))


def reflected_quantile(left_quantile: Function, p: Array) -> Array:
    """`F⁻¹(p)`."""
    left = left_quantile(jnp.where(p > 0.5, 1 - p, p))
    return jnp.where(p > 0.5, -left, left)
