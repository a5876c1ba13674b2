"""Starts from the data for models on the hyperboloid."""

from dataclasses import replace

import numpy as np

from bijectors import LorentzExpMap
from bijectors.arrays import Shape
from distributions.data.summary import DataSummary
from distributions.distribution import Distribution
from distributions.families.wrapped_normal import WrappedNormal
from distributions.fitting.fields import with_values
from distributions.fitting.start import start, start_step

_REWEIGHTINGS = 20


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Minus the Minkowski product: the cosh of the distance between two points."""
    return a[..., :1] * b[..., :1] - np.sum(a[..., 1:] * b[..., 1:], axis=-1, keepdims=True)


def _centre(sample: DataSummary, shape: Shape) -> np.ndarray:
    """The point that minimises the mean `log cosh` of the distances to the data.

    Coordinates grow exponentially with distance, so a plain mean would follow the farthest point.
    """
    points = sample.data.copy()
    points[..., 0] = np.sqrt(1 + np.sum(points[..., 1:] ** 2, axis=-1))  # Drops float32 rounding.
    divisors = points[..., :1]
    for _ in range(_REWEIGHTINGS):
        mean = sample.mean(points / divisors, shape)
        centre = mean / np.sqrt(_inner(mean, mean))
        divisors = np.maximum(_inner(centre, points), 1)
    return centre


@start_step.register
def _exp_map(bijector: LorentzExpMap, sample: DataSummary) -> dict[str, np.ndarray]:
    """Move an origin that is still at (1, 0, ..., 0) to the data."""
    if sample.rule == "keep" or np.asarray(bijector.origin)[..., 1:].any():
        return {}
    return {"origin": _centre(sample, bijector.origin.shape)}


@start.register
def _wrapped_normal(model: WrappedNormal, sample: DataSummary) -> Distribution:
    if sample.rule != "keep":
        model = with_values(model, {"loc": _centre(sample, model.loc.shape)})
    tangents = replace(sample, data=np.asarray(model._wrap.inverse(sample.data), np.float64))
    return with_values(model, {"scale": tangents.spread(np.zeros(()), model.scale.shape)})
