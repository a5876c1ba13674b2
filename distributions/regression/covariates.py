"""The columns of a condition: numbers, and factors whose levels are held as codes."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import namespace
from distributions.columns import require_pairing
from distributions.data.cells import Cells, as_array, read_column
from distributions.data.frames import UserTable, as_narwhals
from distributions.data.wording import listing

Level = str | int | float
Declared = tuple[tuple[str | int, tuple[Level, ...] | None], ...]
"""Each column's name, with its levels if it is a factor."""


class Factor(NamedTuple):
    """A column of levels.

    Attributes:
        column: Its position in the condition.
        levels: Text, booleans or numbers.
        codes: What stands for each level in an array: the level itself if all are numbers, so that
            a number never means another one, and otherwise its position.
    """

    column: int
    levels: tuple[Level, ...]
    codes: np.ndarray

    @classmethod
    def of(cls, column: int, levels: tuple[Level, ...]) -> "Factor":
        plain = all(not isinstance(x, str) and float(np.float32(x)) == x for x in levels)
        return cls(column, levels, np.array(levels if plain else range(len(levels)), np.float32))

    def level(self, code: float) -> Level:
        """The level that has this code."""
        return self.levels[int(np.argmax(self.codes == code))]

    def positions(self, condition: Any) -> Any:
        """That of each row's level among the levels."""
        order, values = np.argsort(self.codes), condition[..., self.column]
        xp = namespace(values)
        return xp.take(order, xp.searchsorted(self.codes[order], values), mode="clip")

    def indicators(self, condition: Any) -> Any:
        """For each level, 1 in its rows and 0 in the others."""
        return (condition[..., self.column, None] == self.codes).astype(condition.dtype)


class Covariates:
    """Reads a table as a condition, and takes a condition apart.

    Attributes:
        names: Those of the columns, or their positions.
        numeric: The positions of the columns of numbers.
        factors: The other columns.
    """

    def __init__(self, declared: Declared) -> None:
        self.declared, self.names = declared, tuple(name for name, _ in declared)
        self.numeric = [i for i, (_, levels) in enumerate(declared) if levels is None]
        self.factors = [Factor.of(i, x) for i, (_, x) in enumerate(declared) if x is not None]
        self.level_count = sum(len(factor.levels) for factor in self.factors)
        self._by_name = {self.names[factor.column]: factor for factor in self.factors}

    def factor(self, name: Any) -> Factor | None:
        """The column of this name, unless it holds numbers."""
        return self._by_name.get(name)

    def encode(self, name: Any, column: Any) -> Any:
        """A factor's levels, of any shape, as codes with NaN for gaps. Other columns pass."""
        if (factor := self.factor(name)) is None or isinstance(column, Array):
            return column
        if as_narwhals(column) is not None:
            return _codes(name, factor, read_column(name, column))
        values = as_array(column)
        return _codes(name, factor, read_column(name, values.ravel())).reshape(values.shape)

    def split(self, condition: Any) -> Any:
        """A list or an array that holds text, as a dict of its columns. Anything else passes."""
        if not (self.factors and isinstance(condition, list | tuple | np.ndarray)):
            return condition
        if isinstance(condition, np.ndarray) and condition.dtype.kind not in "OU":
            return condition
        values = np.array(condition, object)
        if not any(isinstance(x, str) for x in values.flat):
            return condition
        if values.shape[-1:] != (len(self.names),):
            if len(self.names) > 1:
                raise ValueError(f"A condition needs a value for each of {listing(self.names)}.")
            values = values[..., None]
        columns = {name: values[..., i] for i, name in enumerate(self.names)}
        return {name: x if self.factor(name) else x.astype(float) for name, x in columns.items()}

    def encoded(self, condition: Any) -> Any:
        """A table, as a dict of these columns with codes for levels. An array is only checked."""
        condition = self.split(condition)
        if not isinstance(condition, Mapping) and as_narwhals(condition) is None:
            self._check_codes(np.asarray(condition))
            return condition
        table = UserTable(condition)
        columns = dict(zip(table.names, table.columns, strict=True))
        require_pairing({f"column {name!r}": columns.get(name) for name in self.names})
        if len(self.names) == 1 and len(np.shape(condition)) == 1:  # A series, of any name.
            columns = dict(zip(self.names, table.columns, strict=True))
        return {
            name: self.encode(name, x) if self.factor(name) else x for name, x in columns.items()
        }

    def _check_codes(self, rows: np.ndarray) -> None:
        if rows.dtype.kind not in "biuf" or rows.size != len(np.atleast_1d(rows)) * len(self.names):
            return  # The reader has an error for that.
        for factor in self.factors:
            values = rows.reshape(-1, len(self.names))[:, factor.column]
            if len(wrong := values[~np.isin(values, factor.codes) & ~np.isnan(values)]):
                raise ValueError(
                    f"Column {self.names[factor.column]!r} of the condition has {wrong[0]:g}, "
                    f"which stands for none of its levels, {listing(factor.levels)}. Pass a table."
                )

    def knows(self, condition: Array) -> Array:
        """Whether each of a condition's codes is that of a level."""
        known = (
            jnp.take(x.codes, x.positions(condition)) == condition[..., x.column]
            for x in self.factors
        )
        return functools.reduce(jnp.logical_and, known)

    def level_rows(self, condition: Array) -> Array:
        """For each factor, the position of its level among the levels of all of them."""
        sizes = np.array([len(factor.levels) for factor in self.factors])
        positions = jnp.stack([factor.positions(condition) for factor in self.factors], -1)
        return positions + (np.cumsum(sizes) - sizes)

    def numbers(self, condition: Any) -> Any:
        """The columns of numbers."""
        return condition[..., np.array(self.numeric, int)] if self.factors else condition

    def contrasts(self, condition: Any) -> Any:
        """The columns, with an indicator of each level but the first in the place of a factor."""
        if not self.factors:
            return condition
        parts = [condition[..., i, None] for i in range(len(self.names))]
        for factor in self.factors:
            parts[factor.column] = factor.indicators(condition)[..., 1:]
        return namespace(condition).concatenate(parts, -1)

    def contrast_names(self) -> list[str | int]:
        """For each column of `contrasts`, such as "sex=male", or the position of its own column."""
        names: list[str | int] = []
        for column, (name, levels) in enumerate(self.declared):
            if levels is None or (levels == (False, True) and levels[1] is True):
                names.append(column)
            else:
                names += [f"{name}={level}" for level in levels[1:]]
        return names

    def level_names(self) -> list[str]:
        """Such as "site=Leeds", for each level of each factor."""
        return [f"{self.names[x.column]}={level}" for x in self.factors for level in x.levels]


def declared_by(table: Any, *, unused: bool) -> Declared:
    """A table's names and levels. Those of a categorical type keep their order, and others sort.

    With `unused`, the levels of such a type count even if no row has them.
    """
    frame, declared = UserTable(table), []
    for key, cells in frame.read(frame.names).items():
        name = 0 if key is None else key
        if type(name) not in (str, int):
            raise ValueError(f"Conditional: a column's name must be text or an int, got {name!r}.")
        if cells.holds in ("dates", "durations"):
            raise TypeError(
                f"Conditional: column {name!r} holds {cells.holds}. Convert it to a number, such "
                "as the days since the first one."
            )
        declared.append((name, _levels(cells, unused)))
    return tuple(declared)  # type: ignore[arg-type]


def by_position(count: int) -> Declared:
    """This many columns of numbers, with no names."""
    return tuple((i, None) for i in range(count))


def check_declared(declared: Any, count: int) -> None:
    """Raise unless these are the names and the levels of `count` columns."""

    def sound(column: Any) -> bool:
        match column:
            case (str() | int(), None):
                return True
            case (str() | int(), tuple(levels)):
                return all(isinstance(x, Level) for x in levels) and 0 < len({*levels}) == len(
                    levels
                )
        return False

    if type(declared) is not tuple or len(declared) != count or not all(map(sound, declared)):
        raise ValueError("Conditional: covariates must hold each column's name and its levels.")


def _levels(cells: Cells, unused: bool) -> tuple[Level, ...] | None:
    if cells.holds == "numbers":
        return None
    if cells.holds == "booleans":
        return False, True
    seen = {*cells.take(~cells.missing).as_labels()}
    listed = [x for x in cells.storage.categories or () if unused or x in seen]
    return *listed, *sorted(seen - {*listed}, key=lambda x: (isinstance(x, str), x))


def _codes(name: Any, factor: Factor, cells: Cells) -> np.ndarray:
    known = dict(zip(factor.levels, factor.codes.tolist(), strict=True))
    labels = cells.as_labels()
    codes = np.array([known.get(label, np.nan) for label in labels], float)
    if (unknown := np.isnan(codes) & ~cells.missing).any():
        raise ValueError(
            f"Column {name!r} has {labels[unknown.argmax()]!r}, but the model's levels are "
            f"{listing(factor.levels)}. They are those of the table that Conditional was built "
            "from, so build it from one that has every level. A linear term or a network "
            "needs rows of each."
        )
    return np.where(cells.missing, np.nan, codes)
