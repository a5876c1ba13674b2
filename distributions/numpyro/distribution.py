"""Our distributions as NumPyro's."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.batch_util import promote_batch_shape

from bijectors.arrays import Numbers, Shape, as_float, broadcast_batches
from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.core.conditions import (
    as_condition,
    checked_condition,
    condition_batch_shape,
    condition_for,
)
from bijectors.core.module import fields_of
from distributions.composite.independent import Independent
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.numpyro.stacks import map_stack, ranks_of, stack_shape
from distributions.numpyro.supports import may_move, to_constraint
from distributions.numpyro.transform import BijectorTransform
from distributions.variational.elbo import holds_mixture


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
    return _wrapped(dist, given)


def _wrapped(dist: Distribution, condition: Array | None) -> numpyro.distributions.Distribution:
    """`dist` in the class by which NumPyro's reparameterisers know what it is."""
    if isinstance(dist, Transformed):
        return TransformedFlow(dist, condition)
    if isinstance(dist, Independent) and _has_location_and_scale(dist.base):
        return _wrapped(dist.base, condition).to_event(dist.ndims)
    if _has_location_and_scale(dist):
        return _location_scale_class(type(dist))(dist)
    return FlowDistribution(dist, condition)


class FlowDistribution(numpyro.distributions.Distribution):
    """A distribution, with its condition if it takes one."""

    pytree_aux_fields = ("_ranks", "_member_shape")

    def __init__(self, dist: Distribution, condition: Array | None) -> None:
        self.dist, self.condition = dist, condition
        self._ranks = ranks_of((dist, condition))
        of_condition = condition_batch_shape(dist, condition)
        self._member_shape = broadcast_batches(dist, dist.batch_shape, of_condition)
        numpyro.distributions.Distribution.__init__(self, self._member_shape, dist.event_shape)

    @classmethod
    def gather_pytree_data_fields(cls) -> tuple[str, ...]:
        return "dist", "condition"  # Not those of a second base class, which are derived.

    @property
    def support(self) -> constraints.Constraint:
        if not self._stack_shape or not may_move(_support, self.dist):
            return to_constraint(_support, self.dist)

        def bounds(dist: Distribution, condition: Array | None) -> tuple[Array, ...]:
            hull, shape = dist.support.hull(), self._member_shape + self.event_shape
            return tuple(jnp.broadcast_to(bound, shape) for bound in (hull.low, hull.high))

        if not isinstance(self.dist.support, Interval):
            raise NotImplementedError(
                f"Inside scan, a support that moves must be an interval, got {self.dist.support}."
            )
        stacked = Interval(*self._map(bounds)).over_events(self.event_dim)
        return to_constraint(lambda support: support, stacked)

    @property
    def has_rsample(self) -> bool:
        return not holds_mixture(self.dist)  # A draw has no gradient by a mixture's weights.

    def sample(self, key: Any, sample_shape: Sequence[int] = ()) -> Array:
        return self._draw("sample", key, sample_shape)

    def sample_with_intermediates(
        self, key: Any, sample_shape: Sequence[int] = ()
    ) -> tuple[Array, list[Array]]:
        """A draw and its log-density, which NumPyro hands back so that no flow is inverted."""
        if not self.has_rsample:
            return self.sample(key, sample_shape), []
        value, log_prob = self._draw("sample_and_log_prob", key, sample_shape)
        return value, [log_prob]

    def rsample(self, key: Any, sample_shape: Sequence[int] = ()) -> Array:
        return numpyro.distributions.Distribution.rsample(self, key, sample_shape)

    def log_prob(self, value: Any, intermediates: list[Array] | None = None) -> Array:
        return intermediates[0] if intermediates else self._evaluate("log_prob", value)

    def cdf(self, value: Any) -> Array:
        return self._evaluate("cdf", value)

    def icdf(self, q: Any) -> Array:
        return self._evaluate("quantile", q)

    @property
    def mean(self) -> Array:
        return self._summarise("mean")

    @property
    def variance(self) -> Array:
        return self._summarise("variance")

    def entropy(self) -> Array:
        return self._summarise("entropy")

    @property
    def _stack_shape(self) -> Shape:
        return stack_shape((self.dist, self.condition), self._ranks)

    def _map(self, function: Callable[..., Any], *arrays: Array) -> Any:
        """`function(dist, condition, *slices)` for each member of the stack, if this is one."""
        members = self.dist, self.condition
        return map_stack(lambda m, *rest: function(*m, *rest), members, self._ranks, *arrays)

    def _summarise(self, method: str) -> Array:
        def call(dist: Distribution, condition: Array | None) -> Array:
            return getattr(dist, method)(**({} if condition is None else {"condition": condition}))

        return self._map(call)

    def _draw(self, method: str, key: Array, sample_shape: Sequence[int]) -> Any:
        def call(dist: Distribution, condition: Array | None, key: Array = key) -> Any:
            return getattr(dist, method)(key, sample_shape, condition=condition)

        if not (stack := self._stack_shape):
            return self._map(call)
        keys = jax.random.split(key, math.prod(stack))
        drawn = self._map(call, keys.reshape(stack + keys.shape[1:]))
        return jax.tree.map(lambda x: _swap(x, len(stack), len(sample_shape)), drawn)

    def _evaluate(self, method: str, value: Any) -> Array:
        def call(dist: Distribution, condition: Array | None, value: Array) -> Array:
            return getattr(dist, method)(value, condition=condition)

        value, stack = as_float(value), len(self._stack_shape)
        if not stack:
            return self._map(call, value)
        extra = value.ndim - stack - len(self._member_shape) - self.event_dim
        value, extra = jnp.expand_dims(value, range(-extra)), max(extra, 0)
        return _swap(self._map(call, _swap(value, extra, stack)), stack, extra)


def _support(dist: Distribution) -> Constraint:
    return dist.support.over_events(len(dist.event_shape))


def _swap(x: Array, first: int, second: int) -> Array:
    """`x` with its `first` leading axes moved behind the `second` that follow them."""
    return jnp.moveaxis(x, range(first), range(second, second + first))


@promote_batch_shape.register
def _promoted(stacked: FlowDistribution) -> FlowDistribution:
    promoted = copy.copy(stacked)
    promoted._batch_shape = stacked._stack_shape + stacked._member_shape
    return promoted


class TransformedFlow(FlowDistribution, numpyro.distributions.TransformedDistribution):
    """A `Transformed`, which `TransformReparam` can take apart."""

    dist: Transformed

    @property
    def base_dist(self) -> numpyro.distributions.Distribution:
        base = self.dist._source
        return _wrapped(base, self.dist._for_base(self.condition)).expand(self._member_shape)

    @property
    def transforms(self) -> list[BijectorTransform]:
        bijector = self.dist.bijector
        absorbed = self.event_dim - bijector.event_ndims_out
        condition = condition_for(bijector, self.dist, self.condition, absorbed)
        return [BijectorTransform(bijector, condition)]


class LocationScaleFlow(FlowDistribution):
    """A scalar family, which `LocScaleReparam` can read and build again by `loc` and `scale`."""

    family: ClassVar[type[Distribution]]

    def __init__(self, dist: Distribution | None = None, **values: Any) -> None:
        if dist is None:
            fields = _fields_by_keyword(self.family)
            if missing := tuple(name for name in fields if name not in values):
                raise ValueError(
                    f"LocScaleReparam would drop parameters of {self.family.__name__}. "
                    f"Pass it shape_params={missing}."
                )
            dist = self.family(**{fields[name]: value for name, value in values.items()})
        super().__init__(dist, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self.family,), vars(self)


def _blank(family: type[Distribution]) -> LocationScaleFlow:
    return object.__new__(_location_scale_class(family))


def _fields_by_keyword(family: type[Distribution]) -> dict[str, str]:
    keywords = {"location": "loc", "scale": "scale"}
    specs = family._params
    return {keywords.get(spec.role or "", name): name for name, spec in specs.items()}


def _has_location_and_scale(dist: Distribution) -> bool:
    specs = dist._params
    return (
        {spec.role for spec in specs.values()} >= {"location", "scale"}
        and {*fields_of(dist)} - {"data_columns", "condition_columns"} == {*specs}
        and (dist.event_shape, dist.condition_shape) == ((), None)
        and is_real(dist.support)
    )


@functools.cache
def _location_scale_class(family: type[Distribution]) -> type[LocationScaleFlow]:
    """One class for each family, because the reparameteriser calls `type(fn)(loc=, scale=)`."""
    fields = _fields_by_keyword(family).items()
    readers = {keyword: property(operator.attrgetter(f"dist.{name}")) for keyword, name in fields}
    return type(family.__name__, (LocationScaleFlow,), {"family": family, **readers})
