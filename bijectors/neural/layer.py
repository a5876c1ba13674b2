"""What coupling, autoregressive and recurrent layers share."""

import abc
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape
from bijectors.core import Bijector, require, static
from bijectors.core.arguments import check_size
from bijectors.elementwise import Affine
from bijectors.networks.activations import check_activation
from bijectors.neural.conditions import ConditionUnits
from bijectors.neural.template import check_template


class NeuralBijector(Bijector):
    """A bijector whose transformer a network sets, and which so is fitted in minibatches."""

    transformer: Bijector
    condition_units: ConditionUnits | None
    features: int = static()

    _is_network = True

    @property
    def condition_shape(self) -> Shape | None:
        return None if self.condition_units is None else self.condition_units.center.shape[-1:]

    @property
    def condition_features(self) -> int | None:
        """The length of a condition, or `None` if the layer takes none."""
        return None if self.condition_shape is None else self.condition_shape[0]

    @property
    @abc.abstractmethod
    def _is_fresh(self) -> bool:
        """Whether the network's outputs still ignore its inputs."""

    def _set_shared(
        self, features: int, transformer: Bijector | None, condition_features: int | None
    ) -> None:
        """Set and check the fields that the network's sizes follow from."""
        self.transformer = Affine() if transformer is None else transformer
        self.condition_units = ConditionUnits.identity(type(self).__name__, condition_features)
        self.features = features
        NeuralBijector._validate(self)

    def _validate(self) -> None:
        check_size(type(self).__name__, "features", self.features)
        check_template(type(self).__name__, self.transformer)
        if self.condition_units is not None:
            require(self, "condition_units", self.condition_units, ConditionUnits)


class VectorLayer(NeuralBijector):
    """A layer that maps each feature by a transformer, whose parameters a network sets."""

    conditioner: Any

    @property
    def event_ndims_in(self) -> int:
        return 1

    @property
    def _event_shape(self) -> Shape:
        return (self.features,)

    @property
    def _is_fresh(self) -> bool:
        return self.conditioner.is_fresh

    def _start(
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
        if not isinstance(hidden, Iterable):
            raise TypeError(f"{name}: hidden must list the widths, as in (64, 64), got {hidden!r}.")
        widths = tuple(hidden)
        for width in widths:
            check_size(name, "each hidden width", width)
        return widths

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
        context = []
        if condition is not None and (units := self.condition_units) is not None:
            context = [jnp.moveaxis(units.standardize(condition, x), -1, 0)]
        y, log_det = self._transform(jnp.moveaxis(x, -1, 0), context, inverse)
        return jnp.moveaxis(y, 0, -1), log_det.sum(0)

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._evaluate(x, condition, False)

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._evaluate(y, condition, True)
