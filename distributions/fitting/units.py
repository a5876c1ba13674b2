"""Standard units for the data, and for the shift and the scale of the model that absorb them.

Where it can be, the data is taken back through the model's outer bijectors, centred and scaled on
the host in float64, and the model is trained on that. So 1e9 ± 1 keeps its digits. Otherwise the
model sees the data as it is, and only its parameters are standardised. Either way no optimiser
sees how large the data's own units are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bijectors import Bijector
from bijectors.arrays import Shape
from bijectors.constraints.base import is_real
from bijectors.parameters import values_of
from distributions.data.pulling import pulled_back
from distributions.fitting.placement import Layer
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary
from distributions.trainable import LocationScale, Trainable


@dataclass(frozen=True)
class Units:
    """`standard = (outer⁻¹(data) - center) / scale`, and the parameters that absorb the change."""

    center: np.ndarray = field(default_factory=lambda: np.zeros(()))
    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    pairs: tuple[LocationScale, ...] = ()
    outer: Bijector | None = None

    @classmethod
    def of(cls, model: Trainable, layer: Layer, summary: DataSummary) -> "Units":
        """The location and the spread of what `layer` is to produce, which `summary` describes."""
        values, shapes = values_of(model), [summary.data.shape[1:]]
        for location, scale, triangular in layer.pairs:
            shapes += [values[location].shape] if location else []
            shapes += [values[scale].shape[: -1 if triangular else None]] if scale else []
        center = np.zeros(_common(shapes))
        spread = np.ones_like(center)
        # With a bound, centring would cost the digits next to it.
        if all(p.location for p in layer.pairs) and is_real(layer.without_outer(model).support):
            center = summary.location(center)
        if all(pair.scale for pair in layer.pairs):
            spread = summary.spread(center, center.shape)
        return cls(center, spread, layer.pairs, layer.outer_bijector if layer.outer else None)

    def standardise(self, data: np.ndarray) -> np.ndarray:
        """Data in standard units."""
        if self.outer is not None:
            data = pulled_back(self.outer, data)[0]
        return np.subtract(data, self.center, dtype=np.float64) / self.scale if self.pairs else data

    def mean_log_det(self, rows: Rows) -> float:
        """What minus the log-density of one weighted row or step gains in the data's own units."""
        if rows.bounds is not None:  # The probability of an interval has no units.
            gains = (rows.bounds[..., 0] == rows.bounds[..., 1]) * np.log(self.scale)
            return float(np.average(gains.reshape(rows.size, -1).sum(1), weights=rows.weights))
        scored_ndims = 1 if rows.weights is None else rows.weights.ndim
        shape, total = rows.data.shape[scored_ndims:], 0.0
        if self.outer is not None:
            shape = self.outer.inverse_event_shape(shape)
            for _, chunk in rows.chunks():
                log_det = pulled_back(self.outer, chunk.data)[1]
                log_det = log_det.sum(tuple(range(scored_ndims, log_det.ndim)))
                total -= np.sum(log_det if chunk.weights is None else log_det * chunk.weights)
        outer = total / rows.total_weight() if total else 0.0
        return float(outer + np.broadcast_to(np.log(self.scale), shape).sum())

    def to_standard(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Parameters for the data, as parameters for the standardised data."""
        return {path: (x - self.shift(path)) / self.factor(path) for path, x in values.items()}

    def to_data(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inverse of `to_standard`."""
        return {path: x * self.factor(path) + self.shift(path) for path, x in values.items()}

    @property
    def paths(self) -> list[str]:
        """The parameters that have units."""
        return [path for pair in self.pairs for path in pair[:2] if path]

    def factor(self, path: str) -> np.ndarray | float:
        """One standard unit of a parameter, in the data's units."""
        for location, scale, triangular in self.pairs:
            if path in (location, scale):
                return self.scale[..., None] if triangular and path == scale else self.scale
        return 1.0

    def shift(self, path: str) -> np.ndarray | float:
        """A parameter's standard 0, in the data's units."""
        return self.center if any(path == pair.location for pair in self.pairs) else 0.0


def _common(shapes: list[Shape]) -> Shape:
    """The largest shape that broadcasts to each of `shapes`."""
    trailing = zip(*(shape[::-1] for shape in shapes), strict=False)
    return tuple(min(sizes) for sizes in trailing)[::-1]
