"""Named, constrained arrays as one vector."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import Bijector, biject_to
from bijectors.arrays import Numbers, Shape, as_float, check_event_shape, is_traced, split_shape
from bijectors.constraints import Constraint, real
from bijectors.core import Module, static
from distributions.distribution import as_shape


class Layout(Module):
    """The names, shapes and constraints of the arrays that one unconstrained vector stands for.

    Args:
        entries: For each name, a shape, a constraint, or `(constraint, shape)`. The shape is that
            of the constrained value. The vector holds the entries in this order.

    Examples:
        >>> from bijectors import constraints
        >>> layout = Layout({"mu": (), "tau": constraints.positive, "p": (constraints.simplex, 3)})
        >>> layout.size, float(layout.constrain(jnp.zeros(4))["tau"])
        (4, 1.0)
    """

    names: tuple[str, ...] = static()
    constraints: tuple[Constraint, ...] = static()
    shapes: tuple[Shape, ...] = static()

    def __init__(self, entries: Mapping[str, Any]) -> None:
        if not isinstance(entries, Mapping):
            raise TypeError(
                f'Layout takes a dict such as {{"mu": (), "theta": (8,)}}, got {entries!r}.'
            )
        parsed = [_parse(name, entry) for name, entry in entries.items()]
        self.names = tuple(entries)
        self.constraints = tuple(constraint for constraint, _ in parsed)
        self.shapes = tuple(shape for _, shape in parsed)

    @property
    def size(self) -> int:
        """How many unconstrained numbers there are."""
        return sum(map(math.prod, self._free_shapes))

    def constrain(self, vector: Numbers) -> dict[str, Array]:
        """The named values of vectors of shape `(..., size)`."""
        return self._named(Constrain(self).forward(vector))

    def unconstrain(self, values: Mapping[str, Numbers]) -> Array:
        """The inverse of `constrain`. A value outside its constraint gives NaN."""
        return Constrain(self).inverse(self._joined(values))

    @property
    def _bijectors(self) -> list[Bijector]:
        with jax.ensure_compile_time_eval():
            return [biject_to(constraint) for constraint in self.constraints]

    @property
    def _free_shapes(self) -> list[Shape]:
        pairs = zip(self._bijectors, self.shapes, strict=True)
        return [bijector.inverse_event_shape(shape) for bijector, shape in pairs]

    def _named(self, joined: Array) -> dict[str, Array]:
        """The values by name, from their entries laid end to end."""
        return dict(zip(self.names, _cut(joined, self.shapes), strict=True))

    def _joined(self, values: Any, xp: Any = jnp) -> Any:
        """The inverse of `_named`, with the leading axes broadcast. Other names are ignored."""
        present = getattr(values, "column_names", getattr(values, "columns", values))
        if present is values and not isinstance(values, Mapping):
            raise TypeError(
                f"Expected a dict with the names {list(self.names)}, got {type(values).__name__}."
            )
        if missing := [name for name in self.names if name not in present]:
            raise ValueError(f"The layout's {missing} are missing from {list(present)}.")
        convert = (lambda x, name: np.asarray(x, np.float64)) if xp is np else as_float
        arrays, leading = [convert(values[name], name) for name in self.names], {}
        for name, array, shape in zip(self.names, arrays, self.shapes, strict=True):
            leading[name], event = split_shape(array.shape, len(shape))
            if event != shape:
                raise ValueError(
                    f"{name!r} must have a shape ending in {shape}, got {array.shape}."
                )
        try:
            batch = np.broadcast_shapes(*leading.values())
            if xp is np and len(set(leading.values())) > 1:  # Data has a value in every row.
                raise ValueError
        except ValueError:
            raise ValueError(f"The values' leading axes do not agree: {leading}.") from None
        pairs = zip(arrays, self.shapes, strict=True)
        return _join([xp.broadcast_to(array, batch + shape) for array, shape in pairs], batch, xp)

    def _validate(self) -> None:
        if not 0 < len(self.names) == len(set(self.names)):
            raise ValueError(f"Layout needs one or more distinct names, got {list(self.names)}.")
        for name, constraint, shape in zip(self.names, self.constraints, self.shapes, strict=True):
            if not isinstance(name, str) or not isinstance(constraint, Constraint):
                raise TypeError(f"Layout: {name!r} must be a string that names a constraint.")
            if is_traced(*jax.tree.leaves(constraint)):
                raise TypeError(f"Layout: the bounds of {name!r} must be known numbers.")
            try:
                with jax.ensure_compile_time_eval():
                    onto = biject_to(constraint)
                if len(as_shape(shape, "its shape")) < constraint.event_ndims:
                    raise ValueError("Give it as (constraint, shape), with all its axes.")
                if np.broadcast_shapes(onto.batch_shape, shape) != shape:
                    raise ValueError(f"Its bounds have shape {onto.batch_shape}.")
                if not math.prod(onto.inverse_event_shape(shape)):
                    raise ValueError("It leaves no number free.")
            except (ValueError, NotImplementedError) as error:
                raise ValueError(
                    f"Layout: {name!r} cannot be {constraint!r} with shape {shape}. {error}"
                ) from None

    def __repr__(self) -> str:
        entries = zip(self.constraints, self.shapes, strict=True)
        shown = (shape if c == real else (c, shape) if shape else c for c, shape in entries)
        return f"Layout({dict(zip(self.names, shown, strict=True))})"


def _parse(name: str, entry: Any) -> tuple[Constraint, Shape]:
    if isinstance(entry, Constraint):  # Bounds that are arrays give the shape.
        return entry, np.broadcast_shapes(*map(np.shape, jax.tree.leaves(entry)))
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    constraint, shape = entry if is_pair and isinstance(entry[0], Constraint) else (real, entry)
    try:
        return constraint, as_shape(shape, f"Layout: the shape of {name!r}")
    except TypeError:
        raise TypeError(
            f"Layout: {name!r} must be a shape, one of bijectors.constraints, or "
            f"(constraint, shape), got {entry!r}."
        ) from None


def _cut(joined: Array, shapes: Sequence[Shape]) -> list[Array]:
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    parts = zip(jnp.split(joined, ends[:-1], axis=-1), shapes, strict=True)
    return [part.reshape(joined.shape[:-1] + shape) for part, shape in parts]


def _join(parts: Sequence[Any], batch: Shape, xp: Any = jnp) -> Any:
    flat = [part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in parts]
    return xp.concatenate(flat, axis=-1)


class Joined(Constraint):
    """Vectors that hold a member of each of several sets, flattened and laid end to end."""

    event_ndims = 1

    def __init__(self, parts: tuple[Constraint, ...], shapes: tuple[Shape, ...]) -> None:
        self.parts, self.shapes = parts, shapes

    def _each(self, x: Array) -> list[tuple[Constraint, Array]]:
        entries = zip(self.parts, self.shapes, _cut(x, self.shapes), strict=True)
        return [(part.over_events(len(shape)), value) for part, shape, value in entries]

    def _holds(self, x: Any) -> Any:
        return jnp.stack([part.contains(value) for part, value in self._each(x)]).all(0)

    def safe_point(self, x: Array) -> Array:
        points = [jnp.broadcast_to(c.safe_point(v), v.shape) for c, v in self._each(x)]
        return _join(points, x.shape[:-1])


class Constrain(Bijector):
    """A layout's unconstrained vector to its constrained values, laid end to end."""

    layout: Layout

    @property
    def event_ndims_in(self) -> int:
        return 1

    @property
    def codomain(self) -> Constraint:
        return Joined(self.layout.constraints, self.layout.shapes)

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self.layout, shape, (self.layout.size,))
        return (*shape[:-1], sum(map(math.prod, self.layout.shapes)))

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self.layout, shape, (sum(map(math.prod, self.layout.shapes)),))
        return (*shape[:-1], self.layout.size)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return self._each("forward_and_log_det", x, self.layout._free_shapes)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return self._each("inverse_and_log_det", y, self.layout.shapes)

    def _each(self, method: str, x: Array, shapes: Sequence[Shape]) -> tuple[Array, Array]:
        entries = zip(self.layout._bijectors, _cut(x, shapes), shapes, strict=True)
        results = [getattr(b, method)(part, event_ndims=len(shape)) for b, part, shape in entries]
        values, log_dets = zip(*results, strict=True)
        return _join(values, x.shape[:-1]), sum(log_dets[1:], log_dets[0])
