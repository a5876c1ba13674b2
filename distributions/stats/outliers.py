"""The limits beyond which a value is a glitch, such as -999, and no part of a column's tail."""

import numpy as np

_MOST_OUTLIERS = 3  # On each side. More of them are a cluster, which a model has to cover.
_CHANCE = 0.01
_LIGHTEST_TAIL = 0.25
_FEWEST_ROWS = 40


def outlier_limits(data: np.ndarray, rows: float) -> np.ndarray:
    """For each number in a row of `data`, the least and the greatest value that its tails allow.

    A Pareto tail is laid through the values short of the farthest few, with Hill's (1975) index.
    A limit is the point that this tail passes in one in a hundred data sets of `rows` rows.
    """
    limits = np.multiply.outer([-np.inf, np.inf], np.ones(data.shape[1:]))
    if len(data) < _FEWEST_ROWS:
        return limits
    center, count = np.median(data, 0), max(len(data) // 10, 10)
    odds = (_MOST_OUTLIERS + 1) / _CHANCE * max(rows / len(data), 1)
    for side, sign in enumerate((-1, 1)):
        far = np.sort(sign * (data - center), 0)[::-1][_MOST_OUTLIERS:]
        with np.errstate(all="ignore"):
            # A tail may begin at any depth, so the heaviest estimate counts.
            hill = [np.log(far[:k] / far[k]).mean(0) for k in (10, min(count, 50), count)]
            reach = far[0] * odds ** np.maximum(np.max(hill, 0), _LIGHTEST_TAIL)
        limits[side] = center + sign * np.where(reach > 0, reach, np.inf)
    return limits
