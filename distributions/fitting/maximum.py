"""Whether a small model's likelihood has a maximum, as seen from where its fit ended."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.core.fields import ParamSpec
from distributions.fitting.surface import Surface
from distributions.training import lbfgs

_FAR = 1.5  # In raw units, in which a well-placed parameter starts within about 1 of its optimum.
_MOST_EXAMINED, _MOST_SUSPECTS = 12, 3
_PROBE_STEPS = 100
_NUDGE = 1e-3


class Runaway(NamedTuple):
    """A raw coordinate along which the loss only falls, and the way that it goes.

    `ahead` is a point further along, where the other coordinates have followed.
    """

    path: str
    coordinate: int
    way: float
    ahead: np.ndarray | None = None


def runaway(
    specs: dict[str, ParamSpec], surface: Surface, start: np.ndarray, end: np.ndarray
) -> Runaway | None:
    """A parameter that runs off, if there is one.

    One that went far, or that the curvature does not hold, is pushed further with the others
    optimised again. At a minimum the loss rises on both sides, and for a redundant parameter on
    neither.
    """
    lowest = surface(end)[0]
    noise = max(lbfgs.rounding_noise(surface, lowest), 1e-4 * surface.share_of_a_row)

    def rise(index: int, value: float) -> tuple[float, np.ndarray]:
        fixed = np.arange(len(end)) == index
        travelled = end[index] - start[index]
        along = end + (end - start) * (value - end[index]) / travelled if travelled else end
        point = min((np.where(fixed, value, x) for x in (end, along)), key=lambda x: surface(x)[0])
        if (level := surface(point)[0]) <= lowest + noise or level == math.inf:
            return level - lowest, point
        best = lbfgs.minimise(surface, point, _PROBE_STEPS, fixed=fixed)
        return best.losses[-1] - lowest, best.params

    drifts = sorted(_drifts(specs, surface, start, end), key=lambda x: -abs(x.way))
    loose = _loose(surface, end, [drift.coordinate for drift in drifts[:_MOST_EXAMINED]])
    suspects = [x for x in drifts if abs(x.way) > _FAR or x.coordinate in loose]
    for drift in suspects[:_MOST_SUSPECTS]:
        i, plain = drift.coordinate, is_real(specs[drift.path].constraint)
        way = math.copysign(max(abs(drift.way), _FAR), drift.way)
        further = end[i] + (way if plain else math.copysign(3.0, way))
        cost, ahead = rise(i, further)
        if cost <= noise and rise(i, end[i] - way)[0] > 10 * noise:
            return drift._replace(ahead=ahead)
    return None


def _drifts(
    specs: dict[str, ParamSpec], surface: Surface, start: np.ndarray, end: np.ndarray
) -> Iterator[Runaway]:
    indices = surface.unflatten(np.arange(len(end)))
    for path, spec in specs.items():
        for i in np.ravel(indices[path]):
            # A shape parameter may have been given a value that is far out already.
            origins = [start[i]] if is_real(spec.constraint) or spec.role else [start[i], 0.0]
            way = max((end[i] - origin for origin in origins), key=abs)
            if way and limit_of(spec.constraint, way > 0):
                yield Runaway(path, int(i), way)


def _loose(surface: Surface, point: np.ndarray, coordinates: list[int]) -> set[int]:
    """Those of the coordinates whose standard errors, among these alone, are over a raw unit."""
    if not coordinates:
        return set()
    slopes, steps = surface(point)[1], _NUDGE * np.eye(len(point))[coordinates]
    with np.errstate(all="ignore"):
        hessian = np.array([(surface(point + x)[1] - slopes)[coordinates] / _NUDGE for x in steps])
        sizes, axes = np.linalg.eigh(np.nan_to_num(hessian + hessian.T, posinf=0, neginf=0) / 2)
    # A forward difference is only good to a small share of the largest curvature.
    sizes = np.maximum(sizes - 3 * _NUDGE * sizes.max(initial=0), 1e-12)
    variances = surface.share_of_a_row * (axes**2 / sizes).sum(1)
    return {i for i, variance in zip(coordinates, variances, strict=True) if variance > 1}


def limit_of(constraint: Constraint, upwards: bool) -> str | None:
    """Where a parameter goes with its raw form, or None if it may well have its optimum there."""
    if not isinstance(constraint, Interval):
        return None if constraint.event_ndims == 1 else "the edge of its range"
    if np.any(constraint.high_closed if upwards else constraint.low_closed):
        return None
    bound = constraint.high if upwards else constraint.low
    return "its bound" if np.ndim(bound) else f"{bound:g}".replace("inf", "infinity")
