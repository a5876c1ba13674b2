"""Train the members of a table model, with each column stopped early on validation rows."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from distributions.stats.shuffling import batch_indices
from distributions.table import network, structure
from distributions.table.clusters import fit_gaussians
from distributions.table.design import Design
from distributions.table.gaps import fit_gaps, gaps_are_selective
from distributions.table.masking import (
    Loss,
    MaskedBatch,
    PreferredOrders,
    make_batch,
    mask_rows,
    score_batch,
)
from distributions.table.model import Member, TableModel
from distributions.table.recipe import Recipe
from distributions.table.schema import StandardRows, standardize
from distributions.table.start import random_weights, resting_weights
from distributions.training.loop import Trained, train

# More rows than these add time but no accuracy to the Gaussians.
_GAUSSIAN_ROWS = 20_000
# Dropout fades, to half its strength in this many steps. A noisy column has stopped by then, and a
# sharp one goes on to the precision that dropout would cost it.
_DROPOUT, _DROPOUT_STEPS = 0.25, 700
# Masking takes longer than a step of training, so each batch serves in this many rounds.
_USES = 4


class Fitted(NamedTuple):
    """A model, its members' training, and the rows that its first member did not train on."""

    model: TableModel
    runs: list[Trained]
    held_out: np.ndarray


def fit_ensemble(
    rng: np.random.Generator,
    design: Design,
    values: np.ndarray,
    missing: np.ndarray,
    recipe: Recipe,
    progress: bool,
) -> Fitted:
    """Fit the members, each with other held-out rows. The losses are in the table's own units."""
    shuffle = rng.permutation(values.shape[1])
    table = standardize(design.columns, values)

    def fit(i: int, label: str) -> tuple[Member, Trained]:
        validation, training = np.split(np.roll(shuffle, -i * recipe.held_out), [recipe.held_out])
        return _fit_member(rng, design, recipe, table, training, validation, progress, label)

    gaps = fit_gaps(design.columns, table.take(shuffle), missing[:, shuffle])
    if gaps_are_selective(design.schema, table):
        # One step of stochastic EM: a first member only draws the gaps for the others.
        values = values.copy()
        TableModel(design, (fit(-1, "gaps")[0],)).fill(rng, values, np.isnan(values))
        table = standardize(design.columns, values)
    members, runs = [], []
    for i in range(recipe.members):
        member, run = fit(i, f"member {i + 1}/{recipe.members}")
        members.append(member)
        runs.append(run)
        if run.interrupted:
            break
    model = TableModel(design, tuple(members), gaps)
    return Fitted(model, runs, shuffle[: recipe.held_out])


def _fit_member(
    rng: np.random.Generator,
    design: Design,
    recipe: Recipe,
    table: StandardRows,
    training: np.ndarray,
    validation: np.ndarray,
    progress: bool,
    label: str,
) -> tuple[Member, Trained]:
    some = table.take(training[:_GAUSSIAN_ROWS])
    gaussians = fit_gaussians(rng, design, some, table.take(validation))
    information = structure.dependence(design, some)
    wiring = design.wiring(structure.choose_inputs(design, information), np)
    orders = structure.choose_orders(rng, design, information, recipe.orders)
    preferred = PreferredOrders(orders, recipe.preferred)

    def masked(rows: np.ndarray, *, hide_given: bool) -> tuple[MaskedBatch, np.ndarray]:
        shown = mask_rows(rng, design, table.take(rows), preferred, hide_given=hide_given)
        return make_batch(design, gaussians, wiring, *shown)

    # A few rows are validated on in several orders each.
    repeated = np.resize(validation, len(validation) * math.ceil(1024 / len(validation)))
    checks = [
        masked(rows, hide_given=False) for rows in np.array_split(repeated, len(repeated) // 512)
    ]
    resting, schema = resting_weights(design, gaussians, some), design.schema.in_dtype(np.float32)
    best = _BestByColumn(design, wiring, resting, [batch for batch, _ in checks])
    size = recipe.schedule.batch_size
    noise = rng.random((len(design.hidden), max(design.hidden), 8 * size)) >= _DROPOUT
    run = train(
        jax.random.key(0),  # The loss draws nothing.
        Loss(tuple(design.shapes.items()), design.dated),
        random_weights(rng, design),
        (schema, wiring, resting, (noise / (1 - _DROPOUT) - 1).astype(np.float32)),
        recipe.schedule,
        batches=_batches(rng, lambda rows: masked(rows, hide_given=True)[0], training, size),
        validate=best.validate,
        progress=progress,
        label=label,
        offset=-float(masked(training[:1024], hide_given=False)[1].sum(0).mean()),
        validation_offset=-float(np.concatenate([units.sum(0) for _, units in checks]).mean()),
    )
    return Member(best.weights, gaussians, wiring.inputs, orders), run


class _BestByColumn:
    """The columns' networks share nothing, so each keeps the weights of its own lowest loss."""

    def __init__(
        self,
        design: Design,
        wiring: network.Wiring,
        resting: np.ndarray,
        batches: list[MaskedBatch],
    ) -> None:
        self._design, self._wiring, self._resting, self._batches = design, wiring, resting, batches
        self._lowest = np.full(len(design.modelled), np.inf)
        self._schema, columns = design.schema.in_dtype(np.float32), np.arange(len(design.modelled))
        owners = {"block": design.schema.block_column, "calendar": np.array(design.dated, int)}
        self._owner = np.concatenate(
            [
                np.repeat(owners.get(name.partition("_")[0], columns)[:count], math.prod(rest))
                for name, (count, *rest) in design.shapes.items()
            ]
        )
        self.weights = resting

    def validate(self, trained: Any) -> float:
        """The loss of the weights that are kept, once these have been considered."""
        design, weights = self._design, np.asarray(trained) + self._resting
        arrays = network.unflatten(weights, design.shapes, np)
        scores = [
            score_batch(arrays, self._schema, self._wiring, batch, design.dated, np)
            for batch in self._batches
        ]
        losses = -np.concatenate(scores, axis=1).mean(1, dtype=float)
        better = losses < self._lowest
        self._lowest = np.where(better, losses, self._lowest)
        self.weights = np.where(better[self._owner], weights, self.weights)
        return float(self._lowest.sum())


def _batches(rng: np.random.Generator, masked: Any, training: np.ndarray, size: int) -> Any:
    seed, pool, made = int(rng.integers(2**31)), None, 0

    def fresh(count: int) -> Any:
        nonlocal made
        batch = masked(training[batch_indices(seed, len(training), size, made, count).ravel()])
        made += count
        return jax.tree.map(
            lambda x: np.moveaxis(x.reshape(*x.shape[:-1], count, size), -2, 0), batch
        )

    def batches(step: int, count: int) -> Any:
        nonlocal pool
        new = fresh(count if pool is None else math.ceil(count / _USES))
        if pool is not None:
            new = jax.tree.map(lambda x, old: np.concatenate([x, old[: count - len(x)]]), new, pool)
        pool = new
        strength = 1 / (1 + (step + np.arange(count, dtype=np.float32)) / _DROPOUT_STEPS)
        return pool, rng.integers(7 * size, size=count, dtype=np.int32), strength

    return batches
