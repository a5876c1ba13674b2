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
from distributions.table.cell import CellDistribution
from distributions.table.checks import incomplete_rows
from distributions.table.columns import Category
from distributions.table.distribution import as_distribution
from distributions.table.model import TableModel, blocks
from distributions.table.prediction import Prediction, check_count
from distributions.table.ranges import draw_in_ranges, read_range
from distributions.table.rules import describe_all
from distributions.table.surprise import p_value
from distributions.table.writing import fill_column, write_column
from distributions.training.loop import generator

_COMPLETE = "Fill in or remove those rows."
Unknown = Literal["raise", "rare"]


@dataclass(frozen=True, eq=False, repr=False)
class TableDensity:
    """A density over the columns of a table, as `fit_density` returns it.

    Its methods take a table of any kind and find the columns by name, in any order. Other columns
    are ignored, and in a dict a single value serves for every row. An array must have just the
    fitted columns, in order.

    Attributes:
        result: The record of the training, with the losses of one member after another.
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

    def log_prob(
        self,
        table: Any,
        *,
        missing: Literal["raise", "nan", "marginalize"] = "raise",
        unknown: Unknown = "raise",
    ) -> np.ndarray:
        """The log-density of each row in the table's own units, as NumPy float64.

        A label, a level or a point mass counts by its probability, and any value on a grid by its
        cell's probability over the cell's width. A row that breaks a rule gets a low, finite score.

        Args:
            table: A table with the modelled and the given columns.
            missing: `"nan"` scores a row with a missing or infinite value as NaN. `"marginalize"`
                scores each row's known cells, and takes an absent column as unknown.
            unknown: `"rare"` reads a label that the fit never saw as one of the rare ones.
        """
        _check_choice("missing", missing, "raise", "nan", "marginalize")
        _check_choice("unknown", unknown, "raise", "rare")
        if missing == "marginalize":
            cells, values = self._known('missing="marginalize"', self._frame(table), unknown)
            return self._model.log_prob(values) + self._unseen_scores(cells, values)
        cells = self._frame(table).read(self._order, scalars=True)
        advice = (
            'Pass missing="marginalize" to score the rest of those rows, or missing="nan" to '
            "score them as NaN."
        )
        incomplete = incomplete_rows(cells, advice if missing == "raise" else None)
        scores = np.full(len(incomplete), np.nan)
        scores[~incomplete] = self._score(cells, ~incomplete, unknown)
        return scores

    def sample(
        self, key: jax.Array, n: int | None = None, *, given: Any = None, gaps: bool = False
    ) -> Any:
        """Draw rows, as a table of the kind that was fitted, with the given columns included.

        Args:
            key: A JAX random key.
            n: How many rows. The default is one for each row of `given`, or one.
            given: A dict or a table of values to condition on, such as `{"species": "Gentoo"}`. It
                may name modelled columns beside the fitted `given` ones, and in a dict those may
                have ranges: `constraints.greater_than(5000)`, or `slice(first, last)`, which
                includes its ends and can hold times. If it has values for every modelled column,
                only the fitted `given` ones are read.
            gaps: Also draw which cells are missing, as they were in the fitted table.
        """
        check_key("sample", key)
        check_count(n)
        index, cells, ranges = self._conditions(given)
        incomplete_rows(cells, _COMPLETE)
        rows = len(next(iter(cells.values())).values) if cells else 1
        n = rows if n is None else n
        if rows not in (1, n):
            raise ValueError(f"given has {rows} rows but n is {n}. Leave n out, or match it.")
        which, index = (np.arange(n), index) if rows == n else (np.zeros(n, int), None)
        columns = self._draw(key, cells, ranges, which, gaps)
        return build(self._kind, {name: columns[name] for name in self._order}, index)

    def impute(
        self,
        key: jax.Array,
        table: Any,
        *,
        method: Literal["sample", "mean"] = "sample",
        unknown: Unknown = "raise",
    ) -> Any:
        """A copy of the table in which the modelled columns have no gaps. Absent ones are added.

        Args:
            key: A JAX random key.
            table: A table with the given columns and any of the modelled ones.
            method: `"sample"` draws each row's gaps jointly, given its known cells. `"mean"` takes
                each gap's mean as `predict` gives it, which need not be a whole number, or its
                likeliest label. Gaps that share a rule are filled in turn, so as to keep it.
            unknown: `"rare"` reads a label that the fit never saw as one of the rare ones.
        """
        check_key("impute", key)
        _check_choice("method", method, "sample", "mean")
        model, frame = self._model, self._frame(table)
        cells, values = self._known("impute", frame, unknown)
        reading.require_supported(model, cells)
        gaps, filled, columns = np.isnan(values), values.copy(), {}
        for i, column in enumerate(model.columns):
            gaps[i] = cells[column.name].missing if column.name in cells else True
        if method == "sample":
            model.fill(generator(key), filled, gaps)
        else:
            self._fill_typical(filled, gaps)
        for column in model.modelled:
            i = model.columns.index(column)
            if column.name not in cells:
                columns[column.name] = write_column(frame.kind, column, filled[i])
            elif gaps[i].any():
                columns[column.name] = fill_column(
                    frame.kind, column, filled[i], cells[column.name]
                )
        return frame.with_columns(columns, values.shape[1])

    def predict(self, table: Any, column: Name, *, unknown: Unknown = "raise") -> Prediction:
        """The distribution of one modelled column for each row, given its other known cells.

        The table's own values of that column, if it has any, are not read. With `unknown="rare"`,
        a label that the fit never saw is read as one of the rare ones.
        """
        model, column = self._any_order("predict"), plain(column)
        if column not in self.columns:
            state = "is given, not modelled" if column in self.given else "was not fitted"
            raise ValueError(f"Column {column!r} {state}. Choose from {listing(self.columns)}.")
        frame = self._frame(table, [name for name in self._order if name != column])
        values = self._known("predict", frame, unknown, without=column)[1]
        i = [c.name for c in model.columns].index(column)
        cells = model.predict(values, i)
        return Prediction(cells.column, cells.cell, frame.kind, frame.index, unknown == "rare")

    def p_values(self, table: Any, *, unknown: Unknown = "raise") -> Any:
        """For each cell, the chance of a value at least as surprising, given the rest of its row.

        Small ones point at errors. A value is as surprising as another if its probability, or its
        density, is no higher.

        Args:
            table: A table with the given columns and any of the modelled ones, which may have gaps.
            unknown: `"rare"` reads a label that the fit never saw as one of the rare ones.

        Returns:
            A table of the same kind and shape, with NaN for gaps and in columns that are not
            modelled.
        """
        model, frame = self._model, self._frame(table)
        cells, values = self._known("p_values", frame, unknown)
        found = {name: np.full(values.shape[1], np.nan) for name in frame.names}
        for i, column in enumerate(model.columns[: len(model.modelled)]):
            present = ~cells[column.name].missing if column.name in cells else np.zeros(0)
            for rows in blocks(np.flatnonzero(present)):
                predicted = model.predict(values[:, rows], i)
                found[column.name][rows] = predicted.by_blocks(p_value, values[i, rows])
        return build(frame.kind, found, frame.index)

    def __repr__(self) -> str:
        given = f", given={self.given}" if self.given else ""
        return "\n".join([f"TableDensity(columns={self.columns}{given})", *self._describe()])

    def _describe(self) -> list[str]:
        columns = {column.name: column for column in self._model.columns}
        width = max(len(str(name)) for name in self._order)
        return [
            f"  {name!s:{width}}  {'given; ' * (name in self.given)}{columns[name].describe()}"
            for name in self._order
        ] + [f"  rule: {text}" for text in describe_all(self._model.rules, self._model.columns)]

    def _standardize(self, cells: dict[Name, Cells]) -> tuple[np.ndarray, np.ndarray | None]:
        value, condition = (
            [(c.read(cells[c.name]) - c.center) / c.scale for c in columns]
            for columns in (self._model.modelled, self._model.given)
        )
        return np.column_stack(value), np.column_stack(condition) if condition else None

    def _score(self, cells: dict[Name, Cells], complete: np.ndarray, unknown: str) -> np.ndarray:
        values = reading.as_values(self._model, cells, len(complete), unknown)
        unseen = self._unseen_scores(cells, values)
        return self._model.log_prob(values[:, complete]) + unseen[complete]

    def _unseen_scores(self, cells: dict[Name, Cells], values: np.ndarray) -> np.ndarray:
        """The model takes an unseen label for a gap, and it has the share of a rare one."""
        scores = np.zeros(values.shape[1])
        for column, x in zip(self._model.columns, values[: len(self.columns)], strict=False):
            if isinstance(column, Category) and column.name in cells:
                scores[np.isnan(x) & ~cells[column.name].missing] += np.log(column.rare_share)
        return scores

    def _draw(
        self,
        key: jax.Array,
        cells: dict[Name, Cells],
        ranges: dict[Name, Any],
        rows: np.ndarray,
        gaps: bool,
    ) -> dict[Name, Any]:
        model, rng = self._model, generator(key)
        reading.require_supported(model, cells)
        count = len(next(iter(cells.values())).values) if cells else 1
        values = reading.as_values(model, cells, count)[:, rows]
        named = [(i, column) for i, column in enumerate(model.columns) if column.name in ranges]
        draw_in_ranges(rng, model, values, {i: read_range(c, ranges[c.name]) for i, c in named})
        drawn = np.isnan(values)
        model.fill(rng, values, drawn)
        missing = model.draw_gaps(rng, values, drawn) if gaps else np.zeros_like(drawn)
        parts = zip(model.columns, values, missing, strict=True)
        return {c.name: write_column(self._kind, c, x, holes) for c, x, holes in parts}

    def _fill_typical(self, filled: np.ndarray, gaps: np.ndarray) -> None:
        """Each gap is given its row's known cells, and the filled ones that it shares a rule with.

        A mean between levels is no value to condition on.
        """
        model, known = self._model, filled.copy()
        solid = [isinstance(c, Category) or (c.smooth and not c.coarse) for c in model.columns]
        for i in model.members[0].orders[0]:
            tied = [j for r in model.rules if i in r.columns for j in r.columns if solid[j]]
            for rows in blocks(np.flatnonzero(gaps[i])):
                values = known[:, rows]
                values[tied] = filled[:, rows][tied]
                filled[i, rows] = self._typical(model.predict(values, i))

    def _typical(self, cells: CellDistribution) -> np.ndarray:
        """The mean, or the position of the likeliest label."""
        if isinstance(cells.column, Category):
            return cells.chances.argmax(0).astype(float)
        return cells.by_blocks(CellDistribution.mean)

    def _known(
        self, question: str, frame: UserTable, unknown: str, without: Name | None = None
    ) -> tuple[dict[Name, Cells], np.ndarray]:
        _check_choice("unknown", unknown, "raise", "rare")
        return reading.known_cells(self._any_order(question), frame, unknown, without)

    def _conditions(self, given: Any) -> reading.Conditions:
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


def _check_choice(name: str, value: Any, *choices: str) -> None:
    if value not in choices:
        *others, last = (f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, got {value!r}.")
