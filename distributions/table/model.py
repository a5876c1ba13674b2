"""A fitted table model, which answers every question in NumPy, with nothing to compile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from distributions.stats.warps import Warp
from distributions.table import network
from distributions.table.columns import Column, Number
from distributions.table.gaussians import Gaussians
from distributions.table.layout import (
    FAR,
    ColumnLayout,
    Encoded,
    arranged,
    encode,
    encode_column,
    first_atoms,
    lay_out,
)
from distributions.table.mixtures import (
    COMPONENTS,
    WARPED,
    Mixtures,
    Targets,
    draw,
    log_probs,
    make_targets,
)
from distributions.table.network import Part, Weights

# Rows go through a network in blocks that stay in the processor's cache.
_BLOCK = 1024


class Member(NamedTuple):
    """One network of the ensemble."""

    weights: np.ndarray  # One float32 vector.
    gaussians: Gaussians
    orders: np.ndarray  # (orders, modelled): the orders in which it takes the columns.


@dataclass(frozen=True, eq=False)
class TableModel:
    """An equal mixture, over the members and their orders, of autoregressive densities.

    Its methods take `values` of shape `(columns, rows)`, with the columns as in `columns`, in their
    own units, labels by position and NaN for unknown cells.
    """

    modelled: tuple[Column, ...]
    given: tuple[Column, ...]
    indicated: tuple[int, ...]
    hidden: tuple[int, ...]
    # Whether the networks were trained with gaps in the given columns.
    given_gaps: bool
    members: tuple[Member, ...] = ()

    @cached_property
    def columns(self) -> list[Column]:
        return arranged(self.modelled, self.given)

    @cached_property
    def layout(self) -> ColumnLayout:
        return lay_out(self.columns, len(self.modelled), self.indicated)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return network.weight_shapes(self.layout, len(self.columns), self.hidden)

    @cached_property
    def first_atoms(self) -> np.ndarray:
        return first_atoms(self.columns)

    @cached_property
    def log_scales(self) -> np.ndarray:
        return np.log([[column.scale] for column in self.columns[: len(self.modelled)]])

    def targets(self, rows: Encoded) -> tuple[Targets, np.ndarray]:
        """The cells to score, and what takes each one's score to its column's own units."""
        count, step = len(self.modelled), self.layout.step
        value, atom = rows.value[:count], rows.atom[:count]
        width = np.broadcast_to(np.where(step > 0, step, 1.0), value.shape)
        targets = make_targets(self.layout, value, atom, width, np, exclusive=step == 0)
        return targets, np.where((step == 0) & (atom >= 0), 0.0, -self.log_scales)

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        """The log-density of each row's known modelled cells."""
        scores = np.empty(values.shape[1])
        for block in map(_padded, _blocks(np.arange(len(scores)))):
            rows = encode(self.columns, values[:, block])
            features = self.layout.features(rows, np)
            targets, units = self.targets(rows)
            chains = [self._chain(m, order, rows, features, targets) for m, order in self._chains]
            units = np.where(rows.known[: len(units)], units, 0.0).sum(0)
            scores[block] = logsumexp(chains, axis=0) - np.log(len(chains)) + units
        for column, x in zip(self.columns, values[: len(self.modelled)], strict=False):
            if isinstance(column, Number):
                scores[(x < column.low) | (x > column.high)] = -np.inf
        return scores

    def fill(self, rng: np.random.Generator, values: np.ndarray) -> None:
        """Replace the unknown modelled cells with one joint draw for each row."""
        chains = rng.integers(len(self._chains), size=(len(values[0]),))
        chains[~np.isnan(values[: len(self.modelled)]).any(0)] = -1
        for chain, (member, order) in enumerate(self._chains):
            for block in _blocks(np.flatnonzero(chains == chain)):
                values[:, block] = self._filled(rng, member, order, values[:, block])

    def predict(self, values: np.ndarray, i: int) -> Mixtures:
        """Column `i` given each row's other known cells, with the members' components joined."""
        parts = []
        for block in _blocks(np.arange(values.shape[1])) if values.size else [np.zeros(0, int)]:
            rows = encode(self.columns, values[:, block] if len(block) else values.sum(1)[:, None])
            rows.known[i] = False
            features = self.layout.features(rows, np)
            members = [self._mixture(m, rows, features, i) for m in range(len(self.members))]
            atoms, weight, loc, scale = zip(*members, strict=True)
            weight, loc, scale = (np.concatenate(part).sum(1) for part in (weight, loc, scale))
            joined = np.mean(atoms, 0), weight / len(members), loc, scale
            parts.append([array[:, : len(block)] for array in joined])
        return Mixtures(*(np.concatenate(part, axis=1) for part in zip(*parts, strict=True)))

    @cached_property
    def _chains(self) -> list[tuple[int, np.ndarray]]:
        return [(m, order) for m, member in enumerate(self.members) for order in member.orders]

    @cached_property
    def _weights(self) -> list[Weights]:
        # Float64, so that a row's answer does not depend on the rows that it came with.
        return [network.unflatten(m.weights.astype(float), self.shapes, np) for m in self.members]

    def _part(self, i: int) -> Part:
        return Part(slice(i, i + 1), slice(i, i + 1), slice(*self.first_atoms[i : i + 2]))

    def _mixture(self, member: int, rows: Encoded, features: tuple[Any, Any], i: int) -> Mixtures:
        layout, gaussians, part = self.layout, self.members[member].gaussians, self._part(i)
        beliefs = gaussians.given(*features, rows.known[layout.feature_column])
        context = network.make_context(
            layout, rows, features[1], beliefs, gaussians.slots, np, part
        )
        bounded = bool((np.abs(layout.limits[:, part.smooth]) < FAR).any())
        return network.predict(
            self._weights[member], layout, context, np, bounded=bounded, part=part
        )

    def _chain(
        self,
        member: int,
        order: np.ndarray,
        rows: Encoded,
        features: tuple[Any, Any],
        targets: Targets,
    ) -> np.ndarray:
        """The log-density in one order, which skips the unknown cells."""
        so_far = rows._replace(known=rows.known.copy())
        so_far.known[order] = False
        total = np.zeros(rows.known.shape[1])
        for i in order[rows.known[order].any(1)]:
            mixture = self._mixture(member, so_far, features, i)
            scores = log_probs(self.layout, mixture, targets, np, self._part(i))[0]
            total += np.where(rows.known[i], scores, 0.0)
            so_far.known[i] = rows.known[i]
        return total

    def _filled(
        self, rng: np.random.Generator, member: int, order: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        rows = encode(self.columns, values)
        x, z = self.layout.features(rows, np)
        for i in order[~rows.known[order].all(1)]:
            gaps = np.flatnonzero(~rows.known[i])
            asked = (rows, (x, z))
            if len(gaps) < values.shape[1]:
                asked = rows.take(gaps), (x[:, gaps], z[:, gaps])
            atoms, *smooth = self._mixture(member, *asked, i)
            column = self.columns[i]
            mixture = Mixtures(atoms, *(part.sum(1) for part in smooth))
            values[i, gaps] = draw_values(column, mixture, rng.random((2, len(gaps))))
            rows.value[i], rows.atom[i] = encode_column(column, self.first_atoms[i], values[i])
            rows.known[i] = True
            own = self.layout.feature_column == i
            x[own], z[own] = self.layout.features(rows, np, own)
        return values


def draw_values(column: Column, mixture: Mixtures, uniform: np.ndarray) -> np.ndarray:
    """One value a row, in the column's own units, from two uniform numbers a row."""
    atoms = np.array([*column.atoms, np.nan])
    if not (isinstance(column, Number) and column.smooth):
        cumulative = mixture.atoms.cumsum(0)
        return atoms[(cumulative < (1 - uniform[0]) * cumulative[-1]).sum(0)]
    limits = np.clip(column.limits, -FAR, FAR)
    is_warped = np.arange(len(mixture.loc))[:, None] % COMPONENTS < WARPED
    atom, standard = draw(mixture, is_warped, Warp(*column.warp), limits, uniform, np)
    return np.where(atom < 0, column.rounded(standard), atoms[atom])


def _padded(rows: np.ndarray) -> np.ndarray:
    """Repeated up to a round number, since BLAS rounds the last few of a product differently."""
    return np.resize(rows, -(-len(rows) // 16) * 16)


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))
