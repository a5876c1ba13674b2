"""Recognising a likelihood that has no maximum, where an optimiser merely runs out of digits."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.parameters import parameters
from distributions.data.checks import Labels
from distributions.fitting.surface import Surface
from distributions.stats.summary import DataSummary
from distributions.trainable import Trainable
from distributions.training import lbfgs

_FAR = 1.5  # In raw units, in which a well-placed parameter starts within about 1 of its optimum.
_MOST_SUSPECTS = 3
_PROBE_STEPS = 100
_FEW_VALUES, _MANY_ROWS = 10, 200


class _Drift(NamedTuple):
    """One raw coordinate that went far, and two values to try for it."""

    distance: float
    coordinate: int
    further: float
    back: float
    words: str


def runaway_parameter(
    model: Trainable, surface: Surface, start: np.ndarray, end: np.ndarray
) -> str | None:
    """Words such as "'df' goes to infinity", if the loss only falls as a parameter goes on.

    A parameter that went far is pushed further, with the others optimised again. At a minimum the
    loss rises on both sides, and for a redundant parameter on neither.
    """
    lowest = surface(end)[0]
    noise = lbfgs.rounding_noise(surface, lowest)

    def rise(index: int, value: float) -> float:
        fixed = np.arange(len(end)) == index
        travelled = end[index] - start[index]
        along = end + (end - start) * (value - end[index]) / travelled if travelled else end
        point = min((np.where(fixed, value, x) for x in (end, along)), key=lambda x: surface(x)[0])
        if (level := surface(point)[0]) <= lowest + noise or level == math.inf:
            return level - lowest
        return lbfgs.minimise(surface, point, _PROBE_STEPS, fixed=fixed).losses[-1] - lowest

    for drift in sorted(_drifts(model, surface, start, end), reverse=True)[:_MOST_SUSPECTS]:
        if (
            rise(drift.coordinate, drift.further) <= noise
            and rise(drift.coordinate, drift.back) > 10 * noise
        ):
            return drift.words
    return None


def _drifts(model: Trainable, surface: Surface, start: np.ndarray, end: np.ndarray) -> list[_Drift]:
    indices, found = surface.unflatten(np.arange(len(end))), []
    for path, _, spec in parameters(model):
        plain = is_real(spec.constraint)
        for i in np.ravel(indices.get(path, ())):
            # A shape parameter may have been given a value that is far out already.
            origins = [start[i]] if plain or spec.role else [start[i], 0.0]
            back = max(origins, key=lambda origin, i=i: abs(end[i] - origin))  # type: ignore[misc]
            way = end[i] - back
            if abs(way) > _FAR and (limit := _limit(spec.constraint, way > 0)):
                further = end[i] + (way if plain else math.copysign(3.0, way))
                found.append(_Drift(abs(way), i, further, back, f"{path!r} goes to {limit}"))
    return found


def _limit(constraint: Constraint, upwards: bool) -> str | None:
    """Where a parameter goes with its raw form, or None if it may well have its optimum there."""
    if not isinstance(constraint, Interval):
        return None if constraint.event_ndims == 1 else "the edge of its range"
    if np.any(constraint.high_closed if upwards else constraint.low_closed):
        return None
    bound = constraint.high if upwards else constraint.low
    return "its bound" if np.ndim(bound) else f"{bound:g}".replace("inf", "infinity")


def degenerate_columns(summary: DataSummary, labels: Labels) -> str | None:
    """Words for data that lies on points or in a plane, where a flow's density has no limit."""
    data = summary.data[summary.weights > 0]
    if data.ndim > 2 or len(data) < _MANY_ROWS:
        return None
    columns = data.reshape(len(data), -1)
    for index, column in enumerate(columns.T):
        if len(np.unique(column[:_MANY_ROWS])) > _FEW_VALUES:
            continue
        if (count := len(np.unique(column))) <= _FEW_VALUES:
            name = labels.column([index] if data.ndim == 2 else []) or "the data"
            return f"{name} has only {count} different values. Add noise, or use fit_density"
    if not 1 < columns.shape[1] < len(data) / 2:
        return None
    # An outlier would make all the other rows look alike, so each counts the same.
    robust = replace(summary, rule="median")
    center = robust.location(np.zeros(columns.shape[1]))
    z = np.diff((columns - center) / robust.spread(center, center.shape), axis=0)
    z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1)
    variances, axes = np.linalg.eigh(z.T @ z)
    if variances[0] > 1e-12 * variances[-1]:
        return None
    involved = " and ".join(labels.column([i]) for i in np.flatnonzero(abs(axes[:, 0]) > 1e-3)[:6])
    return f"there is an exact linear relation between {involved}. Leave one of them out"
