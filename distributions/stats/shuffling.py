"""Shuffled minibatches that depend on the step alone, in constant memory."""

from typing import Any

import numpy as np


def permuted(positions: np.ndarray, size: int, seed: Any) -> np.ndarray:
    """Entries of a pseudo-random permutation of `range(size)`, which is never built.

    A Feistel network permutes the next power of four, and is applied again to whatever lands out
    of range (Black and Rogaway, 2002). `seed` is an integer, or one for each position.
    """
    half = np.uint64(max(2, ((size - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << half) - np.uint64(1)
    values = positions.astype(np.uint64).ravel()
    key = _mixed(np.atleast_1d(seed).astype(np.uint64))
    keys = np.stack(
        [np.broadcast_to(key := _mixed(key), positions.shape).ravel() for _ in range(4)]
    )
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys[:, pending]:
            left, right = right, left ^ (_mixed(right ^ key) & mask)
        values[pending] = (left << half) | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64).reshape(positions.shape)


def _mixed(x: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash (Steele, Lea and Flood, 2014)."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def batch_indices(seed: int, size: int, batch_size: int, step: int, count: int) -> np.ndarray:
    """The rows of `count` batches from `step` on. Each epoch visits every row once."""
    positions = np.arange(step * batch_size, (step + count) * batch_size, dtype=np.int64)
    epochs, offsets = np.divmod(positions.reshape(count, batch_size), size)
    return permuted(offsets, size, epochs.astype(np.uint64) + np.uint64(seed))
