"""Restarts: a Gaussian for each mode that they find, and the mass that a fit leaves out."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import linalg, special

from distributions.fitting.frame import Frame
from distributions.variational.climb import climb, safe_radius
from distributions.variational.gaussian import (
    Evaluate,
    best_gaussian,
    laplace_at,
    refine,
    score,
)

_MOST_SUMMITS, _MOST_RIVALS = 6, 3
_NEGLIGIBLE = 20.0  # Nats below the best mode, before refinement.
_UNCOVERED = 3.0  # Nats by which the target must exceed a fit for that mass to count as missed.


def find_modes(
    evaluate: Evaluate,
    given: Frame,
    noise: np.ndarray,
    rng: np.random.Generator,
    *,
    restarts: int,
) -> list[Frame]:
    """A Gaussian for each distinct mode, from the highest ELBO down.

    Half of the starts lie within two scales of `given`. The others lie around the best mode that
    those find, at up to thousands of its standard deviations.
    """
    size, near, far = given.loc.size, restarts - restarts // 2, restarts // 2
    rate = functools.partial(score, evaluate, noise=noise[:256])
    summits: list[Frame] = []
    if restarts > 1:
        starts = rng.uniform(-2, 2, (near, size))
        starts[0] = 0
        points = climb(evaluate, given, starts)
        summits = _summits(evaluate, given, *points, known=[])
    best = best_gaussian(evaluate, given, noise, rng, summits)
    if far and np.isfinite(rate(best)):
        starts = rng.standard_normal((math.ceil(far / 2), size))
        starts *= np.geomspace(3, 3000, len(starts))[:, None]
        starts = np.vstack([starts, -starts])[:far]
        offsets = best.push(starts) - best.loc
        radius = safe_radius(evaluate, offsets, given._replace(loc=best.loc))
        starts /= np.maximum(np.abs(offsets / given.spread()).max(axis=1) / radius, 1)[:, None]
        points = climb(evaluate, best, starts)
        summits += _summits(evaluate, best, *points, known=[best, *summits])

    modes, floor = [best], rate(best) - _NEGLIGIBLE
    rivals = sorted(((rate(s), i) for i, s in enumerate(summits) if _is_new(s.loc, modes)))
    for height, index in rivals[::-1][:_MOST_RIVALS]:
        if height > floor:
            rival = max(summits[index], refine(evaluate, summits[index], rng), key=rate)
            modes += [rival] if _is_new(rival.loc, modes) else []
    return sorted(modes, key=rate, reverse=True) if len(modes) > 1 else modes


def _summits(
    evaluate: Evaluate,
    frame: Frame,
    points: np.ndarray,
    values: np.ndarray,
    known: list[Frame],
) -> list[Frame]:
    """Laplace approximations at the highest of `points`, other than those near a known one."""
    found: list[Frame] = []
    tries = _MOST_SUMMITS if points.shape[1] <= 100 else 2
    for index in np.argsort(-values):
        if tries and np.isfinite(values[index]) and _is_new(points[index], known + found):
            summit, tries = laplace_at(evaluate, frame._replace(loc=points[index])), tries - 1
            found += [summit] if _is_new(summit.loc, known + found) else []
    return found


def _is_new(point: np.ndarray, gaussians: list[Frame]) -> bool:
    return all(np.linalg.norm(whiten(gaussian, point)) > 2 for gaussian in gaussians)


def whiten(gaussian: Frame, points: np.ndarray) -> np.ndarray:
    """The inverse of `gaussian.push`."""
    loc, scale = gaussian
    if scale.ndim == 1:
        return (points - loc) / scale
    return linalg.solve_triangular(scale, (points - loc).T, lower=True, check_finite=False).T


def missed_log_mass(
    evaluate: Evaluate,
    mode: Frame,
    log_fit: Callable[[np.ndarray], np.ndarray],
    noise: np.ndarray,
) -> float:
    """The log of the target's mass around `mode` where `log_fit` falls far below the target."""
    points = mode.push(noise)
    log_p = evaluate(points)[0]
    log_proposal = -0.5 * (np.square(noise) + math.log(2 * math.pi)).sum(axis=1) - mode.log_det()
    missed = np.isfinite(log_p) & ~(log_p < log_fit(points) + _UNCOVERED)
    log_weights = np.where(missed, log_p - log_proposal, -np.inf)
    return float(special.logsumexp(log_weights) - math.log(len(noise)))
