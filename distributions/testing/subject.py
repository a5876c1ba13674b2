"""The distribution under test, as NumPy functions with its batch along one axis."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np

from bijectors.arrays import Shape
from distributions.distribution import Distribution

CHUNK = 4608  # Every call has this many points, so that each method is compiled once.
SIGMAS = 5.5  # Chance goes beyond this many standard errors once in 25 million tests.


@dataclass(frozen=True)
class Subject:
    """A distribution in float64, its condition, and the full batch shape."""

    distribution: Distribution
    condition: Any
    batch: Shape

    @property
    def members(self) -> int:
        return math.prod(self.batch)

    def at(self, method: str, points: np.ndarray) -> np.ndarray:
        """A method at points of shape `(n, members, ...)`, with shape `(n, members)`."""
        event = self.distribution.event_shape if method == "log_prob" else ()
        padded = np.resize(points, (-(-len(points) // CHUNK) * CHUNK, *points.shape[1:]))
        call = getattr(self.distribution, method)
        chunks = padded.reshape(-1, CHUNK, *self.batch, *event)
        results = [np.asarray(call(chunk, condition=self.condition)) for chunk in chunks]
        return np.reshape(results, (-1, self.members))[: len(points)]

    def statistic(self, name: str) -> np.ndarray | None:
        """Shape `(members, numbers)`, or None if the class has nothing of its own to check."""
        cls = type(self.distribution)
        # A composite's standard deviation is the root of its variance, and as slow to compile.
        hooks = name, f"_{name}", *(() if name == "stddev" else ("_statistic",))
        if all(getattr(cls, hook) is getattr(Distribution, hook) for hook in hooks):
            return None
        try:
            value = getattr(self.distribution, name)(condition=self.condition)
        except NotImplementedError:
            return None
        return jax.device_get(value).reshape(self.members, -1)

    def fail(self, problem: str) -> NoReturn:
        raise AssertionError(f"{type(self.distribution).__name__}: {problem}.")

    def require(self, holds: Any, problem: str, *values: Any, axis: int = -1) -> None:
        """Fail at the first place where `holds` does not, with `values` there put in `problem`."""
        if np.all(holds):
            return
        holds, *arrays = np.broadcast_arrays(holds, *values)
        index = tuple(np.argwhere(~holds)[0])
        member = tuple(map(int, np.unravel_index(index[axis], self.batch))) if self.batch else ()
        text = problem.format(*(f"{array[index]:.6g}" for array in arrays))
        self.fail(text + (f", for member {member} of the batch" if member else ""))


def near(got: Any, expected: Any, tolerance: Any) -> np.ndarray:
    """Whether they differ by no more than `tolerance`, which a NaN never does."""
    return np.abs(got - expected) <= tolerance
