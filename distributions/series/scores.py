"""The log-densities of a series' steps, and of the whole."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.kernels.products import row
from bijectors.math import gaussian
from bijectors.math.undefined import nan_where
from distributions.distribution import _prepared
from distributions.numerics.eager import placed_like
from distributions.series.dates import Timeline
from distributions.series.sizes import batch_of, can_pad, may_have_gaps, padded, rounded_length
from distributions.series.task import seen_in


def score_steps(
    flow: Any, series: Array, condition: Array | None, timeline: Timeline | None
) -> Array:
    """Each step's, or with a timeline each row's of the user's table."""
    scores: Any = _on_host(flow, series, condition)
    xp = jnp if scores is None else np
    if scores is None:
        scores = _steps(flow, series, condition, may_have_gaps(series, condition))
    if timeline is not None:
        counted = timeline.sources[timeline.rows] == np.arange(len(timeline.rows))
        scores = xp.where(row(counted, scores), scores[..., timeline.rows], 0)
    return placed_like(scores, flow, series, condition) if xp is np else scores


def score_whole(flow: Any, series: Array, condition: Array | None) -> Array:
    """Their sum, which is NaN for a series of gaps alone."""
    if (scores := _on_host(flow, series, condition)) is None:
        return _whole(flow, series, condition, may_have_gaps(series, condition))
    values = np.broadcast_to(series, scores.shape + series.shape[-1:])
    seen = seen_in(values, jax.device_get(condition))
    total = np.where(seen.any((-2, -1)), scores.sum(-1), np.nan)
    return placed_like(total, flow, series, condition)


def _on_host(flow: Any, series: Array, condition: Array | None) -> np.ndarray | None:
    """`_steps` from a program that most lengths share, if the call allows it."""
    if not can_pad(flow, series, condition):
        return None
    batch, length = batch_of(flow, series, condition), series.shape[-2]
    if not length * math.prod(batch) or (
        condition is not None and condition.shape[-2:-1] != (length,)
    ):
        return None
    more = rounded_length(length, batch) - length  # No score depends on later steps.
    longer = jax.tree.map(lambda x: padded(x, 0, more, "edge"), (series, condition))
    return np.asarray(_steps(flow, *longer, may_have_gaps(*longer)))[..., :length]


@functools.partial(jax.jit, static_argnums=3, inline=True)
def _steps(flow: Any, series: Array, condition: Array | None, gaps: bool) -> Array:
    flow, series, condition = _prepared(flow, series, condition)
    flow._recurrent._covariates(series, condition)  # Its error names the two lengths.
    seen, infinite = seen_in(series, condition), jnp.isinf(series)
    known = seen if gaps else None
    y, units_log_det = flow._standardized(jnp.where(infinite, 0, series), known)
    x, log_det, _ = flow._recurrent._observe(y, condition, known)
    base = jnp.where(seen, gaussian.log_density(x), 0).sum(-1)
    possible = ~_from_first(infinite.any(-1)) & (base != -jnp.inf)
    return jnp.where(possible, base + log_det + units_log_det, -jnp.inf)


@functools.partial(jax.jit, static_argnums=3, inline=True)
def _whole(flow: Any, series: Array, condition: Array | None, gaps: bool) -> Array:
    total = _steps(flow, series, condition, gaps).sum(-1)
    total = jnp.where(total == -jnp.inf, -jnp.inf, total)  # With gradients of 0.
    empty = ~seen_in(series, condition).any((-2, -1)) & bool(series.shape[-2])
    return nan_where(empty, total)


def _from_first(flags: Array) -> Array:
    """True from the first flagged step on."""
    steps, count = row(jnp.arange(flags.shape[-1]), flags), flags.shape[-1]
    return steps >= jnp.where(flags, steps, count).min(-1, keepdims=True, initial=count)
