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
_FEWEST_EACH, _RETUNINGS = 8, 2
_UNSEEN_TAIL = 0.5 / CHAINS  # Mass so far out in a tail that no chain need have reached it.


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
    """Draws that are nearly independent, unless that is out of reach.

    Tuning's short windows do not show rare places where chains stick. If the draws then cost more
    than all that came before, they are dropped and the flow is tuned again with the chains there.
    """
    for _ in range(_RETUNINGS):
        found = _run(sampler, draws, last=False)
        if found.mixed or found.interrupted:
            break
        sampler.tune_further(draws)
    else:
        found = _run(sampler, draws, last=True)
    marginals = sampler.chains.proposal.marginals
    unseen = _UNSEEN_TAIL * (len(marginals.which) > marginals.modal)
    return found._replace(log_evidence_error=math.hypot(found.log_evidence_error, unseen))


def _run(sampler: Sampler, draws: int, *, last: bool) -> Collection:
    """Iterate with a frozen kernel, and keep `draws` evenly spaced states."""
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
                hopeless = growth * spent > (3 * budget if last else 2 * tuning)
                if spent >= budget or (spent > (tuning if last else tuning / 2) and hopeless):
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
