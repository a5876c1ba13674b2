"""`fit`: from checking the data to the fitted model in the data's units."""

import importlib
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from distributions.fitting import refusals, resuming
from distributions.fitting.job import Job, read_job
from distributions.fitting.objective import Coordinates
from distributions.fitting.plan import make_plans
from distributions.fitting.result import FitResult
from distributions.fitting.run import choose_plan, run
from distributions.fitting.verdict import announce
from distributions.numerics.threads import one_blas_thread
from distributions.schedule import Schedule, for_few_parameters, for_networks
from distributions.task import Split
from distributions.training.checkpoint import VERSION, Checkpoint
from distributions.training.devices import Devices, outside_any_mesh
from distributions.training.loop import seed_of
from distributions.training.optimizers import as_optimizer

D = TypeVar("D")


@one_blas_thread()
def fit(
    key: Array,
    model: D,
    data: Any,
    *,
    condition: Any = None,
    weights: Any = None,
    freeze: str | Iterable[str] = (),
    loss: Callable[[D, Array, Any, Array], Array] | None = None,
    optimizer: optax.GradientTransformation | optax.MultiSteps | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    validation_fraction: float | None = None,
    progress: bool = True,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> FitResult[D]:
    """Maximise `Σ wᵢ log p(xᵢ | cᵢ)` over a model's parameters, starting from the data.

    A small parametric model is optimised to convergence by L-BFGS. A neural one is trained on
    minibatches, by Adam or its variant SOAP, and stopped early on held-out rows. Giving
    `optimizer`, `batch_size` or `validation_fraction` chooses minibatches for any model. Ctrl-C
    returns the best model so far.

    Args:
        key: Decides the validation split and the batches. The same key gives the same result.
        model: The distribution to fit or, with `loss`, any pytree. It is not changed.
        data: One observation per row, in any units: an array, a list, a Series, a DataFrame or a
            memory map. Or an iterable of batches, each of which is one of those, or a tuple
            `(data, condition)` or `(data, condition, weights)`. Or `Censored` bounds.
        condition: One row for each row of data, for a conditional model.
        weights: How many times each row counts.
        freeze: Globs over the dotted paths of parameters to leave as they are.
        loss: `loss(model, data, condition, key)` to minimise in place of `-log p`. It gets a batch
            of rows in the data's units, and returns one value for each.
        optimizer: An optax optimiser, used as it is: without clipping, averaging or slowing down.
        steps: The most steps to take.
        batch_size: Rows in each step, over all devices and processes.
        validation_fraction: The share of rows held out, up to 32,768 of them: by default 0.1 for
            a neural model and otherwise 0.
        progress: Whether to show a progress bar.
        mesh: Devices to share the rows of each step between. If they belong to several processes,
            each calls `fit` with its own part of the data.
        checkpoint: A file that keeps the state of the fit. The same call resumes from it.

    Returns:
        The fitted model, its history and its verdict. Each of its `warnings` is also issued, as a
        `ConvergenceWarning`.

    Raises:
        ValueError: If the data is empty, has a constant column, or has a value that is not finite
            or not in the model's support; or if the checkpoint belongs to another fit.

    Examples:
        >>> import jax
        >>> from distributions import Normal
        >>> result = fit(jax.random.key(0), Normal(), [9.0, 11.0, 9.0, 11.0])
        >>> float(result.model.loc), float(result.standard_errors()["loc"])
        (10.000, 0.500)
    """
    with outside_any_mesh():  # The data's placement decides where a fit runs, not the context.
        devices = Devices(mesh)
        with devices.failing_together():
            refusals.check_options(key, loss, steps, batch_size, validation_fraction)
            chosen = None if optimizer is None else as_optimizer("fit", optimizer)
            seeds: Any = tuple(np.random.SeedSequence(seed_of(key)).generate_state(4).tolist())
        options = [optimizer is None, batch_size, validation_fraction]
        devices.require_agreement({"other options": [options, steps, checkpoint is None]})
        store = None if checkpoint is None else Checkpoint(checkpoint, devices)

        if store and store.tensors:
            old = importlib.import_module("distributions.saving.legacy.series_2")
            model = old.as_checkpointed(model, store)
        job = read_job(
            *(model, data, condition, weights),
            freeze=[freeze] if isinstance(freeze, str) else list(freeze),
            loss=loss,
            devices=devices,
            steps=store.record.get("steps_read") or steps if store else steps,
            batch_size=batch_size,
        )
        schedule, plan, identity = _schedule(job, steps, *options), None, {}
        if store or devices.processes > 1:
            devices.require_agreement(identity := resuming.identity_of(job, seeds, options))
        if store:
            identity["other data"] = resuming.data_digest(job)
            if store.version < VERSION:
                legacy = importlib.import_module("distributions.saving.legacy.checkpoints")
                plan = legacy.converted(store, job, key, schedule, options)
            elif store.record:
                plan = resuming.stored_plan(store, identity, schedule)

        split = _split(job, *((plan.schedule, plan.seeds) if plan else (schedule, seeds)))
        if plan:
            sample = plan.cleaning.sample(job, split.sample, plan.seeds[2])
        else:
            plans, sample = make_plans(job, split.sample, schedule, seeds)
            plan = choose_plan(job, plans, sample)
        if job.task.by_step:
            whole = plan.cleaning(job.source.rows, plan.seeds[2])
            fixed = Coordinates(job, plan, np.dtype(np.float64)).precomputed(whole)
            split = _split(job, plan.schedule, plan.seeds, fixed)
        if store:
            resuming.begin(store, job, plan, sample, identity)
        fitted, trained, warnings, information, outliers = run(
            job,
            plan,
            split,
            sample,
            optimizer=chosen,
            steps=steps,
            progress=progress,
            checkpoint=store,
        )

    return FitResult(
        model if fitted is None else job.result(fitted),
        trained.losses,
        trained.validation_losses,
        announce("fit", warnings),
        trained.validation_steps,
        trained.skipped_steps,
        outliers,
        information,
    )


def _schedule(
    job: Job, steps: int | None, default_optimizer: Any, batch_size: Any, fraction: Any
) -> Schedule | None:
    """The task's schedule with the user's choices in their place, or None for L-BFGS."""
    rows = job.source.rows
    shapes = job.devices.gather(rows.data.shape)
    shape = (int(sum(shape[0] for shape in shapes)), *map(int, shapes[0][1:]))
    schedule = job.task.schedule(shape)
    if (
        not (schedule or job.flexible or batch_size or fraction)
        and default_optimizer
        and job.in_memory
    ):
        return None
    if schedule is None and job.flexible:
        conditions = 0 if rows.condition is None else math.prod(rows.condition.shape[1:])
        schedule = for_networks(shape, conditions=conditions, by_likelihood=job.task.by_likelihood)
    schedule = schedule or for_few_parameters()
    if not default_optimizer:
        schedule = schedule.for_own_optimizer()
    fraction = schedule.validation_fraction if fraction is None else fraction
    return replace(
        schedule,
        steps=int(steps or schedule.steps),
        batch_size=int(
            batch_size or job.devices.total(job.source.batch_size) or schedule.batch_size
        ),
        validation_fraction=float(fraction),
        stop_early=bool(fraction) or steps is None,
    )


def _split(
    job: Job, schedule: Schedule | None, seeds: tuple[int, ...], precomputed: Any = None
) -> Split:
    """This process's split, with a sample of the training rows of all of them."""
    rows, devices = job.source.rows._replace(precomputed=precomputed), job.devices
    shapes = [tuple(shape) for shape in devices.of_each(rows.data.shape)]
    with devices.failing_together():
        fraction = schedule.validation_fraction if schedule else 0.0
        split = job.task.split(rows, fraction, seeds[0], shapes)
    devices.require_agreement({"rows of another shape": split.rows.data.shape[1:]})
    return split._replace(sample=devices.concatenated(split.sample))
