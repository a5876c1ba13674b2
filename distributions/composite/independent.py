"""Batch axes taken as event axes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, last_axes, split_shape
from bijectors.constraints import Constraint
from bijectors.core import require, static
from bijectors.core.conditions import condition_for
from distributions.distribution import Distribution, full_batch_shape
from distributions.trainable import Part


class Independent(Distribution):
    """`p(x) = ∏ p_i(x_i)`: the last `ndims` batch axes of `base` as one event.

    Examples:
        >>> from distributions import Normal
        >>> joint = Independent(Normal(loc=[0.0, 1.0, 2.0]))
        >>> joint.batch_shape, joint.event_shape
        ((), (3,))
    """

    base: Distribution
    ndims: int = static(default=1)

    _passes_condition = True

    @property
    def batch_shape(self) -> Shape:
        return split_shape(self.base.batch_shape, self.ndims)[0]

    @property
    def event_shape(self) -> Shape:
        return self._joined + self.base.event_shape

    @property
    def condition_shape(self) -> Shape | None:
        return self.base.condition_shape

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype

    @property
    def support(self) -> Constraint:
        return self.base.support.over_events(len(self.event_shape))

    @property
    def _joined(self) -> Shape:
        return split_shape(self.base.batch_shape, self.ndims)[1]

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        return self._joined + self.base._event_pattern

    @property
    def _condition_ndims(self) -> int:
        return self.base._condition_ndims

    def _validate(self) -> None:
        require(self, "base", self.base, Distribution)
        batch = self.base.batch_shape
        if type(self.ndims) is not int or not 0 <= self.ndims <= len(batch):
            raise ValueError(
                f"Independent: ndims must be from 0 to {len(batch)} for a base with batch shape "
                f"{batch}, got {self.ndims!r}."
            )

    def _aligned(self, condition: Array | None) -> Array | None:
        return condition_for(self.base, self, condition, self.ndims)

    def _log_prob(self, value: Array, condition: Array | None) -> Array:
        each = self.base._guarded_log_prob(value, self._aligned(condition))
        return each.sum(last_axes(self.ndims))

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        total = self._log_prob(value, condition)
        # One coordinate outside the support silences the gradients of the others too.
        return jnp.where(total == -jnp.inf, -jnp.inf, total)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        return self.base._sample(key, shape + self._joined, dtype, self._aligned(condition))

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None
    ) -> tuple[Array, Array]:
        value, each = self.base._sample_and_log_prob(
            key, shape + self._joined, dtype, self._aligned(condition)
        )
        return value, each.sum(last_axes(self.ndims))

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        return self.base._typical(shape + self._joined, dtype, self._aligned(condition))

    def _statistic(self, name: str, condition: Array | None) -> Any:
        condition = self._aligned(condition)
        each = self.base._statistic(name, condition)
        if name != "entropy":
            return each
        each = jnp.broadcast_to(each, full_batch_shape(self.base, condition))
        return each.sum(last_axes(self.ndims))

    @property
    def _circular(self) -> bool:
        return self.base._circular

    def _of_base(self, hook: Any, numbers: Array, upper: Any, condition: Array | None) -> Array:
        """A hook for events of one number, where the joined axes all have length 1."""
        axes = last_axes(self.ndims)
        upper = jnp.expand_dims(upper, axes) if np.ndim(upper) else upper
        return hook(jnp.expand_dims(numbers, axes), upper, self._aligned(condition)).squeeze(axes)

    def _tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        return self._of_base(self.base._tail, value, upper, condition)

    def _log_tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        return self._of_base(self.base._log_tail, value, upper, condition)

    def _quantile(self, p: Array, upper: Any, condition: Array | None) -> Array:
        return self._of_base(self.base._quantile, p, upper, condition)

    def _parts(self) -> list[Part]:
        return [Part("base.", self.base, {})]
