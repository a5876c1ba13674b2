"""A distribution pushed through a bijector."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, broadcast_batches, cast, compute_dtype, last_axes
from bijectors.constraints import Constraint, real
from bijectors.constraints.base import Interval
from bijectors.core import Bijector, Call, Mapped, require
from bijectors.core.conditions import (
    checked_condition,
    condition_for,
    shared_condition_shape,
)
from bijectors.core.module import holds_network, unchecked
from bijectors.math.undefined import nan_where
from distributions.composite.blocks import by_blocks
from distributions.composite.independent import Independent
from distributions.composite.stages import chain, started_through
from distributions.distribution import Distribution, full_batch_shape
from distributions.numerics.eager import eager_outline, in_chunks, padded_count
from distributions.numerics.line import Line
from distributions.stats.summary import DataSummary
from distributions.trainable import Part


class Transformed(Distribution):
    """`y = f(x)` for `x` from `base`, so `log p(y) = log p(x) - log |det f'(x)|`.

    If the bijector needs events of more axes than the base has, the base's last batch axes supply
    them. A bijector that cannot take all of the base's support raises.

    For an event of one number, the moments, entropy and mode come from quadrature and a search.

    Examples:
        >>> from bijectors import Exp
        >>> from distributions import Normal
        >>> log_normal = Transformed(Normal(), Exp())
        >>> log_normal.support, float(log_normal.log_prob(-1.0))
        (positive, -inf)
    """

    base: Distribution
    bijector: Bijector

    _passes_condition = True

    @property
    def batch_shape(self) -> Shape:
        source = self._source
        own = self.bijector._batch_shape_within(self, source.event_shape)
        return broadcast_batches(self, source.batch_shape, own)

    @property
    def event_shape(self) -> Shape:
        event = self.base.event_shape
        if len(event) < self.bijector.event_ndims_in:
            event = self._source.event_shape
        return self.bijector.forward_event_shape(event)

    @property
    def condition_shape(self) -> Shape | None:
        return shared_condition_shape(self, (self.base, self.bijector))

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype

    @property
    def support(self) -> Constraint:
        image = self.bijector._transport(self._source.support, inverse=False)
        return image.over_events(len(self.event_shape))

    @property
    def _source(self) -> Distribution:
        """The base, with as many event axes as the bijector needs."""
        missing = self.bijector.event_ndims_in - len(self.base.event_shape)
        if 0 < missing <= len(self.base.batch_shape):
            return unchecked(Independent, {"base": self.base, "ndims": missing})
        return self.base

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        source = self._source
        return source._event_pattern if source.event_shape == self.event_shape else self.event_shape

    @property
    def _condition_ndims(self) -> int:
        return max(self.base._condition_ndims, self.bijector._condition_ndims)

    def _validate(self) -> None:
        require(self, "base", self.base, Distribution)
        require(self, "bijector", self.bijector, Bijector)
        _ = self.event_shape, self.batch_shape, self.condition_shape
        with jax.ensure_compile_time_eval():
            self.bijector._transport(self._source.support, inverse=False, check=True)

    def _for_base(self, condition: Array | None) -> Array | None:
        return condition_for(self.base, self, condition, 0)

    def _push(self, x: Array, condition: Array | None) -> Mapped:
        if not holds_network(self.bijector):
            return self._push_block(x, condition)
        return by_blocks(type(self)._push_block, self, x, condition, len(self._source.event_shape))

    def _push_block(self, x: Array, condition: Array | None) -> Mapped:
        ndims = len(self._source.event_shape)
        mapped = self.bijector._apply_within(self, x, Call(False, condition), ndims)
        if mapped.inside is None:
            return mapped
        # Only traced parameters can get here with a base that does not fit the bijector.
        inside = jnp.expand_dims(mapped.inside, last_axes(len(self.event_shape)))
        return Mapped(nan_where(~inside, mapped.value), mapped.log_det)

    def _pull(self, y: Array, condition: Array | None, *, strict: bool) -> Mapped:
        call = Call(True, condition, strict)
        return self.bijector._apply_within(self, y, call, len(self.event_shape))

    def _log_prob(self, value: Array, condition: Array | None) -> Array:
        return self._guarded_log_prob(value, condition)

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        return by_blocks(type(self)._score_block, self, value, condition, len(self.event_shape))

    def _score_block(self, value: Array, condition: Array | None) -> Array:
        y, inside = real.over_events(len(self.event_shape)).guard(value, strict=True)
        x, log_det, invertible = self._pull(y, condition, strict=True)
        if invertible is not None:
            inside &= invertible
        base = self._source._guarded_log_prob(self._onto_bounds(x, y), self._for_base(condition))
        return jnp.where(inside & (base != -jnp.inf), base + log_det, -jnp.inf)

    def _onto_bounds(self, x: Array, y: Array) -> Array:
        """`x`, put back on a closed bound if only rounding took it off, as `y` is inside."""
        source = self._source.support
        if not isinstance(source, Interval) or (source.low_closed is source.high_closed is False):
            return x
        support = self.support
        if self.condition_shape is not None or not isinstance(support, Interval):
            return x
        x, low, high = source.bounds_for(x)
        within = jnp.expand_dims(support.contains(y), last_axes(source.event_ndims))
        moved = within & ((x < low) | (x > high))
        finite = jnp.where(moved, x, 0)
        on_bound = jax.lax.stop_gradient(jnp.clip(finite, low, high))
        return jnp.where(moved, on_bound + (finite - jax.lax.stop_gradient(finite)), x)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        x = self._source._sample(key, shape, dtype, self._for_base(condition))
        return self._push(x, condition).value

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None
    ) -> tuple[Array, Array]:
        x, log_prob = self._source._sample_and_log_prob(
            key, shape, dtype, self._for_base(condition)
        )
        mapped = self._push(x, condition)
        return mapped.value, log_prob - mapped.log_det

    def _draws(self, key: Array, condition: Array | None, shape: Shape, score: bool) -> Any:
        """Outside `jit`, the base's draws go through the networks in chunks."""
        outline = eager_outline(self, key, condition) if shape or condition is not None else None
        given, source = outline.condition_batch(condition) if outline else None, self.base
        plain = (
            outline
            and outline.repeats(given, batch := shape + (given or ()))
            and type(self)._sample is Transformed._sample
            and (source.batch_shape, source.condition_shape) == ((), None)
            and self.dtype == compute_dtype(self.dtype)
        )
        if not plain:
            return super()._draws(key, condition, shape, score)
        count, drawn = math.prod(batch), batch
        if source._draws_in_sequence:
            drawn = (padded_count(key, count, math.prod(source.event_shape)),)

        def wanted(x: Array) -> np.ndarray:
            event = x.shape[len(drawn) :]
            return np.asarray(x).reshape(-1, *event)[:count].reshape(batch + event)

        noise = jax.tree.map(wanted, source._draws(key, None, drawn, score))
        return in_chunks(_pushed, self, batch, noise, given, condition)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        x = self._source._typical(shape, dtype, self._for_base(condition))
        for _, step in chain(self.bijector, ""):
            event = x.shape[len(shape) :]
            if holds_network(step):  # It works near 0, and may be slow in this direction.
                x = _inner_point(step.codomain, shape, step.forward_event_shape(event), dtype)
            else:
                x = step._apply_within(self, x, Call(False, condition), len(event)).value
        return x

    def _statistic(self, name: str, condition: Array | None) -> Array:
        return self._numerical(name, condition)

    def _line(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Line:
        source = self._source
        if math.prod(source.event_shape) != 1:
            return super()._line(shape, dtype, condition)
        line = source._line(shape, dtype, self._for_base(condition))

        def push(x: Array) -> tuple[Array, Array]:
            inner, log_det = line.push(x)
            mapped = self._push(source._as_events(inner), condition)
            return self._as_numbers(mapped.value), log_det + mapped.log_det

        return line._replace(push=push)

    def _base_side(self, upper: Any, like: Array, condition: Array | None) -> Any:
        """Which tail of the base is meant: a decreasing map swaps them."""
        event = self._source.event_shape
        if math.prod(event) != 1:
            self._unknown("cdf")
        for _, step in chain(self.bijector, ""):
            if event or step.event_ndims_out:
                upper = upper == self._rises(step, event, like.dtype, condition)
            else:
                own = condition_for(step, self, condition, 0)
                upper = upper == step._increasing(own)
            event = step.forward_event_shape(event)
        return upper

    def _rises(self, step: Bijector, event: Shape, dtype: DTypeLike, condition: Any) -> Array:
        """Whether a step increases, if it sees the one number as an array of shape `event`."""
        shape = full_batch_shape(self, condition)
        step, condition = jax.lax.stop_gradient((step, condition))

        def total(x: Array) -> Array:
            call = Call(False, condition)
            return step._apply_within(self, x, call, len(event)).value.sum()

        slope = jax.grad(total)(_inner_point(step.domain, shape, event, dtype))
        return slope.reshape(shape) >= 0

    def _base_tail(self, value: Array, upper: Any, log: bool, condition: Array | None) -> Array:
        source, side = self._source, self._base_side(upper, value, condition)
        x = source._as_numbers(self._pull(self._as_events(value), condition, strict=False).value)
        return source._guarded_tail(x, side, log, self._for_base(condition))

    def _tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        return self._base_tail(value, upper, False, condition)

    def _log_tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        return self._base_tail(value, upper, True, condition)

    def _quantile(self, p: Array, upper: Any, condition: Array | None) -> Array:
        source, side = self._source, self._base_side(upper, p, condition)
        x = source._quantile(p, side, self._for_base(condition))
        return self._as_numbers(self._push(source._as_events(x), condition).value)

    def _scored_quantile(
        self, p: Array, upper: Any, condition: Array | None
    ) -> tuple[Array, Array]:
        source, side = self._source, self._base_side(upper, p, condition)
        x, log_prob = source._scored_quantile(p, side, self._for_base(condition))
        mapped = self._push(source._as_events(x), condition)
        return self._as_numbers(mapped.value), log_prob - mapped.log_det

    def _parts(self) -> list[Part]:
        return [Part("base.", self.base, dict(chain(self.bijector, "bijector.")))]

    def _start(self, summary: DataSummary) -> Self:
        return started_through(self, self._parts()[0], summary)


def _inner_point(region: Constraint, shape: Shape, event: Shape, dtype: DTypeLike) -> Array:
    zeros = jnp.zeros(shape + event, dtype)
    return zeros + jnp.asarray(region.safe_point(zeros), dtype)


@jax.jit
@jax.numpy_rank_promotion("allow")
def _pushed(model: Transformed, noise: Any, condition: Array | None) -> Any:
    """The model's draws from its base's, with their log-densities if those have them."""
    x, log_prob = noise if isinstance(noise, tuple) else (noise, None)
    mapped = cast(model, x.dtype)._push(x, checked_condition(model, condition, x.dtype))
    return mapped.value if log_prob is None else (mapped.value, log_prob - mapped.log_det)
