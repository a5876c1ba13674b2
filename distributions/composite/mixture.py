"""Weighted sums of densities."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints, internal
from bijectors.arrays import Shape, broadcast_batches, last_axes, namespace
from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.core import Param, param, require
from bijectors.core.conditions import condition_for, shared_condition_shape
from bijectors.parameters import with_values
from distributions.composite.stages import final_location_scales, with_start_of
from distributions.data.clusters import clusters
from distributions.data.summary import DataSummary
from distributions.distribution import Distribution
from distributions.trainable import LocationScale

_LEAK = 1e-3  # Every row's share in every cluster, so that a cluster of one row has a spread.


class Mixture(Distribution):
    """`p(x) = Σ_k w_k p_k(x)`.

    Gradients of `log_prob` stay finite where a component's density is zero. Samples carry
    gradients to the components but not to the weights, as the choice of component is discrete.
    The `support` spans those of the components, with any gaps between them.

    Attributes:
        weights: The components' shares, which sum to 1 over the last axis.
        components: One distribution, whose last batch axis is mixed over, or a sequence of
            distributions with one event shape, such as an ensemble of flows.

    Examples:
        >>> from distributions import Normal
        >>> float(Mixture([0.25, 0.75], Normal(loc=[-2.0, 2.0])).mean())
        1.0
    """

    weights: Param = param(constraints.simplex)
    components: Distribution | Sequence[Distribution]

    @property
    def batch_shape(self) -> Shape:
        cut = -1 if self._batched else None
        shapes = [part.batch_shape[:cut] for part in self._parts]
        return broadcast_batches(self, self.weights.shape[:-1], *shapes)

    @property
    def event_shape(self) -> Shape:
        return self._parts[0].event_shape

    @property
    def condition_shape(self) -> Shape | None:
        return shared_condition_shape(self, self._parts)

    @property
    def support(self) -> Constraint:
        supports, ndims = [part.support for part in self._parts], len(self.event_shape)
        first = supports[0]
        if not jax.tree.leaves(first) and all(type(other) is type(first) for other in supports):
            return first
        hulls = [internal.hull(support) for support in supports]
        if any(map(is_real, hulls)):
            return internal.over_events(constraints.real, ndims)
        low, low_closed = self._lowest([(h.low, h.low_closed) for h in hulls])
        high, high_closed = self._lowest([(-h.high, h.high_closed) for h in hulls])
        return internal.over_events(Interval(low, -high, low_closed, high_closed), ndims)

    @property
    def _batched(self) -> bool:
        return isinstance(self.components, Distribution)

    @property
    def _parts(self) -> Sequence[Distribution]:
        return (self.components,) if isinstance(self.components, Distribution) else self.components

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        patterns = {part._event_pattern for part in self._parts}
        return patterns.pop() if len(patterns) == 1 else self.event_shape

    @property
    def _condition_ndims(self) -> int:
        return max(part._condition_ndims for part in self._parts)

    def _validate(self) -> None:
        if not self._batched:
            require(self, "components", self.components, Sequence)
        for position, part in enumerate(self._parts):
            require(self, f"components[{position}]", part, Distribution)
        count = self.weights.shape[-1]
        if self._batched and self._parts[0].batch_shape[-1:] != (count,):
            raise ValueError(
                f"Mixture: got {count} weights, so the batch shape of components must end in "
                f"{count}, but it is {self._parts[0].batch_shape}. For vector events, use "
                "Independent, or pass a list of distributions."
            )
        if not self._batched and len(self._parts) != count:
            raise ValueError(f"Mixture: got {count} weights but {len(self._parts)} components.")
        if len(shapes := {part.event_shape for part in self._parts}) > 1:
            raise ValueError(f"Mixture: components must have one event shape, got {shapes}.")
        _ = self.batch_shape, self.condition_shape

    def _lowest(self, bounds: list[tuple[Any, Any]]) -> tuple[Any, Any]:
        """The least of the components' lower bounds, and whether any is closed there."""
        xp, axis = namespace(*jax.tree.leaves(bounds)), 0
        arrays = xp.broadcast_arrays(*(field for bound in bounds for field in bound))
        values, closed = xp.stack(arrays[::2]), xp.stack(arrays[1::2])
        if self._batched and arrays[0].ndim > len(self.event_shape):
            values, closed, axis = values[0], closed[0], -1 - len(self.event_shape)
        reached = closed & (values == values.min(axis, keepdims=True))
        return values.min(axis), reached.any(axis)

    def _each(
        self, function: Callable[..., Array], axis: int, condition: Array | None, *arrays: Array
    ) -> Array:
        """`function(component, its number, its condition, *its slices of arrays)`, stacked.

        The arrays and the result run over the components along `axis`, just after the batch.
        """
        parts = self._parts

        def call(part: Distribution, number: Any, slices: Sequence[Array]) -> Array:
            own = condition_for(part, self, condition, int(self._batched))
            return function(part, number, own, *slices)

        if self._batched:
            return call(parts[0], 0, arrays)
        split = [jnp.moveaxis(array, axis, 0) for array in arrays]
        if _worth_a_loop(parts):
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
            results = jax.lax.map(lambda a: call(*a), (stacked, jnp.arange(len(parts)), split))
            return jnp.moveaxis(results, 0, axis)
        return jnp.stack([call(p, k, [a[k] for a in split]) for k, p in enumerate(parts)], axis)

    def _copies(self, value: Array) -> Array:
        """`value` once for each component, on a new axis before the event."""
        axis = value.ndim - len(self.event_shape)
        shape = (*value.shape[:axis], self.weights.shape[-1], *value.shape[axis:])
        return jnp.broadcast_to(jnp.expand_dims(value, axis), shape)

    def _log_probs(self, copies: Array, condition: Array | None) -> Array:
        axis = copies.ndim - len(self.event_shape) - 1
        return self._each(lambda p, _, c, x: p._guarded_log_prob(x, c), axis, condition, copies)

    def _draws(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        """A draw from every component."""
        own = shape + self.weights.shape[-1:] if self._batched else shape
        return self._each(
            lambda p, k, c: p._sample(jax.random.fold_in(key, k), own, dtype, c),
            len(shape),
            condition,
        )

    def _log_prob(self, value: Array, condition: Array | None) -> Array:
        return _log_density(self, value, condition)

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        return _log_density(self, value, condition)  # Each component guards itself.

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        choice_key, draw_key = jax.random.split(key)
        logits = jnp.log(jax.lax.stop_gradient(self.weights))
        choice = jax.random.categorical(choice_key, logits, shape=shape)
        chosen = choice[..., None] == jnp.arange(logits.shape[-1])
        draws = self._draws(draw_key, shape, dtype, condition)
        return jnp.where(self._over_event(chosen), draws, 0).sum(len(shape))

    def _log_tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        sides = self._copies(upper | jnp.zeros_like(value, bool))  # Sharded as `value` is.

        def mix(log: bool, sides: Array) -> Array:
            each = self._each(
                lambda p, _, c, x, side: p._guarded_tail(x, side, log, c),
                *(value.ndim, condition, self._copies(value), sides),
            )
            return _log_sum(self.weights, each) if log else (self.weights * each).sum(-1)

        # Near 1, only the other tail has the digits.
        rest = mix(False, ~sides)
        return jnp.where(rest < 0.1, jnp.log1p(-jnp.minimum(rest, 0.5)), mix(True, sides))

    def _quantile(self, p: Array, upper: Any, condition: Array | None) -> Array:
        # Solve in the smaller tail. The root lies between the components' own quantiles.
        upper, p = (p > 0.5) != upper, jnp.where(p > 0.5, 1 - p, p)
        fixed, level, given = jax.lax.stop_gradient((self, p, condition))
        ends = fixed._each(
            lambda part, _, c, q, side: part._quantile(q, side, c),
            *(p.ndim, given, self._copies(level), self._copies(upper)),
        )

        def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = bracket[0] / 2 + bracket[1] / 2
            below = (fixed._log_tail(middle, upper, given) < jnp.log(level)) != upper
            return jnp.where(below, middle, bracket[0]), jnp.where(below, bracket[1], middle)

        halvings = 4 * jnp.finfo(p.dtype).bits
        _, x = jax.lax.fori_loop(0, halvings, halve, (ends.min(-1), ends.max(-1)))
        # Zero, but with the gradient that the implicit function theorem gives.
        error = self._log_tail(x, upper, condition) - jnp.log(p)
        log_pdf = fixed._log_prob(x, given)
        slope = jnp.where(log_pdf > -jnp.inf, jnp.exp(jnp.log(level) - log_pdf), 0)
        return x + jnp.where(upper, slope, -slope) * (error - jax.lax.stop_gradient(error))

    def _mean(self) -> Array:
        return self._average(self._moments("_mean"))

    def _variance(self) -> Array:
        spread = self._moments("_mean") - self._copies(self._mean())
        return self._average(self._moments("_variance") + spread**2)

    def _moments(self, hook: str) -> Array:
        own = self.batch_shape + (self.weights.shape[-1:] if self._batched else ())
        return self._each(
            lambda part, *_: jnp.broadcast_to(getattr(part, hook)(), own + self.event_shape),
            len(self.batch_shape),
            None,
        )

    def _average(self, each: Array) -> Array:
        return (self._over_event(self.weights) * each).sum(len(self.batch_shape))

    def _over_event(self, array: Array) -> Array:
        return jnp.expand_dims(array, last_axes(len(self.event_shape)))

    @property
    def _parts_by_prefix(self) -> dict[str, Distribution]:
        if isinstance(self.components, Distribution):
            return {"components.": self.components}
        return {f"components.{k}.": part for k, part in enumerate(self.components)}

    def _location_scales(self) -> list[LocationScale]:
        found = {at: final_location_scales(part) for at, part in self._parts_by_prefix.items()}
        # Between a batch of mixtures and their events lies the axis of components.
        if self.batch_shape or not all(found.values()):
            return []
        return [pair.within(prefix) for prefix, pairs in found.items() for pair in pairs]

    def _fit_start(self, summary: DataSummary) -> Self:
        """Networks differ already, so each starts from all the data. Others get a cluster each."""
        if self.batch_shape or summary.weights.ndim > 1 or not np.isfinite(summary.data).all():
            return self
        model, count = self, self.weights.shape[-1]
        weights = np.repeat(summary.weights[:, None], count, axis=1)
        if not internal.holds_network(self):
            weights = weights * (_LEAK + np.eye(count)[clusters(summary, count)])
            model = with_values(self, {"weights": weights.sum(0) / weights.sum()})
        for k, (prefix, part) in enumerate(self._parts_by_prefix.items()):
            share = replace(summary, weights=weights[:, k])
            if self._batched:
                data = np.repeat(summary.data[:, None], count, axis=1)
                share = replace(summary, data=data, weights=weights)
            model = with_start_of(model, prefix, part, share)
        return model

    def _fit_penalty(self) -> Array | float:
        return sum(part._fit_penalty() for part in self._parts)


def _worth_a_loop(parts: Sequence[Distribution]) -> bool:
    """Whether the components are large and alike, so that a loop compiles them only once."""
    layouts = [(jax.tree.structure(p), list(map(jnp.shape, jax.tree.leaves(p)))) for p in parts]
    return len(layouts[0][1]) > 8 and all(layout == layouts[0] for layout in layouts)


def _log_sum(weights: Array, logs: Array) -> Array:
    """`log Σ w exp(logs)`, with finite gradients where weights or terms are zero."""
    peak = jax.lax.stop_gradient(jnp.where(weights > 0, logs, -jnp.inf).max(-1))
    empty = peak == -jnp.inf
    # Only a term of no weight can be above the peak; the cap keeps `0 * inf` away.
    terms = jnp.exp(jnp.minimum(logs - jnp.where(empty, 0, peak)[..., None], 80))
    return peak + jnp.log(jnp.where(empty, 1, (weights * terms).sum(-1)))


@jax.custom_jvp
def _log_density(mixture: Mixture, value: Array, condition: Array | None) -> Array:
    return _log_sum(mixture.weights, mixture._log_probs(mixture._copies(value), condition))


@_log_density.defjvp
def _log_density_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    # Far from its mass, a component's derivatives overflow, and a share of 0 times them is NaN.
    # Where it adds nothing, it is differentiated at one of its own draws instead, then masked.
    mixture, value, condition = jax.lax.stop_gradient(primals)
    logs = mixture._log_probs(mixture._copies(value), condition)
    idle = ~(jnp.exp(logs - _log_sum(mixture.weights, logs)[..., None]) > 0) & ~jnp.isnan(logs)
    safe: Any = 0  # for series of another length than the components draw
    if value.shape[idle.ndim - 1 :] == mixture.event_shape:
        batch = mixture.batch_shape if condition is None else idle.shape[:-1]
        safe = mixture._draws(jax.random.key(0), batch, value.dtype, condition)
    return jax.jvp(functools.partial(_without, idle, safe), primals, tangents)


def _without(idle: Array, safe: Any, mixture: Mixture, value: Array, condition: Any) -> Array:
    copies = jnp.where(mixture._over_event(idle), safe, mixture._copies(value))
    logs = mixture._log_probs(copies, condition)
    return _log_sum(mixture.weights, jnp.where(idle, -np.inf, logs))
