"""How a network's outputs move an affine map and the sizes of a spline, and how far."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# How far a network may move an unconstrained parameter.
LOCATION_LIMIT = 30.0
DEFAULT_LIMIT = 4.0
_SPLINE_FACTOR = 32.0  # The most that a width, a height or a slope is multiplied or divided by.


def soft_clip(x: Array, limit: float) -> Array:
    """Close to `x` near 0, and never beyond `limit`."""
    return limit * jnp.tanh(x * (1 / limit))


@functools.partial(jax.checkpoint, static_argnums=4, prevent_cse=False)
def modulated_affine(
    shift: Array, scale: Array, outputs: Array, x: Array, inverse: bool
) -> tuple[Array, Array]:
    """`shift + outputs[0] + scale * exp(outputs[1]) * x` or its inverse, and the log-det.

    The outputs are bounded first. Unlike the plain map, it takes no logarithm of an exponential.
    """
    step, log_factor = (part.squeeze(0) for part in jnp.split(outputs, 2))
    shift = shift + soft_clip(step, LOCATION_LIMIT)
    log_factor = soft_clip(log_factor, DEFAULT_LIMIT)
    log_det = jnp.log(jnp.abs(scale)) + log_factor
    if inverse:
        return (x - shift) * jnp.exp(-log_factor) * (1 / scale), -log_det
    return shift + x * jnp.exp(log_factor) * scale, log_det


@jax.custom_jvp
def rescale(sizes: Array, outputs: Array) -> Array:
    """`sizes` times a factor that follows `exp(outputs)` near 0 and levels off on both sides.

    With `g = s + s² / 2` for `s = |outputs|`, the factor or its reciprocal is
    `(1 + g) / (1 + g / 32)`, which is cheaper than an exponential.
    """
    s = jnp.minimum(jnp.abs(outputs), 1e6)
    g = s + s * s / 2
    more, less = 1 + g, 1 + g * (1 / _SPLINE_FACTOR)
    return sizes * jnp.where(outputs < 0, less, more) / jnp.where(outputs < 0, more, less)


# The derivative follows from the result, so a backward pass stores nothing else.
@functools.partial(jax.checkpoint, prevent_cse=False)
def _rescale_tangent(sizes: Array, result: Array, d_sizes: Array, d_outputs: Array) -> Array:
    least, factor = 1 / _SPLINE_FACTOR, result * (1 / sizes)
    gone = jnp.where(factor < 1, 1 - factor, factor - 1)
    left = jnp.maximum(jnp.where(factor < 1, factor - least, 1 - factor * least), 1e-12)
    rate = left * jnp.sqrt(left * (left + 2 * gone)) / (factor * (1 - least))
    return result * (d_sizes / sizes + rate * d_outputs)


@rescale.defjvp
def _rescale_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = rescale(*primals)
    return result, _rescale_tangent(primals[0], result, *tangents)
