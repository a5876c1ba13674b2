"""The map that gives a flow its data's heavy tails before any training."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Bijector, Param, param
from bijectors.kernels.products import row
from bijectors.math.hyperbolic import asinh, log_cosh, log_hypot, sinh
from bijectors.parameters import with_values
from distributions.stats.summary import DataSummary

_BENDS = np.geomspace(0.05, 1e4, 40)
_LEAST_GAIN = 8.0  # In nats over all the rows, which normal data does not reach by chance.
_LEAST_BEND = 1e-6
_MANY_ROWS = 100


class Tails(Bijector):
    """`y = center + sinh(bend * scale * x) / bend`, which at a `bend` of 0 is a line.

    It is Johnson's SU map. A network sees bounded inputs, so it could not learn how the density
    goes on far beyond the bulk.
    """

    center: Param = param(event_ndims=1)
    scale: Param = param(constraints.positive, event_ndims=1)
    bend: Param = param(event_ndims=1)

    event_ndims_in = 1

    @classmethod
    def identity(cls, features: int) -> "Tails":
        """The map that changes nothing."""
        return cls(np.zeros(features), np.ones(features), np.zeros(features))

    @property
    def _event_shape(self) -> tuple[int, ...]:
        return self.bend.shape[-1:]

    def _fields_for(self, x: Array) -> tuple[Array, Array, Array, Array]:
        center, scale, bend = (row(field, x) for field in (self.center, self.scale, self.bend))
        bent = jnp.abs(bend) > _LEAST_BEND
        return center, scale, jnp.where(bent, bend, 1), bent

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        center, scale, bend, bent = self._fields_for(x)
        angle = jnp.where(bent, bend * scale * x, 0)
        y = center + jnp.where(bent, sinh(angle) / bend, scale * x)
        return y, (jnp.log(scale) + log_cosh(angle)).sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        center, scale, bend, bent = self._fields_for(y)
        t = jnp.where(bent, bend * (y - center), 0)
        x = jnp.where(bent, asinh(t) / bend, y - center) / scale
        return x, -(jnp.log(scale) + log_hypot(t)).sum(-1)

    def _start(self, summary: DataSummary) -> Self:
        """For each feature, the most likely bend about its median, if it beats a normal.

        Otherwise the tails are about those of Student's t, which predicts a normal from few rows.
        """
        doubt = 1.5 * max(1 / len(summary.data) - 1 / _MANY_ROWS, 0) * summary.flexible
        fields = np.tile([[0.0], [1 + 1.5 * doubt], [np.sqrt(doubt)]], len(self.bend))
        rows = np.linspace(
            0, len(summary.data) - 1, min(len(summary.data), 2**22 // 40 // len(self.bend) + 2000)
        )
        data, weights = (x[rows.astype(int)] for x in (summary.data, summary.weights))
        for j, column in enumerate(data.T if data.ndim == 2 and summary.flexible else ()):
            center = np.median(column)
            t = _BENDS[:, None] * (column - center)
            scales = np.sqrt(np.average(np.arcsinh(t) ** 2, 1, weights)) / _BENDS
            losses = np.log(scales) + np.average(np.log1p(t * t), 1, weights) / 2
            normal = np.log(np.cov(column, aweights=weights, ddof=0)) / 2
            best = losses.argmin()
            # The last bend is best for a point mass, which no tail explains.
            if len(column) * (normal - losses[best]) > _LEAST_GAIN and best < len(_BENDS) - 1:
                fields[:, j] = center, scales[best], _BENDS[best]
        return with_values(self, dict(zip(("center", "scale", "bend"), fields, strict=True)))
