"""Following a plan to a fitted model and its warnings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import optax

from distributions.fitting import diagnosis, full_batch, reach, refusals
from distributions.fitting.information import Information
from distributions.fitting.job import Job
from distributions.fitting.minibatch import scorer, train_in_batches
from distributions.fitting.misfit import compiling_the_check, gross_misfit
from distributions.fitting.objective import Coordinates
from distributions.fitting.plan import Plan, summary_of
from distributions.fitting.polishing import polished
from distributions.fitting.verdict import unfinished
from distributions.stats.rows import VALUES_AT_ONCE, Rows
from distributions.task import Split
from distributions.trainable import Trainable
from distributions.training import lbfgs
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import Devices
from distributions.training.loop import Trained

_ROWS_TO_COMPARE = 2**10


class Outcome(NamedTuple):
    """The fitted model, or None if it is not valid; its history; and what goes with it."""

    model: Trainable | None
    trained: Trained
    warnings: list[str]
    information: Information | None
    outliers: np.ndarray


def start_loss(job: Job, plan: Plan, sample: Rows) -> float:
    """The mean loss of a plan's start on some of the cleaned sample, in standard units."""
    count = min(_ROWS_TO_COMPARE, sample.rows_in(VALUES_AT_ONCE), sample.size)
    rows = sample.take(np.linspace(0, sample.size - 1, count).astype(int))
    coordinates = Coordinates(job, plan, job.dtype)
    encoded = coordinates.encode(rows, 1 / (rows.total_weight() or 1))
    loss = scorer(encoded, coordinates.objective)(coordinates.raw(plan.start))
    return loss if np.isfinite(loss) else np.inf


def choose_plan(job: Job, plans: list[Plan], sample: Rows) -> Plan:
    """The plan with the best start, or an error for data that it cannot be followed on."""
    with job.devices.failing_together():
        reach.refuse_far_values(job, plans[0], sample)
    if not job.flexible:
        return full_batch.best_plan(job, plans, sample)
    return min(plans, key=lambda plan: start_loss(job, plan, sample)) if plans[1:] else plans[0]


def run(
    job: Job,
    plan: Plan,
    split: Split,
    sample: Rows,
    *,
    optimizer: optax.GradientTransformation | None,
    steps: int | None,
    progress: bool,
    checkpoint: Checkpoint | None,
) -> Outcome:
    """Train, and judge the result. Every process gets the same warnings."""
    devices, noise_seed = job.devices, plan.seeds[2]
    smoothing = None
    bare = replace(plan, cleaning=replace(plan.cleaning, offset=None))  # It takes cleaned rows.
    if plan.schedule is None:
        steps, rows = steps or lbfgs.DEFAULT_STEPS, plan.cleaning(split.rows, noise_seed)
        plan, trained, values, smoothing, warnings = full_batch.minimise(
            job, plan, rows, devices, steps, progress=progress, checkpoint=checkpoint
        )
    else:
        steps, warnings = plan.schedule.steps, []
        if small := not (job.flexible or job.task.by_step):
            # The sample's own optimum gives the priors, and shows whether there is one.
            optimum = full_batch.minimise(job, plan, sample, Devices())
            plan, smoothing, warnings = optimum.plan, optimum.smoothing, optimum.warnings
            if not warnings and (smoothing or (optimizer is None and not split.validation)):
                plan = replace(plan, start=plan.start | optimum.values)
        coordinates = Coordinates(job, plan, job.dtype)
        if job.support_parameters:
            reach.refuse_start(job, plan, coordinates)
        with compiling_the_check(job.learns_a_density and bare.model(job, {}), sample):
            trained = train_in_batches(
                job, plan, split, coordinates, optimizer, progress, checkpoint
            )
        values = coordinates.values(trained.params)
        to_the_maximum = small and job.task.by_likelihood and not (optimizer or split.validation)
        if to_the_maximum and trained.converged and not (warnings or job.support_parameters):
            values, converged = polished(job, plan, sample, values)
            trained = trained._replace(converged=converged)

    outliers = plan.cleaning.outliers_in(job.source.rows)
    if lost := diagnosis.invalid(job, plan, values):
        return Outcome(None, trained, [" Also, ".join(warnings + lost)], None, outliers)
    model = plan.model(job, values)
    moving = job.support_parameters
    if job.flexible and job.task.by_density:
        warnings += diagnosis.degenerate(summary_of(job, sample), job.source.labels[0])
    if not warnings or trained.interrupted:
        warnings += unfinished(trained, steps, refusals.support_advice(moving) if moving else None)
    with devices.failing_together():
        own = diagnosis.unread(job) + diagnosis.left_out(job, plan, outliers)
        held_out = split.validation and plan.cleaning(split.validation, noise_seed)
        checked = bare.model(job, values)
        if held_out and not trained.interrupted:
            own += job.task.check(checked, held_out)
        if job.learns_a_density and not warnings:
            own += gross_misfit(job, checked, sample, held_out, noise_seed)
        own += checkpoint.warnings if checkpoint else []
    warnings += dict.fromkeys(text for texts in devices.of_each(own) for text in texts)
    information = None
    if job.task.by_likelihood and job.in_memory and not job.flexible:
        information = Information(job, plan, values, smoothing, full_batch.dtype_of(job))
    return Outcome(model, trained, warnings, information, outliers)
