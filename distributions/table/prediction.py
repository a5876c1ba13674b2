"""One column's distribution for each row of a table."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from bijectors.core.arguments import check_key
from distributions.data.cells import Cells, read_column
from distributions.data.frames import build
from distributions.table.cell import CellDistribution
from distributions.table.checks import MAX_CATEGORIES
from distributions.table.columns import Category, Column, Number
from distributions.table.mixtures import Cell
from distributions.training.loop import generator


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """`p(column | the row's other known cells)` for each row, as `TableDensity.predict` returns.

    Results are NumPy float64 in the column's own units. Values of a column of dates, durations or
    text come back as such. Text has no order, and so no `mean`, `quantile` or `cdf`.
    """

    _column: Column
    _mixture: Cell
    _kind: str = "dict"
    _index: Any = None
    _accepts_unseen: bool = False

    def __len__(self) -> int:
        return len(self._cells)

    def __repr__(self) -> str:
        return f"Prediction({self._column.name!r}, rows={len(self)})"

    def mean(self) -> np.ndarray:
        """The mean of each row. For booleans it is the probability of `True`."""
        return self._shown(self._ordered("mean").by_blocks(CellDistribution.mean))

    def quantile(self, p: Any) -> np.ndarray:
        """The least value whose `cdf` reaches `p`: shape `(rows,)`, or `(rows, len(p))`."""
        levels = np.asarray(p, np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"p must be a number from 0 to 1 or a sequence of them, got {p!r}.")
        each = np.tile(levels.ravel(), len(self))
        values = self._ordered("quantile").by_blocks(
            CellDistribution.quantile, each, repeats=levels.size
        )
        return self._shown(values.reshape(len(self), *levels.shape))

    def cdf(self, x: Any) -> np.ndarray:
        """`P(column <= x)`, for one `x` or one for each row."""
        ordered, cells, column = self._ordered("cdf"), self._read(x), self._column
        values = column.read(cells) if isinstance(column, Number) else cells.values.astype(float)
        return ordered.by_blocks(CellDistribution.cdf, values)

    def log_prob(self, x: Any) -> np.ndarray:
        """The score of `x` as `TableDensity.log_prob` gives it, and NaN for a missing value."""
        cells, column = self._read(x), self._column
        values = column.read(cells, unseen=self._accepts_unseen)
        scores = self._cells.by_blocks(CellDistribution.log_prob, values)
        if isinstance(column, Category):
            scores[np.isnan(values) & ~cells.missing] = np.log(column.rare_share)
        return scores

    def sample(self, key: jax.Array, n: int | None = None) -> np.ndarray:
        """Draws of shape `(rows,)`, or `(rows, n)`."""
        check_key("sample", key)
        check_count(n)
        rng, shape = generator(key), (len(self),) if n is None else (len(self), n)
        draws = self._cells.by_blocks(lambda some: some.sample(rng), repeats=1 if n is None else n)
        column = self._column
        if isinstance(column, Number):
            return self._shown(draws.reshape(shape))
        labels = column.write(draws.reshape(shape))
        exact = self._is_text or any(abs(x) >= 2**53 for x in column.labels)  # type: ignore[arg-type]
        return labels if exact else labels.astype(np.float64)

    def probabilities(self) -> Any:
        """A table with the probability of each level of a discrete column.

        On a grid, the levels span the fitted values but for the few at each end, and the first and
        the last also hold what lies beyond them.
        """
        column, table = self._column, self._cells.chances
        names: Any = column.labels if isinstance(column, Category) else np.array(column.atoms)
        if isinstance(column, Number):
            if column.smooth:
                ends = np.array([*column.seen, *column.atoms])
                ends = np.rint(column.grid.position(ends)) if column.grid.step else np.r_[0, np.inf]
                if np.ptp(ends) >= MAX_CATEGORIES:
                    raise ValueError(
                        f"Column {column.name!r} is not one of up to {MAX_CATEGORIES:,} levels: it "
                        f"is {column.describe()}. Use cdf or quantile."
                    )
                names = column.grid.value(np.arange(ends.min(), ends.max() + 1))
                cdf, rows = CellDistribution.cdf, len(self)
                below = [self._cells.by_blocks(cdf, np.full(rows, x)) for x in names[:-1]]
                table = np.diff([np.zeros(rows), *below, np.ones(rows)], axis=0).clip(0)
            names = column.storage.array(column.write(names))
            names = list(map(str, names)) if column.holds != "numbers" else names.tolist()
        if self._kind in ("polars", "pyarrow", "records"):
            names = map(str, names)
        return build(self._kind, dict(zip(names, table.copy(), strict=True)), self._index)

    @property
    def _cells(self) -> CellDistribution:
        return CellDistribution(self._column, self._mixture)

    @property
    def _is_text(self) -> bool:
        column = self._column
        return isinstance(column, Category) and any(isinstance(x, str) for x in column.labels)

    def _ordered(self, question: str) -> CellDistribution:
        """The distribution, with labels that are numbers as its levels."""
        column, cell = self._column, self._mixture
        if isinstance(column, Number):
            return self._cells
        if self._is_text:
            raise TypeError(
                f"Column {column.name!r} holds labels, which have no {question}. "
                "Use probabilities(), log_prob or sample."
            )
        order = np.argsort(levels := np.array(column.labels, float))
        return CellDistribution(column, cell._replace(atoms=cell.atoms[order]), levels[order])

    def _read(self, x: Any) -> Cells:
        cells = read_column(self._column.name, x)
        if len(cells.values) == len(self):
            return cells
        if len(cells.values) != 1:
            raise ValueError(
                f"Pass one value, or one for each of {len(self):,} rows; got {len(cells.values):,}."
            )
        return cells.take(np.zeros(len(self), int))

    def _shown(self, x: np.ndarray) -> np.ndarray:
        column = self._column
        return column.storage.array(column.write(x)) if column.storage.kind in "mM" else x


def check_count(n: Any) -> None:
    """Raise unless `n` is `None` or a number of draws."""
    if n is not None and not (isinstance(n, int | np.integer) and n >= 0):
        raise ValueError(f"n must be an integer of 0 or more, got {n!r}.")
