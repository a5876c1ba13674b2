"""The scaled exponential linear unit, its inverse, and their log-slopes."""

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import divide, expm1, log1p, multiply_add, scaled_exp
from bijectors.math.rules import define_partials


def _split(x: Array) -> tuple[Array, Array]:
    """The negative and the positive part; unlike `minimum`, this gives 0 wholly to the right."""
    return jnp.where(x < 0, x, 0), jnp.where(x < 0, 0, x)


@jax.custom_jvp
def selu(x: Array, alpha: Array, scale: Array) -> Array:
    """`scale * x` from 0 up, and `scale * alpha * (exp(x) - 1)` below."""
    return jnp.where(x < 0, scale * alpha * expm1(_split(x)[0]), scale * x)


def _selu_partials(_: Array, x: Array, alpha: Array, scale: Array) -> tuple[Array, ...]:
    left, right = _split(x)
    slope = scaled_exp(left, jnp.where(x < 0, scale * alpha, scale), 1.0)
    return slope, scale * expm1(left), alpha * expm1(left) + right


define_partials(selu, _selu_partials)


def selu_and_log_slope(x: Array, alpha: Array, scale: Array) -> tuple[Array, Array]:
    """`selu` and the log of its derivative, finite even where the derivative underflows."""
    return selu(x, alpha, scale), jnp.log(scale) + jnp.where(x < 0, jnp.log(alpha) + x, 0)


def _slope_at_output(y: Array, alpha: Array, scale: Array) -> Array:
    """`selu`'s derivative where its value is `y`; below 0, that is the distance to the bound."""
    gap = multiply_add(scale, alpha, _split(y)[0])
    return jnp.where(y < 0, jnp.maximum(gap, 0), scale)


@jax.custom_jvp
def inverse_selu(y: Array, alpha: Array, scale: Array) -> tuple[Array, Array]:
    """The inverse of `selu`, and the log of its slope."""
    depth, slope = scale * alpha, _slope_at_output(y, alpha, scale)
    # Next to the bound, y / depth can round to -1.
    below = jnp.where(y < -depth / 2, jnp.log(slope / depth), log1p(_split(y)[0] / depth))
    return jnp.where(y < 0, below, y / scale), -jnp.log(slope)


def _inverse_partials(_: object, y: Array, alpha: Array, scale: Array) -> list[tuple[Array, ...]]:
    left, negative = _split(y)[0], y < 0
    slope = divide(1.0, _slope_at_output(y, alpha, scale))
    return [
        (slope, -left * (slope * (1 / alpha)), -y * (slope * (1 / scale))),
        (
            jnp.where(negative, -slope, 0),
            jnp.where(negative, -scale * slope, 0),
            -jnp.where(negative, alpha, 1) * slope,
        ),
    ]


define_partials(inverse_selu, _inverse_partials, spread=True)
