"""One column's distribution for each row, in the column's own units with labels as positions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from distributions.stats.warps import Warp
from distributions.table.columns import Column, Number
from distributions.table.components import Components
from distributions.table.mixtures import Cell, Logistics, draw, log_probs, make_targets
from distributions.table.schema import log_floor

_BLOCK = 1024


class CellDistribution:
    """Atoms and a smooth part, or one value where the rules pin it.

    Its methods take one argument for each row. A trace of probability is set aside for outliers,
    which only `log_prob` counts.
    """

    def __init__(self, column: Column, cell: Cell, levels: np.ndarray | None = None) -> None:
        self.column, self.cell = column, cell
        self.is_smooth = isinstance(column, Number) and column.smooth
        self.levels = np.array(column.atoms, float) if levels is None else levels

    def __len__(self) -> int:
        return self.cell.atoms.shape[1]

    def take(self, rows: np.ndarray) -> "CellDistribution":
        cell = jax.tree.map(lambda x: x.take(rows, axis=-1), self.cell)
        return CellDistribution(self.column, cell, self.levels)

    def by_blocks(self, method: Callable, *arrays: np.ndarray, repeats: int = 1) -> np.ndarray:
        """A method of this class for each row, `repeats` times over, in bounded memory."""
        result = np.empty(len(self) * repeats)
        for start in range(0, len(result), _BLOCK):
            block = np.arange(start, min(start + _BLOCK, len(result)))
            result[block] = method(self.take(block // repeats), *(x[block] for x in arrays))
        return result

    @property
    def smooth(self) -> Components:
        assert isinstance(self.column, Number)
        return Components(self.column, self.cell)

    @property
    def chances(self) -> np.ndarray:
        """The probability of each atom. Rules that leave no atom leave them all equally likely."""
        atoms = self.cell.atoms
        return atoms if self.is_smooth else atoms / atoms.sum(0)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return self.draw(rng.random((5, len(self))))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """One value a row, from five uniform numbers a row."""
        column, levels = self.column, np.append(self.levels, np.nan)
        if not (isinstance(column, Number) and column.smooth):
            cumulative = self.cell.atoms.cumsum(0)
            return levels[(cumulative < (1 - uniform[0]) * cumulative[-1]).sum(0)]
        atom, standard = draw(self.cell, column.warp, column.calendar, uniform, np)
        return self._or_pinned(np.where(atom < 0, column.rounded(standard), levels[atom]))

    def mean(self) -> np.ndarray:
        if not self.is_smooth:
            return self.levels @ self.chances
        # About the centre, as the probabilities sum to 1 only to within rounding.
        center = self.column.center
        offset = (self.levels - center) @ self.chances + self.smooth.first_moment()
        return self._or_pinned(center + offset)

    def cdf(self, x: np.ndarray, *, strict: bool = False) -> np.ndarray:
        """`P(column <= x)`, or `P(column < x)` if `strict`."""
        column, step = self.column, 0.0
        if isinstance(column, Number) and (step := column.grid.step):
            position = column.grid.position(x)
            x = column.grid.value(
                np.ceil(position - 1e-3) - 1 if strict else np.floor(position + 1e-3)
            )
        elif isinstance(column, Number) and column.atoms:
            atom = column.atom_of(x)
            x = np.where(atom < 0, x, self.levels[atom])
        under = np.less if strict and not step else np.less_equal
        total = (self.chances * under(self.levels[:, None], x)).sum(0)
        if self.is_smooth:
            total += self.smooth.below(x + step / 2)
            pinned = self._or_pinned(np.full(len(x), np.nan))
            total = np.where(
                np.isnan(pinned), total, under(np.where(self.is_pinned_at(x), x, pinned), x)
            )
        return np.where(np.isnan(x), np.nan, np.clip(total, 0, 1))

    def quantile(self, p: np.ndarray) -> np.ndarray:
        levels, rows = np.append(self.levels, np.inf), np.arange(len(p))
        passed = np.concatenate([np.zeros((1, len(p))), self.chances.cumsum(0)])
        if not self.is_smooth:
            return levels[(passed[1:-1] < p).sum(0)]
        # Bisect for the first atom that, with all that is below it, reaches p.
        smooth, first, last = self.smooth, 0 * rows, 0 * rows + len(self.levels)
        while (searching := first < last).any():
            middle = np.minimum((first + last) // 2, len(self.levels) - 1)
            short = passed[middle + 1, rows] + smooth.below(levels[middle]) < p
            first = np.where(searching & short, middle + 1, first)
            last = np.where(searching & ~short, middle, last)
        rest = p - passed[first, rows]
        on_atom = (first < len(self.levels)) & (smooth.below(levels[first]) < rest)
        result = np.where(on_atom, levels[first], smooth.inverse(rest))
        least, most = smooth.ends()
        return self._or_pinned(np.where(p == 0, least, np.where(p == 1, most, result)))

    def log_prob(self, x: np.ndarray) -> np.ndarray:
        column, cell, atom = self.column, self.cell, self.column.atom_of(x)
        mass = (self.chances * (np.arange(len(self.levels))[:, None] == atom)).sum(0)
        if not isinstance(column, Number):
            with np.errstate(divide="ignore"):
                return np.where(np.isnan(x), np.nan, np.log(mass))
        step, pinned = np.array([[column.grid.step / column.scale]]), ~np.isnan(cell.pin)
        width, atom = step.item() or 1.0, np.where(pinned, -1, atom)
        dated = {} if cell.logits is None else {0: column.calendar}
        constants: Any = Warp(*np.reshape(column.warp, (-1, 1, 1))), step, log_floor(column), dated
        standard = np.nan_to_num(column.standardize(x))[None]
        targets = make_targets(
            standard, atom[None], width, constants, cell.limits[:, None], np, exclusive=step == 0
        )
        hits = self.is_pinned_at(x)
        targets = targets._replace(settled=np.where(pinned, hits / width, -1))
        smooth = Logistics(*(array[:, None] for array in cell.smooth))
        scores = log_probs(mass[None], smooth, [cell.logits] * len(dated), targets, step, np)[0]
        scores -= np.where(((atom >= 0) | hits) & (step[0] == 0), 0.0, np.log(column.scale))
        scores[(x < column.low) | (x > column.high) | np.isinf(x)] = -np.inf
        return np.where(np.isnan(x), np.nan, scores)

    def is_pinned_at(self, x: np.ndarray) -> np.ndarray:
        """Whether each value is the one that the rules pin."""
        return np.abs(self.column.standardize(x) - self.cell.pin) <= self.cell.slack

    def _or_pinned(self, x: np.ndarray) -> np.ndarray:
        column, pin = self.column, self.cell.pin
        if not isinstance(column, Number) or np.isnan(pin).all():
            return x
        pinned = column.grid.nearest(column.center + column.scale * pin)
        atom = column.atom_of(pinned)
        pinned = np.where(atom < 0, pinned, np.append(self.levels, np.nan)[atom])
        return np.where(np.isnan(pin), x, pinned.clip(column.least, column.most))


def join_members(cells: Sequence[Cell]) -> Cell:
    """The equal mixture of what several members predict for the same rows."""
    weight, loc, scale = map(np.concatenate, zip(*(cell.smooth for cell in cells), strict=True))
    return cells[0]._replace(
        atoms=np.mean([cell.atoms for cell in cells], axis=0),
        smooth=Logistics(weight / len(cells), loc, scale),
        logits=None if cells[0].logits is None else np.mean([cell.logits for cell in cells], 0),
    )


def join_blocks(predict: Callable[[np.ndarray], Cell], values: np.ndarray) -> Cell:
    """`predict` for all the rows of `values`, a block at a time. There may be none."""
    count = values.shape[1]
    values = values if count else np.zeros((len(values), 1))
    parts = [predict(values[:, i : i + _BLOCK]) for i in range(0, values.shape[1], _BLOCK)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, -1)[..., :count], *parts)
