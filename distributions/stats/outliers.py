"""The limits beyond which a value is a glitch, such as -999, and no part of a column's tail."""

import numpy as np
from scipy.special import binom

FEW_OUTLIERS = 3  # On each side. More of them are a cluster, which a model has to cover,
_BEYOND_COVERING = 20  # unless it is this many times past the limit,
_LARGEST_CLUSTER = 0.01  # and no larger a share of the rows.
_CHANCE = 0.01
_LIGHTEST_TAIL = 0.25
_FEWEST_ROWS = 24
_NO_VARIATION = 1e-10  # As a share of a column's squared range.


def outlier_limits(data: np.ndarray, rows: float) -> np.ndarray:
    """For each number in a row of `data`, the least and the greatest value that its tails allow.

    A Pareto tail is laid through the values short of the farthest few, with Hill's (1975) index.
    A limit is the point that this tail passes in one in a hundred data sets of `rows` rows.
    """
    limits = np.multiply.outer([-np.inf, np.inf], np.ones(data.shape[1:]))
    if len(data) < _FEWEST_ROWS:
        return limits
    center, most = np.median(data, 0), int(_LARGEST_CLUSTER * len(data))
    for side, sign in enumerate((-1, 1)):
        far = np.sort(sign * (data - center), 0)[::-1]
        with np.errstate(all="ignore"):
            reach = _reach(far, np.full(center.shape, min(FEW_OUTLIERS, len(far) // 10)), rows)
            if most > FEW_OUTLIERS:
                gaps = np.nan_to_num(far[FEW_OUTLIERS:most] / far[FEW_OUTLIERS + 1 : most + 1])
                inner = _BEYOND_COVERING * _reach(far, gaps.argmax(0) + FEW_OUTLIERS + 1, rows)
                reach = np.where(inner > 0, np.minimum(reach, inner), reach)
        limits[side] = center + sign * np.where(reach > 0, reach, np.inf)
    return limits


def rows_beyond(limits: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Whether each row has a value beyond the limits."""
    return ((data < limits[0]) | (data > limits[1])).reshape(len(data), -1).any(1)


def distances(columns: np.ndarray) -> np.ndarray:
    """From each column's median, in twice the range of its central 80%. For a normal, 1 is 5σ."""
    low, center, high = np.quantile(columns, [0.1, 0.5, 0.9], 0)
    return np.abs(columns - center) / np.where(high > low, 2 * (high - low), np.inf)


def farthest_few(far: np.ndarray) -> np.ndarray:
    """Whether each row is among the few with the greatest `distances`, and has one over 1."""
    worst = far.max(1, initial=0.0)
    few = min(FEW_OUTLIERS + int(_LARGEST_CLUSTER * len(worst)), len(worst) // 10)
    return worst > max(np.sort(worst)[-1 - few], 1.0)


def own_level(condition: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Which `far` rows move the condition in a direction in which no other row does.

    They are all that is known of a rare level, and so cannot be called glitches.
    """
    columns = np.asarray(condition, np.float64).reshape(len(far), -1)
    if not far.any() or (~far).sum() <= columns.shape[1] + 1 or not np.isfinite(columns).all():
        return np.zeros_like(far)
    columns = columns - columns[~far][0]  # Exactly 0 in a constant column.
    # In the other rows' units, or one far condition would make their variation look like none.
    sizes = np.abs(columns[~far]).max(0)
    columns = columns / np.where(sizes > 0, sizes, np.abs(columns).max(0) + np.finfo(float).tiny)
    variances, axes = np.linalg.eigh(columns[~far].T @ columns[~far] / len(far))
    moves = np.abs(columns @ axes[:, variances < _NO_VARIATION]).max(1, initial=0.0)
    return far & (moves > 1e-2)


def limits_for_levels(limits: np.ndarray, data: np.ndarray, condition: np.ndarray) -> np.ndarray:
    """The limits, moved out to twice the distance of the rows that have a level of their own."""
    beyond = rows_beyond(limits, data)
    if not beyond.any():
        return limits
    far = beyond | (distances(data.reshape(len(data), -1)).max(1) > 1)
    kept = own_level(condition, beyond) | (beyond & _in_unusual_level(condition, far))
    reach = 2.0 * data[kept] - np.median(data, 0)
    low, high = reach.min(0, initial=np.inf), reach.max(0, initial=-np.inf)
    return np.stack([np.minimum(limits[0], low), np.maximum(limits[1], high)])


def _in_unusual_level(condition: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Which rows share a rare value of the condition with more `far` rows than chance explains."""
    columns, found = condition.reshape(len(far), -1).T, np.zeros_like(far)
    for column in columns:
        _, level, sizes = np.unique(column, return_inverse=True, return_counts=True)
        hits = np.bincount(level, far)
        chance = binom(far.sum(), hits) * (sizes / len(far)) ** hits  # An upper bound.
        rare = sizes < _FEWEST_ROWS  # A larger level sets the limits itself.
        found |= (rare & (chance * len(sizes) * len(columns) < 5 * _CHANCE))[level]
    return found


def _reach(far: np.ndarray, skipped: np.ndarray, rows: float) -> np.ndarray:
    """The limit for distances in descending order, from all but the first few."""
    least = min(10, len(far) // 4)  # The tail must not reach the median.
    count, odds = max(len(far) // 10, least), (skipped + 1) / _CHANCE * rows / len(far)
    far = np.take_along_axis(far, np.add.outer(np.arange(count + 1), skipped), 0)
    # A tail may begin at any depth, so the heaviest estimate counts.
    hill = [np.log(far[:k] / far[k]).mean(0) for k in (least, min(count, 50), count)]
    return far[0] * odds ** np.maximum(np.max(hill, 0), _LIGHTEST_TAIL)
