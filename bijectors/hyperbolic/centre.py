"""A centre of points on the hyperboloid, where fits start."""

from collections.abc import Callable

import numpy as np

_REWEIGHTINGS = 20


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Minus the Minkowski product: the cosh of the distance between two points."""
    return a[..., :1] * b[..., :1] - np.sum(a[..., 1:] * b[..., 1:], axis=-1, keepdims=True)


def centre_of(points: np.ndarray, mean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The point that minimises the `mean` of `log cosh` of the distances to `points`.

    Coordinates grow exponentially with distance, so a plain mean would follow the farthest point.
    """
    points = points.copy()
    points[..., 0] = np.sqrt(1 + np.sum(points[..., 1:] ** 2, axis=-1))  # Drops float32 rounding.
    divisors = points[..., :1]
    for _ in range(_REWEIGHTINGS):
        direction = mean(points / divisors)
        centre = direction / np.sqrt(_inner(direction, direction))
        divisors = np.maximum(_inner(centre, points), 1)
    return centre
