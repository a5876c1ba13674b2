"""The logistic function and its relatives, with all their digits in both tails."""

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import LOG_2, Real, divide, expm1, log1p, scaled_exp
from bijectors.math.hyperbolic import tanh
from bijectors.math.rules import define_partials


@jax.custom_jvp
def sigmoid(x: Array) -> Array:
    """`1 / (1 + exp(-x))`; the usual derivative, `y (1 - y)`, rounds to 0 for large `x`."""
    q = jnp.exp(-jnp.abs(x))
    return jnp.where(x < 0, q, 1) / (1 + q)


@jax.custom_jvp
def _bell(x: Array, height: Real) -> Array:
    """`height * sigmoid(x) * sigmoid(-x)`."""
    return scaled_exp(-jnp.abs(x), height, (1 + jnp.exp(-jnp.abs(x))) ** 2)


define_partials(sigmoid, lambda y, x: (_bell(x, 1.0),))
define_partials(_bell, lambda y, x, height: (-y * tanh(x / 2), _bell(x, 1.0)))


@jax.custom_jvp
def log_sigmoid_slope(x: Array) -> Array:
    """`log(sigmoid(x) sigmoid(-x))`; the two terms' derivatives would cancel near 0."""
    return -jnp.abs(x) - 2 * log1p(jnp.exp(-jnp.abs(x)))


define_partials(log_sigmoid_slope, lambda y, x: (-tanh(x / 2),))


@jax.custom_jvp
def sigmoid_between(x: Array, low: Array, high: Array) -> Array:
    """`low + (high - low) sigmoid(x)`, measured from the nearer bound so it never passes it."""
    gap = scaled_exp(-jnp.abs(x), high - low, 1 + jnp.exp(-jnp.abs(x)))
    return jnp.where(x < 0, low + gap, high - gap)


define_partials(
    sigmoid_between, lambda y, x, low, high: (_bell(x, high - low), sigmoid(-x), sigmoid(x))
)


@jax.custom_jvp
def logit_between(y: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The inverse of `sigmoid_between`, and the log of its slope."""
    below, above = y - low, high - y
    difference = jnp.log(below) - jnp.log(above)
    # The difference cancels in the middle of a wide interval; the ratio underflows at its ends.
    x = jnp.where(jnp.abs(difference) < 50, jnp.log(below / above), difference)
    return x, jnp.log(high - low) - jnp.log(below) - jnp.log(above)


@jax.custom_jvp
def _pull(y: Array, near: Array, far: Array) -> Array:
    """`1 / (y - near) - 1 / (far - near)`, without the cancellation as `y` nears `far`."""
    return (far - y) / (far - near) * (1 / (y - near))


def _pull_partials(_: Array, y: Array, near: Array, far: Array) -> tuple[Array, ...]:
    a, k = 1 / (y - near), 1 / (far - near)
    return -a * a, _pull(y, near, far) * (a + k), k * k


def _logit_partials(_: object, y: Array, low: Array, high: Array) -> list[tuple[Array, ...]]:
    a, b = divide(1.0, y - low), divide(1.0, high - y)
    return [(a + b, -a, -b), (b - a, _pull(y, low, high), _pull(y, high, low))]


define_partials(_pull, _pull_partials)
define_partials(logit_between, _logit_partials, spread=True)


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """`log(1 + exp(x))`, which does not overflow."""
    return jnp.maximum(x, 0) + log1p(jnp.exp(-jnp.abs(x)))


define_partials(softplus, lambda y, x: (sigmoid(x),))


@jax.custom_jvp
def log1mexp(x: Array) -> Array:
    """`log(1 - exp(x))` for `x <= 0`, with all its digits at both ends (Mächler, 2012)."""
    return jnp.where(x > -LOG_2, jnp.log(-expm1(x)), log1p(-jnp.exp(x)))


define_partials(log1mexp, lambda y, x: (divide(jnp.exp(x), expm1(x)),))
