"""The parameters of a ready-made flow in versions 1 and 2, as those of today's."""

from typing import Any

import numpy as np

from bijectors.arrays import Shape


class Widening:
    """Maps the arrays of a model of then to those of the model that the same call builds now."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def old_path(self, path: str) -> str | None:
        """The path that a parameter had, or None if it is new."""
        return path

    def widened(self, path: str, old: np.ndarray, shape: Shape) -> np.ndarray:
        """An old array in its new shape. Raises a `ValueError` if it has none."""
        if old.shape != shape:
            raise ValueError(path)
        return old
