"""Regions of highest density."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers
from bijectors.core.arguments import check_key

_DRAWS_AT_ONCE, _FEWEST_DRAWS = 2**11, 2**15
_DRAWS_BEYOND = 100  # The fewest on either side of a level.
_LEAST_MASS = 1e-5


def density_level(key: Array, model: Any, mass: Numbers, *, condition: Any = None) -> Array:
    """The log-density above which `mass` lies: `log_prob(x) >= level` is its smallest region.

    It is a quantile of the log-densities of 32,768 draws, or of enough more to put 100 beyond it.

    Args:
        key: A random key for the draws.
        model: A distribution or a `Structured`.
        mass: One probability or several, from 0.00001 to 0.99999. It is static under `jit`.
        condition: One condition or a batch of them, for a conditional model.

    Returns:
        The levels, with the axes of `mass` and then those of the batch.

    Examples:
        >>> from distributions import Normal
        >>> float(density_level(jax.random.key(0), Normal(), 0.95))  # At ±1.96.
        -2.8
    """
    check_key("density_level", key)
    if not hasattr(model, "sample_and_log_prob"):
        raise TypeError(f"density_level takes a distribution, got a {type(model).__name__}.")
    mass = np.asarray(mass, float)
    least = np.minimum(mass, 1 - mass).min(initial=0.5)
    if not least >= 0.999 * _LEAST_MASS:
        raise ValueError(f"density_level: mass must be from 0.00001 to 0.99999, got {mass}.")
    blocks = math.ceil(max(_FEWEST_DRAWS, _DRAWS_BEYOND / least) / _DRAWS_AT_ONCE)
    scores = [
        model.sample_and_log_prob(part, _DRAWS_AT_ONCE, condition=condition)[1]
        for part in jax.random.split(key, blocks)
    ]
    levels = jnp.quantile(jnp.concatenate(scores), 1 - mass.ravel(), axis=0)
    return levels.reshape(mass.shape + levels.shape[1:])
