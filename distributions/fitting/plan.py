"""The plan of a fit: all that is decided from the training rows before the first step."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from bijectors.core.conditions import with_offset
from bijectors.parameters import is_silent, readout_paths, values_of, with_values
from distributions.fitting import conditions
from distributions.fitting.cleaning import Cleaning
from distributions.fitting.frame import Frame
from distributions.fitting.job import Job
from distributions.fitting.placement import Placement, data_placement
from distributions.fitting.tail_prior import tail_precisions
from distributions.schedule import Schedule
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary, Rule
from distributions.trainable import Trainable, priors_of

Values = dict[str, np.ndarray]


@dataclass(frozen=True)
class Plan:
    """Data only, so that a checkpoint can hold it and a later release can follow it.

    Attributes:
        start: Every array of the model by its path, in float64 and in the data's units.
        free: The paths to train.
        cut: The number of the model's stages up to its `Placement`, or None if it has none.
        frame: The standard units of what that stage puts out.
        cleaning: What is done to the rows first.
        priors: For some raw parameters, the means and the precisions of normal priors. An
            infinite precision holds a number at its mean.
        schedule: How to train in minibatches, or None for L-BFGS.
        seeds: One for the split, one for the order of the rows, and two for all noise.
    """

    start: Values
    free: tuple[str, ...]
    cut: int | None
    frame: Frame
    cleaning: Cleaning
    schedule: Schedule | None
    seeds: tuple[int, ...]
    priors: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def model(self, job: Job, values: Values) -> Trainable:
        """The job's model with this plan's arrays, and these in the place of some."""
        model, offset = with_values(job.model, self.start | values), self.cleaning.offset
        return model if offset is None else with_offset(model, tuple(offset.tolist()))


def make_plans(
    job: Job, sample: Rows, schedule: Schedule | None, seeds: tuple[int, ...]
) -> tuple[list[Plan], Rows]:
    """Plans that differ in their starts alone, and the cleaned sample to choose among them on.

    The one rule for a second fit: the model is started afresh from the data, with all that its
    networks have learned set to 0, and competes with the model as it was given.
    """
    model, held = in_float64(job.model), {*job.task.held(job.model)}
    cleaning = Cleaning.of(job, sample)
    sample = cleaning.sample(job, sample, seeds[2])
    summary = summary_of(job, sample)
    placement, redundant = data_placement(model, job.frozen, merged=job.flexible)
    summary = replace(summary, frozen=summary.frozen | redundant)
    free = tuple(path for path in job.paths if path not in held | redundant)
    starts = list(_starts(job, model, summary, sample, free, cleaning))
    untrained = {path: x for path, x in starts[0].items() if path not in job.paths}
    cut, frame = _frame(with_values(model, untrained), placement, summary, robust=not job.flexible)

    tails = {}
    if schedule and schedule.soap:  # Like SOAP's prior, it is weighed against the number of rows.
        mean_weight = job.weight / job.devices.total(job.source.rows.size)
        tails = {path: x * mean_weight for path, x in tail_precisions(model).items()}

    plans: list[Plan] = []
    for start in starts:
        # What is not trained is rounded now, so that the fit is of the model that is returned.
        fixed = values_of(with_values(job.model, start))
        start = {path: x if path in job.paths else fixed[path] for path, x in start.items()}
        priors = tails | {p: x.precision for p, x in priors_of(with_values(model, start)).items()}
        normal = {path: (np.zeros(()), x) for path, x in priors.items() if path in free}
        if not any(jax.tree.all(jax.tree.map(np.array_equal, start, x.start)) for x in plans):
            plans.append(Plan(start, free, cut, frame, cleaning, schedule, seeds, normal))
    return plans, sample


def in_float64(model: Any) -> Any:
    """The model with NumPy arrays, which keep a start's digits in the data's units."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), model)


def summary_of(job: Job, sample: Rows) -> DataSummary:
    """What a model's `_start` is told."""
    weights = np.asarray(sample.weights)
    weights = weights if weights.any() else np.ones_like(weights)
    return DataSummary(
        sample.data,
        weights,
        sample.condition,
        flexible=job.flexible,
        frozen=job.frozen,
        features=job.source.labels[1].columns,
        condition_weights=weights,
        dtype=job.model_dtype,
        partial=sample.size < job.source.rows.size or job.devices.processes > 1,
    )


def _frame(
    model: Trainable, placement: Placement | None, summary: DataSummary, *, robust: bool
) -> tuple[int | None, Frame]:
    """A network starts best from the moments. L-BFGS needs the bulk's digits, and so the median."""
    if placement is not None:
        inner = replace(summary, data=placement.pulled_back(model, summary))
        if (~np.isfinite(inner.data)).sum() <= np.isnan(summary.data).sum():  # But for gaps.
            return placement.cut, placement.frame_of(model, inner, "median" if robust else "mean")
    return None, Frame(np.zeros(()), np.ones(()))


def _starts(
    job: Job,
    given: Trainable,
    summary: DataSummary,
    sample: Rows,
    free: tuple[str, ...],
    cleaning: Cleaning,
) -> Iterator[Values]:
    readouts, readers = readout_paths(given), conditions.reading_units(job.model, job.task, sample)
    silent = with_values(given, {path: 0.0 for path in readouts if path not in job.frozen})
    moved = not np.array_equal(np.array(cleaning.offset), np.array(job.offset))
    if moved and not is_silent(silent):
        raise ValueError(
            "fit: the frozen networks learned from conditions too far from these for float32. "
            "Subtract one number from both, or enable float64 (jax_enable_x64)."
        )

    def started(model: Trainable, rule: Rule) -> Values:
        old = values_of(model := conditions.with_units(model, readers, summary))
        with np.errstate(all="ignore"):
            new = values_of(model._start(replace(summary, rule=rule)))
        usable = (p for p in old if p not in summary.frozen and np.isfinite(new[p]).all())
        return old | {path: new[path] for path in usable}

    def trained_from(model: Trainable) -> Values:
        values = values_of(model)
        return started(model, "mean") | {path: values[path] for path in free}

    if not job.flexible:
        yield from (started(silent, rule) for rule in ("median", "mean", "keep"))
        yield trained_from(silent)
        return
    yield started(silent, "mean")
    learned = not (readouts and is_silent(given))
    if learned and not moved and conditions.units_suit(given, readers, summary):
        yield trained_from(given)
