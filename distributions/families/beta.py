"""The beta distribution."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Param, param
from bijectors.core.module import replace_unchecked, unchecked
from bijectors.math import gamma
from bijectors.math.incomplete import log_beta_tail
from bijectors.math.undefined import nan_where
from bijectors.parameters import with_values
from distributions.distribution import Distribution
from distributions.families.dirichlet import Dirichlet
from distributions.families.finite_bounds import scored_near_zero, with_limit_at
from distributions.stats.summary import DataSummary


class Beta(Distribution):
    """`p(x) ∝ x ^ (alpha - 1) * (1 - x) ^ (beta - 1)` for `0 < x < 1`.

    Samples, tails and quantiles have derivatives by both parameters. The mode is NaN when both
    are under 1, as there is one at each end.

    Examples:
        >>> float(Beta(alpha=2.0, beta=1.0).cdf(0.5))
        0.25000
    """

    alpha: Param = param(constraints.positive, default=1.0)
    beta: Param = param(constraints.positive, default=1.0)

    support = constraints.interval(0.0, 1.0)

    @property
    def _pair(self) -> Dirichlet:
        """The distribution of `(x, 1 - x)`."""
        concentration = jnp.stack(jnp.broadcast_arrays(self.alpha, self.beta), -1)
        return unchecked(Dirichlet, {"concentration": concentration})

    def _log_prob(self, value: Array, condition: None) -> Array:
        return gamma.beta_log_density(self.alpha, self.beta, value)

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        inside = super()._guarded_log_prob(value, condition)
        inside = with_limit_at(value == 0, self.alpha, jnp.log(self.beta), inside)
        return with_limit_at(value == 1, self.beta, jnp.log(self.alpha), inside)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        shares, log_prob = self._pair._sample_and_log_prob(key, shape, dtype, None)
        rest = jnp.maximum(shares[..., 1], jnp.finfo(dtype).epsneg)  # Keeps the draw under 1.
        return jnp.where(rest < 0.5, 1 - rest, shares[..., 0]), log_prob

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        return log_beta_tail(self.alpha, self.beta, value, upper)

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        # The distance from the nearer end has the digits.
        mirror = (jnp.log(p) > self._log_tail(jnp.full_like(p, 0.5), upper, None)) != upper
        a, b = jnp.where(mirror, self.beta, self.alpha), jnp.where(mirror, self.alpha, self.beta)
        near, side = replace_unchecked(self, alpha=a, beta=b), mirror != upper
        x, log_prob = scored_near_zero(
            lambda p: Distribution._scored_quantile(near, p, side, None),
            *(p, side, a, gamma.log_factorial(a) - gamma.log_rising(b, a, 1.0)),
        )
        return jnp.where(mirror, 1 - x, x), log_prob

    def _mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Array:
        total = self.alpha + self.beta
        return self._mean() * (self.beta / total) / (total + 1)

    def _entropy(self) -> Array:
        return self._pair._entropy()

    def _mode(self) -> Array:
        a, b = self.alpha - 1, self.beta - 1
        peaked = (a > 0) & (b > 0)
        end = jnp.where(a == b, 0.5, (a > b).astype(a.dtype))
        return nan_where((a < 0) & (b < 0), jnp.where(peaked, a / jnp.where(peaked, a + b, 1), end))

    def _start(self, summary: DataSummary) -> Self:
        x, shapes = summary.data, (self.alpha.shape, self.beta.shape)
        mean = summary.mean(x, self.batch_shape)
        rest = summary.mean(1 - x, self.batch_shape)
        total = mean * rest / summary.mean((x - mean) ** 2, self.batch_shape) - 1
        alpha = summary.mean(total * mean + 0 * x, shapes[0])
        beta = summary.mean(total * rest + 0 * x, shapes[1])
        return with_values(self, {"alpha": alpha, "beta": beta})
