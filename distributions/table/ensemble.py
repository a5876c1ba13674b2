"""Train the networks of a table model, each stopped early on validation rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from bijectors.core.arguments import check_size
from distributions.schedule import Schedule
from distributions.stats.shuffling import batch_indices
from distributions.table.clusters import fit_gaussians
from distributions.table.gaps import gaps_are_selective
from distributions.table.gaussians import Gaussians
from distributions.table.layout import FAR, Encoded, encode
from distributions.table.masking import Loss, MaskedBatch, PreferredOrders, mask_rows, single
from distributions.table.model import Member, TableModel
from distributions.table.start import random_weights, resting_weights
from distributions.training.loop import Trained, adam, train

# More rows than these add time but no accuracy to the Gaussians and to early stopping.
_GAUSSIAN_ROWS = 20_000
_VALIDATION_ROWS = 4096
# Under this, the rows can teach little beyond what the Gaussians know.
_SMALL = 1000
# From here on, a network is limited by its training time and not by its rows.
_LARGE = 6000
_HUGE = 500_000  # Cells.
# A column with less of its variance left than this is determined by the others.
_EXACT = 1e-8


@dataclass(frozen=True)
class EnsembleOptions:
    """The arguments of `fit_density` that set the size of the model and of the training."""

    members: int
    hidden: Sequence[int] | None
    steps: int
    progress: bool

    def __post_init__(self) -> None:
        check_size("fit_density", "members", self.members)
        check_size("fit_density", "steps", self.steps)
        if not (self.hidden is None or np.iterable(self.hidden)):
            raise TypeError(f"hidden must be widths, such as (64, 64), got {self.hidden!r}.")
        for width in () if self.hidden is None else self.hidden:
            check_size("fit_density", "each of hidden", width)

    def widths(self, rows: int) -> tuple[int, ...]:
        if self.hidden is None:
            return (64, 64) if rows < _SMALL else (128, 128)
        return tuple(map(int, self.hidden)) or (0,)


@dataclass(frozen=True)
class _Recipe:
    settings: Schedule
    dropout: float
    questions: int  # To validate on.
    orders: int  # For each member.
    focus: float = 0.0  # The share of a member's questions that follow its own orders.
    uses: int = 1  # Of each batch.


def _recipe(rows: int, modelled: int, steps: int, *, complete: bool) -> _Recipe:
    optimizer, tolerance = adam(4e-3, weight_decay=0.05, clip=5.0), 2e-3 * modelled**0.5
    settings = Schedule(optimizer, steps, 100, patience=4, tolerance=tolerance, average=0.99)
    if rows < _SMALL:
        settings = replace(settings, steps_per_round=25, cuts=0, batch_size=128)
        return _Recipe(settings, dropout=0.1, questions=1024, orders=4)
    if rows < _LARGE:
        settings = replace(settings, patience=10, cuts=1, batch_size=128)
        if not complete:  # Gaps can fall anywhere, so every order counts alike.
            return _Recipe(replace(settings, patience=6), dropout=0.1, questions=4096, orders=4)
        # Networks that favour their own orders learn those sooner, and differ more.
        return _Recipe(settings, dropout=0.1, questions=4096, orders=2, focus=0.75, uses=3)
    # In a huge table the loss falls steadily, and waiting longer would only add time.
    settings = replace(
        settings, patience=8 if rows * modelled < _HUGE else 4, cuts=1, batch_size=256
    )
    return _Recipe(settings, dropout=0, questions=4096, orders=1, uses=1 + modelled // 20)


def fit_ensemble(
    rng: np.random.Generator, model: TableModel, values: np.ndarray, options: EnsembleOptions
) -> tuple[TableModel, list[Trained], np.ndarray]:
    """Give a model its members. Also returns their runs, and the last one's held-out rows."""
    table, rows = encode(model.columns, values), values.shape[1]
    recipe = _recipe(rows, len(model.modelled), options.steps, complete=bool(table.known.all()))
    shuffle = rng.permutation(rows)
    held_out = int(np.clip(rows // (5 if rows < 500 else 10), 1, _VALIDATION_ROWS))
    # Selective gaps call for stochastic EM: a first network only draws them for the next one.
    first = -1 if gaps_are_selective(model.layout, table) else 0
    members: list[Member] = []
    runs: list[Trained] = []
    for i in range(first, options.members):
        # In a large table, each network goes on from the last one, with the same held-out rows.
        fresh = not members or rows < _LARGE
        if fresh or i == 0:
            if members and first:
                table = _completed(rng, replace(model, members=(members[-1],)), values)
            roll = i * held_out * (rows < _LARGE)
            validation, training = np.split(np.roll(shuffle, -roll), [held_out])
            some = table.take(training[:_GAUSSIAN_ROWS])
            if fresh:
                gaussians = fit_gaussians(rng, model.layout, some, table.take(validation))
                resting = resting_weights(model, gaussians, some)
            checks = table.take(np.resize(validation, recipe.questions))
        focus = PreferredOrders(_orders(rng, model, gaussians, recipe.orders), recipe.focus)
        if fresh or i == 0:
            questions = mask_rows(rng, model, gaussians, checks, focus, gaps=False)
        start = random_weights(rng, model) if fresh else np.asarray(runs[-1].params)
        # Full steps would only shake a network that has settled.
        settled = not fresh and i > 0 and runs[-1].converged
        run = train(
            jax.random.key(0),  # The loss draws nothing.
            _loss(model),
            start,
            (single(model.layout), resting, _dropout(rng, model, recipe)),
            replace(recipe.settings, rate=0.15, cuts=0) if settled else recipe.settings,
            batches=_batches(rng, model, gaussians, table, training, focus, recipe),
            validate=_validator(model, questions, resting),
            progress=options.progress,
            label=f"network {i + 1 - first}/{options.members - first}",
            offset=_units(model, some),
            validation_offset=_units(model, checks),
        )
        members.append(Member(np.asarray(run.params) + resting, gaussians, focus.orders))
        runs.append(run)
        if run.interrupted:
            break
    kept = slice(1 if first and len(members) > 1 else 0, None)
    return replace(model, members=tuple(members[kept])), runs[kept], validation


def _completed(rng: np.random.Generator, model: TableModel, values: np.ndarray) -> Encoded:
    values = values.copy()
    model.fill(rng, values)
    return encode(model.columns, values)


def _loss(model: TableModel) -> Loss:
    return Loss(tuple(model.shapes.items()), bool((np.abs(model.layout.limits) < FAR).any()))


def _units(model: TableModel, rows: Encoded) -> float:
    """What takes the mean loss of some rows to the table's own units."""
    rows = rows.take(np.arange(min(rows.value.shape[1], _VALIDATION_ROWS)))
    return -float((model.targets(rows)[1] * rows.known[: len(model.modelled)]).sum(0).mean())


def _dropout(rng: np.random.Generator, model: TableModel, recipe: _Recipe) -> np.ndarray:
    shape = len(model.hidden), max(model.hidden), 8 * recipe.settings.batch_size
    return ((rng.random(shape) >= recipe.dropout) / (1 - recipe.dropout)).astype(np.float32)


def _validator(model: TableModel, questions: MaskedBatch, resting: Any) -> Any:
    loss, layout = _loss(model), single(model.layout)
    return lambda weights: float(loss.of(np.asarray(weights) + resting, layout, questions, np))


def _batches(
    rng: np.random.Generator,
    model: TableModel,
    gaussians: Gaussians,
    table: Encoded,
    training: np.ndarray,
    focus: PreferredOrders,
    recipe: _Recipe,
) -> Any:
    seed, size, pool, made = int(rng.integers(2**31)), recipe.settings.batch_size, None, 0

    def fresh(count: int) -> Any:
        nonlocal made
        rows = table.take(training[batch_indices(seed, len(training), size, made, count).ravel()])
        made += count
        questions = mask_rows(rng, model, gaussians, rows, focus, model.given_gaps)
        return jax.tree.map(
            lambda x: np.moveaxis(x.reshape(*x.shape[:-1], count, size), -2, 0), questions
        )

    def batches(step: int, count: int) -> Any:
        # Asking takes longer than a step of training does, so each batch serves in several rounds.
        nonlocal pool
        new = fresh(count if pool is None else math.ceil(count / recipe.uses))
        if pool is not None and recipe.uses > 1:
            new = jax.tree.map(lambda x, old: np.concatenate([x, old[: count - len(x)]]), new, pool)
        pool = new
        return pool, rng.integers(7 * size, size=count, dtype=np.int32)

    return batches


def _orders(
    rng: np.random.Generator, model: TableModel, gaussians: Gaussians, count: int
) -> np.ndarray:
    """Random orders and their reverses. Columns that the others determine come last."""
    last = _determined(model, gaussians)
    free = [i for i in range(len(model.modelled)) if i not in last]
    orders: list[list[int]] = []
    for _ in range(count):
        orders.append(orders[-1][::-1] if len(orders) % 2 else rng.permutation(free).tolist())
    count = min(count, math.factorial(min(len(free), 4)))
    return np.array([order + last for order in orders[:count]], np.int32)


def _determined(model: TableModel, gaussians: Gaussians) -> list[int]:
    """Sums rather than their terms, since any terms have a sum, but not the other way round."""
    covariance = np.tensordot(gaussians.shares[1:], gaussians.covariance[1:], 1)
    precision = np.linalg.inv(covariance / np.outer(gaussians.spread, gaussians.spread))
    columns = model.layout.feature_column
    last: list[int] = []
    while True:
        sharpness = np.diag(precision) * (columns < len(model.modelled))
        if sharpness[i := int(sharpness.argmax())] < 1 / _EXACT:
            return list(dict.fromkeys(last))
        last.insert(0, int(columns[i]))
        precision = precision - np.outer(precision[i], precision[i]) / precision[i, i]
