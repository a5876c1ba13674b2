"""Draws from a model and their log-densities, in float64 on the host."""

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Shape, last_axes
from distributions.distribution import Distribution
from distributions.numerics.compiling import quick_jit

DRAWS = 1024


def total(log_prob: Array) -> Array:
    """One log-density for each draw, from one for each of its independent parts."""
    return log_prob.sum(last_axes(log_prob.ndim - 1))


def draw(inner: Distribution, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`DRAWS` flattened draws and their log-densities."""
    z, log_prob = _draw(inner, rng.integers(2**32, size=2, dtype=np.uint32))
    return np.asarray(z, np.float64), np.asarray(log_prob, np.float64)


def log_prob_at(inner: Distribution, z: np.ndarray, shape: Shape) -> np.ndarray:
    """The log-densities of flattened points, each of which has this shape."""
    return np.asarray(_log_prob(inner, z.reshape(len(z), *shape).astype(inner.dtype)), np.float64)


@quick_jit
def _draw(inner: Distribution, seed: Array) -> tuple[Array, Array]:
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    z, log_prob = inner.sample_and_log_prob(key, DRAWS)
    return z.reshape(DRAWS, -1), total(log_prob)


@quick_jit
def _log_prob(inner: Distribution, z: Array) -> Array:
    return total(inner.log_prob(z))
