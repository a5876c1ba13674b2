"""The paths that continue a history, and their quantiles."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, check_event_shape, is_traced
from bijectors.core import Call
from bijectors.core.conditions import checked_condition
from bijectors.recurrent.kalman import KalmanFilter
from distributions.distribution import _prepared, full_batch_shape
from distributions.numerics.compiling import quick_jit
from distributions.series.dates import Timeline
from distributions.series.task import seen_in
from distributions.stats.grids import Grid

_PATHS = 4000  # The error of a 5% quantile is then a thirtieth of a standard deviation.
_NUMBERS_AT_ONCE = 2**25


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


@functools.partial(jax.jit, static_argnums=(4, 5, 6), inline=True)
def draw_paths(
    flow: Any,
    key: Array,
    history: Array,
    condition: Array | None,
    steps: int,
    sample_shape: Shape,
    gaps: bool,
) -> Array:
    """The steps that follow a history, which has no gaps unless `gaps` is set."""
    flow, series, condition = _prepared(flow, history, condition)
    *batch, known, features = series.shape
    past = future = None
    if condition is not None:
        past, future = condition[..., :known, :], condition[..., known:, :]
    seen = seen_in(series, past) if gaps else None
    memory = flow._recurrent._observe(flow._standardized(series, seen)[0], past, seen, steps)[2]
    noise = jax.random.normal(key, (*sample_shape, *batch, steps, features), series.dtype)
    noise += jnp.zeros_like(series.sum(-2, keepdims=True))  # Shards the paths as the history is.
    paths = flow._recurrent._generate(memory, known, noise, future)[0]
    return flow._units._apply(paths, Call(False)).value.astype(history.dtype)


_draw_now = quick_jit(draw_paths, static_argnums=(4, 5, 6))


def quantiles_of(
    flow: Any,
    key: Array,
    history: Array,
    condition: Array | None,
    steps: int,
    levels: np.ndarray,
) -> np.ndarray:
    """Those of each step, for a bounded number of series at a time."""
    check_event_shape(flow, history.shape, flow._event_pattern)
    checked_condition(flow, condition, history.dtype)
    batch, known = full_batch_shape(flow, condition, history.shape[:-2]), history.shape[-2]
    if np.isinf(history).any() or np.isnan(history).all():
        raise ValueError("predict: the history needs some values, and none may be infinite.")
    path, units = flow._recurrent.linear_path, flow.bijector.bijectors[2]
    filters = isinstance(path, KalmanFilter)
    # Gaps in front let a history that grows from call to call keep its compiled program.
    padding = [(0, 0), (filters * (2 ** math.ceil(math.log2(known)) - known), 0), (0, 0)]

    def flat(array: Any) -> np.ndarray:
        rows = np.broadcast_to(array, batch + array.shape[-2:]).reshape(-1, *array.shape[-2:])
        return np.pad(rows, padding, constant_values=np.nan)

    series, given, parts = flat(history), None if condition is None else flat(condition), []
    count = min(
        math.ceil(_NUMBERS_AT_ONCE / _PATHS / flow.features / (4 * steps + 100)), len(series)
    )
    for first in range(0, len(series), count):
        rows = np.arange(first, first + count).clip(max=len(series) - 1)
        own = None if given is None else given[rows]
        paths = _draw_now(flow, key, series[rows], own, steps, (_PATHS,), True)
        parts.append(np.quantile(np.asarray(paths, float), levels, axis=0))
    found = np.concatenate(parts, 1)[:, : len(series)].reshape(len(levels), *batch, steps, -1)
    return _rounded(found, units.shift, path.grid * np.abs(units.scale)) if filters else found


def _rounded(values: np.ndarray, shift: Array, grid: Array) -> np.ndarray:
    """Each feature's values on its grid, if it has one, without the errors of float32."""
    for j in np.flatnonzero(grid):
        step, origin = float(f"{grid[j]:.6g}"), float(np.broadcast_to(shift, grid.shape)[j])
        origin = round(origin / step, 2) % 1 * step
        digits = 6 - math.floor(math.log10(step))
        values[..., j] = Grid(step, origin, digits).nearest(values[..., j])
    return values
