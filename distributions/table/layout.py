"""The columns of a table as arrays, which the same formulas use in NumPy and in JAX.

Rows are on the last axis of every array, so that sums over a few components are vectorised.
Columns are in the order of `arranged`: the smooth ones, the other modelled ones, the given ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distributions.stats.warps import Warp
from distributions.table.columns import Category, Column, Number

FAR = 1e15
"""A distance in standard units that stands for infinity, and that float32 can still multiply."""

FLOOR = 1e-4
"""The share of a column's probability that is set aside for outliers, or for unlikely levels."""

FLOOR_SCALE = 3.0
# The Gaussians see no value beyond this, so that float32 can square what they make of it.
_LARGEST_FEATURE = 1e9
# Atoms are padded to a multiple of this, so that similar tables share a compiled program.
_ATOM_BLOCK = 16
_MOST_INDICATORS = 32


class Encoded(NamedTuple):
    """Rows of a table, as arrays of shape `(columns, rows)`."""

    value: Any  # In standard units, and 0 where unknown.
    atom: Any  # The position among all the table's atoms, or -1.
    known: Any

    def take(self, rows: Any) -> "Encoded":
        return Encoded(*(np.take(array, rows, axis=1) for array in self))


class ColumnLayout(NamedTuple):
    """Constants by modelled column, by feature and by atom.

    A feature is a number that the Gaussians see: a column's value, or whether it has some label.
    Feature `i` is column `i` for each smooth column. An atom is a label or a value that has a
    probability of its own.
    """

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

    def features(self, rows: Encoded, xp: Any, which: Any = slice(None)) -> tuple[Any, ...]:
        """Some features of the rows, as they are and warped."""
        column, atom = self.feature_column[which], self.feature_atom[which, None]
        x = xp.where(atom < 0, xp.clip(rows.value[column], -FAR, FAR), rows.atom[column] == atom)
        warped = Warp(*self.warp[:, which]).forward(x, xp)
        return tuple(xp.clip(a, -_LARGEST_FEATURE, _LARGEST_FEATURE) for a in (x, warped))


def arranged(modelled: Sequence[Column], given: Sequence[Column]) -> list[Column]:
    """The columns in the order of the model's arrays."""
    return [*sorted(modelled, key=lambda column: not column.smooth), *given]


def encode(columns: Sequence[Column], values: np.ndarray) -> Encoded:
    """`arranged` columns from `(columns, rows)` in their own units, with NaN for unknown cells."""
    rows = Encoded(np.empty(values.shape), np.empty(values.shape, np.int32), ~np.isnan(values))
    for i, (column, first) in enumerate(zip(columns, first_atoms(columns), strict=False)):
        rows.value[i], rows.atom[i] = encode_column(column, first, values[i])
    return rows


def encode_column(column: Column, first: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standard values and the atoms of a column whose atoms are numbered from `first`."""
    atom = column.atom_of(x)
    return np.where(np.isnan(x), 0.0, column.standardize(x)), np.where(atom < 0, -1, first + atom)


def first_atoms(columns: Sequence[Column]) -> np.ndarray:
    """Where each column's atoms start among all, and where the last ones end."""
    return np.cumsum([0, *(len(column.atoms) for column in columns)])


def choose_indicators(columns: Sequence[Column], rows: int) -> tuple[int, ...]:
    """The columns of few labels whose indicators the Gaussians have the rows and the time for."""
    sizes = {i: len(c.labels) for i, c in enumerate(columns) if isinstance(c, Category)}
    order = sorted((i for i in sizes if sizes[i] > 2), key=sizes.__getitem__)
    totals = np.cumsum([sizes[i] for i in order])
    budget = min(_MOST_INDICATORS, rows / 4)
    return tuple(sorted(i for i, total in zip(order, totals, strict=True) if total <= budget))


def lay_out(columns: Sequence[Column], modelled: int, indicated: Sequence[int]) -> ColumnLayout:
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
            warp = column.warp if isinstance(column, Number) else _indicator(column.shares[-1])
            atom_feature[own] = len(features)
            evidence[0, own] = warp.forward(column.standardize(np.array(column.atoms)))
            evidence[2, own] = 1
            features.append((i, -1, warp))
        elif i in indicated:
            for atom, share in enumerate(column.shares, first[i]):
                atom_feature[atom] = len(features)
                evidence[:, atom] = *_indicator(share).forward(np.array([1.0, 0.0])), 0.6, -0.6
                features.append((i, atom, _indicator(share)))
    features = features or [
        (0, int(atoms), Warp())
    ]  # The Gaussians need one, though it is constant.
    numbers = [c if isinstance(c, Number) else None for c in columns[:modelled]]
    limits = [c.limits for c in numbers if c and c.smooth]
    return ColumnLayout(
        step=np.array([[c.grid.step / c.scale if c else 0.0] for c in numbers]),
        limits=np.clip(np.reshape(limits, (-1, 2)).T[..., None], -FAR, FAR),
        log_floor=np.array([[_log_floor(c) if c else -FAR] for c in numbers]),
        feature_column=np.array([feature[0] for feature in features], np.int32),
        feature_atom=np.array([feature[1] for feature in features], np.int32),
        warp=np.array([feature[2] for feature in features], float).T[..., None],
        atom_column=atom_column,
        atom_feature=atom_feature[:outputs],
        atom_evidence=evidence[:, :outputs, None],
        membership=membership[:modelled, :outputs],
    )


def _indicator(share: float) -> Warp:
    return Warp(shift=share, gain=max(share * (1 - share), 1e-12) ** -0.5)


def _log_floor(column: Number) -> float:
    """The floor is Student's t with 2 degrees of freedom, cut to the declared support."""
    ends = (np.array([column.low, column.high]) - column.center) / column.scale
    t = np.clip(ends / FLOOR_SCALE, -FAR, FAR)
    mass = np.diff(t / (2 * np.sqrt(2 + t**2)))[0]
    return float(np.log(FLOOR / (FLOOR_SCALE * max(mass, 1e-12))))
