"""The dtype and shape conventions that every object shares."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

Shape: TypeAlias = tuple[int, ...]
Numbers: TypeAlias = ArrayLike | Sequence[Any]
T = TypeVar("T")


def is_traced(*trees: Any) -> bool:
    """Whether any leaf's value is unknown because JAX is tracing it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*values: Any) -> Any:
    """NumPy unless a value is a JAX array, so that host values stay concrete under `jit`."""
    return jnp if any(isinstance(value, Array) for value in values) else np


def select(choice: Any, if_true: Any, if_false: Any) -> Any:
    """`where`, decided at once if `choice` is one known boolean."""
    if isinstance(choice, bool | np.bool_):
        return if_true if choice else if_false
    return namespace(choice, if_true, if_false).where(choice, if_true, if_false)


def as_real(value: Any, name: str = "the input") -> Any:
    """`value` as a float array, left on the host with all its digits if it was there."""
    if isinstance(value, np.ma.MaskedArray):
        return as_real(value.data, name) + np.where(value.mask, np.float32(np.nan), np.float32(0))
    if not isinstance(value, Array):
        traced = isinstance(value, list | tuple) and is_traced(value)
        value = jnp.asarray(value) if traced else np.asarray(value)
    if jnp.issubdtype(value.dtype, jnp.floating):
        return value
    if jnp.issubdtype(value.dtype, jnp.integer) or value.dtype == bool:
        return value.astype(float)
    raise TypeError(f"{name} must hold real numbers, got dtype {value.dtype}.")


def as_float(value: Any, name: str = "the input") -> Array:
    """`value` as a JAX float array. Integers become the default float."""
    if type(value) in (int, float):
        return jnp.asarray(float(value))  # Weakly typed, so it never widens other arrays.
    return jnp.asarray(as_real(value, name))


def stored_float(value: Any) -> Array:
    """`as_float` for a known value that an object keeps: a copy, for which nothing is compiled."""
    if isinstance(value, Array):
        return as_float(value)
    if type(value) in (int, float):
        return jax.device_put(float(value))
    value = as_real(value)
    return jax.device_put(np.array(value, jax.dtypes.canonicalize_dtype(value.dtype)))


def compute_dtype(dtype: DTypeLike) -> np.dtype:
    """The dtype to calculate in: half precision is widened to float32."""
    return jnp.promote_types(dtype, jnp.float32)


def cast(tree: T, dtype: DTypeLike) -> T:
    """Every leaf of `tree` in `dtype`."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)


def with_rank(x: Any, ndim: int) -> Any:
    """`x` with leading axes of length 1 up to `ndim`, so that no rank is promoted silently."""
    return x.reshape((1,) * (ndim - x.ndim) + x.shape) if 0 < np.ndim(x) < ndim else x


def same_rank(*arrays: Any) -> list[Any]:
    """The arrays `with_rank` of the highest among them. Scalars are left as they are."""
    return [with_rank(x, max(map(np.ndim, arrays))) for x in arrays]


def last_axes(ndims: int) -> Shape:
    """The positions of the last `ndims` axes."""
    return tuple(range(-ndims, 0))


def split_shape(shape: Sequence[int], ndims: int) -> tuple[Shape, Shape]:
    """The leading axes of `shape`, and its last `ndims`."""
    cut = max(len(shape) - ndims, 0)
    return tuple(shape[:cut]), tuple(shape[cut:])


def broadcast_batches(owner: object, *shapes: Shape) -> Shape:
    """The broadcast of batch shapes, or an error that names the class of `owner`."""
    try:
        return jnp.broadcast_shapes(*shapes) if shapes else ()
    except ValueError:
        listed = " and ".join(str(shape) for shape in shapes if shape)
        raise ValueError(
            f"{type(owner).__name__}: the batch shapes {listed} do not broadcast."
        ) from None


def broadcast_to(x: Array, shape: Shape) -> Array:
    """`jnp.broadcast_to` that leaves an array of the right shape, and its sharding, alone."""
    return x if jnp.shape(x) == shape else jnp.broadcast_to(x, shape)


def reshape_event(x: Array, ndims: int, event: Sequence[int]) -> Array:
    """`x` with `event` for its last `ndims` axes. JAX keeps a sharding only by way of a vector."""
    batch = split_shape(x.shape, ndims)[0]
    return (
        x.reshape(*batch, math.prod(event)).reshape(*batch, *event) if event else x.reshape(batch)
    )


def check_event_shape(owner: object, shape: Sequence[int], event: Sequence[int | None]) -> None:
    """Raise unless `shape` ends in `event`, where `None` is an axis of any length."""
    tail = split_shape(shape, len(event))[1]
    if len(tail) < len(event) or any(
        size is not None and size != got for size, got in zip(event, tail, strict=True)
    ):
        wanted = str(tuple(event)).replace("None", "any")
        raise ValueError(
            f"{type(owner).__name__}: expected a shape that ends in the event shape {wanted}, "
            f"got {tuple(shape)}."
        )
