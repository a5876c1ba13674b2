"""Tuning: the chains and the flow improve one another in turn."""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bijectors import Bijector
from bijectors.parameters import free_paths
from distributions.fitting.frame import Frame
from distributions.sampling.chains import CHAINS, ISLANDS, QUARTER_TURN, Chains
from distributions.sampling.diagnostics import first_lag_times
from distributions.sampling.evidence import bridge
from distributions.sampling.learning import Lessons, held_out_loss, latents_of, learn
from distributions.sampling.marginals import Marginals
from distributions.sampling.modes import MOST_MODES, Mode, ModeSearch
from distributions.sampling.proposal import Charts, Proposal
from distributions.sampling.whitening import Draft, normal_flow

_MOST_ROUNDS = 16
_RETUNING_ROUNDS, _RETUNING_WINDOW = 3, 32
_MOST_CHART_NUMBERS = 500_000
_MOST_LOST = 0.04  # Of the chains.
_SETTLED = 0.35  # Standard deviations of drift.
_OWN_FLOW_PACE = 0.1
_FINE_EVERY, _FINENESS = 4, 0.03


class Iteration(NamedTuple):
    """What each chain did in one iteration, or in several along a first axis.

    Attributes:
        held: The log of the target over the flow, where the chain is.
        proposed: The same at a fresh draw from the flow.
        accepted: Whether the chain jumped to that draw.
        diverged: Whether its trajectory diverged.
        fine: Whether that had far shorter steps than usual.
    """

    held: np.ndarray
    proposed: np.ndarray
    accepted: np.ndarray
    diverged: np.ndarray
    fine: Any

    @classmethod
    def stacked(cls, iterations: Sequence["Iteration"]) -> "Iteration":
        return cls(*map(np.stack, zip(*iterations, strict=True)))


class Window(NamedTuple):
    """What the chains did with one flow. Arrays have an axis of iterations and one of chains.

    Attributes:
        points: The draws. `values` and `scores` are the target's log-densities and gradients there.
        acceptance: The share of jumps that were accepted.
        divergence: The share of trajectories that diverged.
        evaluations: Those that an iteration of one chain took.
    """

    points: np.ndarray
    values: np.ndarray
    scores: np.ndarray
    log_evidence: float
    acceptance: float
    divergence: float
    evaluations: float

    @property
    def drift(self) -> float:
        """The most that a quartile moved between the halves, in standard deviations."""
        x = np.concatenate([self.points, self.values[..., None]], axis=2)
        halves = [half.reshape(-1, x.shape[2]) for half in np.array_split(x, 2)]
        # Unlike their values, the quantiles' ranks do not leap across a valley.
        marks = np.quantile(halves[0], [0.25, 0.75], axis=0)[:, None]
        below = [((half < marks) * 1.0 + (half <= marks)).mean(axis=1) / 2 for half in halves]
        return float(np.abs(below[1] - below[0]).max() / 0.32)


class Sampler:
    """The chains, how they are moved, and what has been learned of the target."""

    _tuned: bool
    _stale: int  # Rounds since the draws last got cheaper.
    _time: float  # The worst autocorrelation time.
    _best: tuple[float, float]  # The least cost of a draw, and the highest acceptance.

    def __init__(self, chains: Chains, report: Callable[[str], None]) -> None:
        self.chains, self.report, self.rng = chains, report, chains.rng
        self.duration, self.most_steps, self.own_flow = QUARTER_TURN, 16, False
        self.windows: collections.deque[Window] = collections.deque(maxlen=3)
        self.careful, self._iterations = False, 0
        self.strays: list[np.ndarray] = []
        self._restart()

    def iterate(self, rate: float = 0.0, alone: bool = False) -> Iteration:
        """One of each move. The step size adapts at this rate."""
        chains, self._iterations = self.chains, self._iterations + 1
        fine = self.careful and self._iterations % _FINE_EVERY == 0
        glide = chains.glide(self.duration, self.most_steps, _FINENESS if fine else 1.0)
        if rate and not fine:
            chains.adapt(glide, rate, alone=alone)
        if chains.proposal.marginals.modal or len(chains.proposal.weights) > 1:
            chains.jump(partly=True)
        proposed, accepted = chains.jump()
        return Iteration(chains.log_weights(), proposed, accepted, glide.diverged, fine)

    def tune(self, draws: int, rounds: int = _MOST_ROUNDS) -> None:
        """Draw and learn by turns, until `draws` get no cheaper or it is round number `rounds`."""
        while not self._tuned and self._round < rounds:
            if not self.windows:
                self._draw(6)
            self._rescue()
            self.report("training the flow")
            self._learn()
            self._round += 1
            self.most_steps = min(8 * 2 ** ((self._round + 1) // 2), 256)
            longest = 4 + 4 * self._round
            window = self._draw(int(min(longest, 4 + 6 * self._time)))
            self._time = float(first_lag_times(window.points).max())
            cost, (cheapest, most) = self._time * window.evaluations, self._best
            better = cost < 0.8 * cheapest or window.acceptance > 1.2 * most + 0.05
            self._best = min(cost, cheapest), max(window.acceptance, most)
            self._stale = 0 if better else self._stale + 1
            # A run that will be dear deserves more patience.
            patience = 3 if cost * draws > self.chains.target.evaluations / 2 else 1
            self.careful = window.divergence > 0.001
            # A flow that has had little training must be all but exact to end the tuning.
            enough = window.acceptance > (
                0.93 if self._round < 3 else 0.85 if self._round == 3 else 0.6
            )
            good = enough and window.divergence < 0.005 and self._time < 2
            levelled = self._round >= 4 and self._stale >= patience
            self._tuned = window.drift < _SETTLED and (good or levelled)

    def tune_further(self, draws: int) -> None:
        """A few more rounds, from where the chains are now."""
        self.windows.clear()
        self._draw(_RETUNING_WINDOW)
        for _ in range(_RETUNING_ROUNDS):
            self._tuned = False
            self.tune(draws, self._round + 1)

    def settle(self, search: ModeSearch) -> None:
        """Give each mode a chart and some chains. With too many, the flow must learn them.

        A chain on a mode that has no chart could hardly leave it, nor another enter. So where the
        search was cut short, charts are used only if hardly any chain is on such a mode.
        """
        chains, rng, size = self.chains, self.rng, self.chains.state.point.shape[1]
        few = search.complete
        if len(search.modes) > 1:
            points = chains.state.point
            lost = ~np.any([mode.holds(points) for mode in search.modes], axis=0)
            few |= lost.mean() < _MOST_LOST
            if few:
                search.climb_from_unexplained(points, chains.state.value)
        modes = search.modes
        proposal, frames = chains.proposal, [mode.frame for mode in modes]
        weights = special.softmax([mode.log_mass for mode in modes] or [0.0])
        few &= len(modes) <= min(MOST_MODES, _MOST_CHART_NUMBERS / size**2)
        if len(modes) > 1 and few:
            noise = rng.standard_normal((4 * min(size + 32, 400), size))
            flow = normal_flow(rng, noise, -noise, chains.target.dtype, centre=0.0)[0]
            proposal = Proposal(Marginals.standard(size), flow, Charts.of(frames, weights))
            proposal = proposal._replace(weights=_floored(weights))
        elif (search.complete or len(modes) < 2) and not any(map(self._is_news, modes)):
            return
        seeded, shares = np.arange(0, CHAINS, 4), np.sqrt(weights) / np.sqrt(weights).sum()
        picks = np.searchsorted(shares.cumsum()[:-1], (np.arange(len(seeded)) + 0.5) / len(seeded))
        seeds = np.array(
            [frames[k].push(rng.standard_normal(size)) for k in rng.permutation(picks)]
        )
        values, scores = chains.target(seeds)
        usable, points = np.isfinite(values + scores.sum(axis=1)), chains.state.point.copy()
        points[seeded[usable]] = seeds[usable]
        chains.step_sizes[seeded] = 0.5
        chains.place(proposal, points)
        self._restart()

    def adopt(self, flow: Bijector) -> None:
        """Go on with a user's flow, in the coordinates that whiten the draws or each mode."""
        chains, proposal = self.chains, self.chains.proposal
        if proposal.charts is None:
            x = self.windows[-1].points.reshape(-1, chains.state.point.shape[1])
            covariance = np.atleast_2d(np.cov(x.T))
            scale = np.linalg.cholesky(covariance + 1e-10 * np.diag(covariance.diagonal()))
            proposal = proposal._replace(
                charts=Charts.of([Frame(x.mean(axis=0), scale)], np.ones(1))
            )
        marginals, windows = Marginals.standard(proposal.marginals.size), list(self.windows)
        chains.place(proposal._replace(bijector=flow, marginals=marginals), chains.state.point)
        self._restart()
        self.own_flow, self._round = True, 1
        self.windows.extend(windows)

    def _restart(self) -> None:
        self._round, self._stale, self._tuned = 0, 0, False
        self._draft: Draft | None = None
        self._time, self._best = math.inf, (math.inf, 0.0)
        self.windows.clear()

    def _is_news(self, mode: Mode) -> bool:
        """Whether a mode has real mass, and yet no chain has been near it."""
        points = self.windows[-1].points[-4:].reshape(-1, mode.frame.loc.size)
        return not mode.holds(points).any() and mode.log_mass > self.windows[-1].log_evidence - 4

    def _draw(self, iterations: int) -> Window:
        """Iterations that tune the step size. The first quarter are left out."""
        chains, states, records, spent = self.chains, [], [], []
        for i in range(iterations):
            spent.append(chains.target.evaluations)
            records.append(self.iterate(1 / (1 + i / 3), alone=i < iterations // 4))
            states.append(chains.state[3:])
            self.report("warming up")
        first = iterations // 4
        points, values, scores = map(np.stack, zip(*states[first:], strict=True))
        record = Iteration.stacked(records[first:])
        each = (chains.target.evaluations - spent[first]) / (iterations - first) / CHAINS
        # A low guess, for a high one would hide modes.
        estimate, error = bridge(record.held, record.proposed)
        log_evidence = estimate - 3 * error if math.isfinite(error) else -math.inf
        rates = record.accepted.mean(), record.diverged.mean()
        window = Window(points, values, scores, log_evidence, *rates, each)
        self.windows.append(window)
        return window

    def _rescue(self) -> None:
        """Replace the chains that are stuck where there is no mass to speak of.

        A chain's share of mass is judged by its log-density and its room, which is the inverse of
        its gradients' size. The search for modes starts from those replaced, in case that is wrong.
        """
        window, chains = self.windows[-1], self.chains
        steepness = np.square(window.scores).mean(axis=0)
        steepness += 1e-6 * np.median(steepness, axis=0) + 1e-300
        masses = np.nan_to_num(
            window.values.mean(axis=0) - np.log(steepness).sum(axis=1) / 2, nan=-np.inf
        )
        margin = 12 + steepness.shape[1] / 2
        stuck = ~(masses > np.quantile(masses, 0.9, method="lower") - margin)
        if not stuck.any() or stuck.all():
            return
        self.strays.extend(chains.state.point[stuck])
        source = np.where(stuck, self.rng.choice(np.flatnonzero(~stuck), CHAINS), np.arange(CHAINS))
        self.windows.clear()
        points, values, scores = (x[:, source] for x in window[:3])
        self.windows.append(window._replace(points=points, values=values, scores=scores))
        chains.step_sizes = chains.step_sizes[source]
        chains.place(chains.proposal, chains.state.point[source])

    def _probe(self, marginals: Marginals, draft: Draft, flow: Bijector) -> Lessons:
        x, scores = self.chains.probe(flow, marginals, draft)
        return Lessons(*self.chains.proposal.pull(self.rng, x, scores)[1:], np.zeros(len(x)))

    def _learn(self) -> None:
        """Fit a flow to the latest draws, and use it if it is better on chains left out."""
        chains, old = self.chains, self.chains.proposal
        chart, y, scores = old.pull(self.rng, *self.latest_draws())
        lessons = Lessons(y, None if self.own_flow else scores, np.ones(len(y)))
        choices, draft = [(old.bijector, old.marginals.without_tails())], None
        if self.own_flow:
            paces = dict.fromkeys(free_paths(old.bijector), _OWN_FLOW_PACE)
        else:
            draft = normal_flow(self.rng, y, scores, chains.target.dtype)
            if refined := self._refined(draft, lessons):
                draft, paces = refined, {path: 0.4 * x for path, x in refined.paces.items()}
            else:
                paces = draft.paces
                choices.append((draft.bijector, Marginals.of(latents_of(draft.bijector, y))))
        flow, marginals = choices[-1]
        if self._round:
            held = np.arange(len(y)) * 2 * ISLANDS // len(y) == self._round % (2 * ISLANDS)
            used, left_out = lessons.batches(~held, float), lessons.batches(held, float)
            steps = int(min(self._round, 3) * (160 + 4000 / (y.shape[1] + 20)))
            probe = functools.partial(self._probe, marginals, draft) if draft else None
            trained = learn(self.rng, flow, paces, marginals, used, steps, probe)
            if np.isfinite(latents := latents_of(trained, y)).all():
                choices.append((trained, Marginals.of(latents, marginals.which)))
            losses = [held_out_loss(*choice, left_out) for choice in choices]
            # The old flow has had the advantage, for the draws follow it where they are stuck.
            losses[0] += 0.3 * (not self.own_flow)
            flow, marginals = choices[np.argmin(losses)]
        latents = latents_of(flow, y)
        spreads = np.subtract(*np.quantile(latents, [0.84, 0.16], axis=0)) / 2
        spreads[marginals.which] = 1
        if flow is old.bijector:
            marginals = old.marginals
        elif self._round and draft:
            marginals, self._draft = marginals.with_tails(latents, draft.long_tails(flow)), draft
        self.duration = QUARTER_TURN * float(np.clip(np.nan_to_num(spreads.max()) / 1.1, 1, 4))
        counts = np.bincount(chart, minlength=len(old.weights)) / len(chart)
        weights = _floored((counts + old.weights) / 2)
        chains.place(Proposal(marginals, flow, old.charts, weights), chains.state.point)

    def latest_draws(self) -> tuple[np.ndarray, np.ndarray]:
        """The points and gradients of the windows that have settled, one chain after another."""
        pool, size = [self.windows[-1]], self.chains.proposal.marginals.size
        for window in list(self.windows)[-2::-1]:
            if max(pool[-1].drift, window.drift) < _SETTLED:
                pool.append(window)
        x, scores = (
            np.concatenate(part).swapaxes(0, 1).reshape(-1, size)
            for part in zip(*((window.points, window.scores) for window in pool), strict=True)
        )
        return x, scores

    def _refined(self, fresh: Draft, lessons: Lessons) -> Draft | None:
        """The present flow's draft with any new necks, if that flow fits well enough to go on with.

        Any other flow starts again from `fresh`, which better draws have made.
        """
        kept, old = self._draft, self.chains.proposal
        if not (kept and self._round >= 3 and self.windows[-1].drift < _SETTLED):
            return None
        present = held_out_loss(old.bijector, old.marginals.without_tails(), lessons)
        linear = held_out_loss(fresh.bijector, Marginals.standard(old.marginals.size), lessons)
        if not (present + 0.7 < linear and set(fresh.hubs[fresh.necks != 0]) <= set(kept.hubs)):
            return None
        found = dict(zip(fresh.hubs, fresh.necks, strict=True))
        necks = np.where(kept.necks, kept.necks, [found.get(hub, 0) for hub in kept.hubs])
        return kept._replace(necks=necks)


def _floored(weights: np.ndarray) -> np.ndarray:
    """Every chart is proposed now and then, in case its weight is too low."""
    return 0.97 * weights + 0.03 / len(weights)
