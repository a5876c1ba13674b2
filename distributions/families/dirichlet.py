"""The Dirichlet distribution."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Param, param
from bijectors.math import gamma
from bijectors.math.elementary import expm1, log1p, scaled_exp
from bijectors.math.undefined import nan_where
from bijectors.parameters import with_values
from distributions.distribution import Distribution
from distributions.families.gamma_draws import log_relative_draws
from distributions.stats.summary import DataSummary


class Dirichlet(Distribution):
    """`p(x) ∝ ∏ x_i ^ (concentration_i - 1)` over positive vectors that sum to 1.

    The density is that of all the coordinates but one, as in SciPy. The mode is NaN if any
    concentration is under 1.

    Examples:
        >>> Dirichlet([1.0, 3.0, 4.0]).mean().tolist()
        [0.125, 0.375, 0.5]
    """

    concentration: Param = param(constraints.positive, event_ndims=1)

    support = constraints.simplex

    @property
    def event_shape(self) -> Shape:
        return jnp.shape(self.concentration)[-1:]

    @property
    def _total(self) -> Array:
        return self.concentration.sum(-1, keepdims=True)

    def _validate(self) -> None:
        if self.event_shape < (2,):
            raise ValueError(
                "Dirichlet: concentration needs at least 2 numbers on its last axis, got shape "
                f"{jnp.shape(self.concentration)}."
            )

    def _from_gammas(self, log_densities: Array) -> Array:
        """The log-density, from those of gamma variates at `total * x`."""
        total = self._total[..., 0]
        return log_densities.sum(-1) - gamma.log_peak(total) + self.event_shape[0] * jnp.log(total)

    def _log_prob(self, value: Array, condition: None) -> Array:
        a, total = self.concentration, self._total
        each = gamma.log_density(a, total * value - a, jnp.log(total) + jnp.log(value))
        return self._from_gammas(each)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        a, mean = self.concentration, self._mean()
        t = log_relative_draws(key, a, shape + self.event_shape, dtype)
        t -= jax.lax.stop_gradient(t.max(-1, keepdims=True))
        # The log of the variates' sum, which is near 0 and needs its digits when shapes are large.
        change = (mean * expm1(t)).sum(-1, keepdims=True)
        far = jnp.log((mean * jnp.exp(t)).sum(-1, keepdims=True))
        t -= jnp.where(change > -0.5, log1p(jnp.maximum(change, -0.75)), far)
        each = gamma.log_peak(a) - a * gamma.exp_excess(t) - t - jnp.log(a)
        # A share that underflows stays inside the support.
        shares = jnp.maximum(scaled_exp(t, mean, 1.0), jnp.finfo(dtype).tiny)
        return shares / shares.sum(-1, keepdims=True), self._from_gammas(each)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return jnp.zeros(shape + self.event_shape, dtype) + self._mean()

    def _mean(self) -> Array:
        return self.concentration / self._total

    def _variance(self) -> Array:
        a, total = self.concentration, self._total
        # `total - a` has no digits left for a concentration that dwarfs the others.
        dominant = a > total / 2
        others = jnp.where(dominant, jnp.where(dominant, 0, a).sum(-1, keepdims=True), total - a)
        return self._mean() * (others / total) / (total + 1)

    def _entropy(self) -> Array:
        # The gamma variates are their sum times `x`, and those two are independent.
        total = self._total[..., 0]
        log_jacobian = (self.event_shape[0] - 1) * (jnp.log(total) - gamma.digamma_gap(total))
        return gamma.entropy(self.concentration).sum(-1) - gamma.entropy(total) - log_jacobian

    def _mode(self) -> Array:
        excess = self.concentration - 1
        excess = jnp.where((excess == 0).all(-1, keepdims=True), 1, excess)  # Flat: the centre.
        undefined = (excess < 0).any(-1, keepdims=True)
        return nan_where(undefined, excess / jnp.abs(excess).sum(-1, keepdims=True))

    def _start(self, summary: DataSummary) -> Self:
        x, shape = summary.data, self.concentration.shape
        mean = summary.mean(x, shape)
        spread = summary.mean((x - mean) ** 2, shape).sum(-1, keepdims=True)
        total = np.sum(mean * (1 - mean), -1, keepdims=True) / spread - 1
        return with_values(self, {"concentration": total * mean})
