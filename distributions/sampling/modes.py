"""The search for modes: restarts, and a normal with a mass for each summit that they reach."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from distributions.fitting.frame import Frame
from distributions.sampling.climb import climb, safe_radius
from distributions.sampling.gaussian import BATCH, laplace_at, refine
from distributions.sampling.target import Pullback

MOST_MODES = 128
NEGLIGIBLE = 9.0  # Nats below the whole mass.
_HOPELESS = 20.0  # Nats below it, for a normal that has not been refined.
_VALLEY = 2.0
_MOST_ROUNDS, _MOST_EVALUATIONS = 32, 80_000
_MOST_WASTED = 2_000  # Evaluations in a round on summits that turn out to be none.


class Mode(NamedTuple):
    """A normal on a mode, and the log of the target's mass there by importance sampling."""

    frame: Frame
    log_mass: float

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which rows are within about twice the distance of the normal's own draws."""
        return np.square(whiten(self.frame, points)).sum(axis=1) < 4 * points.shape[1] + 10


class ModeSearch:
    """The modes found so far.

    Attributes:
        log_evidence: A guess at the whole mass, if there is one.
        complete: Whether the last restarts found nothing new.
        starts: The broad draws that those were taken from.
    """

    def __init__(
        self, rng: np.random.Generator, target: Pullback, log_evidence: float = -math.inf
    ) -> None:
        self.rng, self.target, self.log_evidence, self.complete = rng, target, log_evidence, True
        self.starts = np.zeros((0, math.prod(target.shape)))
        self._found: list[Mode] = []

    @property
    def modes(self) -> list[Mode]:
        """Those with real mass, from the heaviest down."""
        real = (mode for mode in self._found if mode.log_mass > self._log_total() - NEGLIGIBLE)
        return sorted(real, key=lambda mode: -mode.log_mass)

    def add(self, frame: Frame) -> None:
        """Count a normal that was found some other way, in place of the summits under it."""
        mode = Mode(frame, self._weigh(frame)[1])
        same = [m for m in self._found if not self._apart(frame, m.frame)]
        self._found = [mode, *(m for m in self._found if not any(m is other for other in same))]

    def climb_from(self, frame: Frame, starts: np.ndarray) -> int:
        """Climb from these points in the coordinates of `frame`. Returns how many modes are new."""
        points, values = climb(self.target, frame, whiten(frame, starts))
        before, wasted = len(self._found), 0
        fresh = np.isfinite(values) & self._is_new(points, self._found)
        queue = [(index, True) for index in np.argsort(-values)]
        for index, first in queue:
            if fresh[index] and wasted < _MOST_WASTED:
                # Most points on the slope of a known mode are climbs that stalled, so they wait.
                if first and self._on_known_slope(frame._replace(loc=points[index])):
                    queue.append((index, False))
                    continue
                spent, fresh[index] = self.target.evaluations, False
                if mode := self._examine(frame._replace(loc=points[index])):
                    self._found.append(mode)
                    fresh &= self._is_new(points, [mode])
                if not mode or mode.log_mass < self._log_total() - NEGLIGIBLE:
                    wasted += self.target.evaluations - spent
        return len(self._found) - before

    def climb_from_unexplained(self, points: np.ndarray, values: np.ndarray) -> None:
        """Climb from the points where the log-density, `values`, most exceeds the modes' normals.

        A mode close beside another has a small basin, which restarts can miss.
        """
        normals = [
            log_mass - frame.log_det() - np.square(whiten(frame, points)).sum(axis=1) / 2
            for frame, log_mass in self.modes
        ]
        worst = np.argsort(special.logsumexp(normals, axis=0) - values)[:BATCH]
        self.climb_from(self.modes[0].frame, points[worst])

    def explore(
        self, frame: Frame, given: Frame, starts: np.ndarray, restarts: int, first: np.ndarray
    ) -> None:
        """Go on with rounds of restarts, until twice as many as found every mode find no more.

        They start at rows of `starts`, far out from `frame`, and among the modes already found. The
        points `first` join the first round. A step of `given` is one that the target can bear.
        """
        spent, useful, radius, self.starts = self.target.evaluations, 0, None, starts
        unit = np.minimum(given.spread(), 1)
        for done in range(1, _MOST_ROUNDS + 1):
            noise = self.rng.standard_normal((restarts, frame.loc.size))
            far, near = (restarts // 2, restarts // 4)[done > 1], restarts // 4
            noise[1::2] = -noise[: restarts - 1 : 2]
            offsets = frame.push(noise[:far] * np.geomspace(3, 3000, far)[:, None]) - frame.loc
            radius = radius or safe_radius(self.target, offsets, Frame(frame.loc, unit))
            offsets /= np.maximum(np.abs(offsets / unit).max(axis=1) / radius, 1)[:, None]
            points = np.vstack([frame.loc + offsets, self.rng.choice(starts, restarts - far)])
            if len(centres := np.array([mode.frame.loc for mode in self.modes])) > 1:
                shares = self.rng.standard_normal((restarts - far - near, len(centres)))
                among = 1.2 * shares @ (centres - centres.mean(axis=0)) / math.sqrt(len(centres))
                points[far + near :] = centres.mean(axis=0) + among
            points = np.vstack([points, first]) if done == 1 else points
            useful = done if self.climb_from(frame, points) and len(self._found) > 1 else useful
            self.complete = done >= max(3 * useful, len(self._found) > 1 and 2)
            costly = self.target.evaluations - spent > _MOST_EVALUATIONS
            if self.complete or costly or len(self.modes) > MOST_MODES:
                return

    def _log_total(self) -> float:
        masses = [mode.log_mass for mode in self._found]
        return max(self.log_evidence, float(np.logaddexp.reduce([-math.inf, *masses])))

    def _examine(self, near: Frame) -> Mode | None:
        frame, reached = laplace_at(self.target, near)
        if not self._is_new(frame.loc[None], self._found)[0]:
            return None
        elbo, log_mass, laplace = self._weigh(frame)
        floor = self._log_total()
        if reached and (elbo > laplace - 1 or laplace < floor - _HOPELESS):
            return Mode(frame, log_mass)
        if not (reached or log_mass > floor - _HOPELESS):
            return None  # The neck of a funnel, which has height and no mass.
        refined = refine(self.target, frame, self.rng, steps=100)
        if (better := self._weigh(refined))[0] > elbo or not np.isfinite(elbo):
            frame, log_mass = refined, better[1]
        apart = all(self._apart(frame, mode.frame) for mode in self.modes)
        return Mode(frame, log_mass) if apart and np.isfinite(log_mass) else None

    def _weigh(self, frame: Frame) -> tuple[float, float, float]:
        """The log mass under a normal: its ELBO, by importance sampling, and by Laplace."""
        noise = self.rng.standard_normal((64, frame.loc.size))
        noise = np.vstack([np.zeros_like(noise[:1]), noise[1:], -noise])
        values = np.nan_to_num(self.target(frame.push(noise))[0], nan=-np.inf, neginf=-np.inf)
        ratios = values + frame.log_det() + (noise * noise + math.log(2 * math.pi)).sum(axis=1) / 2
        return ratios[1:].mean(), special.logsumexp(ratios[1:], b=1 / len(ratios[1:])), ratios[0]

    def _is_new(self, points: np.ndarray, modes: list[Mode]) -> np.ndarray:
        far = [np.linalg.norm(whiten(mode.frame, points), axis=1) > 1.5 for mode in modes]
        return np.all([np.ones(len(points), bool), *far], axis=0)

    def _on_known_slope(self, near: Frame) -> bool:
        distances = [np.linalg.norm(whiten(mode.frame, near.loc[None])) for mode in self._found]
        return bool(distances) and not self._apart(near, self._found[np.argmin(distances)].frame)

    def _apart(self, a: Frame, b: Frame) -> bool:
        """Whether a valley lies on the straight way from one centre to the other."""
        values = self.target(a.loc + np.linspace(0, 1, 32)[:, None] * (b.loc - a.loc))[0]
        return not values.min() > min(values[0], values[-1]) - _VALLEY


def inwards(starts: np.ndarray, count: int) -> np.ndarray:
    """Points from the middle of `starts` outwards.

    In many dimensions no draw is near the middle, and far out the heaviest tails win every climb.
    """
    middle = np.median(starts, axis=0)
    return middle + np.linspace(0, 0.6, count)[:, None] * (starts[:count] - middle)


def whiten(gaussian: Frame, points: np.ndarray) -> np.ndarray:
    """The inverse of `gaussian.push`."""
    loc, scale = gaussian
    if scale.ndim == 1:
        return (points - loc) / scale
    return linalg.solve_triangular(scale, (points - loc).T, lower=True, check_finite=False).T
