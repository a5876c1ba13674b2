"""Weighted sums of densities."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape, broadcast_batches, last_axes, namespace
from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.core import Param, param, require
from bijectors.core.conditions import condition_for, shared_condition_shape
from bijectors.core.module import holds_network, replace_unchecked, unchecked
from bijectors.math.elementary import log1p
from bijectors.math.gamma import refined
from bijectors.parameters import free_paths, with_values
from distributions.composite.endings import shared_ending
from distributions.composite.mixing import log_density, log_sum
from distributions.composite.stages import final_location_scales
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution, full_batch_shape
from distributions.stats.clusters import clusters
from distributions.stats.summary import DataSummary, Rule
from distributions.trainable import LocationScale, with_start_of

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

    _passes_condition = True

    @property
    def batch_shape(self) -> Shape:
        cut = -1 if self._batched else None
        shapes = [part.batch_shape[:cut] for part in self._components]
        return broadcast_batches(self, self.weights.shape[:-1], *shapes)

    @property
    def event_shape(self) -> Shape:
        return self._components[0].event_shape

    @property
    def condition_shape(self) -> Shape | None:
        return shared_condition_shape(self, self._components)

    @property
    def support(self) -> Constraint:
        supports, ndims = [part.support for part in self._components], len(self.event_shape)
        first = supports[0]
        if not jax.tree.leaves(first) and all(type(other) is type(first) for other in supports):
            return first
        hulls = [support.hull() for support in supports]
        if any(map(is_real, hulls)):
            return constraints.real.over_events(ndims)
        low, low_closed = self._lowest([(h.low, h.low_closed) for h in hulls])
        high, high_closed = self._lowest([(-h.high, h.high_closed) for h in hulls])
        return Interval(low, -high, low_closed, high_closed).over_events(ndims)

    @property
    def _batched(self) -> bool:
        return isinstance(self.components, Distribution)

    @property
    def _components(self) -> Sequence[Distribution]:
        return (self.components,) if isinstance(self.components, Distribution) else self.components

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        patterns = {part._event_pattern for part in self._components}
        return patterns.pop() if len(patterns) == 1 else self.event_shape

    @property
    def _condition_ndims(self) -> int:
        return max(part._condition_ndims for part in self._components)

    def _validate(self) -> None:
        if not self._batched:
            require(self, "components", self.components, Sequence)
        for position, part in enumerate(self._components):
            require(self, f"components[{position}]", part, Distribution)
        count = self.weights.shape[-1]
        if self._batched and self._components[0].batch_shape[-1:] != (count,):
            raise ValueError(
                f"Mixture: got {count} weights, so the batch shape of components must end in "
                f"{count}, but it is {self._components[0].batch_shape}. For vector events, use "
                "Independent, or pass a list of distributions."
            )
        if not self._batched and len(self._components) != count:
            raise ValueError(
                f"Mixture: got {count} weights but {len(self._components)} components."
            )
        if len(shapes := {part.event_shape for part in self._components}) > 1:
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
        self, function: Callable[..., Any], axis: int, condition: Array | None, *arrays: Array
    ) -> Any:
        """`function(component, its number, its condition, *its slices of arrays)`, stacked.

        The arrays and the result run over the components along `axis`, just after the batch.
        """
        parts = self._components

        def call(part: Distribution, number: Any, slices: Sequence[Array]) -> Any:
            own = condition_for(part, self, condition, int(self._batched))
            return function(part, number, own, *slices)

        if self._batched:
            return call(parts[0], 0, arrays)
        split = [jnp.moveaxis(array, axis, 0) for array in arrays]
        if _worth_a_loop(parts):
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
            results = jax.lax.map(lambda a: call(*a), (stacked, jnp.arange(len(parts)), split))
            return jax.tree.map(lambda result: jnp.moveaxis(result, 0, axis), results)
        each = [call(part, k, [array[k] for array in split]) for k, part in enumerate(parts)]
        return jax.tree.map(lambda *results: jnp.stack(results, axis), *each)

    def _copies(self, value: Array, event_ndims: int) -> Array:
        """`value` once for each component, on a new axis before the event."""
        axis = value.ndim - event_ndims
        shape = (*value.shape[:axis], self.weights.shape[-1], *value.shape[axis:])
        return jnp.broadcast_to(jnp.expand_dims(value, axis), shape)

    def _own_shape(self, shape: Shape) -> Shape:
        """The full batch shape of a part, given the mixture's."""
        return shape + self.weights.shape[-1:] if self._batched else shape

    def _log_probs(self, copies: Array, condition: Array | None) -> Array:
        axis = copies.ndim - len(self.event_shape) - 1
        return self._each(lambda p, _, c, x: p._guarded_log_prob(x, c), axis, condition, copies)

    def _typicals(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        own = self._own_shape(shape)
        return self._each(lambda p, _, c: p._typical(own, dtype, c), len(shape), condition)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        heaviest = self.weights.argmax(-1, keepdims=True) == jnp.arange(self.weights.shape[-1])
        return self._pick(heaviest, self._typicals(shape, dtype, condition))

    def _log_prob(self, value: Array, condition: Array | None) -> Array:
        return log_density(self, value, condition, None)

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        return log_density(self, value, condition, None)  # Each component guards itself.

    def _draw(self, hook: str, key: Array, shape: Shape, dtype: DTypeLike, condition: Any) -> Any:
        """Which component each draw is from, and what the hook gives for every component."""
        choice_key, draw_key = jax.random.split(key)
        logits, own = jnp.log(jax.lax.stop_gradient(self.weights)), self._own_shape(shape)
        choice = jax.random.categorical(choice_key, logits, shape=shape)
        return choice[..., None] == jnp.arange(logits.shape[-1]), self._each(
            lambda p, k, c: getattr(p, hook)(jax.random.fold_in(draw_key, k), own, dtype, c),
            len(shape),
            condition,
        )

    def _pick(self, chosen: Array, each: Array) -> Array:
        return jnp.where(self._over_event(chosen), each, 0).sum(-1 - len(self.event_shape))

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        return self._pick(*self._draw("_sample", key, shape, dtype, condition))

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None
    ) -> tuple[Array, Array]:
        # A draw that has rounded onto a bound can be scored only by where it came from.
        shared = shared_ending(self._components, len(self.event_shape))
        if shared is None:
            return self._scored_draws(key, shape, dtype, condition)
        inner = shared.beginnings[0] if self._batched else shared.beginnings
        latent = replace_unchecked(self, components=inner)
        whole = unchecked(Transformed, {"base": latent, "bijector": shared.bijector})
        value, log_prob = whole._sample_and_log_prob(key, shape, dtype, condition)
        if shared.alike is True:
            return value, log_prob
        value, rough = self._scored_draws(key, shape, dtype, condition)
        return value, jnp.where(shared.alike, refined(rough, log_prob), rough)

    def _scored_draws(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None
    ) -> tuple[Array, Array]:
        chosen, (draws, scores) = self._draw("_sample_and_log_prob", key, shape, dtype, condition)
        value = self._pick(chosen, draws)
        return value, log_density(self, value, condition, (chosen, scores))

    def _log_tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        sides = self._copies(upper | jnp.zeros_like(value, bool), 0)  # Sharded as `value` is.

        def mix(log: bool, sides: Array) -> Array:
            each = self._each(
                lambda p, _, c, x, side: p._guarded_tail(x, side, log, c),
                *(value.ndim, condition, self._copies(value, 0), sides),
            )
            return log_sum(self.weights, each) if log else (self.weights * each).sum(-1)

        # Near 1, only the other tail has the digits.
        rest = mix(False, ~sides)
        return jnp.where(rest < 0.1, log1p(-jnp.minimum(rest, 0.5)), mix(True, sides))

    def _landmarks(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        def around(part: Distribution, _: Any, condition: Array | None) -> Array:
            first, median, third = part._landmarks(self._own_shape(shape), dtype, condition)[:3]
            sides = [
                median + k * (quartile - median) for quartile in (first, third) for k in (2, 9)
            ]
            return jnp.stack([median, *sides])

        peaks = jnp.moveaxis(self._each(around, 1 + len(shape), condition), -1, 0)
        own = super()._landmarks(shape, dtype, condition)
        return jnp.concatenate([own, peaks.reshape(-1, *shape)])

    def _statistic(self, name: str, condition: Array | None) -> Array:
        if name in ("entropy", "mode") or any(part._circular for part in self._components):
            return self._numerical(name, condition)
        shape = full_batch_shape(self, condition)
        own, weights = self._own_shape(shape) + self.event_shape, self._over_event(self.weights)

        def moments(name: str) -> Array:
            each = self._each(
                lambda p, _, c: jnp.broadcast_to(p._statistic(name, c), own), len(shape), condition
            )
            return jnp.where((weights > 0) | jnp.isfinite(each), each, 0)

        means = moments("mean")
        mean = (weights * means).sum(len(shape), keepdims=True)
        if name == "mean":
            return mean.squeeze(len(shape))
        variance = (weights * (moments("variance") + (means - mean) ** 2)).sum(len(shape))
        return variance if name == "variance" else jnp.sqrt(variance)

    def _over_event(self, array: Array) -> Array:
        return jnp.expand_dims(array, last_axes(len(self.event_shape)))

    def _location_scales(self) -> list[LocationScale]:
        found = {part.prefix: final_location_scales(part.model) for part in self._parts()}
        # Between a batch of mixtures and their events lies the axis of components.
        if self.batch_shape or not all(found.values()):
            return []
        return [pair.within(prefix) for prefix, pairs in found.items() for pair in pairs]

    def _start(self, summary: DataSummary) -> Self:
        """Networks differ already, so each starts from all the data. Others get a cluster each."""
        model, count = self, self.weights.shape[-1]
        data, weights = summary.data, np.repeat(summary.weights[..., None], count, -1)
        if self.batch_shape or summary.weights.ndim > 1 or not np.isfinite(data).all():
            # No clusters, and components that start alike would stay alike.
            summary = replace(summary, frozen=summary.frozen | {*free_paths(self)})
        elif not holds_network(self):
            members = np.eye(count)[clusters(summary, count)]
            order, rule = self._matching(summary.weights @ members, summary)
            weights, summary = weights * (_LEAK + members[:, order]), replace(summary, rule=rule)
            model = with_values(self, {"weights": weights.sum(0) / weights.sum()})
        if self._batched:
            axis = data.ndim - len(self.event_shape)
            data = np.repeat(np.expand_dims(data, axis), count, axis)
        for k, part in enumerate(self._parts()):
            whole = self._batched and weights.ndim == data.ndim - len(self.event_shape)
            share = replace(summary, data=data, weights=weights if whole else weights[..., k])
            model = with_start_of(model, part, share)
        return model

    def _matching(self, sizes: np.ndarray, summary: DataSummary) -> tuple[np.ndarray, Rule]:
        """Each component's cluster, and the rule that it starts by.

        Fixed weights go by the clusters' sizes. Unlike components take them in another order for
        each rule, of which `fit` keeps the most likely.
        """
        order, shares = np.arange(len(sizes)), np.asarray(self.weights)
        if "weights" in summary.frozen and np.ptp(shares):
            return np.argsort(sizes)[np.argsort(np.argsort(shares))], summary.rule
        if self._batched or summary.rule == "median":
            return order, summary.rule
        if summary.rule == "mean":
            return order[::-1], "median"
        return np.roll(order, int(len(order) > 2)), "mean"


def _worth_a_loop(parts: Sequence[Distribution]) -> bool:
    """Whether the components are large and alike, so that a loop compiles them only once."""
    layouts = [(jax.tree.structure(p), list(map(jnp.shape, jax.tree.leaves(p)))) for p in parts]
    return len(layouts[0][1]) > 8 and all(layout == layouts[0] for layout in layouts)
