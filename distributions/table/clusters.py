"""Gaussian mixtures, which find clusters in fewer rows than a flow needs."""

import math
from typing import NamedTuple

import numpy as np

from distributions.composite.mixture import Mixture
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.table.regression import LeastSquares, Regression

_COUNTS = (2, 3, 5)
_ITERATIONS = 20
# With more rows than these the flows do better, so a closer fit would be wasted.
_ROWS = 2000


class Gaussians(NamedTuple):
    """The weights, means and Cholesky factors of one mixture."""

    weights: np.ndarray
    loc: np.ndarray
    scale_tril: np.ndarray

    def log_joint(self, z: np.ndarray) -> np.ndarray:
        """The log-probability of each component (first axis) together with each row."""
        standard = (z - self.loc[:, None]) @ np.linalg.inv(self.scale_tril).mT
        log_scale = np.log(np.linalg.diagonal(self.scale_tril) * math.sqrt(2 * math.pi)).sum(1)
        return (np.log(self.weights) - log_scale)[:, None] - 0.5 * (standard**2).sum(2)


class Clusters(NamedTuple):
    """A linear regression, and mixtures of one or more Gaussians over its whitened residuals."""

    regression: LeastSquares
    mixtures: list[Gaussians]

    @classmethod
    def fit(cls, y: np.ndarray, condition: np.ndarray) -> "Clusters":
        features = y.shape[1]
        regression = LeastSquares.fit(y, condition, np.arange(features))
        z = regression.whiten(y[:_ROWS].astype(np.float64), condition[:_ROWS])
        # Clusters start as slices across the widest direction, which whitening has hidden.
        widest = np.linalg.svd(regression.matrix)[2][0]
        ranks = np.argsort(np.argsort(z @ widest))
        starts = [ranks * count // len(z) == np.arange(count)[:, None] for count in _COUNTS]
        single = Gaussians(np.ones(1), np.zeros((1, features)), np.eye(features)[None])
        return cls(regression, [single, *(_expectation_maximisation(z, s) for s in starts)])

    def log_probs(self, y: np.ndarray, condition: np.ndarray) -> np.ndarray:
        """The log-density of each mixture (first axis) at each row."""
        z = self.regression.whiten(y.astype(np.float64), condition)
        logs = [np.logaddexp.reduce(mixture.log_joint(z)) for mixture in self.mixtures]
        return np.array(logs) - self.regression.log_det

    def blend(self, shares: np.ndarray) -> Distribution:
        """All the mixtures as one, each with its share."""
        weights, loc, scale_tril = map(np.concatenate, zip(*self.mixtures, strict=True))
        weights *= np.repeat(shares / shares.sum(), (1, *_COUNTS))
        mixture = Mixture(weights, MultivariateNormal(loc, scale_tril))
        return Transformed(mixture, Regression(*self.regression))


def _expectation_maximisation(z: np.ndarray, members: np.ndarray) -> Gaussians:
    """Fit a mixture, from each component's (first axis) share in each row."""
    features = z.shape[1]
    # Each covariance counts this many rows of the average one, and a little of the whole
    # table's, so that no component can shrink onto a few rows or a repeated value.
    borrowed, floor = features + 4, 1e-4 * np.eye(features)
    for _ in range(_ITERATIONS):
        sizes = members.sum(1) + 0.01
        loc = members @ z / sizes[:, None]
        centred = z - loc[:, None]
        scatter = (centred * members[..., None]).mT @ centred
        prior = borrowed * scatter.sum(0) / len(z) + floor
        covariance = (scatter + prior) / (sizes[:, None, None] + borrowed - 2)
        mixture = Gaussians(sizes / sizes.sum(), loc, np.linalg.cholesky(covariance))
        logs = mixture.log_joint(z)
        members = np.exp(logs - np.logaddexp.reduce(logs))
    return mixture
