"""The Kullback-Leibler divergence."""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Numbers, Shape, broadcast_batches, cast, compute_dtype
from bijectors.core.arguments import check_key
from bijectors.core.conditions import as_condition, checked_condition
from distributions.columns import as_array
from distributions.composite.endings import shared_ending
from distributions.distribution import Distribution, full_batch_shape
from distributions.divergence.formulas import closed_form
from distributions.numerics.expectation import Point, expectations
from distributions.numerics.statistics import scaled

_SAMPLES = 10_000


def kl_divergence(
    p: Distribution,
    q: Distribution,
    *,
    key: Array | None = None,
    samples: int | None = None,
    condition: Numbers | None = None,
) -> Array:
    """`KL(p ‖ q) = E[log p(x) - log q(x)]` for `x` from `p`, with the broadcast batch shape.

    It is a formula where one is known, quadrature for other events of one number, and otherwise a
    mean over draws. It is infinite if `p` has mass where `q` has none, or too heavy a tail.

    Args:
        p: The distribution that the expectation is under.
        q: A distribution with the same event shape.
        key: For the draws. It is not used where there is an exact answer.
        samples: How many draws; 10,000 by default.
        condition: For whichever of the two takes one.

    Examples:
        >>> from distributions import Normal
        >>> float(kl_divergence(Normal(1.0, 1.0), Normal(0.0, 1.0)))
        0.5
    """
    for name, given in (("p", p), ("q", q)):
        if not isinstance(given, Distribution):
            raise TypeError(
                f"kl_divergence: {name} must be a Distribution, got {type(given).__name__}."
            )
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: p has event shape {p.event_shape}, but q has {q.event_shape}."
        )
    if key is not None:
        check_key("kl_divergence", key)
    samples = _SAMPLES if samples is None else operator.index(samples)
    if samples < 1:
        raise ValueError(f"kl_divergence: samples must be at least 1, got {samples}.")
    if condition is not None and p.condition_shape is None and q.condition_shape is None:
        raise ValueError("kl_divergence: got a condition, but neither p nor q takes one.")
    owner = q if p.condition_shape is None else p
    condition = as_array(owner, "condition_columns", condition, owner.condition_shape or ())
    return _divergence(p, q, key, as_condition(condition), samples)


@functools.partial(jax.jit, static_argnums=4, inline=True)
@jax.numpy_rank_promotion("allow")
def _divergence(
    p: Distribution, q: Distribution, key: Array | None, condition: Array | None, samples: int
) -> Array:
    dtype = compute_dtype(jnp.result_type(p.dtype, q.dtype))
    p, q = cast((p, q), dtype)
    for_p, for_q = (
        None if d.condition_shape is None else checked_condition(d, condition, dtype)
        for d in (p, q)
    )
    shape = broadcast_batches(p, full_batch_shape(p, for_p), full_batch_shape(q, for_q))
    if (exact := closed_form(p, q)) is not None:
        return jnp.broadcast_to(jnp.maximum(exact, 0).astype(dtype), shape)
    if (shared := shared_ending([p, q], len(p.event_shape))) is None:
        return _numerical(p, q, key, for_p, for_q, shape, dtype, samples)
    # One map after both changes nothing, and before it no draw has rounded onto a bound.
    before = _divergence(*shared.beginnings, key, condition, samples)
    if shared.alike is True:
        return jnp.broadcast_to(before, shape)
    return jnp.where(
        shared.alike, before, _numerical(p, q, key, for_p, for_q, shape, dtype, samples)
    )


def _numerical(
    p: Distribution,
    q: Distribution,
    key: Any,
    for_p: Any,
    for_q: Any,
    shape: Shape,
    dtype: Any,
    samples: int,
) -> Array:
    if math.prod(p.event_shape) == 1:
        return _by_quadrature(p, q, for_p, for_q, shape, dtype)
    if key is None:
        raise ValueError(
            f"kl_divergence: there is no formula for a {type(p).__name__} and a "
            f"{type(q).__name__}. Pass key= to estimate it from draws."
        )
    x, log_p = p._sample_and_log_prob(key, (samples, *shape), dtype, for_p)
    return (log_p - q._guarded_log_prob(x, for_q)).mean(0)


def _by_quadrature(
    p: Distribution, q: Distribution, for_p: Any, for_q: Any, shape: Shape, dtype: Any
) -> Array:
    def problem(arguments: Any) -> Any:
        p, q, for_p, for_q, span = arguments

        def integrand(point: Point) -> list[tuple[Array, Any]]:
            # Quadrature skips other points where log q is -inf, as rounding alone can do that.
            log_q = q._guarded_log_prob(q._as_events(point.y), for_q)
            gap = (log_q == -jnp.inf) & (point.y > span[0]) & (point.y < span[1])
            ratio = jnp.where(gap, 0, point.log_prob - log_q)
            size = jax.lax.stop_gradient(jnp.maximum(jnp.abs(ratio), 1))
            return [(ratio / size, jnp.log(size)), (gap.astype(dtype), 0.0)]

        return p._line(shape, dtype, for_p), integrand

    span = _span_of_peaks(*jax.lax.stop_gradient((q, for_q)), shape, dtype)
    value, log, _ = expectations(problem, (p, q, for_p, for_q, span))
    p, q, for_p = jax.lax.stop_gradient((p, q, for_p))
    outer, uncovered = q._bounds, value[1] > 0
    for side, bound in ((False, outer.low), (True, outer.high)):
        bound = jnp.zeros(shape, dtype) + bound
        try:
            uncovered |= p._guarded_tail(bound, side, True, for_p) > -jnp.inf
        except NotImplementedError:
            uncovered |= p._bounds.high > bound if side else p._bounds.low < bound
    return jnp.where(uncovered, jnp.inf, jnp.maximum(scaled(value[0], log[0]), 0))


def _span_of_peaks(q: Distribution, condition: Any, shape: Shape, dtype: Any) -> Array:
    """The ends of the range in which `q` may have gaps, which is empty if it has one peak."""
    line = q._line(shape, dtype, condition)
    peaks = line.landmarks()[3:]
    if not len(peaks):
        return jnp.zeros(2, dtype)
    y = line.push(jnp.clip(peaks, line.low, line.high))[0]
    return jnp.stack([y.min(0), y.max(0)])
