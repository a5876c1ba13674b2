"""Rows on the host, taken back through a bijector with all their digits."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from bijectors import Bijector

_VALUES_IN_A_CALL = 2**13  # Calls of one size share a program, whatever the number of rows.


@contextlib.contextmanager
def host_float64() -> Iterator[None]:
    """Compute in float64, which a TPU lacks, on the CPU unless JAX was told to leave that out."""
    settings: Any = jax.config
    has_cpu = "cpu" in (settings.jax_platforms or "cpu")
    device = jax.local_devices(backend="cpu" if has_cpu else None)[0]
    with jax.enable_x64(True), jax.default_device(device):
        yield


def pulled_back(
    bijector: Bijector, data: np.ndarray, condition: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of each row in float64, and its log-det, not summed over the row's own axes."""
    length = max(_VALUES_IN_A_CALL // max(data[0].size, 1), 1)
    condition = None if bijector.condition_shape is None else condition
    parts = []
    with host_float64():
        bijector = jax.device_get(bijector)
        for first in range(0, len(data), length):
            rows = np.arange(first, first + length).clip(max=len(data) - 1)
            y = np.asarray(data[rows], np.float64)
            c = None if condition is None else np.asarray(condition[rows], np.float64)
            parts.append(jax.device_get(bijector.inverse_and_log_det(y, condition=c)))
    x, log_det = (np.concatenate(part)[: len(data)] for part in zip(*parts, strict=True))
    return x, log_det
