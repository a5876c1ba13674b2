"""Constraints that composites derive from their members."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import namespace
from bijectors.constraints.base import Constraint, Interval
from bijectors.constraints.invertible import Invertible


class Image(Constraint):
    """The points that `bijector` maps `base` to, or that its inverse does if `inverse`."""

    _array_fields = ("base", "bijector")
    bijector: Any  # Those who read it know it for a `Bijector`.

    def __init__(self, base: Constraint, bijector: Invertible, *, inverse: bool) -> None:
        ndims_in, ndims_out = bijector._ranks(inverse)
        self.base, self.bijector, self.inverse = base.over_events(ndims_in), bijector, inverse
        self.event_ndims = self.base.event_ndims - ndims_in + ndims_out

    def contains(self, x: Any) -> Array:
        """Whether each event of `x` is in the set."""
        ndims_in, ndims_out = self.bijector._ranks(self.inverse)
        return self.base.over_events(self.event_ndims - ndims_out + ndims_in).contains(
            self._back(x)
        )

    def safe_point(self, x: Array) -> Array:
        source = self._back(x)
        point = jnp.broadcast_to(self.base.safe_point(source), source.shape)
        return self.bijector.inverse(point) if self.inverse else self.bijector.forward(point)

    def _back(self, x: Any) -> Array:
        return self.bijector.forward(x) if self.inverse else self.bijector.inverse(x)

    def hull(self) -> Interval:
        return (self.bijector.domain if self.inverse else self.bijector.codomain).hull()

    def covers(self, other: Constraint, *, slack: bool = False) -> None:
        return None

    def _label(self) -> str:
        return f"{'preimage' if self.inverse else 'image'}({self.base!r}, {self.bijector!r})"


def split_last(x: Any, sizes: Sequence[int]) -> list[Any]:
    """Slices of the last axis of `x` with the given lengths."""
    return namespace(x).split(x, np.cumsum(sizes[:-1], dtype=int).tolist(), axis=-1)


def join_last(parts: Sequence[Any], sizes: Sequence[int]) -> Any:
    """The inverse of `split_last`, for parts that broadcast."""
    xp = namespace(*parts)
    batch = jnp.broadcast_shapes(*(np.shape(part)[:-1] for part in parts))
    blocks = [xp.broadcast_to(part, (*batch, n)) for part, n in zip(parts, sizes, strict=True)]
    return xp.concatenate(blocks, axis=-1)


class Blocks(Constraint):
    """Vectors whose consecutive slices each meet a constraint of their own."""

    event_ndims = 1
    _array_fields = ("parts",)

    def __init__(self, parts: Sequence[Constraint], sizes: Sequence[int]) -> None:
        self.parts, self.sizes = tuple(part.over_events(1) for part in parts), tuple(sizes)

    def _pairs(self, x: Any) -> list[tuple[Constraint, Any]]:
        return list(zip(self.parts, split_last(x, self.sizes), strict=True))

    def _holds(self, x: Any) -> Any:
        each = [part.contains(block) for part, block in self._pairs(x)]
        return jnp.all(jnp.stack(jnp.broadcast_arrays(*each)), axis=0)

    def safe_point(self, x: Array) -> Array:
        return join_last([part.safe_point(block) for part, block in self._pairs(x)], self.sizes)

    def hull(self) -> Interval:
        return join_intervals([part.hull() for part in self.parts], self.sizes)

    def _label(self) -> str:
        return f"blocks({list(self.parts)}, sizes={self.sizes})"


def join_intervals(parts: Sequence[Interval], sizes: Sequence[int]) -> Interval:
    """One interval over vectors, from one for each slice."""
    fields = zip(*(part._flatten()[0] for part in parts), strict=True)
    return Interval(*(_join_field(field, sizes) for field in fields)).over_events(1)


def _join_field(values: Sequence[Any], sizes: Sequence[int]) -> Any:
    # A shared scalar stays one, so that the reals are still recognised under tracing.
    shared = all(isinstance(value, float | bool) and value == values[0] for value in values)
    return values[0] if shared else join_last(values, sizes)


def split_interval(whole: Interval, sizes: Sequence[int]) -> list[Interval]:
    """The inverse of `join_intervals`."""
    fields = [
        split_last(value, sizes) if np.shape(value)[-1:] > (1,) else [value] * len(sizes)
        for value in whole._flatten()[0]
    ]
    return [Interval(*part).over_events(1) for part in zip(*fields, strict=True)]
