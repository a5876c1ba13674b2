"""What sets need to know of a bijector, so that they do not import its class."""

from typing import Any, Protocol

from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints.base import Constraint


class Invertible(Protocol):
    """A map between two sets. Each member means what it does in `Bijector`."""

    @property
    def domain(self) -> Constraint: ...

    @property
    def codomain(self) -> Constraint: ...

    @property
    def condition_shape(self) -> Shape | None: ...

    def forward(self, x: Any) -> Array: ...

    def inverse(self, y: Any) -> Array: ...

    def _ranks(self, inverse: bool) -> tuple[int, int]: ...

    def _increasing(self, condition: Array | None) -> Any: ...
