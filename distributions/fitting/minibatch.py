"""Following a plan in minibatches: the batches, and the scores of the held-out rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from distributions.fitting.job import Job
from distributions.fitting.objective import (
    Coordinates,
    Objective,
    Raw,
    in_batches,
    padded,
    weighted_loss,
)
from distributions.fitting.plan import Plan
from distributions.numerics.compiling import quick_jit
from distributions.schedule import Schedule
from distributions.stats.rows import VALUES_AT_ONCE, Rows
from distributions.stats.shuffling import batch_indices
from distributions.task import Split
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import Devices, to_host
from distributions.training.loop import Trained, train
from distributions.training.optimizers import check_optimizer

_ROWS_SCORED_AT_ONCE = 2**10
_LONGEST_USUAL_ROUND = 100


def train_in_batches(
    job: Job,
    plan: Plan,
    split: Split,
    coordinates: Coordinates,
    optimizer: optax.GradientTransformation | None,
    progress: bool,
    checkpoint: Checkpoint | None,
) -> Trained:
    """Train from the plan's start, with the user's optimiser if there is one."""
    assert plan.schedule is not None
    devices, schedule, rows, start = (
        job.devices,
        plan.schedule,
        split.rows,
        coordinates.raw(plan.start),
    )
    order_seed, noise_seed = plan.seeds[1:3]
    if optimizer is not None:
        check_optimizer("fit", optimizer, start)
        schedule = replace(schedule, optimizer=optimizer)
    validation = split.validation and plan.cleaning(split.validation, noise_seed)
    weight = rows.total_weight() - (split.validation.total_weight() if split.skipped else 0)  # type: ignore[union-attr]
    all_rows, all_weight = devices.total([split.size, weight])
    scored = devices.total(validation.total_weight() if validation else 0.0)
    if all_weight <= 0 or (validation and scored <= 0):
        raise ValueError("fit: too few rows have weight to split them. Pass validation_fraction=0.")
    length = math.ceil(min(schedule.batch_size, all_rows) / devices.processes)
    # A little data is padded to a usual batch, so that another amount shares the program.
    usual = schedule.batch_size <= 1024 and not job.task.by_step
    width = devices.rounded(math.ceil(schedule.batch_size / devices.processes) if usual else length)

    # The batches of a round are all in memory at once.
    most_steps = max(rows.rows_in(3 * VALUES_AT_ONCE) // schedule.batch_size, 10)
    schedule = replace(
        schedule,
        steps_per_round=min(schedule.steps_per_round, most_steps),
        capacity=min(_LONGEST_USUAL_ROUND, most_steps),
    )

    def draw(step: int, count: int) -> Rows:
        positions = batch_indices(order_seed, split.size, length, step, count).ravel()
        return plan.cleaning(split.training(positions), [noise_seed, step, devices.rank])

    def batches(step: int, count: int) -> Rows:
        encoded = coordinates.encode(draw(step, count), split.size / (length * all_weight))
        stack = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), encoded)
        return padded(stack, width, axis=1)

    def offset(rows: Rows) -> float:
        total, weight = devices.total([coordinates.total_log_det(rows), rows.total_weight()])
        return float(total / weight) if weight else 0.0

    validating: dict[str, Any] = {}
    if validation:
        encoded = coordinates.encode(validation, 1 / float(scored))
        validating = _validating(encoded, coordinates.objective, devices, width, schedule)
        validating["validation_offset"] = offset(validation)
        validating["margin"] = schedule.least_gain / float(devices.total(validation.size))
    return train(
        np.array(plan.seeds[2:], np.uint32),
        _ByDevice(devices.mesh) if devices.mesh and job.task.by_step else weighted_loss,
        start,
        coordinates.objective,
        schedule,
        batches=batches,
        ahead=True,
        progress=progress,
        devices=devices,
        checkpoint=checkpoint,
        offset=offset(draw(0, math.ceil(_ROWS_SCORED_AT_ONCE / length))),
        **validating,
    )


@dataclass(frozen=True)
class _ByDevice:
    """`weighted_loss`, from a copy of the parameters for each device's rows.

    Otherwise the devices would add up their gradients at every step of a loop over time.
    """

    mesh: Mesh

    def __call__(self, raw: Raw, objective: Objective, rows: Rows, key: Array) -> Any:
        count, spread = self.mesh.size, NamedSharding(self.mesh, PartitionSpec("rows"))
        copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *x.shape)), raw)
        shares = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), rows)
        copies, shares = jax.lax.with_sharding_constraint((copies, shares), spread)
        each = jax.vmap(weighted_loss, (0, None, 0, 0))
        penalised, losses = each(copies, objective, shares, jax.random.split(key, count))
        return losses.sum() + (penalised - losses).mean(), losses.sum()


def _validating(
    rows: Rows, objective: Objective, devices: Devices, width: int, schedule: Schedule
) -> dict[str, Any]:
    """The argument of `train` that scores these encoded rows."""
    count = math.ceil(max(devices.gather(rows.size)) / width)
    # Series are validated at other lengths than they are trained at.
    if np.asarray(rows.weights).ndim == 1 and count <= min(
        schedule.steps_per_round / 5, schedule.capacity
    ):
        return {"held_out": in_batches(rows, count, width)}
    score = scorer(rows, objective)
    return {"validate": lambda raw: float(devices.total(score(raw)))}


def scorer(rows: Rows, objective: Objective) -> Any:
    """The weighted loss of this process's encoded rows, as a function of raw parameters."""
    length = min(_ROWS_SCORED_AT_ONCE, rows.rows_in(VALUES_AT_ONCE // 16))
    length = min(length, 2 ** math.ceil(math.log2(rows.size)))
    stack = in_batches(rows, count := math.ceil(rows.size / length), length)
    objective, *chunks = jax.device_put([objective, *map(stack.take, range(count))])

    def score(raw: Raw) -> float:
        raw = jax.device_put(to_host(raw))
        losses = [_score(raw, objective, chunk, i) for i, chunk in enumerate(chunks)]
        return float(np.sum(jax.device_get(losses), dtype=np.float64))

    return score


@quick_jit
def _score(raw: Raw, objective: Objective, rows: Rows, number: int) -> Array:
    # A loss that draws noise gets the same at every validation.
    return weighted_loss(raw, objective, rows, jax.random.key(number))[1]
