"""How the fields of a `Module` are declared, converted and checked."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, as_real, is_traced, stored_float
from bijectors.constraints import Constraint, real

if TYPE_CHECKING:

    class Param:
        """Tells type checkers that a field takes any numbers and reads back as an array."""

        def __get__(self, instance: object, owner: object) -> Array: ...
        def __set__(self, instance: object, value: Numbers) -> None: ...

else:
    Param = Array


Role = Literal["location", "scale"]


class ParamSpec(NamedTuple):
    """What `param` records about a field."""

    constraint: Constraint = real
    trainable: bool = True
    event_ndims: int | None = None
    role: Role | None = None


def param(
    constraint: Constraint = real,
    *,
    default: Any = dataclasses.MISSING,
    trainable: bool = True,
    event_ndims: int | None = None,
    role: Role | None = None,
) -> Any:
    """Declare a field that holds one float array, at its natural value.

    Args:
        constraint: The values allowed. Concrete arguments are checked against it, and
            `unconstrain` keeps training inside it.
        default: The value when none is given.
        trainable: Whether `unconstrain`, and so fitting, may change it.
        event_ndims: How many trailing axes make one parameter; the others are batch axes. By
            default the parameters of an elementwise bijector or a scalar distribution have only
            batch axes, and those of any other have none unless their constraint has event axes.
        role: `"location"` or `"scale"`, if the class's draws or outputs are
            `location + scale * z` for a `z` that depends on neither. Fitting then starts these
            from the data and trains in standard units. A class has at most one of each.
    """
    if role not in (None, "location", "scale"):
        raise ValueError(f'param: role must be "location", "scale" or None, got {role!r}.')
    metadata = {"param": ParamSpec(constraint, trainable, event_ndims, role)}
    if type(default).__hash__ is None:  # dataclasses refuses lists and arrays as plain defaults.
        return dataclasses.field(default_factory=lambda: default, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """Declare a field that is part of the structure: hashable, and never traced or trained."""
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def recorded(*, init: Literal[False] = False) -> Any:
    """Declare a static field that is None until fitting sets it, and that no constructor takes."""
    return dataclasses.field(default=None, init=init, metadata={"static": True})


class Indices:
    """An integer or boolean array for a static field, which hashes and compares quickly."""

    def __init__(self, values: Any) -> None:
        array = np.asarray(values)
        self.array = array.astype(bool if array.dtype == bool else np.int32)
        self.array.flags.writeable = False
        self._key = (self.array.dtype.char, self.array.shape, self.array.tobytes())
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Indices) and self._key == other._key

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Indices, (self.array,)  # The hash of bytes differs between processes.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.array.tolist())

    def __len__(self) -> int:
        return len(self.array)

    def __repr__(self) -> str:
        return show_array(self.array)


def show_array(value: Any) -> str:
    """A small array as one would type it, and a large or traced one as its dtype and shape."""
    if is_traced(value) or np.size(value) > 8:
        return f"{value.dtype}{list(value.shape)}"
    if np.ndim(value):
        return f"[{', '.join(show_array(row) for row in np.asarray(value))}]"
    return str(np.asarray(value)[()])


def checked_param(label: str, value: Any, spec: ParamSpec) -> Array:
    """`value` as a float array. If it is concrete, it has to meet the field's constraint."""
    given = as_real(value, label)
    ndims = max(spec.event_ndims or 0, spec.constraint.event_ndims)
    if given.ndim < ndims:
        raise ValueError(f"{label} needs at least {ndims} axes, got shape {given.shape}.")
    if is_traced(given):
        return given
    # A literal stays concrete under jit, so that later checks can read it.
    with jax.ensure_compile_time_eval(), np.errstate(over="ignore"):
        _check(label, np.asarray(given), spec.constraint, "")
        stored = stored_float(value)
        if stored.dtype != given.dtype:
            rounded = np.asarray(stored)
            _check(label, rounded, spec.constraint, f" after rounding to {rounded.dtype}")
    return stored


def _check(label: str, value: np.ndarray, constraint: Constraint, remark: str) -> None:
    inside = np.asarray(constraint.contains(value))
    if not inside.all():
        index = tuple(np.argwhere(~inside)[0].tolist())
        shown = np.broadcast_to(value, inside.shape) if not constraint.event_ndims else value
        place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
        raise ValueError(
            f"{label} must be {constraint._describe()}, "
            f"got {show_array(shown[index])}{place}{remark}."
        )


def checked_static(label: str, value: Any) -> Any:
    """`value` in a form that JAX can hash as part of a structure."""
    if isinstance(value, list) or type(value) is tuple:
        return tuple(checked_static(label, item) for item in value)
    if isinstance(value, np.generic):
        return value.item()
    if type(value).__hash__ is None or isinstance(value, Array):
        raise TypeError(
            f"{label} is static, so it must be hashable, got a {type(value).__name__}. "
            "Pass a Python number, string or tuple."
        )
    return value
