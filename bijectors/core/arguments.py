"""Checks on the arguments that many functions share: counts and random keys."""

import numbers
from typing import Any

import jax
import numpy as np


def check_size(owner: str, name: str, value: Any) -> None:
    """Raise unless `value` is a positive integer."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{owner}: {name} must be a positive integer, got {value!r}.")


def check_key(owner: str, key: Any) -> None:
    """Raise if `key` is a seed, or another argument in the key's place."""
    if not isinstance(key, jax.Array | np.ndarray) or not (
        key.dtype == np.uint32 or jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    ):
        raise TypeError(
            f"{owner} takes a random key such as jax.random.key(0) first, got {type(key).__name__}."
        )
