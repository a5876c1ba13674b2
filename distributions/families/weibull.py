"""The Weibull distribution."""

import math
from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import zeta

from bijectors import constraints
from bijectors.core import Param, param
from bijectors.core.module import unchecked
from bijectors.math import gamma
from bijectors.math.elementary import divide, expm1, power_series, scaled_exp
from bijectors.parameters import values_of, with_values
from distributions.families.finite_bounds import with_limit_at
from distributions.families.gumbel import Gumbel
from distributions.families.warped import Warped
from distributions.stats.summary import DataSummary


class Weibull(Warped):
    """`P(X > x) = exp(-(x / scale) ^ concentration)` for `x > 0`.

    It is SciPy's `weibull_min(c=concentration, scale=scale)`.

    Examples:
        >>> float(Weibull(concentration=2.0, scale=3.0).log_sf(30.0))
        -100.0
    """

    concentration: Param = param(constraints.positive, default=1.0)
    scale: Param = param(constraints.positive, default=1.0, role="scale")

    support = constraints.positive
    _rising = False

    def _standard(self) -> Gumbel:
        return unchecked(Gumbel, {"loc": 0.0, "scale": 1.0})

    def _warp(self, z: Array) -> tuple[Array, Array]:
        t = -divide(z, self.concentration)
        log_det = t + jnp.log(self.scale) - jnp.log(self.concentration)
        return scaled_exp(t, self.scale, 1.0), log_det

    def _unwarp(self, x: Array) -> tuple[Array, Array]:
        t = gamma.log_ratio(x - self.scale, self.scale, jnp.log(x))
        return -self.concentration * t, jnp.log(self.concentration) - jnp.log(x)

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        inside = super()._guarded_log_prob(value, condition)
        return with_limit_at(value == 0, self.concentration, -jnp.log(self.scale), inside)

    def _mean(self) -> Array:
        return scaled_exp(gamma.log_factorial(1 / self.concentration), self.scale, 1.0)

    def _stddev(self) -> Array:
        # log Γ(1 + 2t) - 2 log Γ(1 + t), whose first-order terms cancel.
        t = 1 / self.concentration
        small, second = jnp.minimum(t, 0.25), gamma.log_factorial(2 * t)
        series = small**2 * power_series(small, _gap_coefficient, 0.2)
        gap = jnp.where(t < 0.2, series, second - 2 * gamma.log_factorial(t))
        return scaled_exp(second / 2, self.scale * jnp.sqrt(-expm1(-gap)), 1.0)

    def _variance(self) -> Array:
        return self._stddev() ** 2

    def _entropy(self) -> Array:
        k = self.concentration
        return np.euler_gamma * (1 - 1 / k) + jnp.log(self.scale) - jnp.log(k) + 1

    def _mode(self) -> Array:
        peaked = self.concentration > 1
        k = jnp.where(peaked, self.concentration, 2)
        return jnp.where(peaked, self.scale * jnp.exp(jnp.log((k - 1) / k) / k), 0)

    def _start(self, summary: DataSummary) -> Self:
        logs, k = replace(summary, data=np.log(summary.data)), values_of(self)["concentration"]
        center = logs.location(np.log(values_of(self)["scale"]))
        if "concentration" not in summary.frozen:
            k = math.pi / math.sqrt(6) / logs.spread(center, k.shape)
        # Given the concentration, the best scale is a power mean.
        top = (k * (logs.data - center)).max()
        power = summary.mean(np.exp(k * (logs.data - center) - top), self.scale.shape)
        shift = summary.mean((np.log(power) + top) / k + 0 * logs.data, self.scale.shape)
        return with_values(self, {"concentration": k, "scale": np.exp(center + shift)})


def _gap_coefficient(index: int) -> float:
    n = index + 2
    return float((-1) ** n * zeta(n) * (2.0**n - 2) / n)
