"""Checkpoints of versions 1 and 2, converted to plans.

They hold the optimiser's state as a bare list of arrays, and nothing of how the fit was set up. So
that is done again as those releases did it, from all the rows and with their seeds.
"""

import math
import re
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors.constraints.base import is_real
from bijectors.core.module import all_modules, holds_network, with_members
from bijectors.parameters import is_silent, values_of, with_values
from distributions.composite.stages import without_stages
from distributions.fitting import conditions, full_batch
from distributions.fitting.cleaning import Cleaning
from distributions.fitting.frame import Frame
from distributions.fitting.job import Job
from distributions.fitting.objective import Coordinates
from distributions.fitting.placement import placements
from distributions.fitting.plan import Plan, Values, in_float64, make_plans, summary_of
from distributions.fitting.resuming import with_steps_of
from distributions.saving.legacy.flows import Widening, is_new
from distributions.schedule import Adam, Schedule
from distributions.stats.rows import VALUES_AT_ONCE, Rows
from distributions.stats.shuffling import permuted
from distributions.stats.summary import DataSummary
from distributions.trainable import priors_of
from distributions.training.checkpoint import Checkpoint, digest, section


def converted(
    store: Checkpoint, job: Job, key: Array, asked: Schedule | None, options: list[Any]
) -> Plan:
    """The plan of the file's fit, whose state the checkpoint then gives by path."""
    version, position = store.version, section(store.tensors, "position")
    head, batched = _head(job), "plateaus" in position
    # Version 1 had no linear path, and the present one starts as the identity.
    paths = [path for path in job.paths if version > 1 or ".linear_path." not in path]
    # A Conditional was additive, and goes on so.
    paths = [path for path in paths if not re.search(r"(^|\.)interactions\..*weights$", path)]
    for by_default in (False, True):
        widening = Widening(job.model, by_default=by_default)
        old_paths = [old for path in paths if (old := widening.old_path(path))]
        setup = [tuple(old_paths), job.dtype, batched]
        if not (change := _changed(store, job, key, head, setup, options)):
            break
    else:
        raise store.refusal(f"was written with {change}")

    words = [
        jax.random.bits(k, (2,), np.uint32).tolist() for k in (jax.random.fold_in(key, 0), key)
    ]
    seeds = (*words[0], *words[1])
    sample = _sample(job, head, version)
    summary, model = summary_of(job, sample), in_float64(job.model)
    cut, frame = _frame(job, model, summary, version)
    schedule = _schedule(job, head, version, asked, options) if batched else None
    held = job.task.held(job.model)
    free = tuple(path for path in paths if path not in held and widening.old_path(path))
    if job.flexible:
        start = _untrained(job, model, sample, head, version)
        priors = priors_of(with_values(model, start))
        normal = {path: (np.zeros(()), x.precision) for path, x in priors.items() if path in free}
        plan = Plan(start, free, cut, frame, Cleaning(), schedule, seeds, normal)
    else:
        older = replace(job, paths={path: job.paths[path] for path in paths})
        plans = make_plans(older, sample, schedule, seeds)[0]
        plan = full_batch.best_plan(job, [replace(x, cut=cut, frame=frame) for x in plans], sample)

    stored = section(store.tensors, "state")
    leaves = [stored[str(i)] for i in range(len(stored))]
    if not batched:
        if "finished" in position:  # The loss is known only by its name, so the end is found again.
            position["finished"] = np.array(False)
        store.convert(lambda like: jax.tree.unflatten(jax.tree.structure(like), leaves), position)
        return plan

    whole = replace(plan, free=tuple(path for path in paths if widening.old_path(path)))
    coordinates = Coordinates(job, whole, job.dtype)
    like = coordinates.raw(whole.start)

    def is_parameters(node: Any) -> bool:
        return isinstance(node, dict) and node.keys() == {*free}

    def widened(old: Any, new: Any = like) -> Any:
        pairs = ((path, old[widening.old_path(path)]) for path in new)
        return {path: widening.widened(path, x, like[path].shape) for path, x in pairs}

    def state(new: Any) -> Any:
        then = dict.fromkeys(old_paths, 0)
        outline = jax.tree.map(
            lambda x: then if is_parameters(x) else x, new, is_leaf=is_parameters
        )
        old = jax.tree.unflatten(jax.tree.structure(outline), leaves)
        return jax.tree.map(
            lambda x, y: widened(y, x) if is_parameters(x) else y, new, old, is_leaf=is_parameters
        )

    try:
        best = widened(dict(zip(sorted(old_paths), leaves[-len(old_paths) :], strict=True)))
    except ValueError:
        raise store.refusal("was written with another model") from None
    if head.size < job.source.rows.size:  # Other rows are held out now, with another loss.
        position |= {"lowest": np.array(math.inf), "to_beat": np.array(math.inf)}
    store.convert(state, position)
    values = coordinates.values(best)
    return replace(plan, start=plan.start | {path: values[path] for path in values if path in held})


def _head(job: Job) -> Rows:
    """All the rows or, of a stream, the first batches that held about 16,384."""
    rows, ends = job.source.rows, np.cumsum(job.source.batch_sizes)
    enough = ends[ends >= min(2**14, max(rows.rows_in(VALUES_AT_ONCE), 64))]
    return rows.take(slice(enough[0])) if len(enough) else rows


def _changed(
    store: Checkpoint, job: Job, key: Array, head: Rows, setup: list[Any], options: list[Any]
) -> str | None:
    """What differs between this fit and the file's, if anything."""
    function = getattr(job.task, "function", None)
    named = () if function is None else (getattr(function, "__qualname__", type(function)),)
    fields = 3 if head.bounds is None else 4
    own = digest(x for _, chunk in head.chunks() for x in chunk[:fields])
    digests = {
        "another key": digest([np.asarray(jax.random.bits(key, (2,), np.uint32))]),
        "other data": digest(job.devices.gather(own)),
        "another model or other options": digest([*setup, (*options, *named)]),
    }
    for change, value in digests.items():
        name = change.removeprefix("another model or ")
        if not np.array_equal(store.tensors.get(f"identity.{name}", ()), value):
            return change
    return None


def _sample(job: Job, rows: Rows, version: int) -> Rows:
    count = max(rows.rows_in(VALUES_AT_ONCE), 64)
    if version > 1 and rows.data.ndim == 2:
        count = max(count, min(16 * rows.data.shape[1], rows.rows_in(32 * VALUES_AT_ONCE)))
    count = min(rows.size, 2**16, count)
    part = rows.take(np.sort(permuted(np.arange(count), rows.size, 0)))
    weights = np.ones(count) if part.weights is None else part.weights
    return job.devices.concatenated(part._replace(weights=weights * rows.size / count))


def _frame(job: Job, model: Any, summary: DataSummary, version: int) -> tuple[int | None, Frame]:
    """The outermost shift and scale, unless a network followed it or it had bounds."""
    none = None, Frame(np.zeros(()), np.ones(()))
    placement = next(placements(model), None)
    if placement is None or any(len(x.bounds) > len(x.slopes) for x in placement.pairs):
        return none
    if outer := {at: step for at, step in placement.outer(model).items() if not is_new(step)}:
        conditional = any(step.condition_shape is not None for step in outer.values())
        if version == 1 or holds_network(outer) or (conditional and model.batch_shape):
            return none
        summary = replace(summary, data=placement.pulled_back(model, summary))
    if not np.isfinite(summary.data).all():
        return none
    summary = replace(summary, rule="mean" if job.flexible else "median", flexible=False)
    like = placement.frame_of(model, summary, summary.rule).loc
    center, scale = np.zeros_like(like), np.ones_like(like)
    if all(x.location for x in placement.pairs) and is_real(without_stages(model, outer).support):
        center = summary.location(center)
    if all(pair.scale for pair in placement.pairs):
        scale = summary.spread(center, center.shape)
    return placement.cut, Frame(center, scale)


def _untrained(job: Job, model: Any, sample: Rows, head: Rows, version: int) -> Values:
    """A flexible model's arrays, with those that are set from the data and never trained."""
    summary = replace(summary_of(job, sample), flexible=False)
    readers = conditions.reading_units(job.model, job.task, sample)
    if version == 1:
        modules: dict[str, Any] = dict(all_modules(model))
        for at in readers:
            if is_silent(modules[at.removesuffix("condition_units.")]):
                columns = replace(summary, data=np.asarray(summary.condition))
                center = columns.location(np.zeros(modules[at].center.shape[-1:]))
                new = {"center": center, "scale": columns.spread(center, center.shape)}
                model = with_members(model, {at: with_values(modules[at], new)})
        return values_of(model)
    model = conditions.with_units(model, readers, summary)
    if job.task.by_step:
        count = min(max(head.rows_in(VALUES_AT_ONCE), 64), 2**16)
        last = summary_of(job, _sample(job, head.take(slice(-count, None)), version))
        summary = replace(last, flexible=False)
    with np.errstate(all="ignore"):
        old, new = values_of(model), values_of(model._start(summary))
    fixed = (path for path in old if path not in job.paths and path not in job.frozen)
    return old | {path: new[path] for path in fixed}


def _schedule(
    job: Job, head: Rows, version: int, asked: Schedule | None, options: list[Any]
) -> Schedule:
    default_optimizer, batch_size, fraction = options
    shape = (int(job.devices.total(head.size)), *head.data.shape[1:])
    steps_per_round = int(np.clip(shape[0] // 2560 * 10, 20, 100))
    schedule = Schedule(Adam(3e-3), 50_000, steps_per_round, 5, 1e-3, cuts=1, average=0.98)
    if job.task.by_step:
        size = max(2048 // (shape[1] if len(shape) > 2 and shape[1] <= 1024 else 128), 8)
        schedule = Schedule(Adam(1e-2, 0, 1), 20_000, 50, 4, 5e-4, 1, True, 0.98, size)
    elif job.task.schedule(shape) and not job.task.by_likelihood:  # Flow matching.
        schedule = Schedule(Adam(3e-3), 100_000, 100, 20, 1e-4, cuts=2, average=0.998)
    elif not job.flexible:
        schedule = Schedule(Adam(0.03), 20_000, 100, 4, 1e-4, 3, True, 0.99, 1024, 0.0)
    elif version > 1 and (head.condition is not None or shape[0] >= 20_000):
        patience = max(12, math.ceil(750 / steps_per_round))
        schedule = replace(schedule, slow_after=1000, slow_patience=patience, average=0.995)
    if not default_optimizer:
        schedule = schedule.for_own_optimizer()
    own = int(job.devices.total(job.source.batch_size))
    return replace(
        with_steps_of(asked, schedule),
        batch_size=batch_size or own or schedule.batch_size,
        validation_fraction=schedule.validation_fraction if fraction is None else fraction,
    )
