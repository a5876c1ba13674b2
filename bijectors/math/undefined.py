"""NaN as a result, made only where it is meant."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def nan_where(undefined: Any, x: Any) -> Array:
    """`x`, with NaN where `undefined`. A NaN constant would trip `jax_debug_nans` on every call."""
    x = jnp.asarray(x)
    poison = jnp.where(undefined, x.dtype.type(jnp.inf), x.dtype.type(0))
    return jnp.where(undefined, 0, x) - (poison - poison)  # Sharded as the mask is.
