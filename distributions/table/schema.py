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

BLOCK = 8
"""Atoms come in blocks of this many, each of one column, so that one product gives all logits."""

# The Gaussians see no value beyond this, so that float32 can square what they make of it.
_LARGEST_FEATURE = 1e9
_MOST_INDICATORS = 32


class StandardRows(NamedTuple):
    """Rows of a table, as arrays of shape `(columns, rows)`."""

    value: Any  # In standard units, and 0 where unknown.
    atom: Any  # The position among the column's atoms, or -1.
    known: Any
    shown: Any  # Known, and no rare label: only these cells inform the others.

    def take(self, rows: Any) -> "StandardRows":
        return StandardRows(*(np.take(array, rows, axis=1) for array in self))


class Part(NamedTuple):
    """Some modelled columns, those of them that are smooth, their features and their blocks."""

    columns: slice
    smooth: slice
    features: slice
    blocks: slice


class Schema(NamedTuple):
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
    column_feature: Any  # (columns,): the feature that is the column's value, or -1.
    block_column: Any  # (blocks,)
    membership: Any  # (modelled, blocks): 1 where the block is the column's.
    atom_position: Any  # (blocks, BLOCK, 1)
    atom_value: Any
    atom_learned: Any  # 1 where a network gives the probability: not for padding or rare labels.
    atom_fixed: Any  # The probability that the atom has whatever the row.
    atom_feature: Any  # (blocks, BLOCK)
    # (4, blocks, BLOCK, 1): the feature's value with the atom and without, and their weights.
    atom_evidence: Any

    @property
    def smooth(self) -> int:
        return self.limits.shape[1]

    @property
    def modelled(self) -> int:
        return len(self.step)

    def features(self, rows: StandardRows, xp: Any) -> tuple[Any, ...]:
        """The features of the rows, as they are and warped."""
        column, atom = self.feature_column, self.feature_atom[:, None]
        x = xp.where(atom < 0, xp.clip(rows.value[column], -FAR, FAR), rows.atom[column] == atom)
        warped = Warp(*self.warp).forward(x, xp)
        return tuple(xp.clip(a, -_LARGEST_FEATURE, _LARGEST_FEATURE) for a in (x, warped))

    def part(self, first: int, last: int) -> Part:
        """The modelled columns from `first` up to `last`."""
        features, blocks = (
            slice(*np.searchsorted(owners, [first, last]).tolist())
            for owners in (self.feature_column, self.block_column)
        )
        smooth = slice(min(first, self.smooth), min(last, self.smooth))
        return Part(slice(first, last), smooth, features, blocks)

    def in_dtype(self, dtype: Any) -> "Schema":
        return Schema(*(x.astype(dtype) if x.dtype.kind == "f" else x for x in self))


def arranged(modelled: Sequence[Column], given: Sequence[Column]) -> list[Column]:
    """The columns in the order of the model's arrays."""
    return [*sorted(modelled, key=lambda column: not column.smooth), *given]


def standardize(columns: Sequence[Column], values: np.ndarray) -> StandardRows:
    """`arranged` columns from `(columns, rows)` in their own units, with NaN for unknown cells."""
    rows = StandardRows(*(np.empty(values.shape, t) for t in (float, np.int32, bool, bool)))
    for i, column in enumerate(columns):
        set_column(rows, i, column, values[i])
    return rows


def set_column(rows: StandardRows, i: int, column: Column, x: np.ndarray) -> None:
    """Put values in their own units into column `i`."""
    rows.known[i], rows.atom[i] = ~np.isnan(x), column.atom_of(x)
    rows.value[i] = np.where(rows.known[i], column.standardize(x), 0.0)
    rows.shown[i] = rows.known[i] & ~np.isin(x, column.rare) if column.rare else rows.known[i]


def shared_arrays(
    modelled: Sequence[Column], features: Sequence[tuple[int, int, Warp]]
) -> dict[str, np.ndarray]:
    """The fields of a `Schema` that do not depend on how its atoms are laid out."""
    numbers = [c if isinstance(c, Number) else None for c in modelled]
    limits = [c.limits for c in numbers if c and c.smooth]
    return {
        "step": np.array([[c.grid.step / c.scale if c else 0.0] for c in numbers]),
        "limits": np.clip(np.reshape(limits, (-1, 2)).T[..., None], -FAR, FAR),
        "log_floor": np.array([[log_floor(c) if c else -FAR] for c in numbers]),
        "feature_column": np.array([feature[0] for feature in features], np.int32),
        "feature_atom": np.array([feature[1] for feature in features], np.int32),
        "warp": np.array([feature[2] for feature in features], float).T[..., None],
    }


def make_schema(columns: Sequence[Column], modelled: int, rows: int) -> Schema:
    """The arrays for `arranged` columns that were fitted to so many rows."""
    features, indicated = [], _indicated(columns, rows)
    for i, column in enumerate(columns):
        if isinstance(column, Number):
            features.append((i, -1, column.warp))
        elif i in indicated:
            common = column.common[-1:] if len(column.common) == 2 else column.common
            features += [(i, atom, indicator_warp(column.shares[atom])) for atom in common]
        elif i < modelled:  # Its atoms need a feature to point at. This one is constant.
            features.append((i, len(column.labels), Warp()))
    owners = [feature[0] for feature in features]
    blocks = [_atoms(i, column, features) for i, column in enumerate(columns[:modelled])]
    atoms = np.concatenate(blocks, axis=1).reshape(9, -1, BLOCK, 1)
    block_column = np.repeat(np.arange(modelled), [block.shape[1] // BLOCK for block in blocks])
    return Schema(
        **shared_arrays(columns[:modelled], features),
        column_feature=np.array(
            [owners.index(i) if owners.count(i) == 1 else -1 for i in range(len(columns))], np.int32
        ),
        block_column=block_column.astype(np.int32),
        membership=1.0 * (np.arange(modelled)[:, None] == block_column),
        atom_position=atoms[0].astype(np.int32),
        atom_value=atoms[1],
        atom_learned=atoms[2],
        atom_fixed=atoms[3],
        atom_feature=atoms[4, ..., 0].astype(np.int32),
        atom_evidence=atoms[5:],
    )


def _indicated(columns: Sequence[Column], rows: int) -> list[int]:
    """The columns of few labels whose indicators the Gaussians have the rows and the time for."""
    sizes = {i: len(c.common) for i, c in enumerate(columns) if isinstance(c, Category)}
    order = sorted((i for i in sizes if sizes[i] > 2), key=sizes.__getitem__)
    fitting = np.cumsum([sizes[i] for i in order]) <= min(_MOST_INDICATORS, rows / 4)
    return [i for i in sizes if sizes[i] == 2] + order[: fitting.sum()]


def _atoms(i: int, column: Column, features: list[tuple[int, int, Warp]]) -> np.ndarray:
    """The fields of `Schema` from `atom_position` on, as rows, padded to whole blocks."""
    count = len(column.atoms)
    own = [(f, atom, warp) for f, (owner, atom, warp) in enumerate(features) if owner == i]
    table = np.zeros((9, -(-count // BLOCK) * BLOCK))
    position, value, learned, fixed, feature, on, off, on_weight, off_weight = table[:, :count]
    table[0], table[4] = np.arange(table.shape[1]), own[0][0]
    value[:], learned[:], fixed[:] = column.standardize(np.array(column.atoms)), 1, FLOOR
    fixed /= count
    if isinstance(column, Number):
        on[:], on_weight[:] = column.warp.forward(value), 1
        return table
    learned[list(column.rare)], fixed[list(column.rare)] = 0, column.rare_share
    if len(column.common) == 2:
        on[:], on_weight[:] = own[0][2].forward(1.0 * (position == own[0][1])), 1
        return table
    for f, atom, warp in own:
        if atom < count:
            feature[atom], on_weight[atom], off_weight[atom] = f, 0.6, -0.6
            on[atom], off[atom] = warp.forward(np.array([1.0, 0.0]))
    return table


def indicator_warp(share: float) -> Warp:
    return Warp(shift=share, gain=max(share * (1 - share), 1e-12) ** -0.5)


def log_floor(column: Number) -> float:
    """The floor is Student's t with 2 degrees of freedom, cut to the declared support."""
    ends = (np.array([column.low, column.high]) - column.center) / column.scale
    t = np.clip(ends / FLOOR_SCALE, -FAR, FAR)
    mass = np.diff(t / (2 * np.sqrt(2 + t**2)))[0]
    return float(np.log(FLOOR / (FLOOR_SCALE * max(mass, 1e-12))))
