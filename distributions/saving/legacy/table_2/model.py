"""An old table model, which answers the questions of `TableModel` one column at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.special import logsumexp

from distributions.saving.legacy.table_2 import network
from distributions.saving.legacy.table_2.layout import Layout, encode, first_atoms, lay_out
from distributions.table.cell import CellDistribution, join_blocks, join_members
from distributions.table.columns import Column, Number
from distributions.table.gaussians import UNSEEN, Gaussians, by_pattern, deviations
from distributions.table.mixtures import Cell, Logistics
from distributions.table.model import blocks
from distributions.table.network import Weights, unflatten
from distributions.table.schema import FAR, arranged


class Member(NamedTuple):
    """One network of the ensemble."""

    weights: np.ndarray
    gaussians: Gaussians
    orders: np.ndarray  # (orders, modelled)


@dataclass(frozen=True, eq=False)
class TableModel2:
    """An equal mixture, over the members and their orders, of autoregressive densities."""

    modelled: tuple[Column, ...]
    given: tuple[Column, ...]
    indicated: tuple[int, ...]
    hidden: tuple[int, ...]
    given_gaps: bool  # Whether the networks were trained with gaps in the given columns.
    members: tuple[Member, ...] = ()

    rules = ()

    @cached_property
    def columns(self) -> list[Column]:
        return arranged(self.modelled, self.given)

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.columns, len(self.modelled), self.indicated)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return network.weight_shapes(self.layout, len(self.columns), self.hidden)

    @cached_property
    def first_atoms(self) -> np.ndarray:
        return first_atoms(self.columns)

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(self._chains), values.shape[1]))
        for block in blocks(np.arange(values.shape[1])):
            for total, (member, order) in zip(scores, self._chains, strict=True):
                so_far = values[:, block]
                so_far[order] = np.nan
                for i in order:
                    cells = CellDistribution(self.columns[i], self._cell(member, so_far, i))
                    so_far[i] = values[i, block]
                    total[block] += np.where(np.isnan(so_far[i]), 0, cells.log_prob(so_far[i]))
        return logsumexp(scores, axis=0) - np.log(len(scores))

    def fill(self, rng: np.random.Generator, values: np.ndarray, gaps: np.ndarray) -> None:
        choice = rng.integers(len(self._chains), size=values.shape[1])
        for chain, (member, order) in enumerate(self._chains):
            for i in order:
                for block in blocks(np.flatnonzero(gaps[i] & (choice == chain))):
                    cell = self._cell(member, values[:, block], i)
                    values[i, block] = CellDistribution(self.columns[i], cell).sample(rng)

    def draw_gaps(self, *_: Any) -> NoReturn:
        raise ValueError(
            "This density is from an old file, which has no model of its gaps. "
            "Fit it again with fit_density."
        )

    def predict(self, values: np.ndarray, i: int) -> CellDistribution:
        def cell(some: np.ndarray) -> Cell:
            return join_members([self._cell(m, some, i) for m in range(len(self.members))])

        return CellDistribution(self.columns[i], join_blocks(cell, values))

    @cached_property
    def _chains(self) -> list[tuple[int, np.ndarray]]:
        return [(m, order) for m, member in enumerate(self.members) for order in member.orders]

    @cached_property
    def _weights(self) -> list[Weights]:
        return [unflatten(m.weights.astype(float), self.shapes, np) for m in self.members]

    def _cell(self, member: int, values: np.ndarray, i: int) -> Cell:
        """Column `i` given each row's other known cells."""
        layout, gaussians, column = self.layout, self.members[member].gaussians, self.columns[i]
        rows = encode(self.columns, values)
        if not (self.given_gaps or rows.known[len(self.modelled) :].all()):
            raise ValueError(
                "A given column has gaps or unseen labels, but this density is from an old file "
                'and was not fitted with missing="keep".'
            )
        rows.known[i] = False
        (x, z), known = layout.features(rows, np), rows.known[layout.feature_column]

        def regression(factor: Any, innovations: Any, _: Any, informs: Any) -> Any:
            return network.conditionals(factor, innovations, (informs < UNSEEN)[..., None], np)

        offsets = deviations(gaussians.mean, x, z, np)
        found = by_pattern(regression, gaussians.covariance, offsets, 0, known)
        beliefs = network.inflated(found, gaussians.mean, gaussians.rows, known, np)
        part = network.Part(slice(i, i + 1), slice(i, i + 1), slice(*self.first_atoms[i : i + 2]))
        context = network.make_context(layout, rows, z, beliefs, gaussians.slots, np, part)
        bounded = bool((np.abs(layout.limits[:, part.smooth]) < FAR).any())
        atoms, smooth = network.predict(
            self._weights[member], layout, context, np, bounded=bounded, part=part
        )
        weight, loc, scale = (array.sum(1) for array in smooth)
        limits = np.clip(column.limits if isinstance(column, Number) else (0, 0), -FAR, FAR)
        own, zeros = Logistics(weight, loc, scale + (not column.smooth)), 0 * atoms.sum(0)
        return Cell(atoms, own, limits[:, None] + zeros, zeros + np.nan, zeros, None)
