"""What float32 does to a log-density, found by computing it again in float64.

A likelihood of large counts is a small difference of large terms. Its rounding hardly moves the
draws, but it is much the same at all of them, and so goes straight into the evidence.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from distributions.numerics.compiling import quick_jit
from distributions.numerics.pulling import host_float64
from distributions.stats.rows import equal_batches

_AT_ONCE = 128


def rounding_errors(log_density: Callable[[Any], Array], events: Any, values: Any) -> np.ndarray:
    """How far the float64 log-density lies above `values` at each event; 0 if that is unknown."""
    events, unknown = jax.device_get(events), np.zeros(len(values))
    if all(x.dtype == np.float64 for x in jax.tree.leaves(events)):
        return unknown
    # The lambda keeps JAX from answering with an earlier trace of the same function.
    precise = quick_jit(jax.vmap(lambda event: log_density(event)))
    rows = equal_batches(np.arange(len(values)), _AT_ONCE)
    try:
        with host_float64():
            batches = (jax.tree.map(lambda x, i=i: x[i].astype(float), events) for i in rows)
            found = np.concatenate([precise(batch) for batch in batches])[: len(values)]
    except (TypeError, ValueError, RuntimeError):  # It insists on float32, or on its device.
        return unknown
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(found - values, nan=0.0, posinf=0.0, neginf=0.0)
