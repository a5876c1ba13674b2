"""Bijectors applied one after another."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from jax import Array

from bijectors.arrays import Shape, broadcast_batches, same_rank, split_shape
from bijectors.constraints import Constraint
from bijectors.core import Bijector, Call, Composite, Mapped, require
from bijectors.core.conditions import condition_for, shared_condition_shape


class Group(Composite):
    """A composite of a sequence of members, each of which gets the condition if it takes one."""

    bijectors: Sequence[Bijector]

    _passes_condition = True

    @property
    def condition_shape(self) -> Shape | None:
        return shared_condition_shape(self, self.bijectors)

    @property
    def _condition_ndims(self) -> int:
        return max((member._condition_ndims for member in self.bijectors), default=0)

    def _validate(self) -> None:
        require(self, "bijectors", self.bijectors, Sequence)
        for position, member in enumerate(self.bijectors):
            require(self, f"bijectors[{position}]", member, Bijector)
        _ = self.condition_shape
        super()._validate()


class Sequential(Group):
    """`y = f_n(... f_2(f_1(x)))`: the bijectors applied from left to right.

    The log-det is summed to the largest event rank that a member needs.

    Examples:
        >>> from bijectors import Affine, Exp
        >>> Sequential([Exp(), Affine(shift=5.0)]).codomain
        greater_than(5.0)
    """

    @property
    def event_ndims_in(self) -> int:
        return self._ranks(False)[0]

    @property
    def event_ndims_out(self) -> int:
        return self._ranks(False)[1]

    @property
    def batch_shape(self) -> Shape:
        shapes = [
            split_shape(member.batch_shape, ndims - member.event_ndims_in)[0]
            for member, ndims in self._steps(False)
        ]
        return broadcast_batches(self, *shapes)

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        return self._fold_shape(tuple(shape), False)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        return self._fold_shape(tuple(shape), True)

    def _ranks(self, inverse: bool) -> tuple[int, int]:
        needed = gained = 0
        for member in self._ordered(inverse):
            ndims_in, ndims_out = member._ranks(inverse)
            needed = max(needed, ndims_in - gained)
            gained += ndims_out - ndims_in
        return needed, needed + gained

    def _ordered(self, inverse: bool) -> Sequence[Bijector]:
        return self.bijectors[::-1] if inverse else self.bijectors

    def _steps(self, inverse: bool) -> Iterator[tuple[Bijector, int]]:
        """Each member in turn, with the rank that events have when they reach it."""
        ndims = self._ranks(inverse)[0]
        for member in self._ordered(inverse):
            yield member, ndims
            ndims_in, ndims_out = member._ranks(inverse)
            ndims += ndims_out - ndims_in

    def _fold_shape(self, shape: Shape, inverse: bool) -> Shape:
        for member, ndims in self._steps(inverse):
            member._batch_shape_within(self, split_shape(shape, ndims)[1], inverse)
            shape = member._output_shape(shape, inverse)
        return shape

    def _stages(self) -> list[tuple[Bijector, bool]]:
        return [(member, False) for member in self.bijectors]

    def _map(self, x: Array, call: Call) -> Mapped:
        result = None
        for member, ndims in self._steps(call.inverse):
            step = member._apply_within(self, x, call, ndims)
            result, x = step if result is None else result.then(step), step.value
        return result or Mapped(x, x.dtype.type(0))

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        for member in self._ordered(inverse):
            region = member._transport(region, inverse=inverse, check=check)
        return region

    def _increasing(self, condition: Array | None) -> Any:
        signs = (m._increasing(condition_for(m, self, condition, 0)) for m in self.bijectors)
        return functools.reduce(operator.eq, same_rank(*signs), True)
