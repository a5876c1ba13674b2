"""Minibatch training by maximum likelihood: the validation split, the batches and the loss."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from distributions.data.rows import VALUES_AT_ONCE, Rows, concatenate
from distributions.fitting import plan
from distributions.fitting.objective import Build, Encoder, Raw, weighted_loss
from distributions.fitting.problem import Problem
from distributions.training.batches import batch_indices, permuted
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import to_host
from distributions.training.loop import Batches, Settings, Trained, seed_of, train

_MOST_VALIDATION_ROWS = 2**15
_ROWS_SCORED_AT_ONCE = 2**11


def train_in_batches(
    key: Array, problem: Problem, settings: Settings, progress: bool, checkpoint: Checkpoint | None
) -> Trained:
    """Split the data and train."""
    model, source, encoder, build = problem.given, problem.source, problem.encoder, problem.build
    devices, rows = encoder.devices, source.rows
    split_seed, order_seed = seed_of(jax.random.fold_in(key, 0)).tolist()
    with devices.failing_together():
        held_out = np.zeros(0, int)
        if parts := plan.cut(model, rows, settings.validation_fraction):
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

    # The batches of a round are all in memory at once.
    most_steps = max(rows.rows_in(VALUES_AT_ONCE) // settings.batch_size, 10)
    settings = replace(settings, steps_per_round=min(settings.steps_per_round, most_steps))
    factor = size / (length * all_weight)

    def draw(step: int, count: int) -> Rows:
        # The first rows of the split's permutation are the held-out ones.
        positions = batch_indices(order_seed, size, length, step, count).ravel() + len(held_out)
        return rows.take(permuted(positions, rows.size, split_seed))

    def shuffled(step: int, count: int) -> Rows:
        return encoder.stack(draw(step, count), factor, count)

    batches: Batches = shuffled
    if any(devices.gather(source.stream is not None)):
        # A process whose stream ended within its head still takes part in the others' exchanges.
        stream = source.stream.training_rows(rows, held_out) if source.stream else None
        draws = (draw(step, 1) for step in itertools.count())
        batches = _in_turn(stream or draws, length, factor, encoder)

    def sample_loss(raw: Raw) -> float:
        return float(_sample_loss(raw, build, encoder(problem.sample_rows, 1.0)))

    shape = source.rows.data.shape
    observations = devices.total(math.prod(shape[:-1] or shape))
    scored_shape = rows.data.shape[1 if rows.weights is None else rows.weights.ndim :]
    return train(
        key,
        _loss,
        problem.start(sample_loss),
        (build, np.asarray(1 / observations, encoder.dtype)),
        settings,
        batches=batches,
        validate=_validator(validation, float(scored), build, encoder) if validation else None,
        progress=progress,
        devices=devices,
        checkpoint=checkpoint,
        offset=encoder.units.log_det(scored_shape),
    )


_sample_loss = jax.jit(weighted_loss)


def _loss(raw: Raw, context: tuple[Build, Array], batch: Rows, key: Array) -> tuple[Array, Array]:
    build, prior_weight = context
    loss = weighted_loss(raw, build, batch)
    return loss + (prior_weight * plan.penalty(build(raw))).astype(loss.dtype), loss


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


def _in_turn(parts: Iterator[Rows], length: int, factor: float, encoder: Encoder) -> Batches:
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
        return encoder.stack(rows.take(slice(count * length)), factor, count)

    return batches


def _validator(rows: Rows, weight: float, build: Build, encoder: Encoder) -> Callable[[Raw], Any]:
    devices = encoder.devices
    longest = int(max(devices.gather(rows.size)))
    count = math.ceil(longest / _ROWS_SCORED_AT_ONCE)
    length = devices.rounded(math.ceil(longest / count))
    encoded = encoder(rows, 1 / weight, count * length)
    stack = jax.tree.map(lambda x: x.reshape(count, length, *x.shape[1:]), encoded)
    score = partial(_total_loss, devices.replicate(build), devices.split(stack, axis=1))
    return lambda raw: to_host(score(raw))


@jax.jit
def _total_loss(build: Build, stack: Rows, raw: Raw) -> Array:
    return jax.lax.map(partial(weighted_loss, raw, build), stack).sum()
