"""The weighted negative log-likelihood, and the rows that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from distributions.data.rows import Rows
from distributions.distribution import Distribution
from distributions.fitting.units import Units
from distributions.training.devices import Devices

Raw = dict[str, Array]
Build = Callable[[Raw], Distribution]


def row_log_probs(model: Any, rows: Rows) -> Array:
    """One log-density for each weight. The members of a batched model are summed."""
    condition = rows.condition
    if condition is not None:
        condition = condition.reshape(
            len(condition), *[1] * len(model.batch_shape), *condition.shape[1:]
        )
    if rows.weights is not None and rows.weights.ndim > 1:
        return model.step_log_prob(rows.data, condition=condition)
    log_probs = model.log_prob(rows.data, condition=condition)
    return log_probs.sum(range(1, log_probs.ndim))


def weighted_loss(raw: Raw, build: Build, rows: Rows) -> Array:
    """`-Σ w log p`. The weights carry the normalisation, and those of padding are zero."""
    assert rows.weights is not None
    log_probs = row_log_probs(build(raw), rows)
    return -jnp.sum(rows.weights * jnp.where(rows.weights != 0, log_probs, 0))


@dataclass(frozen=True)
class Encoder:
    """Turns the user's rows into what `weighted_loss` takes."""

    units: Units
    dtype: np.dtype
    devices: Devices

    def __call__(self, rows: Rows, factor: float, length: int | None = None) -> Rows:
        """Rows in standard units, with their weights times `factor`, padded to `length`."""
        weights = np.ones(rows.size) if rows.weights is None else rows.weights.astype(np.float64)
        with np.errstate(over="ignore"):
            rows = Rows(self.units.standardise(rows.data), rows.condition, weights * factor)
            rows = jax.tree.map(lambda array: array.astype(self.dtype), rows)
        return rows if length is None else padded(rows, length, axis=0)

    def resident(self, rows: Rows) -> tuple[Rows, float]:
        """All the rows on the devices, with weights that sum to 1, and what they summed to."""
        total = float(self.devices.total(rows.total_weight()))
        length = self.devices.rounded(int(max(self.devices.gather(rows.size))))
        return self.devices.split(self(rows, 1 / total, length)), total

    def stack(self, rows: Rows, factor: float, count: int) -> Rows:
        """The rows as `count` batches, each padded so that the devices share it evenly."""
        stack = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), self(rows, factor))
        return padded(stack, self.devices.rounded(stack.data.shape[1]), axis=1)


def padded(rows: Rows, length: int, axis: int) -> Rows:
    """Rows with copies of the last added, at zero weight, to make `length` along `axis`."""

    def pad(array: Any, mode: Any) -> Any:
        if array is None or array.shape[axis] == length:
            return array
        widths = [(0, 0)] * array.ndim
        widths[axis] = (0, length - array.shape[axis])
        return np.pad(array, widths, mode)

    return Rows(pad(rows.data, "edge"), pad(rows.condition, "edge"), pad(rows.weights, "constant"))
