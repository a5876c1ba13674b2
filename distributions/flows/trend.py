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
from distributions.stats.outliers import outlier_limits, own_level, rows_beyond
from distributions.stats.selection import selected_slopes
from distributions.stats.summary import DataSummary

_FARTHEST = 1e12  # In the condition's standard units, which keeps the shift finite.
_EARLIER_COLUMNS = 16
_PAIRS = 4096
_MOST_WILD = 0.1  # Among very many conditions, most rows have a far one by chance.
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
        if not summary.flexible or summary.condition is None or summary.data.ndim != 2:
            return with_values(self, {"weights": 0.0})
        condition = summary.condition.reshape(len(summary.data), -1)
        inputs = np.stack([units.on_host(condition) for units in self._both_units], 1)
        # The few rows that are far out would decide the fit, unless they have a slope of their own.
        far = (summary.tamed().data != summary.data).any(1)
        wild = rows_beyond(outlier_limits(condition, len(condition)), condition)
        far |= wild & (wild.mean() < _MOST_WILD)
        level = own_level(condition, far)
        weights = summary.weights * (level | ~far)
        data, inputs, weights = (x[weights > 0] for x in (summary.data, inputs, weights))
        least_gain = -np.inf if level.any() else _GAINS[0]  # A rare level narrows no typical row.
        slopes = _slopes(data, inputs.clip(-_FARTHEST, _FARTHEST), weights, least_gain)
        return with_values(self, {"weights": slopes})


def _slopes(data: np.ndarray, inputs: np.ndarray, weights: np.ndarray, least: float) -> np.ndarray:
    """A column gets a trend only if that narrows its typical row, and not only its widest.

    It is judged given what is left of the columns before it: where columns share their noise, a
    slope that is slight for each can be steep for their difference.
    """
    (count, sets, width), features = inputs.shape, data.shape[1]
    columns = np.column_stack([inputs.reshape(count, -1), data]).T
    columns = columns - np.average(columns, 1, weights)[:, None]
    sizes = np.abs(columns).max(1) + np.finfo(float).tiny
    columns = np.ascontiguousarray(columns / sizes[:, None])
    products = (columns * (weights / weights.mean())) @ columns.T
    effective = weights.sum() ** 2 / (weights @ weights)
    first, second = _pairs(count)
    differences = columns[:, first] - columns[:, second]

    def regression(j: int, on: np.ndarray) -> tuple[float, np.ndarray]:
        """The log of a typical residual, and the slopes."""
        slopes = selected_slopes(products[np.ix_([*on, j], [*on, j])], effective)
        return np.log(np.abs(differences[j] - slopes @ differences[on]) + 1e-12).mean(), slopes

    found, own = np.zeros((features, sets, width)), np.arange(sets * width).reshape(sets, width)
    for feature, j in enumerate(range(own.size, len(columns))):
        earlier = np.arange(max(own.size, j - _EARLIER_COLUMNS), j)
        spreads, fits = zip(*(regression(j, np.append(on, earlier)) for on in own), strict=True)
        best = int(np.argmin(spreads))
        if least < regression(j, earlier)[0] - spreads[best] < _GAINS[1]:
            slopes, on = fits[best][:width], own[best]
            found[feature, best] = slopes * sizes[j] / sizes[on]
            # From here on, the column stands for its residuals.
            differences[j] -= slopes @ differences[on]
            products[j] -= slopes @ products[on]
            products[:, j] -= products[:, on] @ slopes
    return found


def _pairs(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of different rows: all of them, or a number that is spread evenly over the rows."""
    pairs = np.arange(min(_PAIRS, count * max(count - 1, 1)))
    first = pairs * count // len(pairs)
    return first, (first + 1 + (pairs + count // 2) % max(count - 1, 1)) % count
