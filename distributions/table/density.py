"""A fitted density that speaks in a table's own columns and units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import jax
import numpy as np

from bijectors.core.arguments import check_key
from distributions.data.cells import Cells, Name
from distributions.data.frames import Frame, build
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.fitting.result import FitResult
from distributions.table import state
from distributions.table.checks import incomplete_rows, require_numbers
from distributions.table.columns import Modelled
from distributions.table.given import Given, encode_given

# Rows go through the model in blocks of one size: that bounds memory and compiles only once.
_BLOCK = 1024


@dataclass(frozen=True, eq=False, repr=False)
class TableDensity:
    """A density over the columns of a table, as `fit_density` returns it.

    Attributes:
        result: The record of the training, with the losses of one flow after another.
    """

    result: FitResult
    _modelled: tuple[Modelled, ...]
    _given: tuple[Given, ...]
    _order: tuple[Name, ...]
    _kind: str

    @property
    def columns(self) -> tuple[Name, ...]:
        """The names of the modelled columns. An array's columns are named by position."""
        return tuple(column.name for column in self._modelled)

    @property
    def given(self) -> tuple[Name, ...]:
        """The names of the columns that the density is conditioned on."""
        return tuple(column.name for column in self._given)

    @property
    def center(self) -> np.ndarray:
        """What is subtracted from each of `columns`, in float64."""
        return np.array([column.center for column in self._modelled])

    @property
    def scale(self) -> np.ndarray:
        """What each of `columns` is then divided by, in float64."""
        return np.array([column.scale for column in self._modelled])

    @property
    def distribution(self) -> Distribution:
        """The plain distribution over `(columns - center) / scale`, for `jit` and `grad`."""
        return self.result.model

    def standardize(self, table: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The `value` and the `condition` that `distribution` takes for the rows of a table."""
        cells = self._read(table)
        incomplete_rows(cells, "Fill in or remove those rows.")
        return self._encode(cells), encode_given(self._given, cells)

    def log_prob(self, table: Any, *, missing: Literal["raise", "nan"] = "raise") -> np.ndarray:
        """The log-density of each row in the table's own units, as NumPy float64.

        Args:
            table: A table of any kind with the modelled and the given columns, in any order.
                Other columns are ignored, and in a dict a single value serves for every row.
                An array must have just the fitted columns, in order.
            missing: `"nan"` scores a row with a missing or infinite value as NaN.
        """
        if missing not in ("raise", "nan"):
            raise ValueError(f'missing must be "raise" or "nan", got {missing!r}.')
        cells = self._read(table)
        advice = 'Pass missing="nan" to score those rows as NaN.' if missing == "raise" else None
        incomplete = incomplete_rows(cells, advice)
        scores = _in_blocks(
            lambda _, value, condition: self.distribution.log_prob(value, condition=condition),
            len(incomplete),
            (self._encode(cells), encode_given(self._given, cells)),
            self.distribution.dtype,
        ).astype(np.float64)
        for column in self._modelled:
            scores += column.log_det(cells[column.name].values)
        return np.where(incomplete, np.nan, scores)

    def sample(self, key: jax.Array, n: int | None = None, *, given: Any = None) -> Any:
        """Draw rows, as a table of the kind that was fitted, with the given columns included.

        Args:
            key: A JAX random key.
            n: How many rows. The default is one for each row of `given`, or one.
            given: The values to condition on: a table, or a dict such as `{"species": "Gentoo"}`.
                A single value serves for every row.
        """
        check_key("sample", key)
        if n is not None and not (isinstance(n, int | np.integer) and n >= 0):
            raise ValueError(f"n must be an integer of 0 or more, got {n!r}.")
        index, cells = self._read_given(given)
        incomplete_rows(cells, "Fill in or remove those rows.")
        condition = encode_given(self._given, cells)
        columns = {column.name: column.echo(cells[column.name]) for column in self._given}
        rows = 1 if condition is None else len(condition)
        n = rows if n is None else n
        if rows != n:
            if rows != 1:
                raise ValueError(f"given has {rows} rows but n is {n}. Leave n out, or match it.")
            index, columns = None, {name: np.repeat(x, n) for name, x in columns.items()}
        if condition is not None:
            condition = np.broadcast_to(condition, (n, condition.shape[1]))

        def draw(block: int, condition: np.ndarray | None) -> jax.Array:
            shape = (_BLOCK,) if condition is None else ()
            block_key = jax.random.fold_in(key, block)
            return self.distribution.sample(block_key, shape, condition=condition)

        draws = _in_blocks(draw, n, (condition,), self.distribution.dtype)
        columns |= {c.name: c.decode(z) for c, z in zip(self._modelled, draws.T, strict=True)}
        return build(self._kind, {name: columns[name] for name in self._order}, index)

    def __repr__(self) -> str:
        given = f", given={self.given}" if self.given else ""
        return f"TableDensity(columns={self.columns}{given})"

    def _read(self, table: Any) -> dict[Name, Cells]:
        frame = Frame(table)
        frame.label(self._order)
        cells = frame.read(self._order, scalars=True)
        modelled = {name: cells[name] for name in self.columns}
        require_numbers(modelled, "It held numbers when the density was fitted.")
        return cells

    def _read_given(self, given: Any) -> tuple[Any, dict[Name, Cells]]:
        """The pandas index of `given`, if it has one, and its columns."""
        if not self._given:
            if given is not None:
                raise ValueError("This density has no given columns. Name them in fit_density.")
            return None, {}
        if given is None:
            raise ValueError(f"Pass given= with values for {listing(self.given)}.")
        frame = Frame(given)
        frame.label(self.given, self._order)
        # A whole table may be passed for its given columns, but a part of one is a request.
        asked = [name for name in self.columns if name in frame.names]
        if frame.kind == "dict" and 0 < len(asked) < len(self.columns):
            raise ValueError(
                f"This density models {listing(asked)}, and can be conditioned only on "
                f"{listing(self.given)}. Fit another with given={[*self.given, *asked]}."
            )
        return frame.index, frame.read(self.given, scalars=True)

    def _encode(self, cells: dict[Name, Cells]) -> np.ndarray:
        return np.column_stack([c.encode(cells[c.name].values) for c in self._modelled])

    def _state(self) -> dict[str, Any]:
        return state.write(self.result, self._modelled, self._given, self._order, self._kind)

    @classmethod
    def _from_state(cls, stored: dict[str, Any]) -> Self:
        return cls(*state.read(stored))


def _in_blocks(
    function: Callable[..., jax.Array], rows: int, arrays: tuple[Any, ...], dtype: Any
) -> np.ndarray:
    """Join `function(block number, *blocks of the arrays)`, with the last block padded."""

    def cut(array: np.ndarray | None, start: int) -> np.ndarray | None:
        if array is None:
            return None
        block = np.zeros((_BLOCK, array.shape[1]), dtype)
        with np.errstate(over="ignore"):
            block[: rows - start] = array[start : start + _BLOCK]
        return block

    results = [
        np.asarray(function(block, *(cut(array, start) for array in arrays)))
        for block, start in enumerate(range(0, max(rows, 1), _BLOCK))
    ]
    return np.concatenate(results)[:rows]
