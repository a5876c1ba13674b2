"""The linear part of a flow's dependence on its condition."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, namespace
from bijectors.core import Bijector, Param, param, require
from bijectors.core.module import replace_unchecked
from bijectors.kernels.products import row
from bijectors.neural.conditions import ConditionUnits
from bijectors.neural.warp import ConditionWarp
from bijectors.parameters import with_values
from distributions.stats.summary import DataSummary
from distributions.stats.trends import find_trends

FARTHEST = 1e12  # In the condition's standard units, which keeps the shift finite.
_SETS = 3
_BELOW_LEAST = 64  # A logarithm goes on this far under a column's least value.


class Trend(Bijector):
    """`y = x + weights @ inputs(condition)`, with weights that `fit` finds by least squares.

    The layers then learn the residuals, in their own units. They could follow a narrow ridge only
    roughly, and not beyond the conditions that they saw. Far beyond those, where a slope's error
    outgrows the noise, `x` is widened to match.

    Attributes:
        condition_units: Those in which networks read the condition.
        weights: For each feature and each of three sets of inputs: the condition in those units,
            that without their warp, and its logarithm.
        floors: Where each column's logarithm levels off, or 0 for a column that has none.
        errors: The standard error of a slope on each input, over the noise.
        center: The point about which `x` is widened.
    """

    condition_units: ConditionUnits
    weights: Param = param(trainable=False)
    floors: Param = param(trainable=False)
    errors: Param = param(trainable=False)
    center: Param = param(trainable=False)

    event_ndims_in = 1
    _slopes, _points = ("weights",), ("center",)  # They change with the data's units.

    @classmethod
    def zero(cls, features: int, condition_features: int) -> "Trend":
        """The map that changes nothing."""
        units = ConditionUnits.of_width(condition_features)
        zeros = np.zeros((features, _SETS, condition_features))
        return cls(units, zeros, zeros[0, 0], zeros[0], zeros[:, 0, 0])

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
        width = self.condition_units.center.shape
        shapes = (x.shape for x in (self.weights, self.errors, self.floors))
        if [*shapes] != [(*self.center.shape, _SETS, *width), (_SETS, *width), width]:
            raise ValueError("Trend: the arrays' shapes do not fit the features and the condition.")

    def _readouts(self) -> list[str]:
        return ["weights", "errors"]

    def _shift_and_width(self, condition: Array) -> tuple[Array, Array]:
        inputs = jnp.stack([x(condition) for x in _sets(self.condition_units, self.floors)], -2)
        inputs = jnp.clip(inputs, -FARTHEST, FARTHEST)
        shift = jnp.einsum("...kc,fkc->...f", inputs, self.weights, precision="highest")
        errors = jnp.abs(inputs * jnp.broadcast_to(self.errors, inputs.shape)).max((-2, -1))
        return shift, jnp.maximum(errors, 1)[..., None]

    def _widened(self, x: Array, factor: Array) -> tuple[Array, Array]:
        center, log_det = row(self.center, x), x.shape[-1] * jnp.log(factor[..., 0])
        factor = row(factor, x)
        return jnp.where(factor == 1, x, center + (x - center) * factor), log_det

    def _forward_and_log_det(self, x: Array, condition: Array) -> tuple[Array, Array]:
        shift, width = self._shift_and_width(condition)
        x, log_det = self._widened(x, width)
        return x + shift, log_det

    def _inverse_and_log_det(self, y: Array, condition: Array) -> tuple[Array, Array]:
        shift, width = self._shift_and_width(condition)
        return self._widened(y - shift, 1 / width)

    def _start(self, summary: DataSummary) -> Self:
        if not summary.flexible or summary.condition is None or summary.data.ndim != 2:
            return with_values(self, dict.fromkeys(self._readouts(), 0.0))
        rows = summary.weights > 0
        data, inputs = summary.data[rows], trend_inputs(summary, self.condition_units)[rows]
        slopes = find_trends(data, inputs, summary.weights[rows]).slopes
        center = np.median(data - np.einsum("nkc,fkc->nf", inputs, slopes), 0)
        # An input that was not selected may still have a slope of about its standard error.
        lengths = np.linalg.norm(inputs, axis=0)
        used = np.count_nonzero(slopes, (0, 2))[:, None] > 0
        errors = used / np.where(lengths > 0, lengths, np.inf)
        fields = {"weights": slopes, "floors": _floors(summary), "errors": errors, "center": center}
        return with_values(self, fields)


def trend_inputs(summary: DataSummary, units: ConditionUnits | None = None) -> np.ndarray:
    """A `Trend`'s sets of inputs for each row, in these units or else in the data's own."""
    condition = _columns(summary)
    if not condition.size:
        return condition[:, None]
    units = units or ConditionUnits.of_width(condition.shape[1]).fitted(condition, summary.weights)
    inputs = np.stack([each.on_host(condition) for each in _sets(units, _floors(summary))], 1)
    return inputs.clip(-FARTHEST, FARTHEST)


def _columns(summary: DataSummary) -> np.ndarray:
    return np.reshape(summary.condition, (len(summary.weights), -1))  # type: ignore[arg-type]


def _floors(summary: DataSummary) -> np.ndarray:
    least = _columns(summary)[summary.weights > 0].min(0)
    return np.where(least > 1e-30, least / _BELOW_LEAST, 0.0)


def _sets(units: Any, floors: Any) -> tuple[ConditionUnits, ConditionUnits, ConditionUnits]:
    """The units, those without their warp, and those with a logarithm where there is a floor."""
    warp, where = units.warp, namespace(units.center, floors).where
    center = where(warp.active > 0, warp.origin, units.center)
    scale = where(warp.active > 0, warp.width, units.scale)
    raw = replace_unchecked(units, center=center, scale=scale, warp=None)

    def for_logs(module: Any, **fields: Any) -> Any:
        chosen = {name: where(floors > 0, x, getattr(module, name)) for name, x in fields.items()}
        return replace_unchecked(module, **chosen)

    warp = for_logs(warp, origin=0, width=floors, active=1)
    return units, raw, replace_unchecked(for_logs(units, center=0, scale=1), warp=warp)
