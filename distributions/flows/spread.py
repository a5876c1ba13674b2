"""The part of a flow's dependence on its condition that widens and narrows it."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.core import Bijector, Param, param, require
from bijectors.kernels.products import row
from bijectors.neural.conditions import ConditionUnits
from bijectors.parameters import with_values
from distributions.flows.trend import FARTHEST, trend_inputs
from distributions.stats.summary import DataSummary
from distributions.stats.trends import log_scale_slopes


class Spread(Bijector):
    """`y = x exp(clip(offset + weights @ inputs(condition), low, high))`, as `fit` finds it.

    Networks must prove themselves on the held-out rows alone, and a few dozen of those do not show
    even a sixfold change of scale. The clip keeps the scale within the range that was seen.
    """

    condition_units: ConditionUnits
    weights: Param = param(trainable=False)
    offset: Param = param(trainable=False)
    low: Param = param(trainable=False)
    high: Param = param(trainable=False)

    event_ndims_in = 1

    @classmethod
    def even(cls, features: int, condition_features: int) -> "Spread":
        """The map that changes nothing."""
        units, zeros = ConditionUnits.of_width(condition_features), np.zeros(features)
        return cls(units, np.zeros((features, condition_features)), zeros, zeros, zeros)

    @property
    def batch_shape(self) -> Shape:
        return ()

    @property
    def condition_shape(self) -> Shape:
        return self.weights.shape[-1:]

    @property
    def _event_shape(self) -> Shape:
        return self.weights.shape[-2:-1]

    def _validate(self) -> None:
        require(self, "condition_units", self.condition_units, ConditionUnits)
        shapes = {x.shape + self.condition_units.center.shape for x in self._vectors}
        if shapes != {self.weights.shape}:
            raise ValueError("Spread: weights needs a row, and the others a number, per feature.")

    @property
    def _vectors(self) -> tuple[Array, Array, Array]:
        return self.offset, self.low, self.high

    def _readouts(self) -> list[str]:
        return ["weights", "offset", "low", "high"]

    def _log_scale(self, condition: Array) -> Array:
        inputs = jnp.clip(self.condition_units(condition), -FARTHEST, FARTHEST)
        linear = jnp.einsum("...c,fc->...f", inputs, self.weights, precision="highest")
        offset, low, high = (row(x, linear) for x in self._vectors)
        return jnp.clip(linear + offset, low, high)

    def _forward_and_log_det(self, x: Array, condition: Array) -> tuple[Array, Array]:
        log_scale = self._log_scale(condition)
        return x * jnp.exp(log_scale), log_scale.sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: Array) -> tuple[Array, Array]:
        log_scale = self._log_scale(condition)
        return y * jnp.exp(-log_scale), -log_scale.sum(-1)

    def _start(self, summary: DataSummary) -> Self:
        if not summary.flexible or summary.condition is None or summary.data.ndim != 2:
            return with_values(self, dict.fromkeys(self._readouts(), 0.0))
        rows = summary.weights > 0
        data, weights = summary.data[rows], summary.weights[rows]
        inputs = trend_inputs(summary, self.condition_units)[rows, 0]
        slopes = log_scale_slopes(data, inputs, weights)
        linear = inputs @ slopes.T
        even = DataSummary(data * np.exp(-linear), weights, flexible=True).tamed()
        offset = np.where(slopes.any(1), np.log(even.spread(np.zeros(()), data.shape[1:])), 0.0)
        low, high = linear.min(0) + offset, linear.max(0) + offset
        return with_values(self, {"weights": slopes, "offset": offset, "low": low, "high": high})
