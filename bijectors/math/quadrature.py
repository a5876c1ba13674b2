"""Integrals with fixed nodes. Unlike adaptive rules they have no loop, and any derivative."""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.math.elementary import epsilon


@functools.cache
def gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights on [0, 1] that are exact for polynomials of degree `2 count - 1`."""
    # NumPy's outer weights are hundreds of ulp off, so polish its nodes in extended precision.
    x = np.polynomial.legendre.leggauss(count)[0].astype(np.longdouble)
    polynomial = np.polynomial.Legendre(np.eye(count + 1, dtype=np.longdouble)[-1])
    slope = polynomial.deriv()
    x -= polynomial(x) / slope(x)
    return ((x + 1) / 2).astype(float), (1 / ((1 - x * x) * slope(x) ** 2)).astype(float)


def negligible_drop(like: Array) -> float:
    """How far a log-integrand must fall for the rest to be lost in this dtype's rounding."""
    return 3 - math.log(epsilon(like))


def decay_rule(like: Array) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [0, 1] for a smooth integrand whose log falls by one or two `negligible_drop`s."""
    nodes, weights = gauss_legendre(20 if like.dtype.itemsize < 8 else 44)
    return nodes.astype(like.dtype), weights.astype(like.dtype)


def log_decay_integral(drop: Callable[[Array], Array], end: Array) -> Array:
    """`log |∫ exp(-drop(t)) dt|` from 0 to `end`. The `t` of `drop` has one more, last, axis."""
    nodes, weights = decay_rule(end)
    mean = (weights * jnp.exp(-drop(end[..., None] * nodes))).sum(-1)
    return jnp.log(jnp.abs(end)) + jnp.log(mean)
