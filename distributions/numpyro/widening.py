"""A handler that computes a model's log-density in float64, whatever its data is stored as."""

import copy
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger


class InFloat64(Messenger):
    """Widens each site's value and parameters. JAX takes `gammaln` of an int32 in float32."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            msg["fn"], msg["value"] = _widened(msg["fn"]), _widened(msg["value"])


def _widened(x: Any) -> Any:
    if isinstance(x, Distribution):  # As a pytree, a user's subclass may lose attributes.
        x = copy.copy(x)
        vars(x).update({name: _widened(value) for name, value in vars(x).items()})
    elif isinstance(x, Array | np.ndarray):
        for kind, wide in ((jnp.floating, np.float64), (jnp.signedinteger, np.int64)):
            x = x.astype(wide) if jnp.issubdtype(x.dtype, kind) else x
    return x
