"""Recognise rounded columns by their values, in any units."""

import numpy as np

# Ties among this many rows show any rounding that is coarse enough for a model to resolve.
_ROWS = 10_000


def whole_unit(x: np.ndarray) -> float:
    """The largest whole number that divides every difference; 0 unless all values are whole."""
    # From 2**53 on, every float64 is whole.
    if np.abs(x).max() >= 2**53 or (x != np.rint(x)).any():
        return 0.0
    return float(np.gcd.reduce((x - x[0]).astype(np.int64)))


def rounding_step(x: np.ndarray, scale: float) -> float:
    """The spacing of the grid that most values lie on; 0 for a continuous column.

    Rounding shows as neighbouring values that are both repeated. Looking for those rather than
    for decimal digits also finds a grid after a change of units, or among stray finer values.
    """
    unit = whole_unit(x)
    if len(x) > _ROWS:
        x = np.random.default_rng(0).choice(x, _ROWS, replace=False)
    x = np.sort(x)
    # Values that differ by arithmetic noise alone, as 0.1 + 0.2 and 0.3 do, are ties.
    starts = np.flatnonzero(np.diff(x, prepend=-np.inf) > 1e-6 * scale)
    values, counts = x[starts], np.diff(starts, append=len(x))
    # The commonest value does not count: it may be a point mass in a continuous column.
    if (counts == 1).sum() <= 0.1 * (len(x) - counts.max()):
        values, counts = values[counts > 1], counts[counts > 1]
    ties = np.minimum(counts[:-1], counts[1:]) - 1
    if ties.sum() <= 0.01 * (len(x) - counts.max()):
        return unit
    step = float(np.quantile(np.diff(values), 0.5, weights=ties, method="inverted_cdf"))
    if unit and np.mean((x - values[counts.argmax()]) % step == 0) < 0.9:
        return unit
    return step
