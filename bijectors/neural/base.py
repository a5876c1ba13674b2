"""What every layer with a network shares: a condition, which it reads in standard units."""

import abc
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape
from bijectors.core import Bijector, require, static
from bijectors.core.arguments import check_key, check_size
from bijectors.kernels.initial_weights import split_key
from bijectors.networks.conditioner import Conditioner
from bijectors.neural.conditions import ConditionUnits

_CONDITIONER_WIDTHS = (64, 64)


class NetworkBijector(Bijector):
    """A bijector that is fitted in minibatches. A subclass declares `condition_units`."""

    _is_network = True

    if TYPE_CHECKING:
        condition_units: ConditionUnits | None

    @property
    def condition_shape(self) -> Shape | None:
        return None if self.condition_units is None else self.condition_units.center.shape[-1:]

    @property
    def condition_features(self) -> int | None:
        """The length of a condition, or `None` if the layer takes none."""
        return None if self.condition_shape is None else self.condition_shape[0]

    def _context(self, condition: Array | None, x: Array) -> list[Array]:
        """The standardised condition with the batch of the vectors `x`, or nothing."""
        units = self.condition_units
        return [] if units is None or condition is None else [units.standardize(condition, x)]

    def _validate(self) -> None:
        if self.condition_units is not None:
            require(self, "condition_units", self.condition_units, ConditionUnits)


class VectorMap(NetworkBijector):
    """A layer over vectors that has no transformer."""

    condition_units: ConditionUnits | None
    features: int = static()

    event_ndims_in = 1

    @property
    def _event_shape(self) -> Shape:
        return (self.features,)

    def _set_up(self, key: Array, features: int, condition_features: int | None) -> None:
        """Check the arguments that all constructors share, and set their fields."""
        check_key(name := type(self).__name__, key)
        check_size(name, "features", features)
        self.condition_units = ConditionUnits.identity(name, condition_features)
        self.features = int(features)

    def _validate(self) -> None:
        check_size(type(self).__name__, "features", self.features)
        super()._validate()


class OffsetByCondition(VectorMap):
    """A layer some of whose numbers a network of the condition alone offsets."""

    conditioner: Conditioner | None

    @property
    @abc.abstractmethod
    def _offset_sizes(self) -> list[int]:
        """The lengths of the vectors that are offset."""

    def _add_conditioner(self, key: Array) -> None:
        n_in, n_out = self.condition_features, sum(self._offset_sizes)
        self.conditioner = None
        if n_in is not None:
            key = split_key(key, 2)[1]
            self.conditioner = Conditioner(key, n_in, _CONDITIONER_WIDTHS, n_out, "gelu")

    def _offsets(self, condition: Array | None, x: Array) -> list[Array]:
        """Each offset, along the first axis. The others are the batch's, or have length 1."""
        sizes = self._offset_sizes
        if self.conditioner is None:
            return [jnp.zeros((size,) + (1,) * (x.ndim - 1), x.dtype) for size in sizes]
        outputs = self.conditioner(jnp.moveaxis(self._context(condition, x)[0], -1, 0))
        return list(jax.lax.split(outputs, sizes))

    def _validate(self) -> None:
        super()._validate()
        sizes = None
        if self.conditioner is not None:
            require(self, "conditioner", self.conditioner, Conditioner)
            sizes = self.conditioner.sizes[0], self.conditioner.sizes[-1]
        if sizes != (
            self.condition_features and (self.condition_features, sum(self._offset_sizes))
        ):
            raise ValueError(f"{type(self).__name__}: the conditioner does not fit the layer.")
