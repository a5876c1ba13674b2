"""A bijector run backwards."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints import Constraint
from bijectors.core import Bijector, Call, Composite, Mapped, require


class Inverse(Composite):
    """`y = f⁻¹(x)`: a bijector with its two directions swapped.

    Examples:
        >>> from bijectors import Exp
        >>> float(Inverse(Exp()).forward(1.0))
        0.0
    """

    bijector: Bijector

    _passes_condition = True

    @property
    def domain(self) -> Constraint:
        return self.bijector.codomain

    @property
    def codomain(self) -> Constraint:
        return self.bijector.domain

    @property
    def event_ndims_in(self) -> int:
        return self.bijector.event_ndims_out

    @property
    def event_ndims_out(self) -> int:
        return self.bijector.event_ndims_in

    @property
    def batch_shape(self) -> Shape:
        return self.bijector.batch_shape

    @property
    def condition_shape(self) -> Shape | None:
        return self.bijector.condition_shape

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        return self.bijector.inverse_event_shape(shape)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        return self.bijector.forward_event_shape(shape)

    @property
    def _condition_ndims(self) -> int:
        return self.bijector._condition_ndims

    def _validate(self) -> None:
        require(self, "bijector", self.bijector, Bijector)

    def _ranks(self, inverse: bool) -> tuple[int, int]:
        return self.bijector._ranks(not inverse)

    def _stages(self) -> list[tuple[Bijector, bool]]:
        return [(self.bijector, True)]

    def _map(self, x: Array, call: Call) -> Mapped:
        return self.bijector._map(x, call._replace(inverse=not call.inverse))

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        return self.bijector._transport(region, inverse=not inverse, check=check)

    def _increasing(self, condition: Array | None) -> Any:
        return self.bijector._increasing(condition)
