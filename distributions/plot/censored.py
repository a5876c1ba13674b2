"""Censored data as the plots see it: through its distribution, estimated without the model."""

import numpy as np

from distributions.data.censored import Censored
from distributions.stats.survival import Masses, turnbull

_FEWEST_AT_RISK = 10


def bounds_of(data: Censored) -> np.ndarray:
    """Shape `(3, rows)`: the low bound, the high one and the entry."""
    if data.low.shape[1:] not in [(), (1,)]:
        raise ValueError(f"Only Censored data of one number can be drawn, got {data.low.shape}.")
    entry = np.full_like(data.low, -np.inf) if data.entry is None else data.entry
    return np.array([data.low, data.high, entry], float).reshape(3, -1)


def estimated(bounds: np.ndarray) -> Masses:
    """The distribution of the rows with these bounds, or an error if they show none."""
    if not len((found := turnbull(*bounds)).masses):
        raise ValueError("Every row is right-censored, so there is nothing to draw.")
    return found


def known_quantiles(found: Masses) -> tuple[np.ndarray, np.ndarray]:
    """The values whose levels the estimate tells, and those levels among values above its entry."""
    levels = np.cumsum(found.masses) - np.where(found.starts == found.ends, found.masses / 2, 0)
    known = (found.masses > 1e-6) & (levels < 1 - 1e-9) & np.isfinite(found.ends)
    return found.ends[known], levels[known]


def histogram(found: Masses, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Heights and edges of bins, where the estimate for these bounds places its mass."""
    placed = np.isfinite(found.starts)
    if (bounds[1] == np.inf).any():  # The last few rows carry the mass of all that were lost.
        placed &= found.at_risk >= min(_FEWEST_AT_RISK, found.at_risk.max() / 4)
    starts, ends, masses = (x[placed] for x in found[:3])
    if not placed.any() or starts[0] == ends[-1]:
        raise ValueError("The data has too few finite bounds for a histogram.")
    widths = (bounds[1] - bounds[0])[np.isfinite(bounds[:2]).all(0)]
    count = np.clip(2 * len(widths) ** (1 / 3), 5, 80)
    if len(widths) and (typical := np.median(widths)):  # No finer detail is known.
        count = np.clip((ends[-1] - starts[0]) / typical, 1, count)
    edges = np.linspace(starts[0], ends[-1], round(count) + 1)
    # An edge inside an interval would have to guess how its mass is spread.
    within = np.searchsorted(starts, edges[1:] - 1e-9 * np.ptp(edges)) - 1
    cut = ends[within] > edges[1:] - 1e-9 * np.ptp(edges)
    edges = np.unique([starts[0], *np.where(cut, ends[within], edges[1:])])
    sums = np.bincount(np.searchsorted(edges[1:], ends), masses, len(edges) - 1)
    return sums / np.diff(edges), edges
