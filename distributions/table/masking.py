"""Rows in which each cell is shown only those before it, as they are trained on and scored."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bijectors.kernels.products import conditioner_precision
from distributions.table import network
from distributions.table.design import Design, Room
from distributions.table.gaussians import Gaussians
from distributions.table.mixtures import COMPONENTS, Targets, by_component
from distributions.table.network import Context, Weights, Wiring
from distributions.table.schema import Part, Schema, StandardRows

# Rows in one order share a factorisation, so an order serves for this many.
_ROWS_PER_ORDER = 32
# The share of the orders in which some given cells are hidden, and the share of those cells.
_GIVEN_GAPS, _GIVEN_GAP_CELLS = 0.1, 0.3


class MaskedBatch(NamedTuple):
    """Single-precision arrays, with rows on the last axis."""

    context: Context
    targets: Targets
    known: Any  # (modelled, rows)


class PreferredOrders(NamedTuple):
    """The orders in which a member will score rows, and their share of its training."""

    orders: np.ndarray
    share: float


def mask_rows(
    rng: np.random.Generator,
    design: Design,
    rows: StandardRows,
    preferred: PreferredOrders,
    *,
    hide_given: bool,
) -> tuple[StandardRows, np.ndarray]:
    """Rows with a few given cells hidden, and their ranks in a random or a preferred order."""
    modelled, count = len(design.modelled), rows.value.shape[1]
    masks = -(-count // _ROWS_PER_ORDER)
    orders = rng.random((masks, modelled)).argsort(1)
    own = round(masks * preferred.share)
    orders[:own] = preferred.orders[np.arange(own) % len(preferred.orders)]
    which = rng.permutation(count) % masks
    if hide_given and design.given:
        kept = rng.random((len(design.columns), masks)) > _GIVEN_GAP_CELLS
        kept |= rng.random(masks) > _GIVEN_GAPS
        kept[:modelled] = True
        rows = rows._replace(shown=rows.shown & kept[:, which])
    return rows, design.ranks(orders)[:, which]


def context_of(
    design: Design,
    gaussians: Gaussians,
    wiring: Wiring,
    rows: StandardRows,
    ranks: np.ndarray,
    part: Part,
) -> tuple[Context, Room]:
    """`Design.context`, with the Gaussians factorised for whatever cells the rows show."""
    owner, (x, z) = design.feature_column, design.features(rows, np)
    beliefs = gaussians.given(x, z, ranks[owner], rows.shown[owner], part.features, design.counted)
    inputs = design.read_inputs(rows, z, np)
    return design.context(rows, ranks, inputs, wiring, beliefs, gaussians.slots, part, np)


def make_batch(
    design: Design, gaussians: Gaussians, wiring: Wiring, rows: StandardRows, ranks: np.ndarray
) -> tuple[MaskedBatch, np.ndarray]:
    """The batch, and what takes each known cell's score to its column's own units."""
    context, room = context_of(design, gaussians, wiring, rows, ranks, design.whole)
    step, known = design.schema.step, rows.known[: len(design.modelled)]
    width = np.broadcast_to(np.where(step > 0, step, 1.0), known.shape)
    targets = design.targets(rows, room, (width, None), np, exclusive=step == 0)
    is_mass = (targets.atom >= 0) | (targets.settled is not None and targets.settled > 0)
    log_scales = np.log([[column.scale] for column in design.columns[: len(known)]])
    units = np.where(known & ~(is_mass & (step == 0)), -log_scales, 0.0)
    # Measured from the cell that is scored, a sharp density keeps its digits in float32.
    start, limits = targets.start, context.limits
    context = context._replace(
        mean=context.mean - by_component(start, COMPONENTS, np),
        limits=None if limits is None else limits - start[:, None],
    )
    periods = {
        i: tuple(period._replace(edges=period.edges - start[:, i, None]) for period in own)
        for i, own in targets.periods.items()
    }
    targets = targets._replace(start=np.zeros(start.shape, np.float32), periods=periods)
    batch = MaskedBatch(context, targets, known)
    single = jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == float else x, batch)
    return single, units


def score_batch(
    weights: Weights,
    schema: Schema,
    wiring: Wiring,
    batch: MaskedBatch,
    dated: tuple[int, ...],
    xp: Any,
    dropout: Any = None,
) -> Any:
    """The log-density of each known cell in standard units, and 0 for the others."""
    counts = (
        schema.modelled,
        schema.smooth,
        len(batch.context.feature_mean),
        len(schema.block_column),
    )
    whole = Part(*(slice(0, count) for count in counts))
    mixtures = network.predict(weights, schema, wiring, batch.context, whole, dated, xp, dropout)
    return xp.where(batch.known, network.score(schema, mixtures, batch.targets, xp), 0)


@dataclass(frozen=True)
class Loss:
    """The mean negative log-density of rows, in standard units. Equal losses compile once."""

    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    dated: tuple[int, ...]

    def __call__(self, weights: Any, constants: Any, stacked: Any, key: Any) -> Any:
        (schema, wiring, resting, noise), (batch, offset, strength) = constants, stacked
        # A window on fixed noise is much cheaper, to run and to compile, than fresh random bits.
        noise = 1 + strength * jax.lax.dynamic_slice_in_dim(noise, offset, batch.known.shape[1], 2)
        arrays = network.unflatten(weights + resting, dict(self.shapes), jnp)
        with jax.default_matmul_precision(conditioner_precision()):
            return -score_batch(arrays, schema, wiring, batch, self.dated, jnp, noise).sum(0).mean()
