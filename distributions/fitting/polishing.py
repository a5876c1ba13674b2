"""The last steps of a small model that was trained on minibatches: L-BFGS on all the rows.

Clipping and Adam both damp the rare rows whose gradients are large, so on heavy tails minibatches
settle beside the maximum.
"""

import math
from collections.abc import Iterator

import numpy as np

from distributions.fitting.full_batch import surface_of
from distributions.fitting.job import Job
from distributions.fitting.plan import Plan, Values
from distributions.fitting.surface import Surface
from distributions.stats.rows import Rows
from distributions.training import lbfgs
from distributions.training.devices import Devices

_MOST_STEPS = 100
_TOLERANCE = 0.01  # In standard errors.


class _InPasses:
    """The mean loss of all the rows, which are read again for each evaluation."""

    def __init__(self, job: Job, plan: Plan, sample: Rows) -> None:
        self._job, self._plan, self.devices = job, plan, job.devices
        self.coordinates, self.sample = surface_of(job, plan, sample, Devices())
        self.dtype, self.step_lengths = self.sample.dtype, self.sample.step_lengths

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        own = sum(np.append(*x(point, penalised=counted)) for x, counted in self._parts())
        total = np.asarray(self.devices.total(own))
        return float(total[0]) if np.isfinite(total[0]) else math.inf, total[1:]

    def _parts(self) -> Iterator[tuple[Surface, bool]]:
        """Each chunk's loss, and whether it is the one that adds the priors."""
        for first, chunk in self._job.source.rows.chunks():
            rows = self.coordinates.encode(self._plan.cleaning(chunk, 0), 1 / self._job.weight)
            surface = Surface(self.coordinates.objective, self.sample.like, rows, Devices(), 0)
            yield surface, not (first or self.devices.rank)


def polished(job: Job, plan: Plan, sample: Rows, values: Values) -> tuple[Values, bool]:
    """The maximum near these values, and whether it was reached."""
    loss = _InPasses(job, plan, sample)
    start = loss.sample.flatten(loss.coordinates.raw(values))
    rows = float(job.devices.total(job.source.rows.size))
    end = lbfgs.minimise(loss, start, _MOST_STEPS, tolerance=_TOLERANCE / math.sqrt(rows))
    raw = loss.sample.unflatten(end.params.astype(loss.dtype))
    return loss.coordinates.values(raw), end.converged
