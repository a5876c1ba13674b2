"""Minibatch training of a model: its settings, the validation split and the batches."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from distributions.fitting import version_1
from distributions.fitting.objective import Encoder, Objective, Raw, in_batches, weighted_loss
from distributions.fitting.problem import Problem
from distributions.fitting.surface import Surface
from distributions.stats.rows import VALUES_AT_ONCE, Rows, concatenate
from distributions.training import defaults, lbfgs
from distributions.training.batches import batch_indices, permuted
from distributions.training.checkpoint import Checkpoint
from distributions.training.compiling import quick_jit
from distributions.training.devices import Devices, to_host
from distributions.training.loop import Batches, Settings, Trained, train
from distributions.training.optimizers import check_optimizer

_MOST_VALIDATION_ROWS = 2**15
_ROWS_SCORED_AT_ONCE = 2**10
_LONGEST_USUAL_ROUND = 100


def choose_settings(
    problem: Problem,
    optimizer: optax.GradientTransformation | None,
    steps: int | None,
    batch_size: int | None,
    fraction: float | None,
) -> Settings:
    """The model's defaults, with the user's choices in their place."""
    devices, source = problem.encoder.devices, problem.source
    shape = (int(devices.total(source.rows.size)), *source.rows.data.shape[1:])
    settings = problem.given._fit_settings(shape)
    if settings is None and not problem.neural:
        settings = defaults.for_few_parameters()
    elif settings is None and problem.version == 1:
        settings = version_1.network_settings(shape)
    elif settings is None:
        settings = defaults.for_networks(shape, conditional=source.rows.condition is not None)
    if optimizer is not None:
        check_optimizer("fit", optimizer, problem.raw({}))
        settings = replace(settings, optimizer=optimizer, cuts=0, average=0.0)
    fraction = settings.validation_fraction if fraction is None else fraction
    own_batches = devices.total(source.batch_size or 0)
    return replace(
        settings,
        steps=int(steps or settings.steps),
        batch_size=int(batch_size or own_batches or settings.batch_size),
        validation_fraction=fraction,
        stop_early=bool(fraction) or steps is None,
    )


def train_in_batches(
    key: Array, problem: Problem, settings: Settings, progress: bool, checkpoint: Checkpoint | None
) -> tuple[Trained, Rows | None]:
    """Split the data and train. Returns the held-out rows too."""
    model, source, encoder = problem.given, problem.source, problem.encoder
    devices, rows = encoder.devices, source.rows
    split_seed, order_seed = jax.random.bits(jax.random.fold_in(key, 0), (2,), np.uint32).tolist()
    with devices.failing_together():
        held_out = np.zeros(0, int)
        if parts := model._fit_split(rows, settings.validation_fraction):
            if source.stream:
                raise ValueError(f"fit: pass {type(model).__name__} an array or a memory map.")
            rows, validation = parts
        else:
            held_out = _held_out(rows, settings.validation_fraction, split_seed)
            validation = rows.take(np.sort(held_out)) if len(held_out) else None
        weight = rows.total_weight() - rows.take(held_out).total_weight()

    size = rows.size - len(held_out)
    all_rows, all_weight = devices.total([size, weight])
    scored = devices.total(validation.total_weight() if validation else 0.0)
    if all_weight <= 0 or (validation and scored <= 0):
        raise ValueError("fit: too few rows have weight to split them. Pass validation_fraction=0.")
    length = math.ceil(min(settings.batch_size, all_rows) / devices.processes)
    # A little data is padded to a usual batch, so that another amount shares the program.
    usual = settings.batch_size <= 1024 and not model._fit_by_step
    width = devices.rounded(math.ceil(settings.batch_size / devices.processes) if usual else length)

    # The batches of a round are all in memory at once.
    most_steps = max(rows.rows_in(VALUES_AT_ONCE) // settings.batch_size, 10)
    settings = replace(
        settings,
        steps_per_round=min(settings.steps_per_round, most_steps),
        capacity=min(_LONGEST_USUAL_ROUND, most_steps),
    )
    factor = size / (length * all_weight)

    def draw(step: int, count: int) -> Rows:
        # The first rows of the split's permutation are the held-out ones.
        positions = batch_indices(order_seed, size, length, step, count).ravel() + len(held_out)
        return rows.take(permuted(positions, rows.size, split_seed))

    def shuffled(step: int, count: int) -> Rows:
        return encoder.stack(draw(step, count), factor, count, width)

    batches: Batches = shuffled
    if any(devices.gather(source.stream is not None)):
        # A process whose stream ended within its head still takes part in the others' exchanges.
        stream = source.stream.training_rows(rows, held_out) if source.stream else None
        draws = (draw(step, 1) for step in itertools.count())
        batches = _in_turn(stream or draws, length, width, factor, encoder)

    start = _start(problem)  # First, since it may choose the objective's priors.
    validating: dict[str, Any] = {}
    if validation:
        encoded = encoder(validation, 1 / float(scored))
        validating = _validating(encoded, problem.objective, devices, width, settings)
        validating["validation_offset"] = problem.loss_offset(validation)
    trained = train(
        key,
        weighted_loss,
        start,
        problem.objective,
        settings,
        batches=batches,
        progress=progress,
        devices=devices,
        checkpoint=checkpoint,
        offset=problem.loss_offset(draw(0, math.ceil(_ROWS_SCORED_AT_ONCE / length))),
        **validating,
    )
    return trained, validation


def _start(problem: Problem) -> Raw:
    if problem.neural or problem.given._fit_by_step:
        raw = problem.network_start()
    else:
        rows, seed = problem.summary_rows, np.zeros(2, np.uint32)
        surface = Surface(problem.objective, problem.raw({}), rows, Devices(), seed)
        raw = problem.best_start(lambda raw: surface(surface.flatten(raw))[0])
        if problem.priors:
            smoothed = problem.smooth(surface, surface.flatten(raw), lbfgs.DEFAULT_STEPS)
            raw = surface.unflatten(smoothed.params.astype(surface.dtype))
    if problem.support_parameters:
        problem.refuse_impossible_rows(raw)
    return raw


def _held_out(rows: Rows, fraction: float, seed: int) -> np.ndarray:
    """The positions of the validation rows: a random share, up to a limit on their memory."""
    most = min(_MOST_VALIDATION_ROWS, max(rows.rows_in(4 * VALUES_AT_ONCE), 256))
    count = min(round(fraction * rows.size), most)
    if fraction and not 0 < count < rows.size - 1:
        raise ValueError(
            f"fit: {rows.size} rows are too few to split with validation_fraction={fraction}. "
            "Give more rows, or pass validation_fraction=0."
        )
    return permuted(np.arange(count), rows.size, seed)


def _in_turn(
    parts: Iterator[Rows], length: int, width: int, factor: float, encoder: Encoder
) -> Batches:
    """Batches of one length from a stream. They end when any process's stream does."""
    waiting: list[Rows] = []

    def batches(step: int, count: int) -> Rows | None:
        with encoder.devices.failing_together():
            size = sum(part.size for part in waiting)
            while size < count * length and (part := next(parts, None)):
                waiting.append(part)
                size += part.size
        if not (count := min(count, int(np.min(encoder.devices.gather(size // length))))):
            return None
        rows = concatenate(waiting) if len(waiting) > 1 else waiting[0]
        waiting[:] = [rows.take(slice(count * length, None))]
        return encoder.stack(rows.take(slice(count * length)), factor, count, width)

    return batches


def _validating(
    rows: Rows, objective: Objective, devices: Devices, width: int, settings: Settings
) -> dict[str, Any]:
    """The argument of `train` that scores these encoded rows."""
    longest = int(max(devices.gather(rows.size)))
    count = math.ceil(longest / width)
    # Series are validated at other lengths than they are trained at.
    are_rows = rows.weights is not None and rows.weights.ndim == 1
    if are_rows and count <= min(settings.steps_per_round / 5, settings.capacity):
        return {"held_out": in_batches(rows, count, width)}
    length = devices.rounded(min(_ROWS_SCORED_AT_ONCE, 2 ** math.ceil(math.log2(longest))))
    stack = in_batches(rows, count := math.ceil(longest / length), length)
    chunks = [devices.split(stack.take(i)) for i in range(count)]
    objective = devices.replicate(objective)

    def validate(raw: Raw) -> float:
        losses = (to_host(_score(raw, objective, chunk, i)) for i, chunk in enumerate(chunks))
        return sum(map(float, losses))

    return {"validate": validate}


@quick_jit
def _score(raw: Raw, objective: Objective, rows: Rows, number: int) -> Array:
    # A loss that draws noise gets the same at every validation.
    return weighted_loss(raw, objective, rows, jax.random.key(number))[1]
