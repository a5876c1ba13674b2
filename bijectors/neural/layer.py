"""What coupling, autoregressive and recurrent layers share."""

import abc
import math
from collections.abc import Iterable
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape, split_shape
from bijectors.constraints import Constraint
from bijectors.core import Bijector, static
from bijectors.core.arguments import check_size
from bijectors.elementwise import Affine
from bijectors.networks.activations import check_activation
from bijectors.networks.layers import widths_of
from bijectors.neural.base import NetworkBijector
from bijectors.neural.circular import is_circular
from bijectors.neural.conditions import ConditionUnits
from bijectors.neural.template import check_template


class NeuralBijector(NetworkBijector):
    """A bijector whose transformer a network sets, and which so is fitted in minibatches."""

    transformer: Bijector
    condition_units: ConditionUnits | None
    features: int = static()

    _takes_intervals: ClassVar[bool] = False  # As the domain of a transformer.

    def _set_shared(
        self, features: int, transformer: Bijector | None, condition_features: int | None
    ) -> None:
        """Set and check the fields that the network's sizes follow from."""
        self.transformer = Affine() if transformer is None else transformer
        self.condition_units = ConditionUnits.identity(type(self).__name__, condition_features)
        self.features = features
        NeuralBijector._validate(self)

    def _validate(self) -> None:
        name = type(self).__name__
        for size in self._sizes:
            check_size(name, "features", size)
        check_template(name, self.transformer, intervals=self._takes_intervals)
        super()._validate()

    @property
    def _sizes(self) -> Shape:
        """`features` as a shape."""
        return (self.features,)


class VectorLayer(NeuralBijector):
    """A layer that maps each feature by a transformer, whose parameters a network sets."""

    conditioner: Any

    _takes_intervals = True

    @property
    def event_ndims_in(self) -> int:
        return len(self._sizes)

    @property
    def domain(self) -> Constraint:
        return self.transformer.domain.over_events(self.event_ndims_in)

    @property
    def codomain(self) -> Constraint:
        return self.domain

    @property
    def _event_shape(self) -> Shape:
        return self._sizes

    @property
    def _inputs_per_feature(self) -> int:
        """A network sees an angle as its cosine and sine."""
        return 2 if is_circular(self.transformer) else 1

    def _set_up(
        self,
        features: int,
        transformer: Bijector | None,
        hidden: Iterable[int],
        activation: str,
        condition_features: int | None,
    ) -> tuple[int, ...]:
        """Check a constructor's arguments, set the shared fields and return the hidden widths."""
        name = type(self).__name__
        self._set_shared(features, transformer, condition_features)
        check_activation(name, activation)
        return widths_of(name, hidden)

    def _check_conditioner(self, n_in: int, n_out: int) -> None:
        sizes = self.conditioner.sizes
        if (sizes[0], sizes[-1]) != (n_in, n_out):
            raise ValueError(
                f"{type(self).__name__}: the conditioner maps {sizes[0]} numbers to {sizes[-1]}, "
                f"but these features, condition and transformer need {n_in} to {n_out}."
            )

    @abc.abstractmethod
    def _transform(self, x: Array, context: list[Array], inverse: bool) -> tuple[Array, Array]:
        """The result and the log-det of each element, with features on the first axis.

        `context` holds the standardised condition, or nothing.
        """

    def _evaluate(self, x: Array, condition: Array | None, inverse: bool) -> tuple[Array, Array]:
        event = self._event_shape
        flat = x.reshape(*split_shape(x.shape, len(event))[0], math.prod(event))
        context = [jnp.moveaxis(part, -1, 0) for part in self._context(condition, flat)]
        y, log_det = self._transform(jnp.moveaxis(flat, -1, 0), context, inverse)
        return jnp.moveaxis(y, 0, -1).reshape(x.shape), log_det.sum(0)

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._evaluate(x, condition, False)

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._evaluate(y, condition, True)
