"""The log-normal distribution."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Param, param
from bijectors.math import gaussian
from bijectors.math.elementary import divide, expm1
from bijectors.parameters import values_of, with_values
from distributions.families.normal import StandardNormal
from distributions.families.warped import Warped
from distributions.stats.summary import DataSummary


class LogNormal(Warped):
    """`x = exp(loc + scale * z)` for a standard normal `z`.

    It is SciPy's `lognorm(s=scale, scale=exp(loc))`.

    Examples:
        >>> float(LogNormal(loc=0.0, scale=2.0).mean())
        7.38906
    """

    loc: Param = param(default=0.0)
    scale: Param = param(constraints.positive, default=1.0)

    support = constraints.positive

    def _standard(self) -> StandardNormal:
        return StandardNormal()

    def _warp(self, z: Array) -> tuple[Array, Array]:
        log_x = self.loc + self.scale * z
        return jnp.exp(log_x), log_x + jnp.log(self.scale)

    def _unwarp(self, x: Array) -> tuple[Array, Array]:
        log_x = jnp.log(x)
        return divide(log_x - self.loc, self.scale), -log_x - jnp.log(self.scale)

    def _mean(self) -> Array:
        return jnp.exp(self.loc + self.scale**2 / 2)

    def _stddev(self) -> Array:
        return jnp.exp(self.loc + self.scale**2) * spread_factor(self.scale)

    def _variance(self) -> Array:
        return self._stddev() ** 2

    def _entropy(self) -> Array:
        return self.loc + jnp.log(self.scale) + 0.5 + gaussian.HALF_LOG_TWO_PI

    def _mode(self) -> Array:
        return jnp.exp(self.loc - self.scale**2)

    def _start(self, summary: DataSummary) -> Self:
        logs, loc = replace(summary, data=np.log(summary.data)), values_of(self)["loc"]
        loc = loc if "loc" in summary.frozen else logs.location(loc)
        return with_values(self, {"loc": loc, "scale": logs.spread(loc, self.scale.shape)})


def spread_factor(scale: Array) -> Array:
    """`√(1 - exp(-scale²))`, also where the square underflows."""
    small = scale < 1e-9
    return jnp.where(small, scale, jnp.sqrt(-expm1(-(jnp.where(small, 1, scale) ** 2))))
