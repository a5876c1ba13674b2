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

_FARTHEST = 1e12  # In the condition's standard units, which keeps the shift finite.
_ROWS_FOR_A_WEIGHT = 10
_GAINS = 0.2, 11.0  # The logs of how much narrower a column becomes. Past the second it is exact.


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

    @property
    def _both_units(self) -> tuple[ConditionUnits, ConditionUnits]:
        units: Any = self.condition_units
        warp, xp = units.warp, namespace(units.center)
        center = xp.where(warp.active > 0, warp.origin, units.center)
        scale = xp.where(warp.active > 0, warp.width, units.scale)
        return units, replace_unchecked(units, center=center, scale=scale, warp=None)

    def _shift(self, condition: Array) -> Array:
        inputs = jnp.stack([units(condition) for units in self._both_units], -2)
        inputs = jnp.clip(inputs, -_FARTHEST, _FARTHEST)
        return jnp.einsum("...kc,fkc->...f", inputs, self.weights, precision="highest")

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
        data, tame = summary.data, summary.tamed().data
        # The few rows that are far out would decide the fit.
        root = np.sqrt(summary.weights * (tame == data).all(1))[:, None]

        def log_spread(x: np.ndarray) -> np.ndarray:
            return np.log(np.abs(x - np.roll(x, count // 2, 0)) + 1e-12 * np.ptp(tame, axis=0))

        fits, gains = [], []
        for units in self._both_units:
            inputs = units.on_host(summary.condition.reshape(count, width)).clip(
                -_FARTHEST, _FARTHEST
            )
            sizes = np.maximum(np.abs(inputs * (root > 0)).max(0), 1)
            design = root * np.column_stack([inputs / sizes, np.ones(count)])
            fits.append(
                np.linalg.lstsq(design, root * (tame - tame.mean(0)), 1e-7)[0][:-1].T / sizes
            )
            gains.append((log_spread(data) - log_spread(data - inputs @ fits[-1].T)).mean(0))
        best = np.max(gains, 0)
        chosen = np.eye(2)[np.argmax(gains, 0)] * ((_GAINS[0] < best) & (best < _GAINS[1]))[:, None]
        return with_values(self, {"weights": np.stack(fits, 1) * chosen[..., None]})
