"""Conditions that come as tables, whose columns are matched by name."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import as_float
from distributions.data.arrays import column_names, is_table
from distributions.data.wording import listing


def storable(names: Sequence[Any] | None) -> tuple[str, ...] | None:
    """The names, unless they are only a table's default numbers."""
    return tuple(names) if names and all(isinstance(name, str) for name in names) else None


def as_features(condition: Any, columns: tuple[str, ...] | None, features: int) -> Array:
    """A condition as an array with the features along its last axis, in the order of `columns`."""
    if isinstance(condition, Array | np.ndarray):
        return as_float(condition, "condition")
    names = column_names(condition)
    if names is None:
        one_column = features == 1 and is_table(condition)
        return as_float(np.asarray(condition)[:, None] if one_column else condition, "condition")
    if missing := [name for name in columns or () if name not in names]:
        raise ValueError(
            f"Conditional was fitted with {listing(columns or ())}, but the condition has no "
            f"{listing(missing)}. To go by position, pass an array."
        )
    parts = (as_float(condition[name], f"column {name!r}") for name in columns or names)
    return jnp.stack(jnp.broadcast_arrays(*parts), -1)
