"""A trained model measured against its target, on fresh draws."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.fitting.placement import Placement
from distributions.variational.diagnosis import fit_complaints
from distributions.variational.draws import DRAWS, draw, log_prob_at

from distributions.variational.pareto import weigh
from distributions.sampling.target import Target

_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 100
_ELBO_ERROR = 0.01
_REAL_MASS = 0.01


class Assessment(NamedTuple):
    """A model in its frame, `log p(x) - log q(x)` at fresh draws, and the first of those draws."""

    model: Distribution
    frame: Frame
    log_ratios: np.ndarray
    points: np.ndarray

    @property
    def elbo(self) -> float:
        return float(self.log_ratios.mean())

    @property
    def finite(self) -> np.ndarray:
        return self.log_ratios[np.isfinite(self.log_ratios)]

    @property
    def gap(self) -> float:
        """The log evidence less the ELBO, as far as the draws show: what training could gain."""
        ratios = self.finite
        return float(special.logsumexp(ratios, b=1 / len(ratios)) - ratios.mean())


def assess(
    rng: np.random.Generator,
    model: Distribution,
    frame: Frame,
    placement: Placement,
    target: Target,
) -> Assessment:
    """Draw until the ELBO is known to about a hundredth of a nat."""
    inner, outer = placement.split(model)
    ratios, kept = np.zeros(0), []
    for count in range(1, _MOST_ROUNDS + 1):
        z, log_prob = draw(inner, rng)
        points = frame.push(z)
        ratios = np.append(ratios, target.evaluate(outer, points)[0] + frame.log_det() - log_prob)
        kept += [points] if count <= _FEWEST_ROUNDS else []
        # One draw from a far tail can move the mean of ten thousand, and then more are needed.
        settled = not np.isfinite(ratios).all() or ratios.var() < ratios.size * _ELBO_ERROR**2
        if count >= _FEWEST_ROUNDS and settled:
            break
    return Assessment(model, frame, ratios, np.concatenate(kept))


def quality_complaints(fit: Assessment) -> list[str]:
    """What the fit's own draws show to be wrong with it."""
    found, ratios = [], fit.log_ratios
    if broken := ratios.size - fit.finite.size:
        found.append(
            f"log_density is not finite at {broken} of {ratios.size} draws from the fitted "
            "model. Check that the model has the target's support."
        )
    ratios = ratios[: len(fit.points)]
    usable = np.isfinite(ratios) & np.isfinite(fit.points).all(axis=1)
    if usable.sum() >= DRAWS:
        found += fit_complaints(fit.points[usable], weigh(ratios[usable]))
    return found


def mode_complaints(
    rng: np.random.Generator,
    fit: Assessment,
    modes: list[Frame],
    placement: Placement,
    target: Target,
) -> list[str]:
    """Which of the restarts' modes the fit misses. Its own draws cannot show that."""
    if len(modes) < 2 or not fit.finite.size:
        return []
    inner, outer = placement.split(fit.model)
    covered, frame = fit.finite.mean() + fit.gap, fit.frame

    def log_fit(points: np.ndarray) -> np.ndarray:
        z = whiten(frame, points)
        return log_prob_at(inner, z, placement.shape) - frame.log_det() + covered

    evaluate = functools.partial(target.evaluate, outer)
    noise = rng.standard_normal((DRAWS, math.prod(placement.shape)))
    with np.errstate(all="ignore"):
        missed = [missed_log_mass(evaluate, mode, log_fit, noise) for mode in modes]
    shares = special.softmax([covered, *missed])[1:]
    if shares.sum() < _REAL_MASS:
        return []
    centre = modes[shares.argmax()].loc.reshape(placement.shape).astype(inner.dtype)
    place = np.array2string(np.asarray(outer.forward(centre)), precision=3, threshold=12)
    return [
        f"the restarts disagree: they found {len(modes)} modes, and the fit misses about "
        f"{shares.sum():.0%} of their mass, most of it near {place}. Fit a Mixture with a "
        "component on each mode, or remove the symmetry from the target."
    ]
