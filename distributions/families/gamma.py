"""The gamma distribution."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Param, param
from bijectors.core.module import replace_unchecked
from bijectors.math import gamma
from bijectors.math.elementary import divide, scaled_exp
from bijectors.math.incomplete import log_gamma_tail
from bijectors.parameters import values_of, with_values
from distributions.distribution import Distribution
from distributions.families.finite_bounds import scored_near_zero, with_limit_at
from distributions.families.gamma_draws import log_relative_draws
from distributions.stats.summary import DataSummary


class Gamma(Distribution):
    """`p(x) ∝ x ^ (concentration - 1) * exp(-rate * x)` for `x > 0`.

    It is SciPy's `gamma(a=concentration, scale=1 / rate)`. Samples, tails and quantiles have
    derivatives by both parameters.

    Examples:
        >>> float(Gamma(concentration=3.0, rate=2.0).mean())
        1.5
    """

    concentration: Param = param(constraints.positive, default=1.0)
    rate: Param = param(constraints.positive, default=1.0)

    support = constraints.positive

    def _log_prob(self, value: Array, condition: None) -> Array:
        a, log_rate = self.concentration, jnp.log(self.rate)
        return gamma.log_density(a, self.rate * value - a, jnp.log(value) + log_rate) + log_rate

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        inside = super()._guarded_log_prob(value, condition)
        return with_limit_at(value == 0, self.concentration, jnp.log(self.rate), inside)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        a = self.concentration
        t = log_relative_draws(key, a, shape, dtype)
        log_prob = gamma.log_peak(a) - a * gamma.exp_excess(t) - t - jnp.log(a) + jnp.log(self.rate)
        # A draw that underflows stays inside the support.
        return jnp.maximum(scaled_exp(t, a, self.rate), jnp.finfo(dtype).tiny), log_prob

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        z, rough = self.rate * value, jnp.log(value) + jnp.log(self.rate)
        # The two logarithms may cancel, but they outlast the product's overflow and underflow.
        log_z = gamma.refined(rough, jnp.where(jnp.abs(rough) < 80, jnp.log(z), rough))
        return log_gamma_tail(self.concentration, z, log_z, upper)

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        a = self.concentration
        unit = replace_unchecked(self, rate=jnp.ones((), p.dtype))
        z, log_prob = scored_near_zero(
            lambda p: Distribution._scored_quantile(unit, p, upper, None),
            *(p, upper, a, gamma.log_factorial(a)),
        )
        return divide(z, self.rate), log_prob + jnp.log(self.rate)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return jnp.zeros(shape, dtype) + self._mean()

    def _mean(self) -> Array:
        return self.concentration / self.rate

    def _stddev(self) -> Array:
        return jnp.sqrt(self.concentration) / self.rate

    def _variance(self) -> Array:
        return self._stddev() ** 2

    def _entropy(self) -> Array:
        return gamma.entropy(self.concentration) - jnp.log(self.rate)

    def _mode(self) -> Array:
        return jnp.maximum(self.concentration - 1, 0) / self.rate

    def _start(self, summary: DataSummary) -> Self:
        a, rate = values_of(self).values()
        mean = summary.mean(summary.data, rate.shape)
        if "rate" in summary.frozen:
            a = summary.mean(summary.data * rate, a.shape)
        elif "concentration" not in summary.frozen:
            # Minka (2002), "Estimating a Gamma distribution": close to the maximum.
            ratio = summary.data / mean
            gap = summary.mean(ratio - 1 - np.log(ratio), a.shape)
            a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        rate = summary.mean(a + 0 * summary.data, rate.shape) / mean
        return with_values(self, {"concentration": a, "rate": rate})
