"""The columns of a table as arrays, with the atoms of all columns numbered in one run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distributions.stats.warps import Warp
from distributions.table.columns import Column, Number
from distributions.table.schema import Schema, indicator_warp, shared_arrays

_ATOM_BLOCK = 16  # Atoms are padded to a multiple of this.


class Encoded(NamedTuple):
    """Rows of a table, as arrays of shape `(columns, rows)`."""

    value: Any  # In standard units, and 0 where unknown.
    atom: Any  # The position among all the table's atoms, or -1.
    known: Any


class Layout(NamedTuple):
    """Constants by modelled column, by feature and by atom, much as in `Schema`."""

    step: Any  # (modelled, 1): the width of a cell, or 0 without a grid.
    limits: Any  # (2, smooth, 1): the range of the smooth part.
    log_floor: Any  # (modelled, 1): the log of the heavy-tailed floor's weight.
    feature_column: Any  # (features,)
    feature_atom: Any  # (features,): the atom that it indicates, or -1.
    warp: Any  # (7, features, 1)
    atom_column: Any  # (atoms,)
    atom_feature: Any  # (outputs,), where the outputs are the atoms of modelled columns.
    # (4, outputs, 1): the feature's value with the atom and without, and the weights of the two.
    atom_evidence: Any
    membership: Any  # (modelled, outputs): 1 where the atom is the column's.

    @property
    def smooth(self) -> int:
        return self.limits.shape[1]

    @property
    def modelled(self) -> int:
        return len(self.step)

    def features(self, rows: Any, xp: Any) -> tuple[Any, ...]:
        return Schema.features(self, rows, xp)  # type: ignore[arg-type]


def encode(columns: Sequence[Column], values: np.ndarray) -> Encoded:
    """`arranged` columns from `(columns, rows)` in their own units, with NaN for unknown cells."""
    rows = Encoded(np.empty(values.shape), np.empty(values.shape, np.int32), ~np.isnan(values))
    for i, (column, first) in enumerate(zip(columns, first_atoms(columns), strict=False)):
        atom = column.atom_of(values[i])
        rows.value[i] = np.where(rows.known[i], column.standardize(values[i]), 0.0)
        rows.atom[i] = np.where(atom < 0, -1, first + atom)
    return rows


def first_atoms(columns: Sequence[Column]) -> np.ndarray:
    """Where each column's atoms start among all, and where the last ones end."""
    return np.cumsum([0, *(len(column.atoms) for column in columns)])


def lay_out(columns: Sequence[Column], modelled: int, indicated: Sequence[int]) -> Layout:
    """The arrays for `arranged` columns, with indicators for those at the positions `indicated`."""
    first = first_atoms(columns)
    outputs, atoms = (
        -(-(count + 1) // _ATOM_BLOCK) * _ATOM_BLOCK for count in first[[modelled, -1]]
    )
    atom_column, atom_feature = np.zeros((2, atoms), np.int32)
    evidence, membership = np.zeros((4, atoms)), np.zeros((len(columns), atoms))
    features: list[tuple[int, int, Warp]] = []
    for i, column in enumerate(columns):
        own = slice(first[i], first[i + 1])
        atom_column[own], membership[i, own] = i, 1
        if isinstance(column, Number) or len(column.labels) <= 2:
            warp = column.warp if isinstance(column, Number) else indicator_warp(column.shares[-1])
            atom_feature[own] = len(features)
            evidence[0, own] = warp.forward(column.standardize(np.array(column.atoms)))
            evidence[2, own] = 1
            features.append((i, -1, warp))
        elif i in indicated:
            for atom, share in enumerate(column.shares, first[i]):
                atom_feature[atom] = len(features)
                evidence[:, atom] = *indicator_warp(share).forward(np.array([1.0, 0.0])), 0.6, -0.6
                features.append((i, atom, indicator_warp(share)))
    features = features or [(0, int(atoms), Warp())]  # The Gaussians need one, if constant.
    return Layout(
        **shared_arrays(columns[:modelled], features),
        atom_column=atom_column,
        atom_feature=atom_feature[:outputs],
        atom_evidence=evidence[:, :outputs, None],
        membership=membership[:modelled, :outputs],
    )
