"""Angles in radians, kept in [-π, π)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.math.rules import define_partials

TURN = 2 * math.pi


@jax.custom_jvp
def within_turn(x: Array) -> Array:
    """`x`, put back if rounding took it out of [-π, π). In float32, π itself rounds upwards."""
    pi = x.dtype.type(math.pi)
    below = np.nextafter(pi, x.dtype.type(0))
    return jnp.clip(x, -below if float(pi) > math.pi else -pi, below)


@jax.custom_jvp
def wrap(x: Array) -> Array:
    """The angle in [-π, π) that is a whole number of turns from `x`."""
    inside = (x >= -math.pi) & (x < math.pi)
    return within_turn(jnp.where(inside, x, jnp.remainder(x + math.pi, TURN) - math.pi))


define_partials(within_turn, lambda y, x: (1.0,))
define_partials(wrap, lambda y, x: (1.0,))
