"""Series that repeat their values, such as counts that are mostly zero.

A density could put any height on such a value, at the cost of all the others. So fitting spreads
each value over a cell, and a feature with a point mass is modelled through its normal scores.
"""

import numpy as np

from bijectors.recurrent.normal_scores import KNOTS
from distributions.series.start import normal_scores

_TIED_SHARE = 0.1  # Of steps that repeat the one before.
_POINT_MASS_SHARE = 0.2
_NARROWEST_CELL = 1e-3  # In standard deviations, which float32 can still divide.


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
        return np.linspace(-3, 3, KNOTS), np.linspace(-3, 3, KNOTS)
    return normal_scores(values, width)
