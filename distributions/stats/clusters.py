"""Clusters of the data, from which the components of a mixture start."""

import numpy as np

from distributions.stats.summary import DataSummary

_TRIES, _ITERATIONS, _ROWS_TO_CLUSTER = 4, 20, 4096


def clusters(summary: DataSummary, count: int) -> np.ndarray:
    """Each row's cluster by k-means++, numbered in the order of the first coordinate."""
    center = summary.location(np.zeros(summary.data.shape[1:]))
    z = (summary.data - center) / summary.spread(center, center.shape)
    points = np.clip(z, -10, 10).reshape(len(z), -1)  # So that an outlier wins no cluster.
    rng = np.random.default_rng(0)
    drawn = points[rng.choice(len(z), _ROWS_TO_CLUSTER, p=summary.weights / summary.weights.sum())]
    tries = [_k_means(drawn, count, rng) for _ in range(_TRIES)]
    centers = min(tries, key=lambda centers: _distances(drawn, centers).min(1).sum())
    return _distances(points, centers[np.argsort(centers[:, 0])]).argmin(1)


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    centers = points[[rng.integers(len(points))]]
    for _ in range(count - 1):
        odds = _distances(points, centers).min(1) + 1e-12
        centers = np.vstack([centers, points[rng.choice(len(points), p=odds / odds.sum())]])
    for _ in range(_ITERATIONS):
        members = np.eye(count)[_distances(points, centers).argmin(1)]
        sizes = members.sum(0)[:, None]
        centers = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), centers)
    return centers


def _distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return np.stack([((points - center) ** 2).sum(1) for center in centers], axis=1)
