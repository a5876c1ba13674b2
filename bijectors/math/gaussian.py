"""The standard normal's distribution function and quantile, with derivatives in the far tails."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special

from bijectors.math.rules import define_partials

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def _on_any_mesh(function: Callable[[Array], Array], x: Array) -> Array:
    """An elementwise `function` of JAX's that refuses an array split along explicit mesh axes."""
    if any((sharding := jax.typeof(x).sharding).spec):
        function = jax.sharding.auto_axes(function, out_sharding=sharding)
    return function(x)


@jax.custom_jvp
def log_density(x: Array) -> Array:
    """`log φ(x)`; the product rule would pass through `2 x`, which can overflow."""
    return -0.5 * x * x - HALF_LOG_TWO_PI


define_partials(log_density, lambda y, x: (-x,))


@jax.custom_jvp
def cdf(x: Array) -> Array:
    """`Φ(x)`."""
    return special.erfc(-math.sqrt(0.5) * x) / 2


define_partials(cdf, lambda y, x: (jnp.exp(log_density(x)),))


@jax.custom_jvp
def quantile(p: Array) -> Array:
    """The inverse of `Φ`."""
    return _on_any_mesh(special.ndtri, p)


@jax.custom_jvp
def _quantile_slope(p: Array) -> Array:
    """`1 / φ(x)` as Mills' ratio over the tail's mass; `exp(x² / 2)` would magnify `x`'s error."""
    scaled_tail = _on_any_mesh(special.erfcx, math.sqrt(0.5) * jnp.abs(quantile(p)))
    return math.sqrt(math.pi / 2) * scaled_tail / jnp.minimum(p, 1 - p)


define_partials(quantile, lambda x, p: (_quantile_slope(p),))
define_partials(_quantile_slope, lambda slope, p: (quantile(p) * slope * slope,))
