"""The distribution of censored values with delayed entry, estimated without a model."""

from typing import NamedTuple

import numpy as np

_MOST_ROUNDS, _TOLERANCE = 500, 1e-6


class Masses(NamedTuple):
    """Shares of probability, each somewhere from a start to an end. Equal ones make a point.

    Attributes:
        starts: In rising order. So are `ends`.
        masses: They sum to less than 1 if rows outlast the last end.
        at_risk: The number of rows that could have ended at each.
        entry: The estimate is of the values above this.
    """

    starts: np.ndarray
    ends: np.ndarray
    masses: np.ndarray
    at_risk: np.ndarray
    entry: float


def turnbull(low: np.ndarray, high: np.ndarray, entry: np.ndarray) -> Masses:
    """Turnbull's estimate, which for exact and right-censored rows is Kaplan and Meier's.

    Rows with two bounds are shared among the places that they may be in, and the product-limit
    estimate of those counts gives the next shares.
    """
    # While only a few rows have entered, one event would take most of the mass.
    first = np.sort(entry)[int(np.sqrt(len(entry))) - 1]
    kept = np.where(high == np.inf, low, high) >= first
    kept &= (high > first) | (low == high)
    low, high, entry = np.maximum(low[kept], first), high[kept], np.maximum(entry[kept], first)

    # Mass lies only where an opening is followed by a closing. A bound from below is not included.
    exact, ended = low == high, high < np.inf
    points = np.concatenate([low, entry, high[ended]])
    kinds = np.concatenate([np.where(exact, 0, 2), np.zeros(len(entry)), np.ones(ended.sum())])
    order = np.lexsort((kinds, points))
    ranks, points, closing = np.argsort(order), points[order], kinds[order] == 1
    places = np.flatnonzero(closing[1:] & ~closing[:-1])
    opens, enters, closes = np.split(np.searchsorted(places, ranks), [len(low), 2 * len(low)])

    def tally(where: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.cumsum(np.bincount(where, weights, len(places) + 1))[:-1]

    present = at_risk = tally(enters) - tally(opens[~ended])
    opens, masses = opens[ended], np.full(len(places), 1 / max(len(places), 1))
    for _ in range(_MOST_ROUNDS if len(places) else 0):
        below = np.append(0, np.cumsum(masses))
        inverses = 1 / np.maximum(below[closes] - below[opens], 1e-12)
        events = masses * (tally(opens, inverses) - tally(closes, inverses)).clip(0)
        at_risk = present - (np.cumsum(events) - events)
        hazards = (events / np.maximum(at_risk, 1e-12)).clip(0, 1)
        before, masses = masses, hazards * np.cumprod(np.append(1, 1 - hazards[:-1]))
        if np.abs(np.cumsum(masses - before)).max() < _TOLERANCE:
            break
    return Masses(points[places], points[places + 1], masses, at_risk, float(first))
