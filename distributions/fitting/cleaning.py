"""What is done to rows on the host before a model sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bijectors.constraints.base import Interval, is_real
from distributions.composite.stages import has_trend
from distributions.fitting.conditions import choose_offset
from distributions.fitting.job import Job
from distributions.stats.cells import cell_ends
from distributions.stats.outliers import limits_for_levels, outlier_limits, rows_beyond
from distributions.stats.rows import Rows

_BOLDER = 10  # Leaving a row out for its condition biases no conditional density.


@dataclass(frozen=True)
class Cleaning:
    """Each field is None if it has nothing to do.

    Attributes:
        offset: What is subtracted from the condition, so that float32 can hold it.
        limits: The least and the greatest values of a row that counts. A flexible model would
            bend its whole density to reach one glitch.
        cells: Those of whole or rounded values, over which they get uniform noise. Without it a
            flexible density grows a spike on each level.
        walls: The bounds of the support, which cut the cells.
        condition_limits: As `limits`, for a model with a trend, which would turn a glitch in the
            condition into a wild residual.
    """

    offset: np.ndarray | None = None
    limits: np.ndarray | None = None
    cells: np.ndarray | None = None
    walls: np.ndarray | None = None
    condition_limits: np.ndarray | None = None

    @classmethod
    def of(cls, job: Job, sample: Rows) -> "Cleaning":
        """What a sample of the training rows calls for."""
        offset = limits = condition_limits = None
        if sample.condition is not None:
            dtype = min(job.dtype, job.model_dtype)
            names = job.source.labels[1].columns
            data = sample.data if job.learns_a_density else None
            offset = choose_offset(job.model, job.offset, sample.condition, data, dtype, names)
        if not job.learns_a_density:
            return cls(offset)
        sample, support = sample.take(np.asarray(sample.weights) > 0), job.model.support
        if sample.data.ndim <= 2:
            count = max(float(job.devices.total(job.source.rows.size)), sample.size)
            limits = outlier_limits(sample.data, count)
            if (condition := sample.condition) is not None:
                limits = limits_for_levels(limits, sample.data, condition)
                if has_trend(job.model):
                    condition_limits = outlier_limits(
                        condition, count * condition[0].size / _BOLDER
                    )
        if not isinstance(support, Interval):  # Noise would take a row off such a set.
            return cls(offset, limits, condition_limits=condition_limits)
        narrow = any(job.devices.gather(job.source.rows.data.dtype == np.float32))
        cells = job.task.cells(sample, float(np.finfo(np.float32 if narrow else float).eps))
        walls = np.stack(np.broadcast_arrays(np.float64(support.low), np.float64(support.high)))
        cuts = cells is not None and not is_real(support)
        return cls(offset, limits, cells, walls if cuts else None, condition_limits)

    def sample(self, job: Job, rows: Rows, seed: int) -> Rows:
        """The cleaned rows of a sample that count."""
        rows = self(rows, seed)
        counts = np.asarray(rows.weights) > 0
        return rows if job.task.by_step or not counts.any() else rows.take(counts)

    def outliers_in(self, rows: Rows) -> np.ndarray:
        """The numbers of the rows that are left out."""
        chunks = rows.chunks() if self.limits is not None else ()
        found = [first + np.flatnonzero(self._outliers(chunk)) for first, chunk in chunks]
        numbers = np.concatenate([np.zeros(0, int), *found])
        return numbers if rows.weights is None else numbers[rows.weights[numbers] > 0]

    def _outliers(self, rows: Rows) -> np.ndarray:
        """Whether each row has a value beyond the limits."""
        if self.limits is None:
            return np.zeros(rows.size, bool)
        wild = rows_beyond(self.limits, rows.data)
        if self.condition_limits is not None:
            wild |= rows_beyond(self.condition_limits, np.asarray(rows.condition))
        return wild

    def __call__(self, rows: Rows, seed: Any) -> Rows:
        """The rows, with weights, of which those of outliers are 0."""
        weights = np.ones(rows.size) if rows.weights is None else rows.weights.astype(np.float64)
        if (outliers := self._outliers(rows)).any():
            weights = np.where(outliers, 0.0, weights)
        if weights.ndim == 1 and weights.any() and not weights.all():
            # An overflow in a row without weight would still make the gradient NaN.
            rows = rows.take(np.where(weights > 0, np.arange(rows.size), weights.argmax()))
        data, condition = rows.data, rows.condition
        if self.limits is not None and not weights.any():
            data = np.clip(data, *self.limits)
        if self.offset is not None:
            condition = np.subtract(condition, self.offset.squeeze(), dtype=np.float64)  # type: ignore[arg-type]
        if self.cells is not None:
            low, high = cell_ends(data, self.cells)
            if self.walls is not None:
                low, high = np.maximum(low, self.walls[0]), np.minimum(high, self.walls[1])
            data = low + (high - low) * np.random.default_rng(seed).uniform(
                1e-9, 1 - 1e-9, data.shape
            )
        return rows._replace(data=data, condition=condition, weights=weights)
