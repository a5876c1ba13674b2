"""Clusters of the data, from which the components of a mixture start."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from distributions.stats.summary import DataSummary

_TRIES, _ITERATIONS, _ROWS_TO_CLUSTER = 4, 20, 4096


def clusters(summary: DataSummary, count: int) -> np.ndarray:
    """Each row's cluster by k-means++, numbered in the order of the first coordinate."""
    center = summary.location(np.zeros(summary.data.shape[1:]))
    z = (summary.data - center) / summary.spread(center, center.shape)
    points = np.clip(z, -10, 10).reshape(len(z), -1)  # So that an outlier wins no cluster.
    rng = np.random.default_rng(0)
    drawn = points[rng.choice(len(z), _ROWS_TO_CLUSTER, p=summary.weights / summary.weights.sum())]
    drawn += 1e-6 * rng.normal(size=drawn.shape)  # The seeding needs `count` different points.
    with warnings.catch_warnings(action="ignore"):  # A cluster may come out empty.
        tries = [kmeans2(drawn, count, _ITERATIONS, minit="++", rng=rng)[0] for _ in range(_TRIES)]
    centers = min(tries, key=lambda centers: np.square(vq(drawn, centers)[1]).sum())
    return vq(points, centers[np.argsort(centers[:, 0])])[0]
