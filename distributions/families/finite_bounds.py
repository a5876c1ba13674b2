"""Densities that start as `x ^ (shape - 1)`, and so are finite at the bound for a shape of 1."""

import jax.numpy as jnp
from jax import Array


def with_limit_at(on_bound: Array, shape: Array, limit: Array, log_prob: Array) -> Array:
    """`log_prob`, and `limit` on the bound. The support stays open, as fitting moves the shape."""
    return jnp.where(on_bound & (shape == 1), limit, log_prob)
