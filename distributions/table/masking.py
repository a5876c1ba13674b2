"""What a network is trained on: rows with some cells hidden, which it has to predict."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from distributions.table import network
from distributions.table.gaussians import Gaussians
from distributions.table.layout import ColumnLayout, Encoded
from distributions.table.mixtures import Targets, log_probs
from distributions.table.model import TableModel
from distributions.table.network import Context

# Rows that know the same cells share a factorisation, so a mask serves for this many.
_ROWS_PER_MASK = 32
_GIVEN_GAP_MASKS = 0.1


class MaskedBatch(NamedTuple):
    """Rows on the last axis of every array."""

    context: Context
    targets: Targets
    weight: Any  # (modelled, rows): in expectation, the weighted scores sum to a row's score.


class PreferredOrders(NamedTuple):
    """The orders in which a network will score rows, and their share of its questions."""

    orders: np.ndarray
    share: float


def mask_rows(
    rng: np.random.Generator,
    model: TableModel,
    gaussians: Gaussians,
    rows: Encoded,
    focus: PreferredOrders,
    gaps: bool,
) -> MaskedBatch:
    """Hide the cells that follow a random place in a random order, or in one of `focus`.

    With `gaps`, a few rows also lose some of their given cells.
    """
    layout, modelled, count = model.layout, len(model.modelled), rows.value.shape[1]
    masks = -(-count // _ROWS_PER_MASK)
    shown = (rng.integers(modelled) + np.arange(masks)) % modelled
    ranks = rng.random((modelled, masks)).argsort(0)
    if focus.share:
        own = focus.orders.argsort(1)[rng.integers(len(focus.orders), size=masks)].T
        ranks = np.where(rng.random(masks) < focus.share, own, ranks)
    given = rng.random((len(model.given), masks)) > 0.3
    given |= rng.random(masks) >= _GIVEN_GAP_MASKS * gaps
    which = rng.permutation(count) % masks
    mask = np.concatenate([ranks < shown, given])[:, which]
    weight = (rows.known & ~mask)[:modelled] * (modelled / (modelled - shown[which]))
    seen = rows._replace(known=rows.known & mask)
    x, z = layout.features(seen, np)
    beliefs = gaussians.given(x, z, seen.known[layout.feature_column])
    context = network.make_context(layout, seen, z, beliefs, gaussians.slots, np)
    return single(MaskedBatch(context, model.targets(rows)[0], weight))


def single(tree: Any) -> Any:
    """Float arrays in single precision."""
    return jax.tree.map(lambda x: x.astype(np.float32) if x.dtype.kind == "f" else x, tree)


@dataclass(frozen=True)
class Loss:
    """The mean negative log-density of rows, in standard units. Equal losses compile once."""

    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    bounded: bool

    def __call__(self, weights: Any, constants: Any, batch: Any, key: Any) -> Any:
        (layout, resting, noise), (questions, offset) = constants, batch
        # A window on fixed noise is much cheaper, to run and to compile, than fresh random bits.
        noise = jax.lax.dynamic_slice_in_dim(noise, offset, questions.weight.shape[1], axis=2)
        return self.of(weights + resting, layout, questions, jnp, noise)

    def of(
        self, weights: Any, layout: ColumnLayout, questions: MaskedBatch, xp: Any, noise: Any = None
    ) -> Any:
        arrays = network.unflatten(weights, dict(self.shapes), xp)
        mixtures = network.predict(
            arrays, layout, questions.context, xp, bounded=self.bounded, dropout=noise
        )
        scores = log_probs(layout, mixtures, questions.targets, xp)
        return -(xp.where(questions.weight > 0, scores, 0.0) * questions.weight).sum(0).mean()
