"""Checks and alignment of the `condition` argument."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Numbers, Shape, as_float, as_real, split_shape
from bijectors.core.module import Module, named_members, replace_unchecked, with_members

M = TypeVar("M", bound=Module)


class Conditioned(Protocol):
    """A bijector or a distribution, as far as its condition goes."""

    @property
    def condition_shape(self) -> Shape | None: ...

    @property
    def _condition_ndims(self) -> int: ...


def as_condition(condition: Numbers | None) -> Array | None:
    """`condition` as a float array, if there is one."""
    return None if condition is None else as_float(condition, "condition")


def condition_readers(module: Module, prefix: str = "") -> Iterator[tuple[str, Module]]:
    """The outermost modules that use the condition themselves, with their paths' prefixes."""
    if module._passes_condition:
        for name, member in named_members(module).items():
            yield from condition_readers(member, prefix + name)
    elif getattr(module, "condition_shape", ()) is not None:
        yield prefix, module


def takes_gaps(module: Module) -> bool:
    """Whether an item of the condition may be all NaN, which means that it is absent."""
    readers = [getattr(reader, "embedding", None) for _, reader in condition_readers(module)]
    return bool(readers) and all(getattr(network, "_takes_gaps", False) for network in readers)


def units_of_readers(module: Module) -> dict[str, Any]:
    """Each reader's `ConditionUnits` by their prefix, or None for a reader that has none."""
    readers = condition_readers(module)
    return {f"{at}condition_units.": getattr(x, "condition_units", None) for at, x in readers}


def with_offset(module: M, offset: tuple[float, ...] | None) -> M:
    """`module` with this offset in the units of all its readers."""
    units = units_of_readers(module).items()
    return with_members(module, {at: replace_unchecked(x, offset=offset) for at, x in units})


def offset_of(module: Module) -> tuple[float, ...] | None:
    """The offset that all of a module's readers take from the condition, if they share one."""
    offsets = {getattr(units, "offset", None) for units in units_of_readers(module).values()}
    return offsets.pop() if len(offsets) == 1 else None


def read_condition(module: M, condition: Numbers | None) -> tuple[M, Array | None]:
    """The module and its condition, with any offset taken from both while the digits are there."""
    if condition is None:
        return module, None
    values = as_real(condition, "condition")
    if values.dtype.itemsize >= 8 and (offset := offset_of(module)):
        shift = np.squeeze(offset)
        if values.shape[-1:] == shift.shape or not shift.shape:
            return with_offset(module, None), as_float(
                values - np.broadcast_to(shift, values.shape)
            )
    return module, as_float(condition, "condition")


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
