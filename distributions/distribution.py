"""The `Distribution` base class."""

import abc
import functools
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import internal
from bijectors.arrays import (
    Numbers,
    Shape,
    as_float,
    broadcast_batches,
    broadcast_to,
    cast,
    check_event_shape,
    compute_dtype,
    is_traced,
    last_axes,
    select,
    split_shape,
)
from bijectors.constraints import Constraint, real
from bijectors.core.arguments import check_key
from bijectors.core.conditions import as_condition, checked_condition, condition_batch_shape
from distributions.trainable import Trainable


class Distribution(Trainable):
    """A batch of probability distributions over arrays of shape `event_shape`.

    Samples have shape `sample_shape + batch_shape + event_shape` and are reparameterised. Results
    follow the dtype of the input, except that log-probabilities are at least float32.
    """

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of distributions that the parameters describe."""
        return internal.param_batch_shape(self, scalar=not self.event_shape)

    @property
    def event_shape(self) -> Shape:
        """The shape of one draw from one distribution."""
        return ()

    @property
    def condition_shape(self) -> Shape | None:
        """The shape of one condition, or `None` if the distribution takes none."""
        return None

    @property
    def dtype(self) -> np.dtype:
        """The dtype of samples."""
        return jnp.result_type(float, *jax.tree.leaves(self))

    @property
    def support(self) -> Constraint:
        """The set outside which `log_prob` is `-inf`."""
        return internal.over_events(real, len(self.event_shape))

    def sample(
        self,
        key: Array,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> Array:
        """Draw samples. Each member of the batch, and each condition, gets its own noise."""
        check_key("sample", key)
        return _draw(self, key, as_condition(condition), as_shape(sample_shape), False)

    def sample_and_log_prob(
        self,
        key: Array,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> tuple[Array, Array]:
        """The draws of `sample` and their log-densities, without inverting any bijector."""
        check_key("sample_and_log_prob", key)
        return _draw(self, key, as_condition(condition), as_shape(sample_shape), True)

    def log_prob(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """The log-density: `-inf`, with zero gradients, outside the support, and NaN at NaN."""
        return _score(self, as_float(value), as_condition(condition))

    def prob(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """The density."""
        value = as_float(value)
        return jnp.exp(self.log_prob(value, condition=condition)).astype(value.dtype)

    def cdf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`P(X <= value)`, for scalar events."""
        return _probability(self, as_float(value), as_condition(condition), False, False)

    def sf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`P(X > value)`, which keeps its digits where `1 - cdf` is 0."""
        return _probability(self, as_float(value), as_condition(condition), True, False)

    def log_cdf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`log P(X <= value)`, which stays finite where `cdf` underflows."""
        return _probability(self, as_float(value), as_condition(condition), False, True)

    def log_sf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`log P(X > value)`."""
        return _probability(self, as_float(value), as_condition(condition), True, True)

    def quantile(self, p: Numbers, *, condition: Numbers | None = None) -> Array:
        """The inverse of `cdf`: the support's bounds at 0 and 1, and NaN beyond them."""
        return _invert(self, as_float(p, "p"), as_condition(condition))

    def mean(self) -> Array:
        """The mean, with shape `batch_shape + event_shape`."""
        return _summarise(self, "_mean", self.event_shape)

    def variance(self) -> Array:
        """The variance of each coordinate."""
        return _summarise(self, "_variance", self.event_shape)

    def stddev(self) -> Array:
        """The standard deviation of each coordinate."""
        return _summarise(self, "_stddev", self.event_shape)

    def entropy(self) -> Array:
        """The differential entropy in nats, with shape `batch_shape`."""
        return _summarise(self, "_entropy", ())

    # In the hooks, parameters and arguments share one dtype, float32 or float64.

    @abc.abstractmethod
    def _log_prob(self, value: Array, condition: Any) -> Array:
        """The log-density at points of the support. `value` has the full batch shape."""

    @abc.abstractmethod
    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Any) -> Array:
        """Independent draws of shape `shape + event_shape`; `shape` ends in the full batch."""

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: Any
    ) -> tuple[Array, Array]:
        value = self._sample(key, shape, dtype, condition)
        return value, self._log_prob(value, condition)

    def _tail(self, value: Array, upper: Any, condition: Any) -> Array:
        """The mass above `value` where `upper` (a bool or an array), and otherwise below it."""
        return jnp.exp(self._log_tail(value, upper, condition))

    def _log_tail(self, value: Array, upper: Any, condition: Any) -> Array:
        self._unknown("cdf")

    def _quantile(self, p: Array, upper: Any, condition: Any) -> Array:
        """The inverse of `_tail`, for `0 < p < 1`."""
        self._unknown("quantile")

    def _mean(self) -> Any:
        self._unknown("mean")

    def _variance(self) -> Any:
        self._unknown("variance")

    def _stddev(self) -> Any:
        return jnp.sqrt(self._variance())

    def _entropy(self) -> Any:
        self._unknown("entropy")

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        """The events that `log_prob` takes; `None` is an axis of any length."""
        return self.event_shape

    @property
    def _condition_ndims(self) -> int:
        """How many trailing axes of a condition belong to one event."""
        return len(self.condition_shape or ())

    def _validate(self) -> None:
        _ = self.batch_shape  # Raises if the parameters do not broadcast.

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        """`_log_prob` for any value: `-inf` outside the support, NaN included."""
        value, inside = internal.guard(
            internal.over_events(self.support, len(self.event_shape)), value, strict=True
        )
        return jnp.where(inside, self._log_prob(value, condition), -jnp.inf)

    def _guarded_tail(self, value: Array, upper: Any, log: bool, condition: Array | None) -> Array:
        """`_tail` or `_log_tail` for any value but NaN."""
        support = internal.hull(self.support)
        value, low, high = internal.bounds_for(support, value)
        inside = (value > low) & (value < high)
        safe = jnp.where(
            inside, value, jax.lax.stop_gradient(cast(internal.safe_point(support), value.dtype))
        )
        mass = (self._log_tail if log else self._tail)(safe, upper, condition)
        everything = select(upper, value <= low, value >= high)
        whole, none = (0.0, -jnp.inf) if log else (1.0, 0.0)
        return jnp.where(inside, mass, jnp.where(everything, whole, none))

    def _unknown(self, what: str) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} has no formula for its {what}. Estimate it from samples."
        )


def as_shape(shape: Any, name: str = "sample_shape") -> Shape:
    """An int or a sequence of ints as a shape."""
    if is_traced(shape):
        raise TypeError(f"{name} must be static under jit: use static_argnums, or close over it.")
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise TypeError(f"{name} must be an int or a tuple of ints, got {shape!r}.") from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"{name} must not be negative, got {shape!r}.")
    return sizes


def _prepared(
    dist: Distribution, value: Array, condition: Array | None
) -> tuple[Distribution, Array, Array | None]:
    """The arguments checked and in one dtype, with `value` broadcast to the full batch."""
    dtype = compute_dtype(value.dtype)
    check_event_shape(dist, value.shape, dist._event_pattern)
    condition = checked_condition(dist, condition, dtype)
    batch, event = split_shape(value.shape, len(dist.event_shape))
    batch = broadcast_batches(dist, batch, dist.batch_shape, condition_batch_shape(dist, condition))
    if value.dtype != dtype:
        value = internal.widened(dist.support, value, dtype)
    return cast(dist, dtype), broadcast_to(value, batch + event), condition


def _require_scalar(dist: Distribution) -> None:
    if dist.event_shape:
        raise ValueError(
            f"{type(dist).__name__} has event shape {dist.event_shape}, but cdf, sf and quantile "
            "need scalar events."
        )


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
def _draw(
    dist: Distribution, key: Array, condition: Array | None, sample_shape: Shape, score: bool
) -> Any:
    stored, dtype = dist.dtype, compute_dtype(dist.dtype)
    condition = checked_condition(dist, condition, dtype)
    batch = broadcast_batches(dist, dist.batch_shape, condition_batch_shape(dist, condition))
    dist, shape = cast(dist, dtype), sample_shape + batch
    if not score:
        return dist._sample(key, shape, dtype, condition).astype(stored)
    value, log_prob = dist._sample_and_log_prob(key, shape, dtype, condition)
    return value.astype(stored), broadcast_to(log_prob, shape)


@functools.partial(jax.jit, inline=True)
def _score(dist: Distribution, value: Array, condition: Array | None) -> Array:
    dist, value, condition = _prepared(dist, value, condition)
    undefined = jnp.isnan(value).any(last_axes(len(dist.event_shape)))
    if condition is not None:
        undefined |= jnp.isnan(condition).any(last_axes(dist._condition_ndims))
    return jnp.where(undefined, jnp.nan, dist._guarded_log_prob(value, condition))


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
def _probability(
    dist: Distribution, value: Array, condition: Array | None, upper: bool, log: bool
) -> Array:
    _require_scalar(dist)
    dist, x, condition = _prepared(dist, value, condition)
    mass = jnp.where(jnp.isnan(x), jnp.nan, dist._guarded_tail(x, upper, log, condition))
    return mass if log else mass.astype(value.dtype)


@functools.partial(jax.jit, inline=True)
def _invert(dist: Distribution, probability: Array, condition: Array | None) -> Array:
    _require_scalar(dist)
    dist, p, condition = _prepared(dist, probability, condition)
    inside, support = (p > 0) & (p < 1), internal.hull(dist.support)
    value = dist._quantile(jnp.where(inside, p, 0.5), False, condition)
    end = jnp.where(p == 0, support.low, jnp.where(p == 1, support.high, jnp.nan))
    return jnp.where(inside, value, end).astype(probability.dtype)


@functools.partial(jax.jit, static_argnums=(1, 2), inline=True)
def _summarise(dist: Distribution, hook: str, event: Shape) -> Array:
    dtype = compute_dtype(dist.dtype)
    value = getattr(cast(dist, dtype), hook)()
    value = jnp.asarray(value, dtype if hook == "_entropy" else dist.dtype)
    return jnp.broadcast_to(value, dist.batch_shape + event)
