"""A fitted density that speaks in a table's own columns and units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import jax
import numpy as np

from bijectors.core.arguments import check_key
from distributions.data.cells import Cells, Name
from distributions.data.frames import UserTable, build
from distributions.data.wording import listing, plain
from distributions.distribution import Distribution
from distributions.fitting.result import FitResult
from distributions.table import reading, state
from distributions.table.checks import incomplete_rows
from distributions.table.distribution import as_distribution
from distributions.table.model import TableModel
from distributions.table.prediction import Prediction, check_count, generator
from distributions.table.writing import fill_column, write_column

_COMPLETE = "Fill in or remove those rows."
_MEAN_ROWS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class TableDensity:
    """A density over the columns of a table, as `fit_density` returns it.

    Its methods take a table of any kind and find the columns by name, in any order. Other columns
    are ignored, and in a dict a single value serves for every row. An array must have just the
    fitted columns, in order.

    Attributes:
        result: The record of the training, with the losses of one network after another.
    """

    result: FitResult
    _model: TableModel
    _order: tuple[Name, ...]
    _kind: str
    _ENTRIES: ClassVar[dict[str, type]] = state.MODEL

    @property
    def columns(self) -> tuple[Name, ...]:
        """The names of the modelled columns. An array's columns are named by position."""
        return tuple(column.name for column in self._model.modelled)

    @property
    def given(self) -> tuple[Name, ...]:
        """The names of the columns that the density is conditioned on."""
        return tuple(column.name for column in self._model.given)

    @property
    def center(self) -> np.ndarray:
        """What is subtracted from each of `columns`, in float64."""
        return np.array([column.center for column in self._model.modelled])

    @property
    def scale(self) -> np.ndarray:
        """What each of `columns` is then divided by, in float64."""
        return np.array([column.scale for column in self._model.modelled])

    @property
    def distribution(self) -> Distribution:
        """The plain distribution over `(columns - center) / scale`, for `jit` and `grad`.

        A label counts as its position among the column's levels and a time as seconds. Each
        discrete value is spread over its cell.
        """
        return self.result.model

    def standardize(self, table: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The `value` and the `condition` that `distribution` takes for the rows of a table."""
        cells = self._frame(table).read(self._order, scalars=True)
        incomplete_rows(cells, _COMPLETE)
        return self._standardize(cells)

    def _standardize(self, cells: dict[Name, Cells]) -> tuple[np.ndarray, np.ndarray | None]:
        value, condition = (
            [(c.read(cells[c.name]) - c.center) / c.scale for c in columns]
            for columns in (self._model.modelled, self._model.given)
        )
        return np.column_stack(value), np.column_stack(condition) if condition else None

    def log_prob(
        self, table: Any, *, missing: Literal["raise", "nan", "marginalize"] = "raise"
    ) -> np.ndarray:
        """The log-density of each row in the table's own units, as NumPy float64.

        A label, a level or a point mass counts by its probability, and any value on a grid by its
        cell's probability over the cell's width.

        Args:
            table: A table with the modelled and the given columns.
            missing: `"nan"` scores a row with a missing or infinite value as NaN. `"marginalize"`
                scores each row's known cells, and takes an absent column as unknown.
        """
        if missing not in ("raise", "nan", "marginalize"):
            raise ValueError(f'missing must be "raise", "nan" or "marginalize", got {missing!r}.')
        if missing == "marginalize":
            model = self._any_order('missing="marginalize"')
            return model.log_prob(reading.known_cells(model, self._frame(table))[1])
        cells = self._frame(table).read(self._order, scalars=True)
        advice = (
            'Pass missing="marginalize" to score the rest of those rows, or missing="nan" to '
            "score them as NaN."
        )
        incomplete = incomplete_rows(cells, advice if missing == "raise" else None)
        scores = np.full(len(incomplete), np.nan)
        scores[~incomplete] = self._score(cells, ~incomplete)
        return scores

    def _score(self, cells: dict[Name, Cells], complete: np.ndarray) -> np.ndarray:
        values = reading.as_values(self._model, cells, len(complete))
        return self._model.log_prob(values[:, complete])

    def sample(self, key: jax.Array, n: int | None = None, *, given: Any = None) -> Any:
        """Draw rows, as a table of the kind that was fitted, with the given columns included.

        Args:
            key: A JAX random key.
            n: How many rows. The default is one for each row of `given`, or one.
            given: The values to condition on. A dict such as `{"species": "Gentoo"}` may name
                modelled columns beside the fitted `given` ones. Of a table, or a dict of all the
                columns, only the fitted `given` ones are read; `impute` conditions on a table.
        """
        check_key("sample", key)
        check_count(n)
        index, cells = self._conditions(given)
        incomplete_rows(cells, _COMPLETE)
        rows = len(next(iter(cells.values())).values) if cells else 1
        n = rows if n is None else n
        if rows not in (1, n):
            raise ValueError(f"given has {rows} rows but n is {n}. Leave n out, or match it.")
        which, index = (np.arange(n), index) if rows == n else (np.zeros(n, int), None)
        columns = self._draw(key, cells, which)
        return build(self._kind, {name: columns[name] for name in self._order}, index)

    def _draw(self, key: jax.Array, cells: dict[Name, Cells], rows: np.ndarray) -> dict[Name, Any]:
        model = self._model
        reading.require_supported(model, cells)
        values = reading.as_values(model, {k: c.take(rows) for k, c in cells.items()}, len(rows))
        model.fill(generator(key), values)
        pairs = zip(model.columns, values, strict=True)
        return {c.name: write_column(self._kind, c, x) for c, x in pairs}

    def impute(
        self, key: jax.Array, table: Any, *, method: Literal["sample", "mean"] = "sample"
    ) -> Any:
        """A copy of the table in which the modelled columns have no gaps. Absent ones are added.

        Args:
            key: A JAX random key.
            table: A table with the given columns and any of the modelled ones.
            method: `"sample"` draws each row's gaps jointly, given its known cells. `"mean"` takes
                each gap's mean, which need not be a whole number, or its likeliest label. A mean
                outside the fitted range is moved to its end, if it is less sure than a guess.
        """
        check_key("impute", key)
        if method not in ("sample", "mean"):
            raise ValueError(f'method must be "sample" or "mean", got {method!r}.')
        model, frame = self._any_order("impute"), self._frame(table)
        cells, values = reading.known_cells(model, frame)
        reading.require_supported(model, cells)
        gaps, filled, columns = np.isnan(values), values.copy(), {}
        if method == "sample":
            model.fill(generator(key), filled)
        for column in model.modelled:
            i = model.columns.index(column)
            rows = np.flatnonzero(gaps[i])
            for start in range(0, len(rows) if method == "mean" else 0, _MEAN_ROWS):
                some = rows[start : start + _MEAN_ROWS]
                filled[i, some] = Prediction(column, model.predict(values[:, some], i))._typical()
            if len(rows) or column.name not in cells:
                source = cells.get(column.name)
                columns[column.name] = (
                    fill_column(frame.kind, column, filled[i], source)
                    if source
                    else write_column(frame.kind, column, filled[i])
                )
        return frame.with_columns(columns, values.shape[1])

    def predict(self, table: Any, column: Name) -> Prediction:
        """The distribution of one modelled column for each row, given its other known cells.

        The table's own values of that column, if it has any, are not read.
        """
        model, column = self._any_order("predict"), plain(column)
        if column not in self.columns:
            state = "is given, not modelled" if column in self.given else "was not fitted"
            raise ValueError(f"Column {column!r} {state}. Choose from {listing(self.columns)}.")
        frame = self._frame(table, [name for name in self._order if name != column])
        values = reading.known_cells(model, frame, without=column)[1]
        i = [c.name for c in model.columns].index(column)
        return Prediction(model.columns[i], model.predict(values, i), frame.kind, frame.index)

    def __repr__(self) -> str:
        given = f", given={self.given}" if self.given else ""
        return "\n".join([f"TableDensity(columns={self.columns}{given})", *self._describe()])

    def _describe(self) -> list[str]:
        columns = {column.name: column for column in self._model.columns}
        width = max(len(str(name)) for name in self._order)
        return [
            f"  {name!s:{width}}  {'given; ' * (name in self.given)}{columns[name].describe()}"
            for name in self._order
        ]

    def _conditions(self, given: Any) -> tuple[Any, dict[Name, Cells]]:
        return reading.conditions(given, self.columns, self.given, self._order)

    def _frame(self, table: Any, *other_names: Sequence[Name]) -> UserTable:
        frame = UserTable(table)
        frame.label(self._order, *other_names)
        return frame

    def _any_order(self, question: str) -> TableModel:
        return self._model

    def _state(self) -> dict[str, Any]:
        return state.write_record(self.result, self._order, self._kind) | self._write_model()

    def _write_model(self) -> dict[str, Any]:
        return state.write_model(self._model)

    @classmethod
    def _from_state(cls, stored: dict[str, Any]) -> Self:
        return cls(*state.read(stored, cls._ENTRIES, cls._read_model))

    @staticmethod
    def _read_model(stored: dict[str, Any]) -> tuple[Any, Distribution]:
        model = state.read_model(stored)
        return model, as_distribution(model)
