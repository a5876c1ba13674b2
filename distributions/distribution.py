"""The `Distribution` base class."""

import abc
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import (
    Numbers,
    Shape,
    as_float,
    as_real,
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
from bijectors.constraints.base import Interval
from bijectors.core.arguments import check_key
from bijectors.core.conditions import (
    checked_condition,
    condition_batch_shape,
    read_condition,
    takes_gaps,
)
from bijectors.math.roots import solve
from bijectors.math.undefined import nan_where
from distributions.columns import as_array, require_pairing
from distributions.numerics.eager import eager_outline, in_chunks
from distributions.numerics.line import Line
from distributions.numerics.statistics import statistic
from distributions.trainable import Trainable


class Distribution(Trainable):
    """A batch of probability distributions over arrays of shape `event_shape`.

    Samples have shape `sample_shape + batch_shape + event_shape` and are reparameterised. Results
    follow the dtype of the input, except that log-probabilities are at least float32.

    A subclass declares its fields and writes `_log_prob` and `_sample`. The base class casts,
    guards the support and broadcasts, and finds the moments of a scalar by quadrature.

    Examples:
        >>> from bijectors import param
        >>> class Shifted(Distribution):
        ...     loc: Array = param(default=0.0, role="location")
        ...     def _log_prob(self, value, condition):
        ...         return jax.scipy.stats.norm.logpdf(value - self.loc)
        ...     def _sample(self, key, shape, dtype, condition):
        ...         return self.loc + jax.random.normal(key, shape, dtype)
        >>> Shifted([1.0, 2.0]).sample(jax.random.key(0), 5).shape
        (5, 2)
    """

    _draws_in_sequence: ClassVar[bool] = False  # Whether more draws begin with the fewer.

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of distributions that the parameters describe."""
        return self._param_batch_shape(scalar=not self.event_shape)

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
        return real.over_events(len(self.event_shape))

    def sample(
        self,
        key: Array,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> Array:
        """Draw samples. Each member of the batch, and each condition, gets its own noise."""
        check_key("sample", key)
        model, given = self._read_condition(condition)
        return model._draws(key, given, as_shape(sample_shape), False)

    def sample_and_log_prob(
        self,
        key: Array,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> tuple[Array, Array]:
        """The draws of `sample` and their log-densities, without inverting any bijector."""
        check_key("sample_and_log_prob", key)
        model, given = self._read_condition(condition)
        return model._draws(key, given, as_shape(sample_shape), True)

    def log_prob(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """The log-density: `-inf`, with zero gradients, outside the support, and NaN at NaN."""
        model, value, given = self._arguments(value, condition)
        if value.ndim and (outline := eager_outline(model, value, given)):
            batch, event = split_shape(value.shape, len(outline.event))
            conditions = outline.condition_batch(given)
            if event == outline.event and outline.repeats(conditions, batch):
                return in_chunks(_score, model, batch, value, conditions, given)
        return _score(model, value, given)

    def prob(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """The density."""
        model, value, given = self._arguments(value, condition)
        return jnp.exp(_score(model, value, given)).astype(value.dtype)

    def cdf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`P(X <= value)`, for events of one number.

        If the event has axes, such as `(1,)`, `value` may have them or not, and the result has not.
        """
        return _probability(*self._arguments(value, condition), False, False)

    def sf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`P(X > value)`, which keeps its digits where `1 - cdf` is 0."""
        return _probability(*self._arguments(value, condition), True, False)

    def log_cdf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`log P(X <= value)`, which stays finite where `cdf` underflows."""
        return _probability(*self._arguments(value, condition), False, True)

    def log_sf(self, value: Numbers, *, condition: Numbers | None = None) -> Array:
        """`log P(X > value)`."""
        return _probability(*self._arguments(value, condition), True, True)

    def quantile(self, p: Numbers, *, condition: Numbers | None = None) -> Array:
        """The inverse of `cdf`: the support's bounds at 0 and 1, and NaN beyond them."""
        model, given = self._read_condition(condition)
        return _invert(model, as_float(p, "p"), given)

    def mean(self, *, condition: Numbers | None = None) -> Array:
        """The mean, with shape `batch_shape + event_shape`: inf or NaN if it does not exist."""
        return _summarise(*self._read_condition(condition), "mean")

    def variance(self, *, condition: Numbers | None = None) -> Array:
        """The variance of each coordinate: inf or NaN if it does not exist."""
        return _summarise(*self._read_condition(condition), "variance")

    def stddev(self, *, condition: Numbers | None = None) -> Array:
        """The standard deviation of each coordinate."""
        return _summarise(*self._read_condition(condition), "stddev")

    def entropy(self, *, condition: Numbers | None = None) -> Array:
        """The differential entropy in nats, with shape `batch_shape`."""
        return _summarise(*self._read_condition(condition), "entropy")

    def mode(self, *, condition: Numbers | None = None) -> Array:
        """The point where the density is highest, which may be a bound of the support."""
        return _summarise(*self._read_condition(condition), "mode")

    def _draws(self, key: Array, condition: Array | None, shape: Shape, score: bool) -> Any:
        """What `sample` returns, or with `score` what `sample_and_log_prob` does."""
        return _draw(self, key, condition, shape, score)

    def _read_condition(self, condition: Any) -> tuple[Self, Array | None]:
        """The user's condition as an array, and the model that takes it."""
        if condition is None:
            return self, None
        shape = self.condition_shape or ()
        return read_condition(self, as_array(self, "condition_columns", condition, shape))

    def _arguments(self, value: Any, condition: Any) -> tuple[Self, Array, Array | None]:
        """The model and the user's arguments, as the compiled methods take them."""
        if not isinstance(value, Array):
            require_pairing({"the value": value, "the condition": condition})
            value = as_array(self, "data_columns", value, self.event_shape)
            wide = (
                np.dtype(getattr(value, "dtype", "f4")).itemsize > jnp.result_type(float).itemsize
            )
            if wide and isinstance(support := self.support, Interval):
                value = support.rounded_inside(as_real(value), np.float32)
        model, given = self._read_condition(condition)
        return model, as_float(value), given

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

    # For an event of one number. Their values have the full batch shape, and no event axes.

    def _tail(self, value: Array, upper: Any, condition: Any) -> Array:
        """The mass above `value` where `upper` (a bool or an array), and otherwise below it."""
        return jnp.exp(self._log_tail(value, upper, condition))

    def _log_tail(self, value: Array, upper: Any, condition: Any) -> Array:
        self._unknown("cdf")

    def _quantile(self, p: Array, upper: Any, condition: Any) -> Array:
        """The inverse of `_tail`, for `0 < p < 1`. By default it is solved in the smaller tail."""
        upper, p = (p > 0.5) != upper, jnp.where(p > 0.5, 1 - p, p)
        side, bounds = upper.astype(p.dtype), self._bounds  # `solve` closes over floats only.
        start = self._as_numbers(self._typical(p.shape, p.dtype, condition))

        def log_tail(x: Array) -> Array:
            return self._guarded_tail(x, side > 0, True, condition)

        return solve(log_tail, jnp.log(p), bounds.low, bounds.high, start, ~upper, clamp=True)

    def _scored_quantile(self, p: Array, upper: Any, condition: Any) -> tuple[Array, Array]:
        """`_quantile` and its log-density. Write it if the point can round or underflow."""
        x = self._quantile(p, upper, condition)
        return x, self._guarded_log_prob(self._as_events(x), condition)

    def _line(self, shape: Shape, dtype: DTypeLike, condition: Any) -> Line:
        """The distribution as quadrature sees it, for the full batch `shape`."""
        return Line(
            lambda x: self._guarded_log_prob(self._as_events(x), condition),
            lambda x: (x, jnp.zeros_like(x)),
            self._bounds.low,
            self._bounds.high,
            lambda: self._landmarks(shape, dtype, condition),
        )

    def _landmarks(self, shape: Shape, dtype: DTypeLike, condition: Any) -> Array:
        """The quartiles, along a first axis. If there are several peaks, points at each follow."""
        levels = jnp.array([0.25, 0.5, 0.75], dtype).reshape(3, *[1] * len(shape))
        try:
            return self._quantile(jnp.broadcast_to(levels, (3, *shape)), False, condition)
        except NotImplementedError:
            draws = self._sample(jax.random.key(0), (63, *shape), dtype, condition)
            draws = jnp.sort(self._as_numbers(draws), axis=0)
            return jnp.concatenate([draws[15::16], draws[::2]])

    # Formulas, for a distribution that takes no condition.

    def _mean(self) -> Any:
        return self._numerical("mean", None)

    def _variance(self) -> Any:
        return self._numerical("variance", None)

    def _stddev(self) -> Any:
        return jnp.sqrt(self._variance())

    def _entropy(self) -> Any:
        return self._numerical("entropy", None)

    def _mode(self) -> Any:
        return self._numerical("mode", None)

    def _statistic(self, name: str, condition: Any) -> Any:
        """The result of the public method `name`, or something that broadcasts to it."""
        if condition is None:
            return getattr(self, f"_{name}")()
        return self._numerical(name, condition)

    def _numerical(self, name: str, condition: Any) -> Array:
        if math.prod(self.event_shape) != 1:
            self._unknown(name)
        shape, dtype = full_batch_shape(self, condition), compute_dtype(self.dtype)
        value = statistic(name, lambda a: a[0]._line(shape, dtype, a[1]), (self, condition))
        return value if name == "entropy" else self._as_events(value)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: Any) -> Array:
        """Cheap points of shape `shape + event_shape`, where the density has mild derivatives."""
        point = jnp.zeros(shape + self.event_shape, dtype)
        for name, spec in self._params.items():
            if spec.role == "location":
                point += getattr(self, name)
        support = self.support.over_events(len(self.event_shape))
        return support.guard(point, strict=True)[0]

    @property
    def _circular(self) -> bool:
        """Whether the values are angles, so that the mean is a direction and cannot be averaged."""
        return False

    @property
    def _bounds(self) -> Interval:
        """For an event of one number: its bounds, without event axes."""
        hull = self.support.hull()
        return Interval(*(self._as_numbers(bound) for bound in (hull.low, hull.high)))

    def _as_events(self, numbers: Array) -> Array:
        return jnp.expand_dims(numbers, last_axes(len(self.event_shape)))

    def _as_numbers(self, events: Any) -> Any:
        ndims = min(np.ndim(events), len(self.event_shape))
        return events[(..., *[0] * ndims)] if ndims else events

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
        value, inside = self.support.over_events(len(self.event_shape)).guard(value, strict=True)
        return jnp.where(inside, self._log_prob(value, condition), -jnp.inf)

    def _guarded_tail(self, value: Array, upper: Any, log: bool, condition: Array | None) -> Array:
        """`_tail` or `_log_tail` for any value but NaN."""
        support = self._bounds
        value, low, high = support.bounds_for(value)
        inside = (value > low) & (value < high)
        safe = jnp.where(
            inside, value, jax.lax.stop_gradient(cast(support.safe_point(), value.dtype))
        )
        mass = (self._log_tail if log else self._tail)(safe, upper, condition)
        everything = select(upper, value <= low, value >= high)
        whole, none = np.array((0.0, -np.inf) if log else (1.0, 0.0), value.dtype)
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


def full_batch_shape(dist: Distribution, condition: Array | None, *shapes: Shape) -> Shape:
    """The broadcast of the batch axes of a distribution, of its condition, and of `shapes`."""
    own = dist.batch_shape, condition_batch_shape(dist, condition)
    return broadcast_batches(dist, *shapes, *own)


def _prepared(
    dist: Distribution, value: Array, condition: Array | None
) -> tuple[Distribution, Array, Array | None]:
    """The arguments checked and in one dtype, with `value` broadcast to the full batch."""
    dtype = compute_dtype(value.dtype)
    check_event_shape(dist, value.shape, dist._event_pattern)
    condition = checked_condition(dist, condition, dtype)
    batch, event = split_shape(value.shape, len(dist.event_shape))
    batch = full_batch_shape(dist, condition, batch)
    if value.dtype != dtype:
        value = dist.support.widened(value, dtype)
    return cast(dist, dtype), broadcast_to(value, batch + event), condition


def _prepared_numbers(
    dist: Distribution, numbers: Array, condition: Array | None
) -> tuple[Distribution, Array, Array | None]:
    if math.prod(dist.event_shape) != 1:
        raise ValueError(
            f"{type(dist).__name__} has event shape {dist.event_shape}, but cdf, sf and quantile "
            "need scalar events, or events of one number."
        )
    dist, events, condition = _prepared(dist, dist._as_events(numbers), condition)
    return dist, dist._as_numbers(events), condition


def _undefined(dist: Distribution, nan: Array, condition: Array | None) -> Array:
    if condition is None:
        return nan
    missing = jnp.isnan(condition)
    if takes_gaps(dist):
        missing &= ~missing.all(-1, keepdims=True)
    return nan | missing.any(last_axes(dist._condition_ndims))


# Parameters broadcast against values by design, whatever the user's code is held to.
_broadcasting = jax.numpy_rank_promotion("allow")


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
@_broadcasting
def _draw(
    dist: Distribution, key: Array, condition: Array | None, sample_shape: Shape, score: bool
) -> Any:
    stored, dtype = dist.dtype, compute_dtype(dist.dtype)
    condition = checked_condition(dist, condition, dtype)
    dist, shape = cast(dist, dtype), sample_shape + full_batch_shape(dist, condition)
    if not score:
        return dist._sample(key, shape, dtype, condition).astype(stored)
    value, log_prob = dist._sample_and_log_prob(key, shape, dtype, condition)
    return value.astype(stored), broadcast_to(log_prob, shape)


@functools.partial(jax.jit, inline=True)
@_broadcasting
def _score(dist: Distribution, value: Array, condition: Array | None) -> Array:
    dist, value, condition = _prepared(dist, value, condition)
    nan = jnp.isnan(value).any(last_axes(len(dist.event_shape)))
    return nan_where(_undefined(dist, nan, condition), dist._guarded_log_prob(value, condition))


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
@_broadcasting
def _probability(
    dist: Distribution, value: Array, condition: Array | None, upper: bool, log: bool
) -> Array:
    if split_shape(value.shape, len(dist.event_shape))[1] == dist.event_shape:
        value = dist._as_numbers(value)
    dist, x, condition = _prepared_numbers(dist, value, condition)
    mass = dist._guarded_tail(x, upper, log, condition)
    mass = nan_where(_undefined(dist, jnp.isnan(x), condition), mass)
    return mass if log else mass.astype(value.dtype)


@functools.partial(jax.jit, inline=True)
@_broadcasting
def _invert(dist: Distribution, probability: Array, condition: Array | None) -> Array:
    dist, p, condition = _prepared_numbers(dist, probability, condition)
    inside, bounds = (p > 0) & (p < 1), dist._bounds
    value = dist._quantile(jnp.where(inside, p, 0.5), False, condition)
    value = jnp.where(p == 0, bounds.low, jnp.where(p == 1, bounds.high, value))
    value = nan_where(_undefined(dist, ~((p >= 0) & (p <= 1)), condition), value)
    return dist._as_events(value).astype(probability.dtype)


@functools.partial(jax.jit, static_argnums=(2,), inline=True)
@_broadcasting
def _summarise(dist: Distribution, condition: Array | None, name: str) -> Array:
    dtype = compute_dtype(dist.dtype)
    condition = checked_condition(dist, condition, dtype)
    value, shape = cast(dist, dtype)._statistic(name, condition), full_batch_shape(dist, condition)
    if name == "entropy":
        return jnp.broadcast_to(jnp.asarray(value, dtype), shape)
    return jnp.broadcast_to(jnp.asarray(value, dist.dtype), shape + dist.event_shape)
