"""The `Bijector` base class."""

from __future__ import annotations

import abc
import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import (
    Numbers,
    Shape,
    as_float,
    broadcast_batches,
    broadcast_to,
    cast,
    check_event_shape,
    compute_dtype,
    last_axes,
    split_shape,
    with_rank,
)
from bijectors.constraints.base import Constraint, is_real, real
from bijectors.core import regions
from bijectors.core.conditions import (
    checked_condition,
    condition_batch_shape,
    condition_for,
    read_condition,
)
from bijectors.core.module import Module, fields_of, unchecked
from bijectors.math.undefined import nan_where


class Call(NamedTuple):
    """What one evaluation asks of a bijector, and of every member of a composite."""

    inverse: bool
    condition: Array | None = None
    strict: bool = False  # Whether a point on an open bound is outside, as it is for a density.


class Mapped(NamedTuple):
    """The result of a guarded evaluation.

    Events outside the domain were replaced by a safe point, so their values and gradients are
    finite but meaningless, and whoever is last masks them. `inside` is `None` if all are inside.
    """

    value: Array
    log_det: Array
    inside: Array | None = None

    def summed(self, ndims: int) -> Mapped:
        """The same result with the last `ndims` batch axes taken as part of the event."""
        if not ndims:
            return self
        axes = last_axes(ndims)
        inside = None if self.inside is None else self.inside.all(axes)
        return Mapped(self.value, self.log_det.sum(axes), inside)

    def then(self, step: Mapped) -> Mapped:
        """The result of a further step."""
        masks = [mask for mask in (self.inside, step.inside) if mask is not None]
        inside = functools.reduce(operator.and_, masks) if masks else None
        return Mapped(step.value, self.log_det + step.log_det, inside)


class Bijector(Module):
    """An invertible map that knows the log-determinant of its Jacobian.

    A subclass declares its fields and writes `_forward_and_log_det` and `_inverse_and_log_det`.
    The base class casts, guards the domain, broadcasts and sums. Results have the input's dtype,
    and log-dets at least float32. Outside the domain or the codomain they are NaN.

    Examples:
        >>> from bijectors import param
        >>> class Shift(Bijector):
        ...     by: Array = param(default=0.0)
        ...     def _forward_and_log_det(self, x, condition):
        ...         return x + self.by, 0.0
        ...     def _inverse_and_log_det(self, y, condition):
        ...         return y - self.by, 0.0
        >>> Shift([1.0, 2.0]).inverse(3).tolist()
        [2.0, 1.0]
    """

    _broadcasts_condition: ClassVar[bool] = True

    @property
    def domain(self) -> Constraint:
        """The inputs that `forward` takes."""
        return real.over_events(self.event_ndims_in)

    @property
    def codomain(self) -> Constraint:
        """The outputs that `forward` reaches."""
        return real.over_events(self.event_ndims_out)

    @property
    def event_ndims_in(self) -> int:
        """How many trailing axes of the input are transformed together; 0 if elementwise."""
        return 0

    @property
    def event_ndims_out(self) -> int:
        """How many trailing axes of the output make one event."""
        return self.event_ndims_in

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of maps that the parameters describe."""
        return self._param_batch_shape(scalar=self._ranks(False) == (0, 0))

    @property
    def condition_shape(self) -> Shape | None:
        """The shape of one condition, or `None` if the bijector takes none."""
        return None

    def forward(self, x: Numbers, *, condition: Numbers | None = None) -> Array:
        """`y = f(x)`. Calling the bijector does the same."""
        return self._run(x, condition, False, None, "value")

    def __call__(self, x: Numbers, *, condition: Numbers | None = None) -> Array:
        return self.forward(x, condition=condition)

    def inverse(self, y: Numbers, *, condition: Numbers | None = None) -> Array:
        """The `x` for which `f(x) = y`."""
        return self._run(y, condition, True, None, "value")

    def forward_and_log_det(
        self, x: Numbers, *, event_ndims: int | None = None, condition: Numbers | None = None
    ) -> tuple[Array, Array]:
        """`f(x)` and `log |det f'(x)|`, the latter summed over events of `event_ndims` axes."""
        return self._run(x, condition, False, event_ndims, "both")

    def inverse_and_log_det(
        self, y: Numbers, *, event_ndims: int | None = None, condition: Numbers | None = None
    ) -> tuple[Array, Array]:
        """The inverse at `y` and its log-det, summed over events of `event_ndims` axes."""
        return self._run(y, condition, True, event_ndims, "both")

    def forward_log_det_jacobian(
        self, x: Numbers, *, event_ndims: int | None = None, condition: Numbers | None = None
    ) -> Array:
        """The log-det of `forward_and_log_det` alone."""
        return self._run(x, condition, False, event_ndims, "log_det")

    def inverse_log_det_jacobian(
        self, y: Numbers, *, event_ndims: int | None = None, condition: Numbers | None = None
    ) -> Array:
        """The log-det of `inverse_and_log_det` alone."""
        return self._run(y, condition, True, event_ndims, "log_det")

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        """The shape that `forward` gives an event of `shape`. Leading axes pass through."""
        check_event_shape(self, shape, self._event_shape)
        return tuple(shape)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        """The shape that `inverse` gives an event of `shape`. Leading axes pass through."""
        check_event_shape(self, shape, self._event_shape)
        return tuple(shape)

    @abc.abstractmethod
    def _forward_and_log_det(self, x: Array, condition: Any) -> tuple[Array, Any]:
        """`f(x)` and one log-det per event. `x` and `condition` have the full batch shape."""

    @abc.abstractmethod
    def _inverse_and_log_det(self, y: Array, condition: Any) -> tuple[Array, Any]:
        """The inverse at `y` and its own log-det per event."""

    def _offset_limits(self) -> Mapping[str, float]:
        """As a transformer: how far a network may move each field's unconstrained value.

        A field that is left out moves by up to 4, or 30 if its role is `"location"`. Without a
        role, `shift` and `loc` move by 30, `skewness` by 2 and `tailweight` by 1.
        """
        return {}

    def _modulated(self, outputs: Array, x: Array, inverse: bool) -> tuple[Array, Array]:
        """As a transformer: the map under a network's outputs, and each element's log-det.

        Optional, and not inherited. `outputs` has one row shaped like `x` for each unconstrained
        number of the fields. They are unbounded, and zeros must leave the map as it is.
        """
        raise NotImplementedError

    def _stages(self) -> list[tuple[Bijector, bool]]:
        """As a transformer: the members in turn, and whether each runs backwards. Not inherited."""
        raise NotImplementedError

    @property
    def _event_shape(self) -> tuple[int | None, ...]:
        """The event that a shape-preserving bijector takes; `None` is an axis of any length."""
        return (None,) * self.event_ndims_in

    @property
    def _condition_ndims(self) -> int:
        """How many trailing axes of a condition belong to one event."""
        return len(self.condition_shape or ())

    def _validate(self) -> None:
        _ = self.batch_shape  # Raises if the parameters do not broadcast.

    def _increasing(self, condition: Array | None) -> Any:
        """Whether an elementwise map increases: a `bool`, or an array over the batch."""
        forward = functools.partial(self.forward, condition=condition)
        return regions.probe_direction(forward, self.domain.hull())

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        """The set that `region` is mapped to. With `check`, raise if part of it cannot be."""
        return regions.transport(self, region, inverse=inverse, check=check)

    def _ranks(self, inverse: bool) -> tuple[int, int]:
        """The event ranks of the input and the output in the given direction."""
        ndims_in, ndims_out = self.event_ndims_in, self.event_ndims_out
        return (ndims_out, ndims_in) if inverse else (ndims_in, ndims_out)

    def _output_shape(self, shape: Shape, inverse: bool) -> Shape:
        return self.inverse_event_shape(shape) if inverse else self.forward_event_shape(shape)

    def _map(self, x: Array, call: Call) -> Mapped:
        """Guard the input and call a hook. A composite overrides this to thread the masks."""
        source, inside = self.codomain if call.inverse else self.domain, None
        if not is_real(source):
            x, inside = source.over_events(self._ranks(call.inverse)[0]).guard(
                x, strict=call.strict
            )
        hook = self._inverse_and_log_det if call.inverse else self._forward_and_log_det
        return Mapped(*hook(x, call.condition), inside)

    def _apply(self, x: Array, call: Call) -> Mapped:
        """`_map` with its input and results broadcast to the full batch."""
        ndims_in, ndims_out = self._ranks(call.inverse)
        event_out = split_shape(self._output_shape(x.shape, call.inverse), ndims_out)[1]
        batch, event = split_shape(x.shape, ndims_in)
        condition_batch = condition_batch_shape(self, call.condition)
        batch = broadcast_batches(self, batch, self.batch_shape, condition_batch)
        if call.condition is not None and self._broadcasts_condition:
            shape = batch + call.condition.shape[len(condition_batch) :]
            call = call._replace(condition=broadcast_to(call.condition, shape))
        aligned = self._with_batch_rank(len(batch))
        value, log_det, inside = aligned._map(broadcast_to(x, batch + event), call)
        if jnp.shape(value) != batch + event_out or jnp.ndim(log_det) > len(batch):
            raise ValueError(
                f"{type(self).__name__} returned a value of shape {jnp.shape(value)} and a log-det "
                f"of shape {jnp.shape(log_det)}; expected {batch + event_out} and {batch}."
            )
        value, log_det = cast((value, log_det), x.dtype)
        if inside is not None:
            inside = broadcast_to(inside, batch)
        return Mapped(value, broadcast_to(log_det, batch), inside)

    def _with_batch_rank(self, ndim: int) -> Bijector:
        """The same map with `ndim` batch axes on each batched parameter, if JAX insists on that.

        The hooks, a user's too, may then broadcast under `jax_numpy_rank_promotion="raise"`.
        """
        settings: Any = jax.config
        if settings.jax_numpy_rank_promotion == "allow" or not self.batch_shape:
            return self
        fields, elementwise = fields_of(self), self._ranks(False) == (0, 0)
        for name, spec in self._params.items():
            ndims = spec.event_ndims or spec.constraint.event_ndims
            if ndims or elementwise or spec.event_ndims == 0:
                fields[name] = with_rank(fields[name], ndim + ndims)
        return unchecked(type(self), fields)

    def _apply_within(self, outer: Any, x: Array, call: Call, event_ndims: int) -> Mapped:
        """`_apply` as a member of `outer`, whose events have `event_ndims` axes at this step."""
        absorbed = event_ndims - self._ranks(call.inverse)[0]
        condition = condition_for(self, outer, call.condition, absorbed)
        self._batch_shape_within(outer, split_shape(x.shape, event_ndims)[1], call.inverse)
        return self._apply(x, call._replace(condition=condition)).summed(absorbed)

    def _batch_shape_within(self, outer: object, event: Shape, inverse: bool = False) -> Shape:
        """The batch axes that remain when this bijector acts on events of shape `event`."""
        absorbed = split_shape(event, self._ranks(inverse)[0])[0]
        batch, tail = split_shape(self.batch_shape, len(absorbed))
        if any(size not in (1, n) for size, n in zip(tail[::-1], absorbed[::-1], strict=False)):
            raise ValueError(
                f"{type(outer).__name__}: {type(self).__name__} has batch shape "
                f"{self.batch_shape}, which does not fit the event shape {event}."
            )
        return batch

    def _run(
        self, x: Numbers, condition: Numbers | None, inverse: bool, ndims: int | None, want: str
    ) -> Any:
        bijector, given = read_condition(self, condition)
        return _evaluate(bijector, as_float(x), given, inverse, ndims, want)


# Compiled, so that a call outside jit is one kernel and gives the same bits as a call inside.
@functools.partial(jax.jit, static_argnums=(3, 4, 5), inline=True)
def _evaluate(
    bijector: Bijector,
    x: Array,
    condition: Array | None,
    inverse: bool,
    event_ndims: int | None,
    want: str,
) -> Any:
    dtype = compute_dtype(x.dtype)
    ndims_in, ndims_out = bijector._ranks(inverse)
    call = Call(inverse, checked_condition(bijector, condition, dtype))
    bijector, wide = cast(bijector, dtype), x
    if x.dtype != dtype:
        wide = (bijector.codomain if inverse else bijector.domain).widened(x, dtype)
    value, log_det, inside = bijector._apply(wide, call)
    undefined = jnp.isnan(x).any(last_axes(ndims_in))
    if inside is not None:
        value = nan_where(jnp.expand_dims(~inside, last_axes(ndims_out)), value)
        undefined = with_rank(undefined, inside.ndim) | ~inside
    log_det = nan_where(undefined, log_det)
    if event_ndims is not None and event_ndims != ndims_in:
        if not ndims_in < event_ndims <= ndims_in + log_det.ndim:
            raise ValueError(
                f"{type(bijector).__name__}: event_ndims must be from {ndims_in} to "
                f"{ndims_in + log_det.ndim} for this input, got {event_ndims}."
            )
        log_det = log_det.sum(last_axes(event_ndims - ndims_in))
    value = value.astype(x.dtype)
    return {"value": value, "log_det": log_det, "both": (value, log_det)}[want]


class Composite(Bijector):
    """A bijector made of others. It writes `_map` and `_transport`, and the rest follows."""

    _broadcasts_condition = False  # Members do, so an embedding sees each condition once.

    @property
    def domain(self) -> Constraint:
        return self._transport(real.over_events(self.event_ndims_out), inverse=True)

    @property
    def codomain(self) -> Constraint:
        return self._transport(real.over_events(self.event_ndims_in), inverse=False)

    @abc.abstractmethod
    def _map(self, x: Array, call: Call) -> Mapped: ...

    @abc.abstractmethod
    def _transport(
        self, region: Constraint, *, inverse: bool, check: bool = False
    ) -> Constraint: ...

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._apply(x, Call(False, condition))[:2]

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._apply(y, Call(True, condition))[:2]
