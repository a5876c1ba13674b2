"""The paths that continue a history, and their quantiles."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, cast, compute_dtype, is_traced
from bijectors.core import Call
from bijectors.core.conditions import checked_condition
from bijectors.recurrent.kalman import KalmanFilter
from distributions.distribution import _prepared
from distributions.numerics.compiling import quick_jit
from distributions.numerics.eager import padded_count, placed_like
from distributions.series.dates import Timeline
from distributions.series.sizes import (
    batch_of,
    can_pad,
    may_have_gaps,
    padded,
    rounded,
    rounded_length,
)
from distributions.series.task import seen_in
from distributions.stats.grids import Grid

_PATHS = 4000  # The error of a 5% quantile is then a thirtieth of a standard deviation.
_NUMBERS_AT_ONCE = 2**25
# Outside `jit`, less work than this is padded up to it: it takes far less time than compiling.
_STEPS_DRAWN, _PATHS_AT_ONCE = 32, 512


def check_future(condition: Any, known: int, steps: int, timeline: Timeline | None) -> None:
    """Raise unless the covariates have all their rows, and no gap in the future."""
    ahead = np.arange(steps) if timeline is None else timeline.ahead
    if timeline is None and condition.shape[-2] != known + steps:
        raise ValueError(
            f"TimeSeriesFlow: condition needs a row for each of the {known} steps of history and "
            f"the {steps} to come, {known + steps} in all, got {condition.shape[-2]}."
        )
    if is_traced(condition) or not steps:
        return
    future = np.moveaxis(np.asarray(condition)[..., known + ahead, :], -2, 0)
    if (missing := np.isnan(future.reshape(steps, -1)).any(1)).any():
        first = int(missing.argmax())
        raise ValueError(
            f"The condition is needed for all {steps} steps to come, but has no value for "
            f"{timeline.future[first] if timeline else f'row {known + first}'}."
        )


def draw_paths(
    flow: Any, key: Array, history: Array, condition: Array | None, steps: int, shape: Shape
) -> Array:
    """The steps that follow a history, for each of a `shape` of paths."""
    batch = batch_of(flow, history, condition)
    if steps * math.prod(shape + batch) and can_pad(flow, key, history, condition):
        paths = _in_round_sizes(flow, key, history, condition, steps, math.prod(shape), batch)
        return placed_like(paths.reshape(*shape, *batch, steps, -1), flow, key, history, condition)
    return _at_once(flow, key, history, condition, steps, shape, may_have_gaps(history, condition))


def _remember(
    flow: Any, series: Array, past: Array | None, seen: Any, ahead: int, padding: Any = None
) -> Any:
    flow, series, past = _prepared(flow, series, past)
    standard = flow._standardized(series, seen)[0]
    return flow._recurrent._observe(standard, past, seen, ahead, padding)[2]


def _continue(flow: Any, memory: Any, time: Any, noise: Array, future: Array | None) -> Array:
    flow = cast(flow, noise.dtype)
    paths = flow._recurrent._generate(memory, time, noise, future)[0]
    return flow._units._apply(paths, Call(False)).value


@functools.partial(jax.jit, static_argnums=(4, 5, 6), inline=True)
def _at_once(
    flow: Any,
    key: Array,
    history: Array,
    condition: Array | None,
    steps: int,
    sample_shape: Shape,
    gaps: bool,
) -> Array:
    flow, series, condition = _prepared(flow, history, condition)
    *batch, known, features = series.shape
    past = future = None
    if condition is not None:
        past, future = condition[..., :known, :], condition[..., known:, :]
    memory = _remember(flow, series, past, seen_in(series, past) if gaps else None, steps)
    noise = jax.random.normal(key, (*sample_shape, *batch, steps, features), series.dtype)
    noise += jnp.zeros_like(series.sum(-2, keepdims=True))  # Shards the paths as the history is.
    return _continue(flow, memory, known, noise, future).astype(history.dtype)


_remember_now, _continue_now = quick_jit(_remember, static_argnums=4), quick_jit(_continue)


def _in_round_sizes(
    flow: Any, key: Array, history: Any, condition: Any, steps: int, count: int, batch: Shape
) -> np.ndarray:
    """`_at_once` for `count` paths, by programs that most lengths and counts have in common."""
    (known, features), dtype = history.shape[-2:], compute_dtype(history.dtype)
    series = math.prod(batch)
    length, horizon = rounded_length(known, batch), rounded(steps, _STEPS_DRAWN)
    width, padding = max(_PATHS_AT_ONCE // series, 1), length - known

    def widened(array: Any, before: int, after: int) -> np.ndarray:
        return padded(np.array(array, ndmin=len(batch) + 2), before, after)

    values, past, future = np.broadcast_to(history, (*batch, known, features)), None, None
    if condition is not None:
        given = np.asarray(checked_condition(flow, condition, dtype))
        past, future = given[..., :known, :], widened(given[..., known:, :], 0, horizon - steps)
    seen = np.asarray(seen_in(values, past))
    seen = widened(np.ones((known, features), bool) if seen.all() else seen, padding, 0)
    past = None if past is None else widened(past, padding, 0)
    memory = _remember_now(flow, widened(values, padding, 0), past, seen, horizon, padding)

    size = count * series * steps * features
    noise = np.asarray(jax.random.normal(key, (padded_count(key, size, 1),), dtype))[:size]
    noise = noise.reshape(count, *batch, steps, features)
    chunks = (noise.take(range(i, i + width), 0, mode="wrap") for i in range(0, count, width))
    parts = (
        np.asarray(_continue_now(flow, memory, length, widened(x, 0, horizon - steps), future))
        for x in chunks
    )
    return np.concatenate([x[..., :steps, :] for x in parts])[:count].astype(history.dtype)


def quantiles_of(
    flow: Any,
    key: Array,
    history: Array,
    condition: Array | None,
    steps: int,
    levels: np.ndarray,
) -> np.ndarray:
    """Those of each step, for a bounded number of series at a time."""
    batch = batch_of(flow, history, condition)
    if np.isinf(history).any() or np.isnan(history).all():
        raise ValueError("predict: the history needs some values, and none may be infinite.")
    path, units = flow._recurrent.linear_path, flow.bijector.bijectors[2]

    def flat(array: Any) -> np.ndarray:
        return np.broadcast_to(array, batch + array.shape[-2:]).reshape(-1, *array.shape[-2:])

    series, given, parts = flat(history), None if condition is None else flat(condition), []
    count = min(
        math.ceil(_NUMBERS_AT_ONCE / _PATHS / flow.features / (4 * steps + 100)), len(series)
    )
    for first in range(0, len(series), count):
        rows = np.arange(first, first + count).clip(max=len(series) - 1)
        own = None if given is None else given[rows]
        paths = draw_paths(flow, key, series[rows], own, steps, (_PATHS,))
        parts.append(np.quantile(np.asarray(paths, float), levels, axis=0))
    found = np.concatenate(parts, 1)[:, : len(series)].reshape(len(levels), *batch, steps, -1)
    if not isinstance(path, KalmanFilter):
        return found
    return _on_grid(found, units.shift, path.grid * np.abs(units.scale))


def _on_grid(values: np.ndarray, shift: Array, grid: Array) -> np.ndarray:
    """Each feature's values on its grid, if it has one, without the errors of float32."""
    for j in np.flatnonzero(grid):
        step, origin = float(f"{grid[j]:.6g}"), float(np.broadcast_to(shift, grid.shape)[j])
        origin = round(origin / step, 2) % 1 * step
        digits = 6 - math.floor(math.log10(step))
        values[..., j] = Grid(step, origin, digits).nearest(values[..., j])
    return values
