"""The fixed linear map in whose coordinates a model is fitted, to data or to a target density."""

from typing import NamedTuple

import numpy as np


class Frame(NamedTuple):
    """The map `loc + scale @ noise`. A `scale` of the shape of `loc` stands for a diagonal one."""

    loc: np.ndarray
    scale: np.ndarray

    def push(self, noise: np.ndarray) -> np.ndarray:
        return self.loc + (noise * self.scale if self.scale.ndim == 1 else noise @ self.scale.T)

    def pull(self, points: np.ndarray) -> np.ndarray:
        """The inverse of a diagonal frame, in float64."""
        return np.subtract(points, self.loc, dtype=np.float64) / self.scale

    def pull_gradients(self, gradients: np.ndarray) -> np.ndarray:
        return gradients * self.scale if self.scale.ndim == 1 else gradients @ self.scale

    def spread(self) -> np.ndarray:
        return np.linalg.norm(self.scale.reshape(self.loc.size, -1), axis=1)

    def log_det(self) -> float:
        if self.scale.ndim == 1:
            return float(np.log(np.abs(self.scale)).sum())
        return float(np.linalg.slogdet(self.scale)[1])
