"""One column's distribution for each row of a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from bijectors.core.arguments import check_key
from distributions.data.cells import Cells, read_column
from distributions.data.frames import build
from distributions.table.checks import MAX_CATEGORIES
from distributions.table.columns import Category, Column, Number
from distributions.table.mixtures import Mixtures
from distributions.table.model import draw_values
from distributions.table.smooth import Smooth
from distributions.training.loop import seed_of

_BLOCK = 2048
_USUAL_WIDTH = 3.3  # Of a 90% interval, in standard deviations.


def generator(key: jax.Array) -> np.random.Generator:
    """NumPy's random numbers, from a JAX key."""
    return np.random.default_rng(seed_of(key))


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """`p(column | the row's other known cells)` for each row, as `TableDensity.predict` returns.

    Results are NumPy float64 in the column's own units. Values of a column of dates, durations or
    text come back as such. Text has no order, and so no `mean`, `quantile` or `cdf`.
    """

    _column: Column
    _mixture: Mixtures
    _kind: str = "dict"
    _index: Any = None

    def __len__(self) -> int:
        return self._mixture.atoms.shape[1]

    def __repr__(self) -> str:
        return f"Prediction({self._column.name!r}, rows={len(self)})"

    def mean(self) -> np.ndarray:
        """The mean of each row. For booleans it is the probability of `True`."""
        return self._shown(self._mean())

    def quantile(self, p: Any) -> np.ndarray:
        """The least value whose `cdf` reaches `p`: shape `(rows,)`, or `(rows, len(p))`."""
        levels = np.asarray(p, np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"p must be a number from 0 to 1 or a sequence of them, got {p!r}.")
        rows, levels_by_row = np.divmod(np.arange(len(self) * levels.size), max(levels.size, 1))
        values = self._by_blocks(self._quantile, rows, levels.ravel()[levels_by_row])
        return self._shown(values.reshape(len(self), *levels.shape))

    def cdf(self, x: Any) -> np.ndarray:
        """`P(column <= x)`, for one `x` or one for each row."""
        levels, cells = self._levels("cdf"), self._cells(x)
        column = self._column
        values = column.read(cells) if isinstance(column, Number) else cells.values.astype(float)
        return self._by_blocks(lambda m, x: self._cdf(m, x, levels), np.arange(len(self)), values)

    def log_prob(self, x: Any) -> np.ndarray:
        """The score of `x` as `TableDensity.log_prob` gives it, and NaN for a missing value."""
        values = self._column.read(self._cells(x))
        return self._by_blocks(self._log_prob, np.arange(len(self)), values)

    def sample(self, key: jax.Array, n: int | None = None) -> np.ndarray:
        """Draws of shape `(rows,)`, or `(rows, n)`."""
        check_key("sample", key)
        check_count(n)
        draws = self._draws(generator(key), 1 if n is None else n)
        draws = draws[:, 0] if n is None else draws
        if isinstance(self._column, Number):
            return self._shown(draws)
        labels = self._column.write(draws)
        return labels if self._is_text else labels.astype(np.float64)

    def probabilities(self) -> Any:
        """A table with the probability of each level of a discrete column.

        On a grid, the levels are those from the least to the greatest fitted value, and those two
        also hold what lies beyond them.
        """
        column, table = self._column, self._mixture.atoms
        names: Any = column.labels if isinstance(column, Category) else np.array(column.atoms)
        if isinstance(column, Number):
            if column.smooth:
                first, last = (
                    np.rint(column.grid.position(np.array(column.seen)))
                    if column.grid.step
                    else (0, np.inf)
                )
                if last - first >= MAX_CATEGORIES:
                    raise ValueError(
                        f"Column {column.name!r} is not one of up to {MAX_CATEGORIES:,} levels: it "
                        f"is {column.describe()}. Use cdf or quantile."
                    )
                names = column.grid.value(np.arange(first, last + 1))
                below = [
                    self._cdf(self._mixture, np.full(len(self), x), self._levels(""))
                    for x in names[:-1]
                ]
                table = np.diff([np.zeros(len(self)), *below, np.ones(len(self))], axis=0).clip(0)
            names = column.storage.array(names)
            names = list(map(str, names)) if column.holds != "numbers" else names.tolist()
        if self._kind in ("polars", "pyarrow", "records"):
            names = map(str, names)
        return build(self._kind, dict(zip(names, table.copy(), strict=True)), self._index)

    @property
    def _is_text(self) -> bool:
        column = self._column
        return isinstance(column, Category) and any(isinstance(x, str) for x in column.labels)

    def _levels(self, question: str) -> np.ndarray:
        """The atoms as numbers."""
        if self._is_text:
            raise TypeError(
                f"Column {self._column.name!r} holds labels, which have no {question}. "
                "Use probabilities(), log_prob or sample."
            )
        column = self._column
        return np.array(column.labels if isinstance(column, Category) else column.atoms, float)

    def _smooth(self, mixture: Mixtures) -> Smooth | None:
        column = self._column
        return Smooth(column, mixture) if isinstance(column, Number) and column.smooth else None

    def _draws(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return self._by_blocks(
            lambda mixture: draw_values(self._column, mixture, rng.random((2, len(mixture.loc.T)))),
            np.repeat(np.arange(len(self)), n),
        ).reshape(len(self), n)

    def _mean(self) -> np.ndarray:
        levels = self._levels("mean")

        def mean(mixture: Mixtures) -> np.ndarray:
            smooth = self._smooth(mixture)
            return levels @ mixture.atoms + (smooth.first_moment() if smooth else 0.0)

        return self._by_blocks(mean, np.arange(len(self)))

    def _typical(self) -> np.ndarray:
        """The mean, or the position of the likeliest label."""
        column = self._column
        if isinstance(column, Category):
            return self._mixture.atoms.argmax(0).astype(float)
        # Beside a far outlier, the mean may be far out too, and less sure than the column's own.
        mean = np.array(self._mean())
        far = np.flatnonzero((mean < column.seen[0]) | (mean > column.seen[1]))
        if len(far):
            low, high = (self._by_blocks(self._quantile, far, 0 * far + p) for p in (0.05, 0.95))
            unsure = far[high - low > _USUAL_WIDTH * column.scale]
            mean[unsure] = mean[unsure].clip(column.seen[0], column.seen[1])
        return mean

    def _cdf(self, mixture: Mixtures, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        column, smooth = self._column, self._smooth(mixture)
        if isinstance(column, Number) and column.grid.step:
            x = column.grid.value(np.floor(column.grid.position(x) + 1e-3))
        elif isinstance(column, Number) and column.atoms:
            atom = column.atom_of(x)
            x = np.where(atom < 0, x, levels[atom])
        total = (mixture.atoms * (levels[:, None] <= x)).sum(0)
        if smooth:
            total += smooth.below(x + smooth.column.grid.step / 2)
        return np.where(np.isnan(x), np.nan, np.clip(total, 0, 1))

    def _quantile(self, mixture: Mixtures, p: np.ndarray) -> np.ndarray:
        levels, smooth = self._levels("quantile"), self._smooth(mixture)
        order = np.argsort(levels)
        levels, atoms = levels[order], mixture.atoms[order]
        if not smooth:
            return levels[(atoms.cumsum(0)[:-1] < p).sum(0)]
        result, passed = np.full(len(p), np.nan), np.zeros(len(p))
        for level, mass, lower in zip(levels, atoms, atoms.cumsum(0) - atoms, strict=True):
            below = lower + smooth.below(np.full(len(p), level))
            result[(below < p) & (p <= below + mass)] = level
            passed += np.where(p > below + mass, mass, 0.0)
        result = np.where(np.isnan(result), smooth.inverse(p - passed), result)
        return np.where(p == 0, smooth.column.least, np.where(p == 1, smooth.column.most, result))

    def _log_prob(self, mixture: Mixtures, x: np.ndarray) -> np.ndarray:
        column = self._column
        atom = column.atom_of(x)
        mass = (mixture.atoms * (np.arange(len(mixture.atoms))[:, None] == atom)).sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = (
                Smooth(column, mixture).log_prob(x, mass)
                if isinstance(column, Number)
                else np.log(mass)
            )
        return np.where(np.isnan(x), np.nan, scores)

    def _cells(self, x: Any) -> Cells:
        cells = read_column(self._column.name, x)
        if len(cells.values) == len(self):
            return cells
        if len(cells.values) != 1:
            raise ValueError(
                f"Pass one value, or one for each of {len(self):,} rows; got {len(cells.values):,}."
            )
        return cells.take(np.zeros(len(self), int))

    def _by_blocks(self, function: Callable, rows: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        result = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            mixture = Mixtures(*(part.take(rows[block], axis=1) for part in self._mixture))
            result[block] = function(mixture, *(array[block] for array in arrays))
        return result

    def _shown(self, x: np.ndarray) -> np.ndarray:
        storage = self._column.storage
        return storage.array(x) if storage.kind in "mM" else x


def check_count(n: Any) -> None:
    """Raise unless `n` is `None` or a number of draws."""
    if n is not None and not (isinstance(n, int | np.integer) and n >= 0):
        raise ValueError(f"n must be an integer of 0 or more, got {n!r}.")
