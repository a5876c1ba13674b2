"""Fitting a small model to convergence, and judging the point that it ends on."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bijectors.constraints import simplex
from bijectors.parameters import parameters, with_values
from distributions.fitting import reach
from distributions.fitting.diagnosis import beyond_floats, without_events
from distributions.fitting.information import estimates_of
from distributions.fitting.job import Job
from distributions.fitting.maximum import Runaway, limit_of, runaway
from distributions.fitting.objective import Coordinates, computing_in
from distributions.fitting.plan import Plan, Values
from distributions.fitting.smoothing import Smoother, Smoothing
from distributions.fitting.surface import Surface
from distributions.fitting.tasks import UserLoss
from distributions.stats.rows import Rows
from distributions.task import condition_for_batch
from distributions.trainable import named, priors_of
from distributions.training import lbfgs
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import Devices
from distributions.training.loop import Trained

_MOST_COST_OF_ROUNDING = 0.005  # In nats a row: an error of a tenth of a standard deviation.
_MOST_COST_OF_PRIORS = 5.0  # In nats a row.
_BY_CHANCE = 0.01  # A small group may well have no events, and then borrows from the others.


class Optimum(NamedTuple):
    """Where L-BFGS ended.

    Attributes:
        plan: The one that it followed, with the priors that it chose.
        trained: Its history, in the data's units.
        values: The free parameters there.
        smoothing: If it chose priors, what a report needs of them.
        warnings: Why the point is no maximum.
    """

    plan: Plan
    trained: Trained
    values: Values
    smoothing: Smoothing | None
    warnings: list[str]


def dtype_of(job: Job) -> np.dtype:
    """Float64, so that no valid value rounds onto a bound. A user's loss, or a TPU, may lack it."""
    mesh = job.devices.mesh
    on_tpu = mesh is not None and mesh.devices.flat[0].platform == "tpu"
    return job.dtype if on_tpu or isinstance(job.task, UserLoss) else np.dtype(np.float64)


def surface_of(job: Job, plan: Plan, rows: Rows, devices: Devices) -> tuple[Coordinates, Surface]:
    """The mean loss of cleaned rows, which `devices` share."""
    coordinates = Coordinates(job, plan, dtype_of(job))
    encoded = coordinates.encode(rows, 1 / devices.total(rows.total_weight()))
    like = coordinates.raw(plan.start)
    return coordinates, Surface(coordinates.objective, like, encoded, devices, plan.seeds[2])


def best_plan(job: Job, plans: list[Plan], sample: Rows) -> Plan:
    """The plan whose start has the lowest loss. Raises if none is finite."""
    coordinates, surface = surface_of(job, plans[0], sample, Devices())
    losses = [surface.unpenalised(surface.flatten(coordinates.raw(plan.start))) for plan in plans]
    if min(losses) > float(np.finfo(job.model_dtype).max):
        reach.refuse_start(job, plans[0], coordinates)
        raise ValueError("fit: the loss overflows at the start. Rescale the data.")
    return plans[np.argmin(losses)]


def minimise(
    job: Job,
    plan: Plan,
    rows: Rows,
    devices: Devices,
    steps: int = lbfgs.DEFAULT_STEPS,
    *,
    progress: bool = False,
    checkpoint: Checkpoint | None = None,
) -> Optimum:
    """Follow a plan by L-BFGS on cleaned rows."""
    coordinates, surface = surface_of(job, plan, rows, devices)
    start = surface.flatten(coordinates.raw(plan.start))
    smoothing = None
    if surface(start)[0] == math.inf:
        reach.refuse_start(job, plan, coordinates)
    priors = priors_of(with_values(job.model, plan.start))
    groups = {path: x for path, x in priors.items() if path in plan.free and x.groups is not None}
    with computing_in(surface.dtype):
        if any(np.any(np.asarray(prior.groups) >= 0) for prior in groups.values()):
            smoother = Smoother(surface, groups, start, steps, progress, checkpoint)
            trained, chosen, smoothing = smoother.run(coordinates.scaling)
            plan = replace(plan, priors=chosen)
        else:
            groups = {}
            tolerance = max(np.finfo(job.model_dtype).eps, 1e-11)
            trained = lbfgs.minimise(
                surface,
                start,
                steps,
                tolerance=float(tolerance),
                progress=progress,
                checkpoint=checkpoint,
            )

    def values_at(point: np.ndarray) -> Values:
        return coordinates.values(surface.unflatten(point.astype(surface.dtype)))

    end, warnings = trained.params, []
    cut_short = not trained.converged and len(trained.losses) == steps < lbfgs.DEFAULT_STEPS
    values = values_at(end)
    if not (cut_short or trained.interrupted):
        # However far the other parameters went, their priors hold them.
        specs = {p: spec for p, _, spec in parameters(job.model) if p in {*plan.free} - {*groups}}
        what = "likelihood has no maximum" if job.task.by_likelihood else "loss has no minimum"
        if found := runaway(specs, surface, start, end):
            cause = _in_words(job, plan, found, values, values_at(np.asarray(found.ahead)))
            advice = "The parameters mean little. Freeze that one, or use another model."
            advice = f"Here {words}" if (words := without_events(job)) else advice
            warnings.append(
                f"the {what} for this model and data: the fit keeps improving as {cause}. {advice}"
            )
        elif smoothing and (words := without_events(job, _BY_CHANCE)):
            warnings.append(f"the {what}, and only shrinkage keeps the fit finite: {words}")
        elif path := beyond_floats(job, values):
            warnings.append(f"the {what} within {job.model_dtype}: {path!r} runs out of its range.")
        elif path := _empty_share(job, values):
            warnings.append(
                f"the {what} with all of its components: one of {path!r} goes to 0, and holds no "
                "rows. Use fewer components, or give them starting values."
            )
        elif job.support_parameters:
            warnings += _unbounded_at_an_edge(job, surface, start, end)
        elif job.task.by_likelihood:
            warnings += _too_sharp(job, coordinates, surface, trained, values)
    if warnings or job.support_parameters:
        values = _within_the_floats(job, plan, rows, lambda x: values_at(end + x * (start - end)))
    offset = devices.total([coordinates.total_log_det(rows), rows.total_weight()])
    trained = trained._replace(losses=trained.losses + offset[0] / offset[1])
    return Optimum(plan, trained, values, smoothing, warnings)


def _in_words(job: Job, plan: Plan, found: Runaway, values: Values, ahead: Values) -> str:
    """Such as "'df' goes to infinity", under the name that the model's summary has for it."""
    if found.path in estimates_of(job.model, plan.start | values):
        spec = next(spec for path, _, spec in parameters(job.model) if path == found.path)
        return f"{job.paths[found.path]!r} goes to {limit_of(spec.constraint, found.way > 0)}"
    before, after = (estimates_of(job.model, plan.start | x) for x in (values, ahead))
    changes = {name: after[name].value - x.value for name, x in before.items()}
    if not (moving := [name for name in before if changes[name].any()]):
        return f"{job.paths[found.path]!r} runs off"
    # Only the estimates that the coordinate itself moves are named.
    alone = estimates_of(job.model, plan.start | values | {found.path: ahead[found.path]})
    moving = [name for name in moving if (alone[name].value != before[name].value).any()] or moving
    # An intercept moves with every slope, so a slope is the better name.
    name = max(moving, key=lambda name: bool(before[name].rows))
    change, rows, label = changes[name], before[name].rows, name
    spreads = np.ones(len(rows))  # A slope counts by how far its column goes.
    for i, row in enumerate(rows):
        if isinstance(row, int):
            spreads[i] = np.ptp(np.asarray(job.source.rows.condition)[:, row].astype(float))
    index = np.unravel_index((np.abs(change).T * (spreads if rows else 1)).T.argmax(), change.shape)
    if rows:
        label = f"{name}[{named(rows, job.features)[index[0]]}]"
    return f"{label!r} goes to {limit_of(before[name].constraint, change[index] > 0)}"


def _empty_share(job: Job, values: Values) -> str | None:
    """The user's name for shares of which one stands for less than a tenth of a row."""
    rows = job.devices.total(job.source.rows.size)
    shares = (path for path, _, spec in parameters(job.model) if spec.constraint == simplex)
    empty = (path for path in shares if path in values and values[path].min() * rows < 0.1)
    return next((job.paths[path] for path in empty), None)


def _unbounded_at_an_edge(
    job: Job, surface: Surface, start: np.ndarray, end: np.ndarray
) -> list[str]:
    """On the way back from a row with an infinite density, the loss rises as a logarithm."""
    lowest, near, far = (surface(end + share * (start - end))[0] for share in (0, 1e-6, 2e-6))
    if not (2 * near - far - lowest) / surface.share_of_a_row > 0.1:
        return []
    return [
        "the likelihood has no maximum: it grows without limit as the support's bound nears a row. "
        f"Freeze {job.paths[job.support_parameters[0]]!r} or what else moves that bound."
    ]


def _too_sharp(
    job: Job, coordinates: Coordinates, surface: Surface, trained: Trained, values: Values
) -> list[str]:
    """A density that has collapsed onto its data is ruined by the last digit of its parameters.

    So it may also have been ruined on the way, by a step that changed its priors.
    """
    epsilon, rng = np.finfo(job.model_dtype).eps, np.random.default_rng(0)

    def nudged() -> float:
        moved = {p: x * (1 + epsilon * rng.uniform(-1, 1, x.shape)) for p, x in values.items()}
        return surface(surface.flatten(coordinates.raw(moved)))[0]

    lowest = surface(trained.params)[0]
    ruined = trained.losses.min(initial=lowest) < lowest - _MOST_COST_OF_PRIORS
    if not ruined and max(nudged(), nudged()) <= lowest + _MOST_COST_OF_ROUNDING:
        return []
    return [
        f"the likelihood has no maximum that a model can hold in {job.model_dtype}: the density "
        "has collapsed onto rows that it can pass through exactly. Look for repeated values and "
        "exact relations. If the data is only that precise, subtract its trend or enable float64 "
        "(jax_enable_x64)."
    ]


def _within_the_floats(job: Job, plan: Plan, rows: Rows, back: Callable[[float], Values]) -> Values:
    """Step `back` towards the start until the model, once rounded, scores all its rows finitely.

    A bound that moves ends on the outermost row, and a scale that runs off ends at 0.
    """
    for share in (0.0, *np.geomspace(1e-7, 0.1, 7), *(1 - 0.5 ** np.arange(1, 12))):
        model = with_values(job.model, plan.start | (values := back(share)))
        if beyond_floats(job, values):
            continue
        if all(
            job.devices.gather(
                np.isfinite(
                    model.log_prob(rows.data, condition=condition_for_batch(model, rows))
                ).all()
            )
        ):
            return values
    return back(0.0)
