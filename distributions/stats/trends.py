"""Linear trends of a table's columns in some inputs, which a few glitches do not decide."""

from typing import NamedTuple

import numpy as np

from distributions.stats.outliers import distances, farthest_few, own_level
from distributions.stats.selection import selected_slopes

_EARLIER_COLUMNS = 16
_PAIRS = 4096
_ROUNDS = 5
_SCORING_STEPS = 8
_LARGEST_SIZE = 5.0  # Over the mean size: 4σ for a normal.
_FOR_TAMENESS = 4.0  # The nats, over all the rows, that are given up for the first set.
# In the log of a typical residual:
_CHANCE = 0.03  # the error of its estimate,
_EXACT = 11.0  # and the gain past which a column is a function of the inputs.


class Trends(NamedTuple):
    """What least squares finds.

    Attributes:
        slopes: Shape `(features, sets, width)`. A column uses one set of inputs at most.
        residuals: What is left of each number, given also the columns before it.
        wild: Whether each row was left out.
    """

    slopes: np.ndarray
    residuals: np.ndarray
    wild: np.ndarray


def find_trends(data: np.ndarray, inputs: np.ndarray, weights: np.ndarray) -> Trends:
    """For `inputs` of shape `(rows, sets, width)`, of which the first set is the tamest.

    The farthest rows are left out at first, and then those with the largest residuals. So a far
    row that follows the trend comes back, and a glitch within its column's range goes. Each
    round also weighs the rows by the scale that the last one's residuals show.
    """
    far, remote = distances(data), distances(inputs.reshape(len(data), -1))
    level = own_level(inputs[:, 0], far.max(1) > 1)
    out = ~level & (farthest_few(far) | farthest_few(remote))
    scales = np.ones(data.shape)
    for _ in range(_ROUNDS):
        found = _least_squares(data, inputs, weights * ~out, scales)
        slopes = log_scale_slopes(found.residuals, inputs[:, 0], weights)
        scales = np.exp((inputs[:, 0] - inputs[:, 0].mean(0)) @ slopes.T)
        earlier, out = out, ~level & farthest_few(distances(found.residuals / scales))
        if (earlier == out).all() and not slopes.any():
            break
    return found


def log_scale_slopes(data: np.ndarray, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Those of the log of each centred column's mean size, as `(features, width)`.

    By Fisher scoring for a gamma regression, with the inputs selected at each step.
    """
    weights, slopes = weights / weights.mean(), np.zeros((data.shape[1], inputs.shape[1]))
    inputs = inputs - np.average(inputs, 0, weights)
    weighted = inputs.T * weights
    products = np.pad(weighted @ inputs, (0, 1))
    # A slope that chance made would leave some rows too narrow, so the rows count for half.
    count = len(data) ** 2 / (weights @ weights) / 2
    active = np.flatnonzero(data.any(0))
    for _ in range(_SCORING_STEPS):
        linear = inputs @ slopes[active].T
        sizes = np.abs(data[:, active]) * np.exp(-linear)
        working = linear + np.minimum(sizes / np.average(sizes, 0, weights), _LARGEST_SIZE)
        working -= np.average(working, 0, weights)
        shared = np.vstack([weighted @ working, weights @ working**2])
        for j, column in zip(active, shared.T, strict=True):
            products[-1] = products[:, -1] = column
            slopes[j] = selected_slopes(products, count)
        active = np.flatnonzero(slopes.any(1))
    return slopes


def _least_squares(
    data: np.ndarray, inputs: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> Trends:
    """A column gets no trend that widens its typical row for the sake of its widest.

    It is judged given what is left of the columns before it: where columns share their noise, a
    slope that is slight for each can be steep for their difference. `scales` are the noise's.
    """
    (count, sets, width), kept = inputs.shape, np.flatnonzero(weights)
    columns = np.column_stack([inputs.reshape(count, sets * width), data]).T
    columns = columns - np.average(columns, 1, weights)[:, None]
    sizes = np.abs(columns[:, kept]).max(1)
    sizes = np.where(sizes > 0, sizes, 1.0)
    columns = np.ascontiguousarray(columns / sizes[:, None])
    products = (columns * (weights / weights.mean())) @ columns.T
    effective = weights.sum() ** 2 / (weights @ weights)
    first, second = kept[_pairs(len(kept))]
    differences = columns[:, first] - columns[:, second]

    def regression(
        j: int, on: np.ndarray, uneven: np.ndarray | None
    ) -> tuple[float, float, np.ndarray]:
        """The log of a typical residual, the log-likelihood if they are normal, and the slopes."""
        own = products[np.ix_([*on, j], [*on, j])]
        if uneven is not None:
            own = np.atleast_2d(np.cov(columns[[*on, j]], aweights=uneven, ddof=0))
        slopes = selected_slopes(own, effective)
        typical = np.log(np.abs(differences[j] - slopes @ differences[on]) + 1e-12).mean()
        variance = max(np.append(slopes, -1) @ own @ np.append(slopes, -1), 1e-24)
        return typical, -effective / 2 * np.log(variance), slopes

    own = np.arange(sets * width).reshape(sets, width)
    found = Trends(np.zeros((data.shape[1], sets, width)), np.zeros(data.shape), weights == 0)
    for feature, j in enumerate(range(own.size, len(columns))):
        earlier, scale = np.arange(max(own.size, j - _EARLIER_COLUMNS), j), scales[:, feature]
        uneven = weights / scale**2 if np.ptp(scale) else None
        tried = (regression(j, np.append(on, earlier), uneven) for on in own)
        spreads, likelihoods, fits = zip(*tried, strict=True)
        # Sets that suit the typical row alike differ at the ends, which decide what lies beyond.
        alike = spreads < np.min(spreads) + _CHANCE
        scores = likelihoods - _FOR_TAMENESS * (np.arange(sets) > 0)
        best = int(np.argmax(np.where(alike, scores, -np.inf)))
        spread, _, rest = regression(j, earlier, uneven)
        if -_CHANCE < spread - spreads[best] < _EXACT:
            (slopes, rest), on = np.split(fits[best], [width]), own[best]
            found.slopes[feature, best] = slopes * sizes[j] / sizes[on]
            # From here on, the column stands for its residuals.
            for rows in (columns, differences, products, products.T):
                rows[j] -= slopes @ rows[on]
        left = (columns[j] - rest @ columns[earlier]) * sizes[j]
        found.residuals[:, feature] = left - np.average(left, weights=weights / scale**2)
    return found


def _pairs(count: int) -> np.ndarray:
    """Pairs of different rows: all of them, or a number that is spread evenly over the rows."""
    pairs = np.arange(min(_PAIRS, count * max(count - 1, 1)))
    first = pairs * count // len(pairs)
    return np.stack([first, (first + 1 + (pairs + count // 2) % max(count - 1, 1)) % count])
