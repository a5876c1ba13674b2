"""`jax.random.split` and `uniform` on the host, bit for bit, so that building compiles nothing.

XLA takes up to a second to compile the generator for each new shape. Traced keys, and generators
other than JAX's default, go to `jax.random`.
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Shape, is_traced

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def split_key(key: Array, count: int) -> list[Array]:
    """The keys of `jax.random.split(key, count)`."""
    words = _host_words(key)
    if words is None:
        return list(jax.random.split(key, count))
    rows = [jax.device_put(row) for row in np.stack(_threefry(words, count), -1)]
    return rows if key.dtype == np.uint32 else [jax.random.wrap_key_data(row) for row in rows]


def symmetric_uniform(key: Array, shape: Shape, limit: float) -> Any:
    """`jax.random.uniform(key, shape, float, -limit, limit)`, in NumPy if the key is known."""
    words, dtype = _host_words(key), np.dtype(jax.dtypes.canonicalize_dtype(float))
    if words is None:
        return jax.random.uniform(key, shape, dtype, -limit, limit)
    high, low = _threefry(words, math.prod(shape))
    bits = high ^ low if dtype.itemsize == 4 else high.astype(np.uint64) << np.uint64(32) | low
    digits = np.finfo(dtype).nmant
    fraction = (bits >> (8 * dtype.itemsize - digits)).astype(dtype) * dtype.type(2.0**-digits)
    # One rounding, as in XLA's fused multiply-add.
    return ((2 * fraction - 1) * dtype.type(limit)).reshape(shape)


def two_words(key: Array, *, fold: bool) -> np.ndarray:
    """`jax.random.bits(key, (2,))` in NumPy, after `fold_in(key, 0)` if `fold`."""
    words = _host_words(key)
    if words is None:
        key = jax.random.fold_in(key, 0) if fold else key
        return np.asarray(jax.random.bits(key, (2,), np.uint32))
    return np.bitwise_xor(*_threefry(np.concatenate(_threefry(words, 1)) if fold else words, 2))


def _host_words(key: Array) -> np.ndarray | None:
    """The two words of one known key of the default generator."""
    settings: Any = jax.config
    if not settings.jax_threefry_partitionable or settings.jax_default_prng_impl != "threefry2x32":
        return None
    if not isinstance(key, Array) or str(jax.random.key_impl(key)) != "threefry2x32":
        return None
    words = jax.random.key_data(key)
    return None if is_traced(words) or words.shape != (2,) else np.asarray(words)


def _threefry(key: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011) of the counters 0 to `count - 1`."""
    schedule = [key[:1], key[1:], key[:1] ^ key[1:] ^ np.uint32(0x1BD11BDA)]
    a = np.zeros(count, np.uint32) + schedule[0]
    b = np.arange(count, dtype=np.uint32) + schedule[1]
    for block in range(1, 6):
        for shift in _ROTATIONS[(block - 1) % 2]:
            a += b
            b = (b << shift | b >> (32 - shift)) ^ a
        a += schedule[block % 3]
        b += schedule[(block + 1) % 3] + np.uint32(block)
    return a, b
