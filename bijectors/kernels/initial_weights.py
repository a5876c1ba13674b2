"""Random keys and weights for building a model, from one compiled program.

XLA compiles its generator again for each shape. So a block of words is drawn, and cut on the host.
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Shape, is_traced

_BLOCK = 2**16


def split_key(key: Array, count: int) -> list[Array]:
    """`count` new keys."""
    rows = jax.device_put(list(_words(key, count)))
    if key.dtype == np.uint32:
        return rows
    return [jax.random.wrap_key_data(row, impl=jax.random.key_impl(key)) for row in rows]


def symmetric_uniform(key: Array, shape: Shape, limit: float) -> Any:
    """Numbers that are uniform on `±limit`, in NumPy if the key is known."""
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(float))
    high, low = _words(key, math.prod(shape)).T[:2]
    bits = high ^ low if dtype.itemsize == 4 else high.astype(np.uint64) << np.uint64(32) | low
    digits = np.finfo(dtype).nmant
    fraction = (bits >> (8 * dtype.itemsize - digits)).astype(dtype) * dtype.type(2.0**-digits)
    return ((2 * fraction - 1) * dtype.type(limit)).reshape(shape)


def _words(key: Array, count: int) -> Any:
    """The data of `count` keys, one in each row."""
    words = jax.random.key_data(jax.random.split(key, max(count, _BLOCK)))
    return (words if is_traced(words) else np.asarray(words))[:count]
