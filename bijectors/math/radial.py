"""Hyperbolic functions of a squared length `s = r²`, smooth to every order at 0.

`r = sqrt(s)` has an infinite derivative at 0, and `sinh(r) / r` is 0 / 0 there. As functions
of `s` they are analytic, so nothing here takes a root near 0.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

# Below this the power series is used; above it the closed forms no longer cancel.
_SERIES_LIMIT = 9.0


def _series(order: int, s: Array, first_term: int = 0) -> Array:
    """Sum `(s / 2)**j / (j! (2 order + 2 j + 1)!!)` over `j >= first_term`."""
    total = jnp.zeros_like(s)
    for j in reversed(range(first_term, 16 if s.dtype == jnp.float64 else 10)):
        double_factorial = math.prod(range(2 * order + 2 * j + 1, 0, -2))
        total = total * s + 1 / (2**j * math.factorial(j) * double_factorial)
    return total * s**first_term


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _bessel(order: int, s: Array) -> Array:
    """`i_order(r) / r**order`, for the modified spherical Bessel function `i`.

    Order -1 is `cosh(r)`, order 0 is `sinh(r) / r`, and each is twice the derivative of the one
    before, so one rule gives derivatives of every order.
    """
    near = jnp.abs(s) < _SERIES_LIMIT
    far = jnp.where(near, _SERIES_LIMIT, s)
    r = jnp.sqrt(far)
    root = jnp.exp(r / 2)
    growing = (0.5 * root) * root
    orders = [growing + 0.25 / growing, (growing - 0.25 / growing) / r]
    for k in range(order):
        orders.append((orders[-2] - (2 * k + 1) * orders[-1]) / far)
    return jnp.where(near, _series(order, s), orders[order + 1])


@_bessel.defjvp
def _bessel_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (s,), (ds,) = primals, tangents
    return _bessel(order, s), 0.5 * _bessel(order + 1, s) * ds


def cosh_of_root(s: Array) -> Array:
    """`cosh(r)` at `r = sqrt(s)`."""
    return _bessel(-1, s)


def sinhc_of_root(s: Array) -> Array:
    """`sinh(r) / r` at `r = sqrt(s)`."""
    return _bessel(0, s)


def log_sinhc_of_root(s: Array) -> Array:
    """`log(sinh(r) / r)` at `r = sqrt(s)`, finite where `sinh(r)` overflows."""
    near = s < _SERIES_LIMIT
    r = jnp.sqrt(jnp.where(near, _SERIES_LIMIT, s))
    excess = jnp.where(near, _series(0, jnp.where(near, s, 0.0), first_term=1), -jnp.exp(-2 * r))
    return jnp.log1p(excess) + jnp.where(near, 0.0, r - jnp.log(2 * r))


@jax.custom_jvp
def squared_acosh1p(q: Array) -> Array:
    """`acosh(1 + q)²` for `q >= 0`. Forming `1 + q` would round a tiny `q` away."""
    # The same number as acosh(1 + q), with no intermediate above q.
    return (2 * jnp.log1p(jnp.sqrt(q / 2) + (q / 2) / (1 + jnp.sqrt(1 + q / 2)))) ** 2


@squared_acosh1p.defjvp
def _squared_acosh1p_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (q,), (dq,) = primals, tangents
    s = squared_acosh1p(q)
    return s, 2 * jnp.exp(-log_sinhc_of_root(s)) * dq
