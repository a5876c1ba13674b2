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

_ROUNDS = 5


class Spread(Bijector):
    """`y = center + x exp(clip(offset + weights @ inputs(condition), low, high))`, set by `fit`.

    Networks must prove themselves on the held-out rows alone, and a few dozen of those do not show
    even a sixfold change of scale. The clip keeps the scale near the range that was seen.
    """

    condition_units: ConditionUnits
    weights: Param = param(trainable=False)
    center: Param = param(trainable=False)
    offset: Param = param(trainable=False)
    low: Param = param(trainable=False)
    high: Param = param(trainable=False)

    event_ndims_in = 1

    @classmethod
    def even(cls, features: int, condition_features: int) -> "Spread":
        """The map that changes nothing."""
        units, zeros = ConditionUnits.of_width(condition_features), np.zeros(features)
        return cls(units, np.zeros((features, condition_features)), *[zeros] * 4)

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
        vectors = self.center, self.offset, self.low, self.high
        shapes = {x.shape + self.condition_units.center.shape for x in vectors}
        if shapes != {self.weights.shape}:
            raise ValueError("Spread: weights needs a row, and the others a number, per feature.")

    def _readouts(self) -> list[str]:
        return ["weights", "center", "offset", "low", "high"]

    def _log_scale(self, condition: Array) -> Array:
        inputs = jnp.clip(self.condition_units(condition), -FARTHEST, FARTHEST)
        linear = jnp.einsum("...c,fc->...f", inputs, self.weights, precision="highest")
        offset, low, high = (row(x, linear) for x in (self.offset, self.low, self.high))
        return jnp.clip(linear + offset, low, high)

    def _forward_and_log_det(self, x: Array, condition: Array) -> tuple[Array, Array]:
        log_scale = self._log_scale(condition)
        return row(self.center, x) + x * jnp.exp(log_scale), log_scale.sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: Array) -> tuple[Array, Array]:
        log_scale = self._log_scale(condition)
        return (y - row(self.center, y)) * jnp.exp(-log_scale), -log_scale.sum(-1)

    def _start(self, summary: DataSummary) -> Self:
        if not summary.flexible or summary.condition is None or summary.data.ndim != 2:
            return with_values(self, dict.fromkeys(self._readouts(), 0.0))
        rows = summary.weights > 0
        data, weights = summary.data[rows], summary.weights[rows]
        inputs = trend_inputs(summary, self.condition_units)[rows, 0]
        center: np.ndarray = np.zeros(data.shape[1])
        for _ in range(_ROUNDS):  # The narrow rows know the centre best.
            slopes = log_scale_slopes(data - center, inputs, weights)
            linear, uneven = inputs @ slopes.T, slopes.any(1)
            if not uneven.any():
                break
            center = uneven * np.average(data, 0, weights[:, None] * np.exp(-2 * linear))
        even = DataSummary((data - center) * np.exp(-linear), weights, flexible=True).tamed()
        offset = uneven * np.log(even.spread(np.zeros(()), data.shape[1:]))
        low, high = linear.min(0) + offset, linear.max(0) + offset
        high += (high - low) / 2  # Too wide is the safer error.
        fields = {"weights": slopes, "center": center, "offset": offset, "low": low, "high": high}
        return with_values(self, fields)
