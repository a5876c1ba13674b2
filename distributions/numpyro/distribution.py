"""Our distributions as NumPyro's."""

from collections.abc import Sequence
from typing import Any

import numpyro.distributions
from jax import Array
from numpyro.distributions import constraints

from bijectors import internal
from bijectors.arrays import Numbers, broadcast_batches
from bijectors.core.conditions import as_condition, checked_condition, condition_batch_shape
from distributions.distribution import Distribution
from distributions.numpyro.supports import to_constraint
from distributions.variational.objective import holds_mixture


def to_distribution(
    dist: Distribution, *, condition: Numbers | None = None
) -> numpyro.distributions.Distribution:
    """`dist` as a NumPyro distribution, with its exact support, batch shape and event shape.

    Gradients flow to the parameters and to `condition`, so both may be latent. The batch axes of
    `condition` join the batch shape.

    Examples:
        >>> from bijectors import Affine, Exp, Sequential
        >>> from distributions import Normal, Transformed
        >>> prior = Transformed(Normal(), Sequential([Exp(), Affine(shift=5.0)]))
        >>> float(to_distribution(prior).support.lower_bound)
        5.0
    """
    if not isinstance(dist, Distribution):
        kind = f"{type(dist).__module__}.{type(dist).__name__}"
        raise TypeError(f"to_distribution takes a distributions.Distribution, got {kind}.")
    given = as_condition(condition)
    checked_condition(dist, given, float)
    return FlowDistribution(dist, given)


class FlowDistribution(numpyro.distributions.Distribution):
    """A distribution, with its condition if it takes one."""

    pytree_data_fields = ("dist", "condition")

    def __init__(self, dist: Distribution, condition: Array | None) -> None:
        self.dist, self.condition = dist, condition
        super().__init__(self.batch_shape, self.event_shape)

    # Shapes are derived, because NumPyro's scan stacks the leaves of a distribution.
    @property
    def batch_shape(self) -> tuple[int, ...]:
        of_condition = condition_batch_shape(self.dist, self.condition)
        return broadcast_batches(self.dist, self.dist.batch_shape, of_condition)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.dist.event_shape

    @property
    def support(self) -> constraints.Constraint:
        return to_constraint(internal.over_events(self.dist.support, len(self.event_shape)))

    @property
    def has_rsample(self) -> bool:
        return not holds_mixture(self.dist)  # A draw has no gradient by a mixture's weights.

    def sample(self, key: Any, sample_shape: Sequence[int] = ()) -> Array:
        return self.dist.sample(key, sample_shape, condition=self.condition)

    def sample_with_intermediates(
        self, key: Any, sample_shape: Sequence[int] = ()
    ) -> tuple[Array, list[Array]]:
        """A draw and its log-density, which NumPyro hands back so that no flow is inverted."""
        if not self.has_rsample:
            return self.sample(key, sample_shape), []
        value, log_prob = self.dist.sample_and_log_prob(key, sample_shape, condition=self.condition)
        return value, [log_prob]

    def log_prob(self, value: Any, intermediates: list[Array] | None = None) -> Array:
        if intermediates:
            return intermediates[0]
        return self.dist.log_prob(value, condition=self.condition)

    def cdf(self, value: Any) -> Array:
        return self.dist.cdf(value, condition=self.condition)

    def icdf(self, q: Any) -> Array:
        return self.dist.quantile(q, condition=self.condition)

    @property
    def mean(self) -> Array:
        return self.dist.mean()

    @property
    def variance(self) -> Array:
        return self.dist.variance()

    def entropy(self) -> Array:
        return self.dist.entropy()
