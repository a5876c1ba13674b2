"""The scaled exponential linear unit, its inverse, and their log-slopes."""

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import Real, divide, expm1, log1p, scaled_exp
from bijectors.math.rules import define_partials


def _split(x: Array) -> tuple[Array, Array]:
    """The negative and the positive part; unlike `minimum`, this gives 0 wholly to the right."""
    return jnp.where(x < 0, x, 0), jnp.where(x < 0, 0, x)


@jax.custom_jvp
def selu(x: Array, alpha: Array, scale: Real) -> Array:
    """`scale * x` from 0 up, and `scale * alpha * (exp(x) - 1)` below."""
    return jnp.where(x < 0, scale * alpha * expm1(_split(x)[0]), scale * x)


def _selu_partials(_: Array, x: Array, alpha: Array, scale: Real) -> tuple[Array, ...]:
    left, right = _split(x)
    slope = scaled_exp(left, jnp.where(x < 0, scale * alpha, scale), 1.0)
    return slope, scale * expm1(left), alpha * expm1(left) + right


define_partials(selu, _selu_partials)


def selu_log_slope(x: Array, alpha: Array, scale: Real) -> Array:
    """The log of `selu`'s derivative, finite even where the derivative underflows."""
    return jnp.log(scale) + jnp.where(x < 0, jnp.log(alpha) + x, 0)


@jax.custom_jvp
def inverse_selu(y: Array, alpha: Array, scale: Real) -> tuple[Array, Array]:
    """The inverse of `selu`, and the log of its slope."""
    left, depth = _split(y)[0], scale * alpha
    # Next to the bound, left / depth can round to -1, while depth + left is exact.
    below = jnp.where(left < -depth / 2, jnp.log((depth + left) / depth), log1p(left / depth))
    x = jnp.where(y < 0, below, y / scale)
    return x, -jnp.log(jnp.where(y < 0, depth + left, scale))


def _inverse_partials(_: object, y: Array, alpha: Array, scale: Real) -> list[tuple[Array, ...]]:
    left, negative = _split(y)[0], y < 0
    slope = divide(1.0, jnp.where(negative, scale * alpha + left, scale))
    return [
        (slope, -left * (slope * (1 / alpha)), -y * (slope * (1 / scale))),
        (
            jnp.where(negative, -slope, 0),
            jnp.where(negative, -scale * slope, 0),
            -jnp.where(negative, alpha, 1) * slope,
        ),
    ]


define_partials(inverse_selu, _inverse_partials)
