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
    rows = equal_batches(np.arange(len(values)), _AT_ONCE)
    try:
        with host_float64():
            batches = [jax.tree.map(lambda x, i=i: x[i].astype(float), events) for i in rows]
            precise = _in_float64(log_density, batches[0])
            found = np.concatenate([precise(batch) for batch in batches])[: len(values)]
    except (TypeError, ValueError, RuntimeError):  # It insists on float32, or on its device.
        return unknown
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(found - values, nan=0.0, posinf=0.0, neginf=0.0)


def _in_float64(log_density: Callable[[Any], Array], batch: Any) -> Callable[[Any], Array]:
    """The log-density of batches like this one, compiled.

    For a NumPy array that it has seen before, JAX keeps the float32 copy as the constant, although
    it traces the operations on it in float64. Such constants are widened.
    """
    # The lambda keeps JAX from answering with an earlier trace of the same function.
    traced = jax.make_jaxpr(jax.vmap(lambda event: log_density(event)))(batch)
    wide = set()
    for step in traced.jaxpr.eqns:
        outputs = step.outvars[:1] * len(step.invars)
        inner = step.params.get("jaxpr", step.params.get("call_jaxpr"))
        read_as = outputs if inner is None else getattr(inner, "jaxpr", inner).invars
        pairs = zip(step.invars, read_as, strict=False)
        wide |= {id(x) for x, like in pairs if like.aval.dtype == np.float64}
    constants = [
        np.asarray(value, float) if id(x) in wide and x.aval.dtype == np.float32 else value
        for x, value in zip(traced.jaxpr.constvars, traced.consts, strict=True)
    ]
    return quick_jit(lambda x: jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves(x))[0])
