"""Rules that every row obeys, and what they leave for a cell once some others are known.

A rule knows its columns by their positions in the model. It is stated in their own units, with
labels as positions, and applied in standard units.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distributions.table.columns import Category, Column, Number
from distributions.table.schema import FAR, StandardRows


class Bound(NamedTuple):
    """What one rule leaves for one cell of each row, in standard units."""

    low: Any = -FAR
    high: Any = FAR
    slack: Any = 0.0  # The rounding error of those two.
    atoms: Any = None  # (atoms, rows): which of them are left, if the range does not say.


@dataclass(frozen=True)
class LinearRule:
    """The last column is `constant` plus the others times their `weights`; or is at least that."""

    columns: tuple[int, ...]
    weights: tuple[float, ...]
    constant: float
    exact: bool
    precision: float  # The relative error of the columns' types.

    def __post_init__(self) -> None:
        numbers = (*self.weights, self.constant, self.precision)
        if not (
            all(isinstance(x, float) and math.isfinite(x) for x in numbers)
            and all(self.weights)
            and len(set(self.columns)) == len(self.columns) == len(self.weights) + 1 > 1
        ):
            raise ValueError("TableDensity: a linear rule is inconsistent.")

    def bound(self, columns: Sequence[Column], i: int, rows: Any, sees: Any, xp: Any) -> Bound:
        """The range of column `i`, with the cells that it does not see anywhere in theirs."""
        signed = dict(zip(self.columns, (*(-w for w in self.weights), 1.0), strict=True))
        own = signed[i] * columns[i].scale
        centers = [w * columns[j].center for j, w in signed.items()]
        low = high = (self.constant - math.fsum(centers)) / own
        size = (abs(self.constant) + sum(map(abs, centers))) / abs(own) * self.precision
        precision = max(self.precision, 8 * float(xp.finfo(rows.value.dtype).eps))
        for j, weight in signed.items():
            if j != i:
                slope = -weight * columns[j].scale / own
                term, (least, most) = slope * rows.value[j], sorted(slope * _span(columns[j]))
                low = low + xp.where(sees(j), term, float(least))
                high = high + xp.where(sees(j), term, float(most))
                size = size + precision * xp.where(sees(j), xp.abs(term) + abs(slope), 0)
        low, high = xp.clip(low, -FAR, FAR), xp.clip(high, -FAR, FAR)
        if self.exact:
            return Bound(low, high, size)
        return Bound(low=low, slack=size) if own > 0 else Bound(high=high, slack=size)

    def precedence(self, columns: Sequence[Column]) -> Iterator[tuple[int, int]]:
        """Pairs of columns in the order in which to draw them.

        Any terms have a sum, but not the other way round. Likewise a fine grid can make up for
        any value of a coarse one.
        """
        if not self.exact:
            return
        steps = {
            j: abs(w) * (c.grid.step if isinstance(c := columns[j], Number) else 1)
            for j, w in zip(self.columns, self.weights, strict=False)
        }
        yield from ((j, self.columns[-1]) for j in steps)
        yield from ((j, k) for j in steps for k in steps if steps[j] > 1.01 * steps[k])

    def describe(self, columns: Sequence[Column]) -> str:
        pairs = sorted(
            zip(self.weights, self.columns, strict=False), key=lambda p: (p[0] < 0, p[1])
        )
        terms = [
            f"{'-' if w < 0 else '+'} {'' if abs(w) == 1 else f'{abs(w):.6g} * '}{columns[j].name}"
            for w, j in pairs
        ]
        last = columns[self.columns[-1]]
        if self.constant:
            unit = "" if getattr(last, "holds", "numbers") == "numbers" else " s"
            terms.append(f"{'-' if self.constant < 0 else '+'} {abs(self.constant):.10g}{unit}")
        return f"{last.name} {'=' if self.exact else '>='} {' '.join(terms).removeprefix('+ ')}"


@dataclass(frozen=True)
class LookupRule:
    """Each atom of the first column fixes the second at its entry of `values`, unless NaN."""

    columns: tuple[int, ...]
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        numbers = all(isinstance(x, float) and not math.isinf(x) for x in self.values)
        if not (numbers and len(set(self.columns)) == len(self.columns) == 2):
            raise ValueError("TableDensity: a rule between labels is inconsistent.")

    def bound(self, columns: Sequence[Column], i: int, rows: Any, sees: Any, xp: Any) -> Bound:
        """The value that a key fixes, or the keys that fix a value."""
        key, other = self.columns
        column, dtype = columns[other], rows.value.dtype
        values = column.standardize(np.array([*self.values, np.nan]))
        free, values = np.isnan(values), np.nan_to_num(values)
        # The slack is for a value that has been through float32.
        slack = np.minimum(1e-7 * np.abs(values + column.center / column.scale), 1e-5)
        slack = (slack + 8 * np.finfo(dtype).eps * (1 + np.abs(values))).astype(dtype)
        if i == key:
            near = xp.abs(values[:-1, None].astype(dtype) - rows.value[other]) <= slack[:-1, None]
            return Bound(atoms=near | free[:-1, None] | ~sees(other))
        atom = xp.where(sees(key), rows.atom[key], -1)
        low, high = (xp.asarray(np.where(free, end, values), dtype)[atom] for end in (-FAR, FAR))
        return Bound(low, high, xp.asarray(slack)[atom])

    def precedence(self, columns: Sequence[Column]) -> Iterator[tuple[int, int]]:
        yield self.columns[0], self.columns[1]

    def describe(self, columns: Sequence[Column]) -> str:
        return " determines ".join(str(columns[j].name) for j in self.columns)


Rule = LinearRule | LookupRule


def bound_of(
    rules: Sequence[Rule], columns: Sequence[Column], i: int, rows: Any, ranks: Any, xp: Any
) -> Bound:
    """What all the rules leave for column `i`, given the shown cells of a lower rank."""

    def sees(j: int) -> Any:
        return rows.shown[j] & (ranks[j] < ranks[i])

    zero = xp.zeros_like(rows.value[i])
    low, high, slack, atoms = zero - FAR, zero + FAR, zero, None
    for rule in rules:
        if i in rule.columns:
            own = rule.bound(columns, i, rows, sees, xp)
            low, high = xp.maximum(low, own.low), xp.minimum(high, own.high)
            slack = xp.maximum(slack, own.slack)
            if own.atoms is not None:
                atoms = own.atoms if atoms is None else atoms & own.atoms
    return Bound(low, high, slack, atoms)


def broken(
    rules: Sequence[Rule], columns: Sequence[Column], rows: StandardRows, drawn: np.ndarray
) -> np.ndarray:
    """The rows in which a `drawn` cell breaks a rule, or is a rare label and so might."""
    faults = np.zeros(rows.value.shape[1], bool)
    for rule in rules:
        i, involved = rule.columns[-1], list(rule.columns)
        low, high, slack, _ = rule.bound(columns, i, rows, rows.shown.__getitem__, np)
        outside = (rows.value[i] < low - slack) | (rows.value[i] > high + slack)
        faults |= outside & rows.shown[i] & drawn[involved].any(0)
        faults |= (drawn & ~rows.shown)[involved].any(0)
    return faults


def describe_all(rules: Sequence[Rule], columns: Sequence[Column]) -> list[str]:
    """The rules in words, without `c >= a` where `c >= b` and `b >= a` are there."""
    pairs = {r.columns for r in rules if isinstance(r, LinearRule) and not r.exact}
    implied = {(a, c) for a, b in pairs for other, c in pairs if other == b}
    return [r.describe(columns) for r in rules if r.columns not in pairs & implied]


def _span(column: Column) -> np.ndarray:
    """The least and the greatest standard value that is drawn."""
    if isinstance(column, Category) or not column.smooth:
        return column.standardize(np.array([column.atoms[0], column.atoms[-1]]))
    return np.clip(column.standardize(np.array([column.least, column.most])), -1e30, 1e30)
