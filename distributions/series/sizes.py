"""The shapes of a call on series, and the round sizes that such calls share outside `jit`."""

import math
from typing import Any

import numpy as np
from jax import Array

from bijectors.arrays import Shape, check_event_shape, is_traced
from bijectors.core.conditions import checked_condition
from bijectors.recurrent.kalman import KalmanFilter
from distributions.distribution import full_batch_shape
from distributions.numerics.eager import is_eager

_STEPS_READ = 4096  # Of all the series together. They take far less time than compiling.


def batch_of(flow: Any, series: Array, condition: Array | None) -> Shape:
    """The batch shape of a call, or an error if its arguments do not fit the flow."""
    check_event_shape(flow, series.shape, flow._event_pattern)
    checked_condition(flow, condition, series.dtype)
    return full_batch_shape(flow, condition, series.shape[:-2])


def may_have_gaps(series: Any, condition: Any) -> bool:
    """A batch without any shares the filter's covariances, which are most of its work."""
    arrays = [x for x in (series, condition) if x is not None]
    return series.ndim < 3 or is_traced(arrays) or any(np.isnan(x).any() for x in arrays)


def can_pad(flow: Any, *arguments: Any) -> bool:
    """Whether a call is outside `jit`, on a flow that padding leaves no trace in."""
    return isinstance(flow._recurrent.linear_path, KalmanFilter | None) and is_eager(
        flow, arguments
    )


def rounded(size: int, least: int) -> int:
    """The next power of two."""
    return 2 ** math.ceil(math.log2(max(size, least, 1)))


def rounded_length(length: int, batch: Shape) -> int:
    """The steps that are read for a batch of series of this length."""
    return rounded(length, _STEPS_READ // math.prod(batch))


def padded(array: Any, before: int, after: int, mode: Any = "constant") -> np.ndarray:
    """An array of shape `(..., time, features)` with more steps."""
    return np.pad(array, [(0, 0)] * (np.ndim(array) - 2) + [(before, after), (0, 0)], mode)
