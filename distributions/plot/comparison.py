"""One view of a model and its data, whether it is a distribution or a table density."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np

from distributions.data.cells import Name
from distributions.data.frames import Frame, as_names
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.table.checks import require_numbers
from distributions.table.density import TableDensity

DRAWS = 20_000


class Comparison:
    """Chosen columns of some data and of a model's draws, as float64 matrices.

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
        self._frame = None if data is None else Frame(data)
        self._all = self._name_columns()
        self.names = self._all if columns is None else as_names(columns)
        if unknown := [name for name in self.names if name not in self._all]:
            raise ValueError(f"The model is over {listing(self._all)}, not {listing(unknown)}.")
        self.labels = [name if isinstance(name, str) else f"x[{name}]" for name in self.names]
        if self._all == [0]:
            self.labels = ["x"]
        self.data = None if self._frame is None else _matrix(self._frame, self.names)

    @property
    def exact(self) -> bool:
        """Whether `prob` is known: no column is to be summed out, nor conditions averaged."""
        if isinstance(self.model, TableDensity):
            single = not self.model.given or (
                self.condition is not None and self._rows(self.condition) == 1
            )
        elif isinstance(self.model, Distribution):
            single = self.condition is None or not self._condition_batch
        else:
            return False
        return single and len(self.names) == len(self._all)

    def prob(self, points: np.ndarray) -> np.ndarray:
        """The density at each row of `points`."""
        if isinstance(self.model, TableDensity):
            table = dict(zip(self.names, points.T, strict=True))
            if self.model.given:
                given = self.model._read_given(self.condition)[1]
                table |= {n: np.repeat(c.values, len(points)) for n, c in given.items()}
            return np.exp(self.model.log_prob(table))
        points = points[:, [self.names.index(name) for name in self._all]]
        points = points.reshape(-1, *self.model.event_shape)
        return np.asarray(self.model.prob(points, condition=self.condition))

    @cached_property
    def draws(self) -> np.ndarray:
        if isinstance(self.model, TableDensity):
            frame = Frame(self._table_draws())
            frame.label(self.model._order)
            return _matrix(frame, self.names)
        draws = self.model
        if isinstance(self.model, Distribution):
            count = -(-DRAWS // int(np.prod(self._condition_batch)))
            draws = self.model.sample(self._key, count, condition=self.condition)
            draws = np.reshape(draws, (-1, len(self._all)))
        frame = Frame(draws)
        frame.label(self._all)
        return _matrix(frame, self.names)

    def _table_draws(self) -> Any:
        if not self.model.given:
            return self.model.sample(self._key, DRAWS, given=self.condition)
        if self.condition is not None:
            given = self.model._read_given(self.condition)[1]
        elif self._frame is not None:
            given = self._frame.read(self.model.given)
        else:
            raise ValueError(f"Pass data or condition= with {listing(self.model.given)}.")
        complete = np.flatnonzero(~np.any([c.missing for c in given.values()], axis=0))
        rows = np.random.default_rng(0).choice(complete, DRAWS)
        return self.model.sample(self._key, given={n: c.values[rows] for n, c in given.items()})

    def _name_columns(self) -> list[Name]:
        model, frame = self.model, self._frame
        if isinstance(model, TableDensity):
            if frame is not None:
                frame.label(model._order, model.columns)
            return list(model.columns)
        if not isinstance(model, Distribution):
            samples = Frame(model)
            named = frame if frame is not None and samples.kind == "array" else samples
            if frame is not None:
                frame.label(named.names)
            return named.names
        if model.batch_shape or len(model.event_shape) > 1:
            raise ValueError(
                "Only one distribution over a number or a vector can be drawn; this has batch "
                f"shape {model.batch_shape} and event shape {model.event_shape}."
            )
        size = int(np.prod(model.event_shape))
        if frame is not None and len(frame.names) != size:
            raise ValueError(f"The data have {len(frame.names)} columns, the model {size}.")
        return list(range(size)) if frame is None else frame.names

    def _rows(self, given: Any) -> int:
        return len(next(iter(self.model._read_given(given)[1].values())).values)

    @property
    def _condition_batch(self) -> tuple[int, ...]:
        shape = np.shape(self.condition)
        return shape[: len(shape) - len(self.model.condition_shape or ())]


def _matrix(frame: Frame, names: list[Name]) -> np.ndarray:
    columns = frame.read(names)
    require_numbers(columns, "Choose numeric ones with columns=.")
    matrix = np.column_stack([cells.values for cells in columns.values()])
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    if not len(matrix):
        raise ValueError(f"No row has finite values for {listing(names)}: nothing to draw.")
    return matrix
