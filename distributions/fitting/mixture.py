"""Starting a mixture: each component from one cluster of the data."""

from dataclasses import replace

import numpy as np

from distributions.composite.mixture import Mixture
from distributions.data.summary import DataSummary
from distributions.distribution import Distribution
from distributions.fitting.fields import holds_network, with_values
from distributions.fitting.start import start, with_start_of
from distributions.fitting.units import LocationScale, location_scales

_TRIES, _ITERATIONS, _ROWS_TO_CLUSTER = 4, 20, 4096
_LEAK = 1e-3  # Every row's share in every cluster, so that a cluster of one row has a spread.


def _parts(model: Mixture) -> dict[str, Distribution]:
    if isinstance(model.components, Distribution):
        return {"components": model.components}
    return {f"components.{k}": part for k, part in enumerate(model.components)}


@location_scales.register
def _location_scales(model: Mixture) -> list[LocationScale]:
    found = {path: location_scales(part) for path, part in _parts(model).items()}
    # Between a batch of mixtures and their events lies the axis of components.
    if model.batch_shape or not all(found.values()):
        return []
    return [pair.within(path) for path, pairs in found.items() for pair in pairs]


@start.register
def _start(model: Mixture, sample: DataSummary) -> Distribution:
    """Networks differ already, so each starts from all the data. Others need telling apart."""
    if model.batch_shape or sample.weights.ndim > 1 or not np.isfinite(sample.data).all():
        return model
    result: Distribution = model
    count = model.weights.shape[-1]
    weights = np.repeat(sample.weights[:, None], count, axis=1)
    if not holds_network(model):
        weights = weights * (_LEAK + np.eye(count)[_clusters(sample, count)])
        result = with_values(model, {"weights": weights.sum(0) / weights.sum()})
    for k, (path, part) in enumerate(_parts(model).items()):
        share = replace(sample, weights=weights[:, k])
        if part is model.components:
            data = np.repeat(sample.data[:, None], count, axis=1)
            share = replace(sample, data=data, weights=weights)
        result = with_start_of(result, path, part, share)
    return result


def _clusters(sample: DataSummary, count: int) -> np.ndarray:
    """Each row's cluster by k-means++, numbered in the order of the first coordinate."""
    center = sample.location(np.zeros(sample.data.shape[1:]))
    z = (sample.data - center) / sample.spread(center, center.shape)
    points = np.clip(z, -10, 10).reshape(len(z), -1)  # So that an outlier wins no cluster.
    rng = np.random.default_rng(0)
    drawn = points[rng.choice(len(z), _ROWS_TO_CLUSTER, p=sample.weights / sample.weights.sum())]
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
