"""Checks and alignment of the `condition` argument."""

from collections.abc import Iterable
from typing import Protocol

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Numbers, Shape, as_float, split_shape


class Conditioned(Protocol):
    """A bijector or a distribution, as far as its condition goes."""

    @property
    def condition_shape(self) -> Shape | None: ...

    @property
    def _condition_ndims(self) -> int: ...


def as_condition(condition: Numbers | None) -> Array | None:
    """`condition` as a float array, if there is one."""
    return None if condition is None else as_float(condition, "condition")


def checked_condition(
    owner: Conditioned, condition: Array | None, dtype: DTypeLike
) -> Array | None:
    """`condition` in `dtype`, or an error if it is missing, unexpected or of the wrong shape."""
    name, expected = type(owner).__name__, owner.condition_shape
    if condition is None:
        if expected is not None:
            raise ValueError(f"{name} is conditional: pass condition= with shape {expected}.")
        return None
    if expected is None:
        raise ValueError(f"{name} takes no condition, but got one of shape {condition.shape}.")
    ndims = owner._condition_ndims
    if condition.ndim < ndims or split_shape(condition.shape, len(expected))[1] != expected:
        per_step = " for each step" if ndims > len(expected) else ""
        raise ValueError(
            f"{name}: expected a condition whose shape ends in {expected}{per_step}, "
            f"got {condition.shape}."
        )
    return condition.astype(dtype)


def condition_batch_shape(owner: Conditioned, condition: Array | None) -> Shape:
    """The batch axes of `condition`."""
    return () if condition is None else split_shape(condition.shape, owner._condition_ndims)[0]


def condition_for(
    member: Conditioned, outer: Conditioned, condition: Array | None, absorbed: int
) -> Array | None:
    """The condition of `outer` for a member whose last `absorbed` batch axes are event axes."""
    if condition is None or member.condition_shape is None:
        return None
    missing = absorbed - (outer._condition_ndims - member._condition_ndims)
    start = condition.ndim - outer._condition_ndims
    return jnp.expand_dims(condition, range(start, start + missing))


def shared_condition_shape(owner: object, members: Iterable[Conditioned]) -> Shape | None:
    """The one condition shape that the conditional members agree on."""
    shapes = {member.condition_shape for member in members} - {None}
    if len(shapes) > 1:
        raise ValueError(
            f"{type(owner).__name__}: members take conditions of different shapes: {shapes}."
        )
    return next(iter(shapes), None)
