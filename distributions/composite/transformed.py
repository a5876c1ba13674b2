"""A distribution pushed through a bijector."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import internal
from bijectors.arrays import Shape, broadcast_batches, last_axes
from bijectors.constraints import Constraint, real
from bijectors.constraints.base import Interval
from bijectors.core import Bijector, Call, Mapped, require
from bijectors.core.conditions import condition_for, shared_condition_shape
from distributions.composite.independent import Independent
from distributions.distribution import Distribution


class Transformed(Distribution):
    """`y = f(x)` for `x` from `base`, so `log p(y) = log p(x) - log |det f'(x)|`.

    If the bijector needs events of more axes than the base has, the base's last batch axes supply
    them. A bijector that cannot take all of the base's support raises.

    Examples:
        >>> from bijectors import Exp
        >>> from distributions import Normal
        >>> log_normal = Transformed(Normal(), Exp())
        >>> log_normal.support, float(log_normal.log_prob(-1.0))
        (positive, -inf)
    """

    base: Distribution
    bijector: Bijector

    @property
    def batch_shape(self) -> Shape:
        source = self._source
        own = internal.batch_shape_within(self.bijector, self, source.event_shape)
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
        image = internal.image(self.bijector, self._source.support)
        return internal.over_events(image, len(self.event_shape))

    @property
    def _source(self) -> Distribution:
        """The base, with as many event axes as the bijector needs."""
        missing = self.bijector.event_ndims_in - len(self.base.event_shape)
        if 0 < missing <= len(self.base.batch_shape):
            return internal.unchecked(Independent, {"base": self.base, "ndims": missing})
        return self.base

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        source = self._source
        return source._event_pattern if source.event_shape == self.event_shape else self.event_shape

    @property
    def _condition_ndims(self) -> int:
        return max(self.base._condition_ndims, internal.condition_ndims(self.bijector))

    def _validate(self) -> None:
        require(self, "base", self.base, Distribution)
        require(self, "bijector", self.bijector, Bijector)
        _ = self.event_shape, self.batch_shape, self.condition_shape
        with jax.ensure_compile_time_eval():
            internal.image(self.bijector, self._source.support, check=True)

    def _for_base(self, condition: Array | None) -> Array | None:
        return condition_for(self.base, self, condition, 0)

    def _push(self, x: Array, condition: Array | None) -> Mapped:
        ndims = len(self._source.event_shape)
        mapped = internal.apply_within(self.bijector, self, x, Call(False, condition), ndims)
        if mapped.inside is None:
            return mapped
        # Only traced parameters can get here with a base that does not fit the bijector.
        inside = jnp.expand_dims(mapped.inside, last_axes(len(self.event_shape)))
        return Mapped(jnp.where(inside, mapped.value, jnp.nan), mapped.log_det)

    def _pull(self, y: Array, condition: Array | None, *, strict: bool) -> Mapped:
        call = Call(True, condition, strict)
        return internal.apply_within(self.bijector, self, y, call, len(self.event_shape))

    def _log_prob(self, value: Array, condition: Array | None) -> Array:
        return self._guarded_log_prob(value, condition)

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        y, inside = internal.guard(
            internal.over_events(real, len(self.event_shape)), value, strict=True
        )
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
        x, low, high = internal.bounds_for(source, x)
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

    def _base_side(self, upper: Any, condition: Array | None) -> Any:
        """Which tail of the base is meant: a decreasing map swaps them."""
        return upper == internal.is_increasing(
            self.bijector, condition_for(self.bijector, self, condition, 0)
        )

    def _base_tail(self, value: Array, upper: Any, log: bool, condition: Array | None) -> Array:
        x = self._pull(value, condition, strict=False).value
        side = self._base_side(upper, condition)
        return self.base._guarded_tail(x, side, log, self._for_base(condition))

    def _tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        return self._base_tail(value, upper, False, condition)

    def _log_tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        return self._base_tail(value, upper, True, condition)

    def _quantile(self, p: Array, upper: Any, condition: Array | None) -> Array:
        x = self.base._quantile(p, self._base_side(upper, condition), self._for_base(condition))
        return self._push(x, condition).value
