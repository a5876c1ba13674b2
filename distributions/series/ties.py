"""Series that repeat their values, such as counts that are mostly zero.

A density could put any height on such a value, at the cost of all the others. So fitting spreads
each value over a cell, and a feature with a point mass is modelled through its normal scores.
"""

import numpy as np
from scipy import special

from bijectors.recurrent.normal_scores import KNOTS

_TIED_SHARE = 0.1  # Of steps that repeat the one before.
_POINT_MASS_SHARE = 0.2
_NARROWEST_CELL = 1e-3  # In standard deviations, which float32 can still divide.
_KNOTS = KNOTS - 2  # And one more at each end.


def has_point_mass(values: np.ndarray) -> bool:
    """Whether one of several values takes a large share of these."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) > 1 and counts.max() > max(_POINT_MASS_SHARE * values.size, 5)


def cell_width(feature: np.ndarray, observed: np.ndarray) -> float:
    """A small change of one feature, of shape `(count, time)`, or 0 if it seldom repeats."""
    if has_point_mass(values := feature[observed]):
        return max(np.diff(np.unique(values)).min(), _NARROWEST_CELL * values.std())
    changes = np.abs(np.diff(feature, axis=1))[observed[:, 1:] & observed[:, :-1]]
    if not changes.any() or np.mean(changes == 0) <= _TIED_SHARE:
        return 0.0
    return float(np.quantile(changes[changes > 0], 0.2, method="lower"))


def knots(values: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Values and their normal scores once each is spread over its cell; or the identity's."""
    if not has_point_mass(values):
        return np.linspace(-3, 3, _KNOTS + 2), np.linspace(-3, 3, _KNOTS + 2)
    levels, counts = np.unique(values, return_counts=True)
    shares, mode = np.append(0, counts.cumsum()) / len(values), counts.argmax()
    halves = np.minimum(width, np.diff(levels, prepend=-np.inf, append=np.inf)) / 2
    edges = np.column_stack([levels - halves[:-1], levels + halves[1:]])
    limit = -special.ndtri(0.5 / min(len(values), 2000))
    scores = np.linspace(-limit, limit, _KNOTS)
    # Knots at the ends of the fullest cell keep its share exact.
    for end in special.ndtri(shares[mode : mode + 2]):
        if abs(end) < limit:
            scores[np.abs(scores - end).argmin()] = end
    margin = 1e-9  # Keeps those two knots inside the cell, and off the gaps beside it.
    cumulative = np.column_stack([shares[:-1] + margin, shares[1:] - margin])
    cumulative[mode] += -margin * 1.5, margin * 1.5
    inner = np.interp(special.ndtr(scores), cumulative.ravel(), edges.ravel())
    # Values not yet seen lie as far again from that cell, and not beyond it if it is the last.
    low, high = 2 * edges[0, 0] - edges[mode, 0], 2 * edges[-1, 1] - edges[mode, 1]
    found = np.concatenate([[low], inner, [high]])
    least = 2e-6 * (1 + np.abs(found))  # Float32 must keep the knots apart.
    found = np.maximum.accumulate(found - least.cumsum()) + least.cumsum()
    return found, np.concatenate([[-limit - 2], scores, [limit + 2]])
