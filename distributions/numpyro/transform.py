"""Bijectors as NumPyro transforms."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import constraints, transforms

from bijectors import Bijector, biject_to, internal
from bijectors.arrays import Numbers, Shape, broadcast_batches, split_shape
from bijectors.core.conditions import as_condition, checked_condition, condition_batch_shape
from distributions.numpyro.supports import Support, to_constraint


def to_transform(bijector: Bijector, *, condition: Numbers | None = None) -> transforms.Transform:
    """`bijector` as a NumPyro transform, with its exact domain and codomain.

    Gradients flow to the bijector's parameters and to `condition`, so both may be latent.

    Examples:
        >>> import numpyro.distributions as dist
        >>> from bijectors import StickBreaking
        >>> base = dist.Normal(jnp.zeros(2), 1.0)
        >>> dist.TransformedDistribution(base, to_transform(StickBreaking())).event_shape
        (3,)
    """
    if not isinstance(bijector, Bijector):
        raise TypeError(f"to_transform takes a Bijector, got {type(bijector).__name__}.")
    given = as_condition(condition)
    checked_condition(bijector, given, float)
    return BijectorTransform(bijector, given)


class BijectorTransform(transforms.Transform):
    """A bijector, with its condition if it takes one."""

    def __init__(self, bijector: Bijector, condition: Array | None) -> None:
        self.bijector, self.condition = bijector, condition

    @property
    def domain(self) -> constraints.Constraint:
        return to_constraint(
            internal.over_events(self.bijector.domain, self.bijector.event_ndims_in)
        )

    @property
    def codomain(self) -> constraints.Constraint:
        return to_constraint(
            internal.over_events(self.bijector.codomain, self.bijector.event_ndims_out)
        )

    @property
    def sign(self) -> Array:
        if self.bijector.event_ndims_in or self.bijector.event_ndims_out:
            raise NotImplementedError(f"{type(self.bijector).__name__} is not elementwise.")
        return jnp.where(internal.is_increasing(self.bijector, self.condition), 1, -1)

    def __call__(self, x: Any) -> Array:
        return self.bijector.forward(x, condition=self.condition)

    def _inverse(self, y: Any) -> Array:
        return self.bijector.inverse(y, condition=self.condition)

    def call_with_intermediates(self, x: Any) -> tuple[Array, Array]:
        return self.bijector.forward_and_log_det(x, condition=self.condition)

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Array | None = None) -> Array:
        if intermediates is not None:
            return intermediates
        return self.bijector.forward_log_det_jacobian(x, condition=self.condition)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._broadcast(self.bijector.forward_event_shape(shape), self.codomain.event_dim)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._broadcast(self.bijector.inverse_event_shape(shape), self.domain.event_dim)

    def _broadcast(self, shape: Shape, event_ndims: int) -> Shape:
        batch, event = split_shape(shape, event_ndims)
        others = self.bijector.batch_shape, condition_batch_shape(self.bijector, self.condition)
        return broadcast_batches(self.bijector, batch, *others) + event

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.bijector, self.condition), (("bijector", "condition"), {})


@transforms.biject_to.register(Support)
def _onto_support(support: Support) -> transforms.Transform:
    onto = BijectorTransform(biject_to(support.constraint), None)
    extra = support.event_dim - onto.bijector.event_ndims_out
    return transforms.IndependentTransform(onto, extra) if extra else onto
