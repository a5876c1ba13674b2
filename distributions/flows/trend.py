"""The linear part of a flow's dependence on its condition."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.core import Bijector, Param, param, require
from bijectors.neural.conditions import ConditionUnits
from bijectors.parameters import with_values
from distributions.stats.summary import DataSummary

_FARTHEST = 1e3  # In the condition's standard units.
_ROWS_FOR_A_WEIGHT = 10
_GAINS = 0.2, 11.0  # The logs of how much narrower a column becomes. Past the second it is exact.


class Trend(Bijector):
    """`y = x + weights @ units(condition)`, with weights that `fit` finds by least squares.

    The layers then learn the residuals, in their own units. They could follow a narrow ridge only
    roughly, and not beyond the conditions that they saw.
    """

    condition_units: ConditionUnits
    weights: Param = param(trainable=False)

    event_ndims_in = 1

    @classmethod
    def zero(cls, features: int, condition_features: int) -> "Trend":
        """The map that changes nothing."""
        units = ConditionUnits.of_width(condition_features)
        return cls(units, np.zeros((features, condition_features)))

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
        if self.weights.shape[1:] != self.condition_units.center.shape:
            raise ValueError("Trend: weights needs a column for each feature of the condition.")

    def _readouts(self) -> list[str]:
        return ["weights"]

    def _shift(self, condition: Array) -> Array:
        standard = jnp.clip(self.condition_units(condition), -_FARTHEST, _FARTHEST)
        return jnp.matmul(standard, self.weights.T, precision="highest")

    def _forward_and_log_det(self, x: Array, condition: Array) -> tuple[Array, float]:
        return x + self._shift(condition), 0.0

    def _inverse_and_log_det(self, y: Array, condition: Array) -> tuple[Array, float]:
        return y - self._shift(condition), 0.0

    def _start(self, summary: DataSummary) -> Self:
        """A column gets its trend only if that narrows its typical row, and not only its widest."""
        count, width = len(summary.data), self.weights.shape[-1]
        enough = summary.flexible and count > _ROWS_FOR_A_WEIGHT * (width + 1)
        if not enough or summary.condition is None or summary.data.ndim != 2:
            return with_values(self, {"weights": 0.0})
        inputs = self.condition_units.on_host(summary.condition.reshape(count, width))
        inputs = np.column_stack([inputs.clip(-_FARTHEST, _FARTHEST), np.ones(count)])
        tame = summary.tamed().data
        # The few rows that are far out would decide the fit.
        root = np.sqrt(summary.weights * (tame == summary.data).all(1))[:, None]
        weights = np.linalg.lstsq(root * inputs, root * (tame - tame.mean(0)), 1e-6)[0]

        def log_spread(x: np.ndarray) -> np.ndarray:
            return np.log(np.abs(x - np.roll(x, count // 2, 0)) + 1e-12 * np.ptp(tame, axis=0))

        gain = (log_spread(summary.data) - log_spread(summary.data - inputs @ weights)).mean(0)
        useful = (_GAINS[0] < gain) & (gain < _GAINS[1])
        return with_values(self, {"weights": (weights[:-1] * useful).T})
