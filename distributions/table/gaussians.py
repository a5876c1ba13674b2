"""Gaussians over a table's features, whose conditionals are exact for any set of known cells.

The networks predict corrections to these. So they start from the right linear regression for each
question, and keep a nearly exact relation to more digits than they could learn.
"""

import math
from typing import Any, NamedTuple

import numpy as np

SLOTS = 4
"""How many of a column's mixture components follow Gaussians over the unwarped features."""

UNSEEN = 2**20
"""A rank after every other, for a cell that informs none."""

_MATRIX_VALUES_AT_ONCE = 2**19
# A row's squared distance from a Gaussian is ordinary up to this many times its degrees of freedom
# plus `_SPARE_FREEDOM`. Past that, the regression is as unsure as Student's t with `_FREEDOM` more.
_ORDINARY, _SPARE_FREEDOM, _FREEDOM = 3.0, 8.0, 20.0
# The variance, over a feature's own, of where its mean may be for a row that is unlike all others.
_REACH = 3.0


class Conditionals(NamedTuple):
    """Each Gaussian's (first axis) belief about some features, for each row (last axis)."""

    mean: Any
    variance: Any
    evidence: Any  # The log-density of the features that it is given.


class Gaussians(NamedTuple):
    """One Gaussian over the warped features, followed by a mixture over the unwarped ones."""

    mean: np.ndarray  # (gaussians, features)
    covariance: np.ndarray  # (gaussians, features, features)
    rows: np.ndarray  # (gaussians,): how many rows each was fitted to.
    shares: np.ndarray  # (gaussians,): each one's share in the mixture; the first is not used.
    spread: np.ndarray  # (features,): the standard deviation of each unwarped feature.

    @property
    def slots(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gaussian that each slot follows, its weight, and `spread`. Clusters take turns."""
        which = 1 + np.arange(SLOTS) % (len(self.mean) - 1)
        return which, self.shares[which] / np.bincount(which)[which], self.spread

    def given(
        self, x: Any, z: Any, ranks: Any, shown: Any, wanted: slice, counted: Any
    ) -> Conditionals:
        """The `wanted` features, each given the `shown` ones of a lower rank.

        Args:
            x: The features, `(features, rows)`.
            z: The same, warped.
            ranks: One for each feature and row, or for each feature.
            shown: Which features are known, in either of those shapes.
            wanted: The features to return.
            counted: Which features count towards a row's distance from the others.
        """

        def regression(factor: Any, innovations: Any, ranks: Any, informs: Any) -> Conditionals:
            sees = 1.0 * (informs[:, None, :] < ranks[:, wanted, None])
            return regress(factor, innovations, sees, wanted, counted, self.rows, np)

        offsets = deviations(self.mean, x, z, np)
        shift, *rest = by_pattern(regression, self.covariance, offsets, ranks, shown)
        return Conditionals(shift + self.mean[:, wanted, None], *rest)


def deviations(mean: Any, x: Any, z: Any, xp: Any) -> Any:
    """The features of each Gaussian's own space, about its mean."""
    return xp.stack([z, *[x] * (len(mean) - 1)]) - mean[..., None]


def regress(
    factor: Any, innovations: Any, sees: Any, wanted: slice, counted: Any, rows: Any, xp: Any
) -> Conditionals:
    """Conditionals about 0, of shape `(gaussians, patterns, wanted, rows)`.

    Args:
        factor: Cholesky factors from `ordered_factors`.
        innovations: The deviations that they whiten.
        sees: `(patterns, wanted, features)`: 1 where a wanted feature is given another.
        wanted: Those features.
        counted: Which features count towards a row's distance.
        rows: How many rows each Gaussian was fitted to.
        xp: NumPy or `jax.numpy`.
    """
    own, squares = factor[..., wanted, :], innovations**2
    log_scales = xp.log(xp.diagonal(factor, axis1=-2, axis2=-1) * math.sqrt(2 * math.pi))
    evidence = sees @ (-0.5 * squares - log_scales[..., None])
    counting = sees * counted
    mean, variance = _widened(
        (own * sees) @ innovations,
        (own**2 * (1 - sees)).sum(-1, keepdims=True),
        (own**2).sum(-1, keepdims=True),
        (counting @ squares, counting.sum(-1, keepdims=True)),
        (sees.sum(-1, keepdims=True), rows),
        xp,
    )
    return Conditionals(mean, variance, evidence)


def _widened(mean: Any, variance: Any, marginal: Any, distance: Any, sizes: Any, xp: Any) -> Any:
    (squares, freedom), (given, rows) = distance, sizes
    # New rows miss by more than the fitted ones did: Akaike's final prediction error.
    rows = rows[:, None, None, None]
    used = xp.minimum(1 + given, 0.8 * rows)
    variance = variance * (rows + used) / (rows - used)
    # Far from the fitted rows a regression is itself in doubt, in proportion to its own noise.
    # So a sharp relation extrapolates, and a loose one falls back on the feature's own spread.
    excess = xp.maximum(squares - _ORDINARY * (freedom + _SPARE_FREEDOM), 0)
    doubt = excess * (variance / (freedom + _FREEDOM))
    trust = 1 / (1 + doubt / (_REACH * marginal))
    return trust * mean, variance + trust * doubt


def ordered_factors(covariance: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Cholesky factors `(gaussians, orders, features, features)`, one for each row of `ranks`.

    Each takes the features by rising rank, and has its rows and columns back in their places.
    """
    order, size = np.argsort(ranks, axis=-1, kind="stable"), ranks.shape[-1]
    flat, back = (len(covariance), -1), np.argsort(order, axis=-1)
    factors = np.linalg.cholesky(
        covariance.reshape(flat).take(size * order[:, :, None] + order[:, None, :], axis=1)
    )
    rows = size * np.arange(len(order))[:, None] + back
    return factors.reshape(flat).take(size * rows[:, :, None] + back[:, None, :], axis=1)


def by_pattern(
    function: Any, covariance: np.ndarray, offsets: np.ndarray, ranks: Any, shown: Any
) -> list[np.ndarray]:
    """Apply `function(factor, innovations, ranks, informs)`, and put its results in row order.

    Rows that rank and show the same features share one factorisation. `informs` is the rank of a
    shown feature, and `UNSEEN` for any other.
    """
    ranks, shown = np.broadcast_arrays(ranks, shown)
    if (shown == shown[:, :1]).all() and (ranks == ranks[:, :1]).all():
        informs = np.where(shown[:, 0], ranks[:, 0], UNSEEN)[None]
        factor = ordered_factors(covariance, informs)
        innovations = np.linalg.inv(factor) @ (offsets * shown[:, :1])[:, None]
        return [array[:, 0] for array in function(factor, innovations, ranks[:, :1].T, informs)]
    members, place = _groups(2 * ranks + shown)
    size, parts = max(_MATRIX_VALUES_AT_ONCE // covariance.size, 1), []
    offsets = offsets * shown
    for first in range(0, len(members), size):
        rows = members[first : first + size]
        own = ranks[:, rows[:, 0]].T
        informs = np.where(shown[:, rows[:, 0]].T, own, UNSEEN)
        factor, values = ordered_factors(covariance, informs), offsets[:, :, rows].swapaxes(1, 2)
        many = rows.shape[1] > len(ranks)
        innovations = np.linalg.inv(factor) @ values if many else np.linalg.solve(factor, values)
        parts.append(function(factor, innovations, own, informs))
    joined = (np.concatenate(part, axis=1).swapaxes(1, 2) for part in zip(*parts, strict=True))
    return [array.reshape(*array.shape[:2], members.size).take(place, axis=2) for array in joined]


def _groups(patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equally long, padded lists of rows with one pattern, and each row's place among them all."""
    hashes = np.random.default_rng(0).integers(2**63, size=len(patterns)) @ patterns
    order = np.argsort(hashes, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(hashes[order]) != 0])
    rows = len(order)
    length = -(-rows // len(starts))
    places = (np.arange(rows) - np.repeat(starts, np.diff(starts, append=rows))) % length
    place = np.empty(rows, int)
    place[order] = (np.cumsum(places == 0) - 1) * length + places
    members = np.zeros((place.max() // length + 1, length), int)
    members.flat[place] = np.arange(rows)
    return members, place


def log_density(covariance: np.ndarray, offsets: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Each Gaussian's log-density of the shown features of each row."""

    def total(factor: Any, innovations: Any, _: Any, informs: Any) -> list[np.ndarray]:
        log_scales = np.log(np.diagonal(factor, axis1=-2, axis2=-1) * math.sqrt(2 * math.pi))
        return [(informs < UNSEEN)[:, None] @ (-0.5 * innovations**2 - log_scales[..., None])]

    return by_pattern(total, covariance, offsets, 0, shown)[0][:, 0]


def expectation(covariance: np.ndarray, offsets: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Each Gaussian's mean of every feature, about 0, given the shown ones."""

    def mean(factor: Any, innovations: Any, _: Any, informs: Any) -> list[np.ndarray]:
        return [factor @ (innovations * (informs < UNSEEN)[..., None])]

    return by_pattern(mean, covariance, offsets, 0, shown)[0]
