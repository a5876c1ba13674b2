"""The map of a ready-made flow onto an interval or a half-line, as its data calls for."""

from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Bijector, Param, param, require, static
from bijectors.elementwise.base import Increasing
from bijectors.kernels.products import row
from bijectors.math.logistic import log1mexp, softplus
from bijectors.parameters import with_values
from distributions.flows.trend import trend_inputs
from distributions.numerics.pulling import pulled_back
from distributions.stats.summary import DataSummary
from distributions.stats.trends import Trends, find_trends

_NO_WALL = 1e4  # A distance, in units of the softness, at which a wall has no effect.
_ROWS = 4096
_CORNER = 0.5  # The softness, as a share of a column's least spread given the others.
_LEAST_GAIN = 0.1, 3.0  # In nats: for each row, and then once more for all of them.


class Link(Increasing):
    """`curved` or, for the features with a `softness`, its tangent, clipped softly at the walls.

    A logarithm or a probit bends a relation that is linear in the data, and if that is narrow the
    layers need many rows to follow the bend. `fit` takes the tangent where that suits the trend.

    Attributes:
        curved: An elementwise map from the reals onto the support.
        softness: The width of the clip's corners, in the data's units, or 0 for `curved`.
        point: Where the tangent touches. So either map takes inputs of the same size.
        value: That of `curved` there.
        slope: Its slope there.
        has_trend: Whether the flow has a trend in its condition.
    """

    curved: Bijector
    softness: Param = param(trainable=False)
    point: Param = param(trainable=False)
    value: Param = param(trainable=False)
    slope: Param = param(trainable=False)
    has_trend: bool = static(default=False)

    @classmethod
    def of(cls, curved: Bijector, features: int, *, has_trend: bool) -> "Link":
        """The map that is `curved` for every feature."""
        zeros = np.zeros(features)
        return cls(curved, zeros, zeros, zeros, zeros + 1, has_trend)

    @property
    def codomain(self) -> Constraint:
        return self.curved.codomain

    def _validate(self) -> None:
        require(self, "curved", self.curved, Bijector)
        require(self, "its codomain", self.codomain, Interval)
        super()._validate()

    def _walls(self, at: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
        """The softness and the walls; and in its units, the distances to them and between them."""
        support: Any = self.codomain
        soft = jnp.where(self.softness > 0, self.softness, 1).astype(at.dtype)
        low, high = (row(jnp.asarray(x), at) for x in (support.low, support.high))
        has_low, has_high = low > -np.inf, high < np.inf
        low, high = (jnp.where(jnp.isfinite(x), x, 0).astype(at.dtype) for x in (low, high))
        below = jnp.where(has_low, (at - low) / soft, _NO_WALL)
        above = jnp.where(has_high, (high - at) / soft, _NO_WALL)
        width = jnp.where(has_low & has_high, (high - low) / soft, _NO_WALL)
        return soft, low, high, below, above, width

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        straight, info = self.softness > 0, jnp.finfo(x.dtype)
        curve = self.curved.forward_and_log_det(jnp.where(straight, 0, x))
        line = self.value + self.slope * jnp.where(straight, x - self.point, 0)
        soft, low, high, below, above, width = self._walls(line)
        under, over = below < 0, above < 0
        corners = softplus(jnp.where(under, below, -below))
        corners = soft * (corners - softplus(jnp.where(over, above, -above)))
        wall, inward = jnp.where(under, low, high), jnp.where(under, 1, -1)
        # A draw must not round onto its wall.
        inside = inward * jnp.maximum(inward * corners, jnp.abs(wall) * info.eps + info.tiny)
        y = jnp.where(under | over, wall + inside, line + corners)
        log_det = jnp.log(self.slope) + log1mexp(-width) - softplus(-below) - softplus(-above)
        return jnp.where(straight, y, curve[0]), jnp.where(straight, log_det, curve[1])

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        straight, tiny = self.softness > 0, jnp.finfo(y.dtype).tiny
        curve = self.curved.inverse_and_log_det(jnp.where(straight, self.value, y))
        y = jnp.where(straight, y, self.value)
        soft, _, _, *distances, width = self._walls(y)
        below, above = (log1mexp(-jnp.where(x > tiny, x, tiny)) for x in distances)
        x = self.point + (y - self.value + soft * (below - above)) / self.slope
        log_det = log1mexp(-width) - below - above - jnp.log(self.slope)
        return jnp.where(straight, x, curve[0]), jnp.where(straight, log_det, curve[1])

    def _start(self, summary: DataSummary) -> Self:
        """The tangent for the columns that it makes more predictable, if the whole row gains."""
        curved = with_values(self, {"softness": 0.0})
        if not summary.flexible or summary.data.ndim != 2:
            return curved
        rows = np.flatnonzero(summary.weights > 0)
        rows = rows[:: len(rows) // _ROWS + 1]
        given = summary.condition[rows] if self.has_trend else np.zeros((len(rows), 0))  # type: ignore[index]
        summary = replace(summary, condition=given, weights=summary.weights[rows])
        y, inputs, weights = summary.data[rows], trend_inputs(summary), summary.weights
        mean = np.average(y, 0, weights)
        x, log_det = pulled_back(self.curved, np.vstack([mean, y]))
        if not np.isfinite(x).all():
            return curved
        point, slope, x, stretch = x[0], np.exp(-log_det[0]), x[1:], log_det[1:]

        def trends(straight: Any, order: int = 1) -> Trends:
            """With each column given those before it in this order."""
            found = find_trends(np.where(straight, y, x)[:, ::order], inputs, weights)
            return found._replace(residuals=found.residuals[:, ::order])

        bent, flat = ([trends(on), trends(on, -1)] for on in (False, True))
        weights = weights * ~(bent[0].wild & flat[0].wild)  # One map alone may make a row wild.
        stretch = np.average(stretch, 0, weights)

        def log_spreads(*found: Trends) -> np.ndarray:
            return np.log([np.average(each.residuals**2, 0, weights) for each in found]) / 2

        least = _LEAST_GAIN[0] + _LEAST_GAIN[1] / len(y)
        straight = (log_spreads(*bent) - stretch - log_spreads(*flat) > least).any(0)
        gains = log_spreads(bent[0]) - stretch * straight - log_spreads(trends(straight))
        if not gains.sum() > least:
            return curved
        softness = straight * _CORNER * np.exp(log_spreads(*flat).min(0))
        fields = {"softness": softness, "point": point, "value": mean, "slope": slope}
        return with_values(self, fields)
