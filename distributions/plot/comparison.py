"""One view of a model and its data, whether it is a distribution or a table density."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np

from distributions.columns import as_array, names_of
from distributions.data.cells import Cells, Name, as_label
from distributions.data.frames import UserTable, as_names
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.levels import density_level
from distributions.table.checks import require_numbers
from distributions.table.columns import Category, Number
from distributions.table.density import TableDensity

DRAWS = 20_000
_FEW_LEVELS = 20


class Comparison:
    """Chosen columns of some data and of a model's draws, as float64 matrices.

    A label counts as its position in `levels`, and a date as days since 1970, as in Matplotlib.
    Rows with a missing or infinite value cannot be drawn and are left out.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        columns: Name | Sequence[Name] | None,
        condition: Any,
        key: jax.Array | None,
    ) -> None:
        if isinstance(data, Distribution | TableDensity):
            raise TypeError("The model comes first and the data second.")
        self.model, self.condition = model, condition
        self._key = jax.random.key(0) if key is None else key
        self._frame = None if data is None else UserTable(data)
        self._all = self._name_columns()
        self.names = self._all if columns is None else as_names(columns)
        if unknown := [name for name in self.names if name not in self._all]:
            raise ValueError(f"The model is over {listing(self._all)}, not {listing(unknown)}.")
        self.labels = [name if isinstance(name, str) else f"x[{name}]" for name in self.names]
        if self._all == [0]:
            self.labels = ["x"]
        fitted = model._model.modelled if isinstance(model, TableDensity) else ()
        self._fitted = {column.name: column for column in fitted}
        self.levels = {c.name: list(c.labels) for c in fitted if isinstance(c, Category)}
        self.dates: set[Name] = set()
        self.data = None if self._frame is None else self._matrix(self._frame)

    def is_discrete(self, name: Name) -> bool:
        """Whether a column is best shown level by level."""
        column = self._fitted.get(name)
        if not isinstance(column, Number):
            return name in self.levels
        few = column.seen[1] - column.seen[0] < _FEW_LEVELS * column.grid.step
        return column.holds == "numbers" and (few or not column.smooth)

    @property
    def exact(self) -> bool:
        """Whether `prob` is known: no column is to be summed out, nor conditions averaged."""
        if isinstance(self.model, TableDensity):
            single = self._is_plain() and self._has_one_condition()
        elif isinstance(self.model, Distribution):
            single = self.condition is None or not self._condition_batch
        else:
            return False
        return single and len(self.names) == len(self._all)

    def levels_holding(self, masses: np.ndarray) -> np.ndarray | None:
        """The densities above which these masses lie, if `prob` is a distribution's own."""
        if not (self.exact and isinstance(self.model, Distribution)):
            return None
        return np.exp(density_level(self._key, self.model, masses, condition=self.condition))

    def prob(self, points: np.ndarray) -> np.ndarray:
        """The density at each row of `points`."""
        if isinstance(self.model, TableDensity):
            table = dict(zip(self.names, points.T, strict=True))
            if self.model.given:
                given = self.model._conditions(self.condition)[1]
                table |= {name: raw_values(cells) for name, cells in given.items()}
            return np.exp(self.model.log_prob(table))
        points = points[:, [self.names.index(name) for name in self._all]]
        points = points.reshape(-1, *self.model.event_shape)
        return np.asarray(self.model.prob(points, condition=self.condition))

    @cached_property
    def draws(self) -> np.ndarray:
        if isinstance(self.model, TableDensity):
            frame = UserTable(self._table_draws())
            frame.label(self.model._order)
            return self._matrix(frame)
        draws = self.model
        if isinstance(self.model, Distribution):
            count = -(-DRAWS // int(np.prod(self._condition_batch)))
            draws = self.model.sample(self._key, count, condition=self.condition)
            draws = np.reshape(draws, (-1, len(self._all)))
        frame = UserTable(draws)
        frame.label(self._all)
        return self._matrix(frame)

    def _table_draws(self) -> Any:
        if not self.model.given and self.condition is None:
            return self.model.sample(self._key, DRAWS)
        if self.condition is not None:
            given = self.model._conditions(self.condition)[1]
        elif self._frame is not None:
            given = self._frame.read(self.model.given)
        else:
            raise ValueError(f"Pass data or condition= with {listing(self.model.given)}.")
        complete = np.flatnonzero(~np.any([c.missing for c in given.values()], axis=0))
        rows = np.random.default_rng(0).choice(complete, DRAWS)
        return self.model.sample(
            self._key, given={n: raw_values(c)[rows] for n, c in given.items()}
        )

    def _name_columns(self) -> list[Name]:
        model, frame = self.model, self._frame
        if isinstance(model, TableDensity):
            if frame is not None:
                frame.label(model._order, model.columns)
            return list(model.columns)
        if not isinstance(model, Distribution):
            samples = UserTable(model)
            named = frame if frame is not None and samples.kind == "array" else samples
            if frame is not None:
                frame.label(named.names)
            return named.names
        if model.batch_shape or len(model.event_shape) > 1:
            raise ValueError(
                "Only one distribution over a number or a vector can be drawn; this has batch "
                f"shape {model.batch_shape} and event shape {model.event_shape}."
            )
        size, known = int(np.prod(model.event_shape)), names_of(model, "data_columns")
        if known and frame is not None and frame.kind != "array" and size > 1:
            frame.read(known)  # Raises for a column that is absent.
            return list(known)
        if frame is not None and len(frame.names) != size:
            raise ValueError(f"The data have {len(frame.names)} columns, the model {size}.")
        return list(range(size)) if frame is None else frame.names

    def _is_plain(self) -> bool:
        """Whether a table density's scores are all densities of numbers."""
        return not self.levels and all(
            column.holds == "numbers" and bool(column.grid.step or not column.atoms)
            for column in self._fitted.values()
            if isinstance(column, Number)
        )

    def _has_one_condition(self) -> bool:
        if self.condition is None:
            return not self.model.given
        cells = self.model._conditions(self.condition)[1]
        return [len(column.values) for column in cells.values()] == [1] * len(self.model.given)

    def _matrix(self, frame: UserTable) -> np.ndarray:
        columns = frame.read(self.names)
        if isinstance(self.model, Distribution):
            require_numbers(columns, "Choose numeric ones with columns=.")
        matrix = np.column_stack([self._numbers(name, cells) for name, cells in columns.items()])
        matrix = matrix[np.isfinite(matrix).all(axis=1)]
        if not len(matrix):
            raise ValueError(
                f"No row has finite values for {listing(self.names)}: nothing to draw."
            )
        return matrix

    def _numbers(self, name: Name, cells: Cells) -> np.ndarray:
        if cells.holds == "dates":
            self.dates.add(name)
            return cells.values / 86_400
        if name not in self.levels and (cells.numeric or cells.holds == "durations"):
            return cells.values
        if name in self._fitted and name not in self.levels:
            require_numbers({name: cells}, "It held no labels when the density was fitted.")
        labels = [as_label(x) for x in cells.values[~cells.missing].tolist()]
        self.levels[name] = list(dict.fromkeys([*self.levels.get(name, []), *labels]))
        positions = {label: i for i, label in enumerate(self.levels[name])}
        numbers = np.full(len(cells.values), np.nan)
        numbers[~cells.missing] = [positions[label] for label in labels]
        return numbers

    @property
    def _condition_batch(self) -> tuple[int, ...]:
        given = self.model.condition_shape or ()
        shape = np.shape(as_array(self.model, "condition_columns", self.condition, given))
        return shape[: len(shape) - len(given)]


def raw_values(cells: Cells) -> np.ndarray:
    """A column as an array that reads as it did: times stay times."""
    return cells.storage.array(cells.values) if cells.storage.kind in "mM" else cells.values
