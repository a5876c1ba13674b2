"""The kept draws, from a kernel that no longer changes."""

import math
from typing import NamedTuple

import numpy as np

from distributions.sampling.chains import CHAINS, ISLANDS
from distributions.sampling.diagnostics import diagnose
from distributions.sampling.evidence import bridge
from distributions.sampling.warmup import Iteration, Sampler

WORTH, R_HAT_LIMIT = 2 / 3, 1.01
_EVIDENCE_ERROR = 0.005
_EVALUATIONS_A_DRAW = 1000
_FEWEST_EACH = 8


class Collection(NamedTuple):
    """Draws, one chain after another, and their diagnostics.

    `ess` and `r_hat` have a number for each coordinate, and then one for the log-density.
    """

    points: np.ndarray
    values: np.ndarray
    ess: np.ndarray
    r_hat: np.ndarray
    log_evidence: float
    log_evidence_error: float
    divergences: int
    trajectories: int
    unreached: float
    interrupted: bool = False

    @property
    def mixed(self) -> bool:
        """Whether the draws are worth their number, and the islands agree."""
        return self.ess.min() >= WORTH * len(self.points) and self.r_hat.max() <= R_HAT_LIMIT


def collect(sampler: Sampler, draws: int) -> Collection:
    """Run until `draws` evenly spaced ones are nearly independent, or that is out of reach."""
    chains, target = sampler.chains, sampler.chains.target
    each = max(2 * math.ceil(draws / CHAINS / 2), _FEWEST_EACH)
    tuning, budget = target.evaluations, _EVALUATIONS_A_DRAW * each * CHAINS
    chains.undefined = []
    kept: list[np.ndarray] = []
    records: list[Iteration] = []
    stride, goal, found = 1, each, None
    try:
        while True:
            while len(records) < goal:
                records.append(sampler.iterate())
                if len(records) % stride == 0:
                    kept.append(np.column_stack(chains.state[3:5]).astype(target.dtype))
                if len(kept) == 8 * each:
                    kept, stride = kept[1::2], 2 * stride
                sampler.report(
                    "sampling" + (f", worth {found.ess.min():.0f} draws" if found else "")
                )
            found = _assess(kept, each, draws, Iteration.stacked(records))
            spent = target.evaluations - tuning
            if not found.mixed:
                growth = 1.25 * WORTH * draws / found.ess.min()
                if spent >= budget or (spent > tuning and growth * spent > 3 * budget):
                    return found
                growth = min(max(growth, 1.3), 3, 1.05 * budget / spent)
            else:
                # Sharpen the evidence, if that takes no longer than tuning did.
                growth = (found.log_evidence_error / _EVIDENCE_ERROR) ** 2
                if not 1 < growth < 6 * tuning / spent or spent > 0.9 * tuning:
                    return found
                growth = min(1.1 * growth, tuning / spent)
            goal = math.ceil(goal * growth)
    except KeyboardInterrupt:
        if len(kept) < each:
            raise
        found = _assess(kept, each, draws, Iteration.stacked(records))
        return found._replace(interrupted=True)


def _assess(kept: list[np.ndarray], each: int, draws: int, record: Iteration) -> Collection:
    chosen = np.ceil(np.linspace(0, len(kept), each + 1)[1:]).astype(int) - 1
    states = np.stack([kept[i] for i in chosen], axis=1)
    ess, r_hat = diagnose(states.astype(float), ISLANDS)
    if np.ptp(states[..., -1]) == 0 or np.median(states[..., -1]) == states[..., -1].max():
        ess[-1], r_hat[-1] = each * CHAINS, 1  # The target is flat.
    rows = states.reshape(each * CHAINS, -1)
    rows = rows[np.arange(draws) * len(rows) // draws]
    ess *= draws / (each * CHAINS)
    log_evidence, error = bridge(record.held, record.proposed)
    # Where even the finest steps diverge there is a narrow place, with mass that is missed.
    unreached = float(record.diverged[record.fine == record.fine.any()].mean())
    counts = int(record.diverged.sum()), record.diverged.size
    return Collection(
        rows[:, :-1], rows[:, -1], ess, r_hat, log_evidence, error, *counts, unreached
    )
