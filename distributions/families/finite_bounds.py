"""Densities that start from a bound as `x ^ (shape - 1)`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import epsilon, log1p


def with_limit_at(on_bound: Array, shape: Array, limit: Array, log_prob: Array) -> Array:
    """`log_prob`, and `limit` on the bound. The support stays open, as fitting moves the shape."""
    return jnp.where(on_bound & (shape == 1), limit, log_prob)


def scored_near_zero(
    search: Callable[[Array], tuple[Array, Array]],
    p: Array,
    upper: Any,
    shape: Array,
    log_factor: Array,
) -> tuple[Array, Array]:
    """`search(p)`, a quantile and its log-density, also where the point underflows.

    Next to 0, the mass below `x` is `x ^ shape / exp(log_factor)` to within a share of `x`.
    """
    log_p = jnp.where(upper, log1p(-p), jnp.log(p))
    log_x = (log_p + log_factor) / shape
    near = log_x < jnp.log(jnp.finfo(p.dtype).tiny / epsilon(p))
    easy = jnp.where(upper, epsilon(p), 1 - epsilon(p))
    x, log_prob = search(jnp.where(near, easy, p))
    x = jnp.where(near, jnp.exp(jnp.where(near, log_x, 0)), x)
    return x, jnp.where(near, log_p + jnp.log(shape) - log_x, log_prob)
