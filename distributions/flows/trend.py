"""The linear part of a flow's dependence on its condition."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, namespace
from bijectors.core import Bijector, Param, param, require
from bijectors.core.module import replace_unchecked
from bijectors.neural.conditions import ConditionUnits
from bijectors.neural.warp import ConditionWarp
from bijectors.parameters import with_values
from distributions.stats.summary import DataSummary
from distributions.stats.trends import find_trends

FARTHEST = 1e12  # In the condition's standard units, which keeps the shift finite.


class Trend(Bijector):
    """`y = x + weights @ inputs(condition)`, with weights that `fit` finds by least squares.

    There are two sets of inputs: the condition as networks read it, and that without its warp.

    The layers then learn the residuals, in their own units. They could follow a narrow ridge only
    roughly, and not beyond the conditions that they saw.
    """

    condition_units: ConditionUnits
    weights: Param = param(trainable=False)

    event_ndims_in = 1
    _slopes = ("weights",)  # They change with the data's units.

    @classmethod
    def zero(cls, features: int, condition_features: int) -> "Trend":
        """The map that changes nothing."""
        units = ConditionUnits.of_width(condition_features)
        return cls(units, np.zeros((features, 2, condition_features)))

    @property
    def batch_shape(self) -> Shape:
        return ()

    @property
    def condition_shape(self) -> Shape:
        return self.weights.shape[-1:]

    @property
    def _event_shape(self) -> Shape:
        return self.weights.shape[-3:-2]

    def _validate(self) -> None:
        require(self, "condition_units", self.condition_units, ConditionUnits)
        require(self, "the warp", self.condition_units.warp, ConditionWarp)
        if self.weights.shape[1:] != (2, *self.condition_units.center.shape):
            raise ValueError("Trend: weights needs two numbers for each feature of the condition.")

    def _readouts(self) -> list[str]:
        return ["weights"]

    def _shift(self, condition: Array) -> Array:
        inputs = jnp.stack([units(condition) for units in _both(self.condition_units)], -2)
        inputs = jnp.clip(inputs, -FARTHEST, FARTHEST)
        return jnp.einsum("...kc,fkc->...f", inputs, self.weights, precision="highest")

    def _forward_and_log_det(self, x: Array, condition: Array) -> tuple[Array, float]:
        return x + self._shift(condition), 0.0

    def _inverse_and_log_det(self, y: Array, condition: Array) -> tuple[Array, float]:
        return y - self._shift(condition), 0.0

    def _start(self, summary: DataSummary) -> Self:
        if not summary.flexible or summary.condition is None or summary.data.ndim != 2:
            return with_values(self, {"weights": 0.0})
        rows = summary.weights > 0
        inputs = trend_inputs(summary, self.condition_units)[rows]
        found = find_trends(summary.data[rows], inputs, summary.weights[rows])
        return with_values(self, {"weights": found.slopes})


def trend_inputs(summary: DataSummary, units: ConditionUnits | None = None) -> np.ndarray:
    """A `Trend`'s two sets of inputs for each row, in these units or else in the data's own."""
    condition = np.reshape(summary.condition, (len(summary.weights), -1))  # type: ignore[arg-type]
    if not condition.size:
        return condition[:, None]
    units = units or ConditionUnits.of_width(condition.shape[1]).fitted(condition, summary.weights)
    inputs = np.stack([each.on_host(condition) for each in _both(units)], 1)
    return inputs.clip(-FARTHEST, FARTHEST)


def _both(units: Any) -> tuple[ConditionUnits, ConditionUnits]:
    """The units, and those without their warp."""
    warp, xp = units.warp, namespace(units.center)
    center = xp.where(warp.active > 0, warp.origin, units.center)
    scale = xp.where(warp.active > 0, warp.width, units.scale)
    return units, replace_unchecked(units, center=center, scale=scale, warp=None)
