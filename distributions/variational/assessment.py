"""A trained model measured against its target, on fresh draws."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.fitting.placement import Placement
from distributions.sampling.modes import ModeSearch, whiten
from distributions.sampling.target import Pullback, Target
from distributions.variational.diagnosis import fit_complaints
from distributions.variational.draws import DRAWS, draw, log_prob_at
from distributions.variational.pareto import weigh

_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 100
_ELBO_ERROR = 0.01
REAL_MASS = 0.01
_UNCOVERED = 3.0  # Nats by which the target must exceed a fit for that mass to count as missed.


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
    ratios, kept, evaluate = np.zeros(0), [], Pullback(target, outer)
    for count in range(1, _MOST_ROUNDS + 1):
        z, log_prob = draw(inner, rng)
        points = frame.push(z)
        ratios = np.append(ratios, evaluate(points)[0] + frame.log_det() - log_prob)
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
    search: ModeSearch,
    placement: Placement,
    target: Target,
) -> tuple[list[str], float]:
    """Which of the restarts' modes the fit misses, which its own draws cannot show.

    If it misses any, the log evidence with them is returned too, and otherwise `-inf`.
    """
    modes = [mode.frame for mode in search.modes]
    if len(modes) < 2 or not fit.finite.size:
        return [], -math.inf
    inner, outer = placement.split(fit.model)
    covered, evaluate = fit.finite.mean() + fit.gap, Pullback(target, outer)
    noise = rng.standard_normal((DRAWS, math.prod(placement.shape)))
    log_noise = -0.5 * (np.square(noise) + math.log(2 * math.pi)).sum(axis=1)

    def missed_log_mass(mode: Frame) -> float:
        points = mode.push(noise)
        log_p, z = evaluate(points)[0], whiten(fit.frame, points)
        log_fit = log_prob_at(inner, z, placement.shape) - fit.frame.log_det() + covered
        missed = np.isfinite(log_p) & ~(log_p < log_fit + _UNCOVERED)
        log_weights = np.where(missed, log_p - log_noise + mode.log_det(), -np.inf)
        return float(special.logsumexp(log_weights) - math.log(len(noise)))

    with np.errstate(all="ignore"):
        masses = [covered, *map(missed_log_mass, modes)]
    shares = special.softmax(masses)[1:]
    if shares.sum() < REAL_MASS:
        return [], -math.inf
    text = (
        f"the restarts disagree: they found {len(modes)} modes, and the fit misses about "
        f"{shares.sum():.0%} of their mass, most of it near "
        f"{evaluate.describe(modes[shares.argmax()].loc)}. Draw with sample_posterior or "
        "mcmc_sample, or remove the symmetry from the target."
    )
    # A search that was still finding modes puts no bound on their mass.
    return [text], float(special.logsumexp(masses)) if search.complete else math.inf
