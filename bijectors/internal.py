"""All that `distributions` may ask of modules, constraints and bijectors beyond their public API.

Nothing here is public. The private members behind these functions may change with this file alone.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Bijector, Call, Mapped, Module
from bijectors.core.conditions import Conditioned
from bijectors.core.fields import ParamSpec
from bijectors.core.module import members
from bijectors.recurrent.recurrent import Memory, Recurrent

M = TypeVar("M", bound=Module)
C = TypeVar("C", bound=Constraint)

# Modules


def fields_of(module: Module) -> dict[str, Any]:
    """Every field by name: those that hold arrays, and then the static ones."""
    return module._fields()


def dynamic_fields_of(module: Module) -> dict[str, Any]:
    """The fields that are not static, by name."""
    return {name: getattr(module, name) for name in module._dynamic}


def children_of(module: Module) -> list[Any]:
    """The values of the fields that are not static."""
    return module._flatten()[0]


def params_of(module: Module | type[Module]) -> Mapping[str, ParamSpec]:
    """How each of the module's own parameters was declared."""
    return module._params


def unchecked(cls: type[M], fields: Mapping[str, Any]) -> M:
    """An instance with these fields as they are, which may be traced or invalid."""
    return cls._unchecked(fields)


def replace_unchecked(module: M, **fields: Any) -> M:
    """`module.replace` without its checks and conversions."""
    return module._unchecked(module._fields() | fields)


def is_fresh(layer: Any) -> bool:
    """Whether a neural layer is still the identity that it was built as."""
    return layer._is_fresh


def holds_network(tree: Any) -> bool:
    """Whether any module in `tree` says that it is a network."""
    return any(m._is_network or holds_network(children_of(m)) for m in members(tree))


def started(module: M, summary: Any) -> M:
    """The module with parameters set from a `DataSummary` of what it is to produce."""
    return module._fit_start(summary)


def validate_tree(module: Module) -> None:
    """Raise if a constructor would refuse the module, or any module inside it."""
    module._validate_tree()


def param_batch_shape(module: Module, *, scalar: bool) -> Shape:
    """The broadcast of the parameters' batch axes; see `param` for `scalar`."""
    return module._param_batch_shape(scalar=scalar)


# Constraints


def over_events(constraint: C, event_ndims: int) -> C:
    """The same condition, asked of every part of an event with `event_ndims` axes."""
    return constraint._over(event_ndims)


def guard(constraint: Constraint, x: Array, *, strict: bool) -> tuple[Array, Array]:
    """`x` with a safe point in place of each event outside the set, and which were inside."""
    return constraint._guard(x, strict=strict)


def hull(constraint: Constraint) -> Interval:
    """An interval that holds every coordinate of every member."""
    return constraint._hull()


def bounds_for(interval: Interval, x: Any) -> tuple[Any, Any, Any]:
    """`x` and the two bounds in one dtype, so that a bound rounds as the values do."""
    return interval._bounds_for(x)


def safe_point(constraint: Constraint, x: Any = None) -> Any:
    """A harmless member of the set that broadcasts against `x`. An interval needs no `x`."""
    return constraint._feasible(x)


def widened(constraint: Constraint, x: Array, dtype: DTypeLike) -> Array:
    """Half-precision `x` in `dtype`, where members of the set are still members."""
    return constraint._widened(x, dtype)


def covers(constraint: Constraint, other: Constraint) -> bool | None:
    """Whether all of `other` is in the set's closure, or `None` if that is unknown."""
    return constraint._covers(other)


def public_name(constraint: Constraint) -> str:
    """The constraint's name in `bijectors.constraints`, or "" if it has none."""
    return constraint._name


# Bijectors


def apply(bijector: Bijector, x: Array, call: Call) -> Mapped:
    """One guarded evaluation, in the dtype of `x`, with the mask left for the caller to apply."""
    return bijector._apply(x, call)


def apply_within(bijector: Bijector, outer: Any, x: Array, call: Call, event_ndims: int) -> Mapped:
    """`apply` as a member of `outer`, whose events have `event_ndims` axes at this step."""
    return bijector._apply_within(outer, x, call, event_ndims)


def batch_shape_within(bijector: Bijector, outer: object, event: Shape) -> Shape:
    """The batch axes that remain when the bijector acts on events of shape `event`."""
    return bijector._batch_shape_within(outer, event)


def image(bijector: Bijector, region: Constraint, *, check: bool = False) -> Constraint:
    """The set that `region` is mapped to. With `check`, raise if part of it cannot be."""
    return bijector._transport(region, inverse=False, check=check)


def is_increasing(bijector: Bijector, condition: Array | None) -> Any:
    """Whether an elementwise map increases: a `bool`, or an array over the batch."""
    return bijector._increasing(condition)


def condition_ndims(owner: Conditioned) -> int:
    """How many trailing axes of a condition belong to one event."""
    return owner._condition_ndims


# Series


def observe(layer: Recurrent, y: Array, condition: Array | None) -> tuple[Array, Array, Memory]:
    """The noise behind a known series, each step's log-det, and the memory after the last."""
    return layer._observe(y, condition)


def generate(
    layer: Recurrent, memory: Memory, x: Array, condition: Array | None
) -> tuple[Array, Array]:
    """The series that follows `memory` given the noise `x`, and each step's log-det."""
    return layer._generate(memory, x, condition)
