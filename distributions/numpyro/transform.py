"""Bijectors as NumPyro transforms."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints, transforms
from numpyro.distributions.util import array_equiv

from bijectors import Bijector, biject_to
from bijectors.arrays import Numbers, Shape, as_float, broadcast_batches, is_traced, split_shape
from bijectors.constraints import Constraint
from bijectors.core.conditions import as_condition, checked_condition, condition_batch_shape
from distributions.numpyro.stacks import map_stack, ranks_of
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
        self._ranks = ranks_of((bijector, condition))

    @property
    def domain(self) -> constraints.Constraint:
        return to_constraint(_domain, self.bijector)

    @property
    def codomain(self) -> constraints.Constraint:
        return to_constraint(_codomain, self.bijector)

    @property
    def sign(self) -> Array:
        if self.bijector.event_ndims_in or self.bijector.event_ndims_out:
            raise NotImplementedError(f"{type(self.bijector).__name__} is not elementwise.")
        return jnp.where(self.bijector._increasing(self.condition), 1, -1)

    def __call__(self, x: Any) -> Array:
        return self._call("forward", x)

    def _inverse(self, y: Any) -> Array:
        return self._call("inverse", y)

    def call_with_intermediates(self, x: Any) -> tuple[Array, Array]:
        return self._call("forward_and_log_det", x)

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Array | None = None) -> Array:
        if intermediates is not None:
            return intermediates
        return self._call("forward_log_det_jacobian", x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._broadcast(self.bijector.forward_event_shape(shape), self.codomain.event_dim)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._broadcast(self.bijector.inverse_event_shape(shape), self.domain.event_dim)

    def _broadcast(self, shape: Shape, event_ndims: int) -> Shape:
        batch, event = split_shape(shape, event_ndims)
        others = self.bijector.batch_shape, condition_batch_shape(self.bijector, self.condition)
        return broadcast_batches(self.bijector, batch, *others) + event

    def _call(self, method: str, x: Any) -> Any:
        def call(member: Any, x: Array) -> Any:
            return getattr(member[0], method)(x, condition=member[1])

        return map_stack(call, (self.bijector, self.condition), self._ranks, as_float(x))

    def tree_flatten(self) -> tuple[Any, Any]:
        names = "bijector", "condition"
        return (self.bijector, self.condition), (names, {"_ranks": self._ranks})

    def eq(self, other: object, static: bool = False) -> Any:
        if not isinstance(other, BijectorTransform):
            return False
        flattened: Any = map(jax.tree.flatten, (self, other))
        (ours, structure), (others, other_structure) = flattened
        if structure != other_structure:
            return False
        pairs = zip(ours, others, strict=True)
        if not is_traced(*ours, *others):
            return all(np.array_equal(a, b) for a, b in pairs)
        same = (array_equiv(a, b, static=static) for a, b in pairs)
        return functools.reduce(operator.and_, same, True)


def _domain(bijector: Bijector) -> Constraint:
    return bijector.domain.over_events(bijector.event_ndims_in)


def _codomain(bijector: Bijector) -> Constraint:
    return bijector.codomain.over_events(bijector.event_ndims_out)


@transforms.biject_to.register(Support)
def _onto_support(support: Support) -> transforms.Transform:
    onto = BijectorTransform(biject_to(support.constraint), None)
    extra = support.event_dim - onto.bijector.event_ndims_out
    return transforms.IndependentTransform(onto, extra) if extra else onto
