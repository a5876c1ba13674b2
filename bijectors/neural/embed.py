"""A network in front of a bijector's condition."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints import Constraint
from bijectors.core import Bijector, Call, Composite, Mapped, require, static
from bijectors.core.arguments import check_size
from bijectors.core.conditions import checked_condition, read_condition
from bijectors.networks.foreign import as_module, for_each, output_length
from bijectors.neural.conditions import ConditionUnits

_FARTHEST = 1e6  # In standard units. It keeps the sums and powers in a network finite.


class EmbedCondition(Composite):
    """`y = bijector(x, condition=embedding(condition))`, for a condition of any shape.

    The embedding runs once for each condition, however many layers read it and however many points
    share it. It is trained and saved with the bijector. `fit` standardises its input, with one
    centre and scale for each place along the last axis.

    Args:
        bijector: A bijector whose condition is a vector as long as the embedding's output.
        embedding: A map from one condition to one vector: one of `networks`, a `Module`, an Equinox
            or NNX network, or a function. Only the first two can be saved.
        condition_shape: The shape of one condition.

    Examples:
        >>> import jax
        >>> from bijectors import Coupling, networks
        >>> key = jax.random.key(0)
        >>> layer = Coupling(key, 2, condition_features=8)
        >>> layer = EmbedCondition(layer, networks.SetEncoder(key, 3, 8), (20, 3))
        >>> layer.forward([1.0, 2.0], condition=np.ones((5, 20, 3))).shape
        (5, 2)
    """

    bijector: Bijector
    embedding: Any
    condition_units: ConditionUnits
    input_shape: Shape = static()

    _is_network = True

    def __init__(
        self, bijector: Bijector, embedding: Any, condition_shape: int | Sequence[int]
    ) -> None:
        self.bijector = bijector
        self.embedding = as_module("EmbedCondition", "embedding", embedding)
        self.input_shape = shape = checked_shape("EmbedCondition", condition_shape)
        self.condition_units = ConditionUnits.of_width(shape[-1] if shape else 1)

    def embed(self, condition: Any) -> Array:
        """The vector that the inner bijector is given for each condition."""
        layer, condition = read_condition(self, condition)
        checked_condition(self, condition, condition.dtype)
        units = layer.condition_units
        standard = units(condition) if self.input_shape else units(condition[..., None])[..., 0]
        standard = jnp.clip(standard, -_FARTHEST, _FARTHEST)
        return for_each(self.embedding, standard, len(self.input_shape))

    @property
    def condition_shape(self) -> Shape:
        return self.input_shape

    @property
    def domain(self) -> Constraint:
        return self.bijector.domain

    @property
    def codomain(self) -> Constraint:
        return self.bijector.codomain

    @property
    def event_ndims_in(self) -> int:
        return self.bijector.event_ndims_in

    @property
    def event_ndims_out(self) -> int:
        return self.bijector.event_ndims_out

    @property
    def batch_shape(self) -> Shape:
        return self.bijector.batch_shape

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        return self.bijector.forward_event_shape(shape)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        return self.bijector.inverse_event_shape(shape)

    @property
    def _condition_ndims(self) -> int:
        return len(self.input_shape) + self.bijector._condition_ndims - 1

    def _validate(self) -> None:
        require(self, "bijector", self.bijector, Bijector)
        require(self, "condition_units", self.condition_units, ConditionUnits)
        shape = checked_shape("EmbedCondition", self.input_shape)
        if self.condition_units.center.shape != (shape[-1:] or (1,)):
            raise ValueError(f"EmbedCondition: condition_units do not fit the shape {shape}.")
        length = output_length("EmbedCondition", "embedding", self.embedding, shape)
        if self.bijector.condition_shape != (length,):
            raise ValueError(
                f"EmbedCondition: the embedding gives {length} numbers, but the bijector's "
                f"condition_shape is {self.bijector.condition_shape}. Build it with "
                f"condition_features={length}."
            )

    def _map(self, x: Array, call: Call) -> Mapped:
        return self.bijector._apply(x, call._replace(condition=self.embed(call.condition)))

    _apply = _map  # The inner bijector broadcasts, after the embedding has run.

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        return self.bijector._transport(region, inverse=inverse, check=check)

    def _increasing(self, condition: Array | None) -> Any:
        return self.bijector._increasing(self.embed(condition))


def checked_shape(owner: str, shape: Any) -> Shape:
    """The argument `condition_shape` as a tuple of positive integers."""
    sizes = tuple(shape) if np.iterable(shape) else (shape,)
    for size in sizes:
        check_size(owner, "each length in condition_shape", size)
    return tuple(map(int, sizes))
