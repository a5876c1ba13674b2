"""A fitted table model, which answers every question in NumPy, with nothing to compile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from distributions.table import network
from distributions.table.cell import CellDistribution, join_blocks, join_members
from distributions.table.columns import Column, Number
from distributions.table.design import Design
from distributions.table.gaps import GapRegression, draw_gaps
from distributions.table.gaussians import Gaussians
from distributions.table.masking import context_of, make_batch, score_batch
from distributions.table.mixtures import Cell
from distributions.table.network import Weights, Wiring
from distributions.table.rules import Rule, broken
from distributions.table.schema import StandardRows, set_column, standardize

# Cells go through the networks in blocks that stay in the processor's cache.
_CELLS_AT_ONCE = 8192
_MOST_REDRAWS = 40


class Member(NamedTuple):
    """One set of networks in the ensemble."""

    weights: np.ndarray  # One float32 vector.
    gaussians: Gaussians
    inputs: np.ndarray  # (modelled, reads): the inputs that each column's network reads.
    orders: np.ndarray  # (orders, modelled): the orders in which it takes the columns.


@dataclass(frozen=True, eq=False)
class TableModel:
    """An equal mixture, over the members and their orders, of autoregressive densities.

    Its methods take `values` of shape `(columns, rows)`, with the columns as in `columns`, in their
    own units, labels by position and NaN for unknown cells.
    """

    design: Design
    members: tuple[Member, ...]
    gaps: tuple[GapRegression, ...] = ()

    @property
    def modelled(self) -> tuple[Column, ...]:
        return self.design.modelled

    @property
    def given(self) -> tuple[Column, ...]:
        return self.design.given

    @property
    def columns(self) -> list[Column]:
        return self.design.columns

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.design.rules

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        """The log-density of each row's known modelled cells."""
        design, scores = self.design, np.empty(values.shape[1])
        schema, size = design.schema.in_dtype(np.float32), _CELLS_AT_ONCE // len(self.modelled)
        for block in blocks(np.arange(len(scores)), int(np.clip(size // 64 * 64, 256, 2048))):
            # BLAS rounds the last few rows of a product differently, so these are repeats.
            rows = standardize(self.columns, values[:, np.resize(block, -(-len(block) // 64) * 64)])
            chains = []
            for member, weights in zip(self.members, self._single_weights, strict=True):
                wiring = design.wiring(member.inputs, np)
                for order in member.orders:
                    ranks = design.ranks(order[None])
                    batch, units = make_batch(design, member.gaussians, wiring, rows, ranks)
                    cells = score_batch(weights, schema, wiring, batch, design.dated, np)
                    chains.append((cells + units).sum(0))
            scores[block] = (logsumexp(chains, axis=0) - np.log(len(chains)))[: len(block)]
        for column, x in zip(self.columns, values[: len(self.modelled)], strict=False):
            if isinstance(column, Number):
                scores[(x < column.low) | (x > column.high)] = -np.inf
        return scores

    def fill(self, rng: np.random.Generator, values: np.ndarray, gaps: np.ndarray) -> None:
        """Replace the modelled cells that `gaps` marks with one joint draw for each row.

        Each cell is drawn within what the rules leave. A row can still reach a dead end, as when
        two rules meet in one cell, and is then drawn again.
        """
        drawn = gaps.copy()
        drawn[len(self.modelled) :] = False
        rows = np.flatnonzero(drawn.any(0))
        chains = [(m, order) for m, member in enumerate(self.members) for order in member.orders]
        for _ in range(_MOST_REDRAWS):
            choice, faulty = rng.integers(len(chains), size=len(rows)), [rows[:0]]
            for chain, (member, order) in enumerate(chains):
                for block in blocks(rows[choice == chain]):
                    some = np.where(drawn[:, block], np.nan, values[:, block])
                    self._fill_in_order(rng, member, order, some, drawn[:, block])
                    values[:, block] = some
                    faulty.append(block[self._breaks_a_rule(some, drawn[:, block])])
            if not len(rows := np.concatenate(faulty)):
                break

    def draw_gaps(self, rng: np.random.Generator, values: np.ndarray, drawn: Any) -> np.ndarray:
        """Which of the `drawn` cells of complete rows are missing."""
        return draw_gaps(rng, self.gaps, self.columns, standardize(self.columns, values), drawn)

    def predict(self, values: np.ndarray, i: int) -> CellDistribution:
        """Column `i` given each row's other known cells, with the members' components joined."""

        def cell(some: np.ndarray) -> Cell:
            rows = standardize(self.columns, some)
            return join_members([self._cell(m, rows, i) for m in range(len(self.members))])

        return CellDistribution(self.columns[i], join_blocks(cell, values))

    @cached_property
    def _single_weights(self) -> list[Weights]:
        return [network.unflatten(m.weights, self.design.shapes, np) for m in self.members]

    @cached_property
    def _networks(self) -> list[tuple[Weights, Wiring]]:
        design = self.design
        return [
            (
                network.unflatten(m.weights.astype(float), design.shapes, np),
                design.wiring(m.inputs, np),
            )
            for m in self.members
        ]

    def _cell(self, member: int, rows: StandardRows, i: int) -> Cell:
        design, (weights, wiring) = self.design, self._networks[member]
        part, ranks = design.schema.part(i, i + 1), 1 * (np.arange(len(self.columns)) == i)[:, None]
        context, room = context_of(
            design, self.members[member].gaussians, wiring, rows, ranks, part
        )
        mixtures = network.predict(weights, design.schema, wiring, context, part, design.dated, np)
        return design.cell(mixtures, room, i, part, np)

    def _fill_in_order(
        self, rng: np.random.Generator, member: int, order: Any, values: Any, drawn: np.ndarray
    ) -> None:
        rows = standardize(self.columns, values)
        for i in order[drawn[order].any(1)]:
            gaps, column = np.flatnonzero(drawn[i]), self.columns[i]
            cell = self._cell(member, rows if len(gaps) == len(values.T) else rows.take(gaps), i)
            values[i, gaps] = CellDistribution(column, cell).sample(rng)
            set_column(rows, i, column, values[i])

    def _breaks_a_rule(self, values: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        faults = broken(self.rules, self.columns, standardize(self.columns, values), drawn)
        for column, x, is_drawn in zip(self.columns, values, drawn, strict=True):
            if isinstance(column, Number):
                faults |= column.avoids(x) & is_drawn
        return faults


def blocks(rows: np.ndarray, size: int = 1024) -> Iterator[np.ndarray]:
    """The row numbers, a few at a time."""
    return (rows[start : start + size] for start in range(0, len(rows), size))
