"""Bringing the chains from a broad start to the target, by sequential Monte Carlo.

Chains are resampled only within their island. So the islands keep different modes where one
population would lose all but one, and R-hat between them means what it does between chains.
Resampling still leaves each island few ancestors, so some islands are only annealed.
"""

import collections
import math
from collections.abc import Callable

import numpy as np
from scipy import special

from distributions.sampling.chains import CHAINS, ISLANDS, QUARTER_TURN, Chains
from distributions.sampling.marginals import Marginals
from distributions.sampling.proposal import Proposal
from distributions.sampling.whitening import normal_flow

_KEPT = 0.6  # Of the effective size, at each step.
_PATIENT_STEPS = 60  # After these the temperature falls ever faster, whatever is kept.
_MOST_LEAPS = 4
_RESAMPLED = 6  # Islands.
_ROWS = _RESAMPLED * CHAINS // ISLANDS


def temper(chains: Chains, points: np.ndarray, report: Callable[[str], None]) -> None:
    """Move `chains` to their target from `points`, which follow their start."""
    rng, start, size = chains.rng, chains.start, points.shape[1]
    values, scores = chains.target(points)
    recent = collections.deque(
        [(points[:_ROWS], scores[:_ROWS])], maxlen=max(2, min(8, size // 16))
    )
    beta, step = 0.0, 0
    while beta < 1:
        gains = (values + np.square((points - start.loc) / start.scale).sum(axis=1) / 2).reshape(
            ISLANDS, -1
        )
        gains = np.where(np.isfinite(gains), gains, -1e300)[:_RESAMPLED]
        least = beta * 1.1 * 1.01 ** max(step - _PATIENT_STEPS, 0)
        last, beta = beta, min(max(beta + _increment(gains), least), 1.0)
        chosen = _resample(rng, special.softmax((beta - last) * gains, axis=1))
        chosen = np.append(chosen, np.arange(_ROWS, CHAINS))
        points, chains.step_sizes = points[chosen], chains.step_sizes[chosen]

        if step % math.ceil(size / 64) == 0:
            x, score = (
                np.stack(part, axis=1).reshape(-1, size) for part in zip(*recent, strict=True)
            )
            score = beta * score - (1 - beta) * (x - start.loc) / start.scale**2
            flow = normal_flow(rng, x, score, chains.target.dtype)[0]
        chains.beta, step = beta, step + 1
        chains.place(Proposal(Marginals.standard(size), flow), points)
        for _ in range(2):
            chains.adapt(chains.glide(QUARTER_TURN, _MOST_LEAPS), 1.0, alone=True)
        points, values, scores = chains.state[3:]
        recent.append((points[:_ROWS], scores[:_ROWS]))
        report(f"tempering, at the power {beta:.2g}")


def _increment(gains: np.ndarray) -> float:
    """The largest rise in the power that keeps enough of the islands' effective sizes."""
    rises = np.geomspace(1e-30, 1, 600)
    weights = np.exp(rises[:, None, None] * (gains - gains.max(axis=1, keepdims=True)))
    sizes = (weights.sum(axis=2) ** 2 / np.square(weights).sum(axis=2)).mean(axis=1)
    return float(rises[sizes >= _KEPT * sizes[0]].max())


def _resample(rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
    """Systematic resampling within each row, as positions in the flattened array."""
    islands, count = weights.shape
    marks = (np.arange(count) + rng.random((islands, 1))) / count
    chosen = (marks[..., None] >= weights.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    return (chosen + count * np.arange(islands)[:, None]).ravel()
