"""Gaussians over a table's features, whose conditionals are exact for any set of known cells.

The networks predict corrections to these. So they start from the right linear regression for each
question, and keep a relation such as `a + b = c` to more digits than they could learn.
"""

import math
from typing import Any, NamedTuple

import numpy as np

SLOTS = 4
"""How many of a column's mixture components follow Gaussians over the unwarped features."""

_MATRIX_VALUES_AT_ONCE = 2**20


class Conditionals(NamedTuple):
    """Each Gaussian's (first axis) belief about the unknown features, for each row (last axis)."""

    mean: Any
    variance: Any
    evidence: Any  # The log-density of the known features.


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

    def given(self, x: np.ndarray, z: np.ndarray, known: np.ndarray) -> Conditionals:
        """The conditionals for features `x`, warped to `z`. `known` may have one row for all."""
        deviations = np.stack([z, *[x] * (len(self.mean) - 1)])
        deviations -= self.mean[..., None]
        shift, variance, evidence = regress(self.covariance, deviations, known)
        shift += self.mean[..., None]
        return Conditionals(shift, variance * inflation(self.rows, known, np), evidence)


def inflation(rows: Any, known: Any, xp: Any) -> Any:
    """New rows miss by more than the fitted ones did: Akaike's final prediction error."""
    rows = rows[:, None, None]
    used = xp.minimum(1 + known.sum(0), 0.8 * rows)
    return (rows + used) / (rows - used)


def ordered_factors(covariance: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Cholesky factors `(gaussians, orders, features, features)`, one for each row of `ranks`.

    Each takes the features by rising rank, and has its rows and columns back in their places.
    """
    order = np.argsort(ranks, axis=-1, kind="stable")
    back, each = np.argsort(order, axis=-1), np.arange(len(order))[:, None, None]
    factors = np.linalg.cholesky(covariance[:, order[:, :, None], order[:, None, :]])
    return factors[:, each, back[:, :, None], back[:, None, :]]


def from_innovations(factor: Any, innovations: Any, known: Any, xp: Any) -> Conditionals:
    """Conditionals about 0, from a factor that takes the known features first.

    The innovations are the whitened deviations, and 0 for unknown features. A known feature gets
    its own value as its mean, and a variance of 1, which is safe to divide by.
    """
    log_scales = xp.log(xp.diagonal(factor, axis1=-2, axis2=-1) * math.sqrt(2 * math.pi))
    squares = xp.einsum("...fn,...fn->...n", innovations, innovations)
    evidence = -0.5 * squares - (log_scales[..., None] * known).sum(-2)
    return Conditionals(factor @ innovations, factor**2 @ (1.0 - known) + known, evidence)


def regress(covariance: np.ndarray, deviations: np.ndarray, known: np.ndarray) -> Conditionals:
    """Conditionals about 0. Rows with the same known features share one factorisation."""
    if (known == known[:, :1]).all():
        known = known[:, :1]
        factor = ordered_factors(covariance, ~known.T)[:, 0]
        whiten = np.linalg.inv(factor) * (known & known.T)
        return from_innovations(factor, whiten @ deviations, known, np)
    members, group, place = _groups(known)
    size, parts = max(_MATRIX_VALUES_AT_ONCE // covariance.size, 1), []
    for first in range(0, len(members), size):
        rows = members[first : first + size]
        seen = known[:, rows[:, 0]].T[..., None]
        factor = ordered_factors(covariance, ~seen[..., 0])
        values = deviations[:, :, rows].swapaxes(1, 2) * seen
        parts.append(from_innovations(factor, np.linalg.solve(factor, values) * seen, seen, np))
    mean, variance, evidence = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    return Conditionals(
        mean.swapaxes(1, 2)[:, :, group, place],
        variance[..., 0].swapaxes(1, 2)[:, :, group],
        evidence[:, group, place],
    )


def _groups(known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Equally long, padded lists of rows that know the same, and each row's list and place."""
    packed = np.packbits(known, axis=0)
    order = np.lexsort(packed)
    starts = np.flatnonzero(np.r_[True, (packed[:, order[1:]] != packed[:, order[:-1]]).any(0)])
    rows = len(order)
    length = -(-rows // len(starts))
    places = (np.arange(rows) - np.repeat(starts, np.diff(starts, append=rows))) % length
    group, place = np.empty((2, rows), int)
    group[order], place[order] = np.cumsum(places == 0) - 1, places
    members = np.zeros((group.max() + 1, length), int)
    members[group, place] = np.arange(rows)
    return members, group, place
