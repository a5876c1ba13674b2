"""Gaussian approximations that find a target's location, scales and correlations.

The linear algebra is NumPy float64 on the host, and works in the coordinates that the current
approximation whitens. So it copes with any units, and needs only the target's first derivatives.
"""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from distributions.fitting.frame import Frame

# Maps points of shape (n, d) to their log-densities (n,) and gradients (n, d).
Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

BATCH = 32
_NEWTON_STEPS = 100
_REFINE_STEPS = 300
_LEAPS = 10
# Each Newton step costs 2d gradients and a d by d eigendecomposition. A model that keeps no
# correlations has been chosen to be cheap.
_LAPLACE_SIZES = {1: 400, 2: 1000}
_DIFFERENCE = 0.1


def best_gaussian(
    evaluate: Evaluate,
    given: Frame,
    noise: np.ndarray,
    rng: np.random.Generator,
    summits: Sequence[Frame] = (),
) -> Frame:
    """The placement of `noise` with the highest ELBO.

    The candidates are `given` and the best Laplace approximation, of `summits` and of those on the
    way up from `given`, each as it is and after natural-gradient steps. The result's scale is
    lower triangular, or a vector if that of `given` is.
    """
    rate = functools.partial(score, evaluate, noise=noise)
    laplace = list(summits)
    if given.loc.size <= _LAPLACE_SIZES[given.scale.ndim]:
        laplace += _laplace(evaluate, given, noise[:BATCH])
    laplace.sort(key=functools.partial(score, evaluate, noise=noise[: 4 * BATCH]))
    candidates = [given, *laplace[-1:]]
    refined = [refine(evaluate, candidate, rng) for candidate in candidates]
    candidates += _pursue(evaluate, max(refined, key=rate), rate, rng)
    return max(candidates + refined, key=rate)


def laplace_at(evaluate: Evaluate, near: Frame) -> tuple[Frame, bool]:
    """The Laplace approximation at a mode close to `near.loc`, and whether there is such a mode."""
    if near.loc.size > _LAPLACE_SIZES[near.scale.ndim]:
        return near, False
    start = near._replace(scale=np.diag(near.scale)) if near.scale.ndim == 1 else near
    steps = int(np.clip(1200 / near.loc.size, 4, 12))
    *_, before, last = start, *_newton_path(evaluate, start, steps, longest=0)
    # A saddle or the neck of a funnel has some step up.
    slope = last.pull_gradients(evaluate(last.loc[None])[1])[0]
    return last, bool(slope @ slope < 0.01 and abs(last.log_det() - before.log_det()) < 0.5)


def score(evaluate: Evaluate, gaussian: Frame, noise: np.ndarray) -> float:
    """The ELBO, less the entropy of the noise, which all candidates share."""
    values, gradients = evaluate(gaussian.push(noise))
    elbo = values.mean() + gaussian.log_det()
    return elbo if np.isfinite(elbo) and np.isfinite(gradients).all() else -np.inf


def _laplace(evaluate: Evaluate, given: Frame, noise: np.ndarray) -> list[Frame]:
    """The best Laplace approximation on the way to the mode, if the search can start.

    The mode of a hierarchical model is far from its mass, or at infinity, so every iterate is a
    candidate, as in Zhang, Carpenter, Gelman and Vehtari (2022), "Pathfinder".
    """
    points = given.push(np.vstack([np.zeros_like(noise[:1]), noise[1:]]))
    values, gradients = evaluate(points)
    usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
    if not usable.any():
        return []
    diagonal = given.scale.ndim == 1
    start = Frame(points[usable.argmax()], np.diag(given.scale) if diagonal else given.scale)
    path = (mean_field(g) if diagonal else g for g in _newton_path(evaluate, start))
    # The later of two equal scores wins, because the last iterate is the mode.
    scored = ((score(evaluate, g, noise), index, g) for index, g in enumerate(path))
    return [max(scored)[2]]


def _newton_path(
    evaluate: Evaluate, start: Frame, steps: int = _NEWTON_STEPS, longest: int = 4
) -> Iterator[Frame]:
    """Newton's method with the curvature's magnitude, and a line search to `2**longest` steps."""
    loc, scale = start
    lengths = np.append(0.0, 2.0 ** (longest - 0.75 * np.arange(BATCH - 1)))
    yield start
    for _ in range(steps):
        offsets = _DIFFERENCE * scale.T
        gradients = evaluate(loc + np.vstack([np.zeros_like(loc), offsets, -offsets]))[1]
        ahead, behind = np.split(gradients[1:], 2)
        overflowed = ~np.isfinite(ahead - behind).all(axis=1)
        if not np.isfinite(gradients[0]).all():
            return
        if overflowed.any():
            scale = scale * np.where(overflowed, 0.01, 1.0)
            continue
        precision = (behind - ahead) @ scale / (2 * _DIFFERENCE)
        curvatures, axes = np.linalg.eigh((precision + precision.T) / 2)
        # Differences are good only near the current scale, so it changes by a bounded factor.
        curvatures = np.clip(np.abs(curvatures), 1e-2, 1e4)
        scale = _triangular(scale @ axes / np.sqrt(curvatures))
        slope = gradients[0] @ scale
        points = loc + lengths[:, None] * (scale @ slope)
        values = evaluate(points)[0]
        best = np.where(np.isfinite(values), values, -np.inf).argmax()
        loc = points[best]
        yield Frame(loc, scale)
        if (best == 0 or slope @ slope < 1e-4) and np.abs(np.log(curvatures)).max() < 0.1:
            return


def _pursue(
    evaluate: Evaluate,
    start: Frame,
    score: Callable[[Frame], float],
    rng: np.random.Generator,
) -> Iterator[Frame]:
    """Refine until the location stops drifting, with growing leaps along the drift.

    In the neck of a funnel, a group's scale can rise only as fast as its members spread, and they
    only as fast as it rises. Gradient steps alone take thousands of rounds to get out.
    """
    current, stride = start, 8.0
    for _ in range(_LEAPS if np.isfinite(score(start)) else 0):
        before, current = current, refine(evaluate, current, rng)
        yield current
        drift = current.loc - before.loc
        drift[np.abs(drift) < current.spread() / 2] = 0
        if not drift.any():
            return
        leap = refine(evaluate, current._replace(loc=current.loc + stride * drift), rng, hold=100)
        if score(leap) > score(current):
            current, stride = leap, 2 * stride
            yield current
        else:
            stride /= 4


def refine(
    evaluate: Evaluate,
    start: Frame,
    rng: np.random.Generator,
    hold: int = 0,
    steps: int = _REFINE_STEPS,
) -> Frame:
    """Ascend the ELBO by bounded natural-gradient steps, after `hold` that move only the scale."""
    current, pairs = start, BATCH // 2
    for step, rate in enumerate([0.4] * hold + list(np.geomspace(0.4, 0.02, steps))):
        half = rng.standard_normal((pairs, start.loc.size))
        noise = np.vstack([half, -half])
        gradients = current.pull_gradients(evaluate(current.push(noise))[1]) + noise
        if not np.isfinite(gradients).all():
            current = Frame(current.loc, current.scale * (1 - rate))
            continue
        # Mirrored draws keep an error in the location out of the scale's gradient.
        even = _bounded((gradients[:pairs] + gradients[pairs:]) / 2)
        odd = _bounded((gradients[:pairs] - gradients[pairs:]) / 2)
        scale = current.scale
        if scale.ndim == 2:
            # This update has low rank, so it is noisier the more features there are.
            shear = rate * min(1.0, pairs / start.loc.size) / 4
            scale = scale + shear * (scale @ odd.T) @ half / pairs
        stretch = np.exp(rate / 2 * (odd * half).mean(axis=0))
        loc = current.loc if step < hold else current.push(rate * even.mean(axis=0))
        current = Frame(loc, scale * stretch)
    if current.scale.ndim == 1:
        return current
    return Frame(current.loc, _triangular(current.scale))


def _bounded(gradients: np.ndarray) -> np.ndarray:
    return gradients / np.maximum(1.0, np.sqrt(np.square(gradients).mean(axis=0)) / 2)


def _triangular(scale: np.ndarray) -> np.ndarray:
    """The Cholesky factor of `scale @ scale.T`, without squaring its condition number."""
    lower = np.transpose(np.linalg.qr(scale.T, mode="r"))
    return lower * np.where(np.diag(lower) < 0, -1.0, 1.0)


def mean_field(gaussian: Frame) -> Frame:
    """The diagonal Gaussian with the highest ELBO: it matches the diagonal of the precision."""
    if gaussian.scale.ndim == 1:
        return gaussian
    return Frame(gaussian.loc, 1 / np.linalg.norm(np.linalg.inv(gaussian.scale), axis=0))
