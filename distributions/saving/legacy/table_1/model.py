"""Scores and samples of a density from a version-1 file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from distributions.data.cells import Cells, Name
from distributions.distribution import Distribution
from distributions.saving.legacy.table_1.columns import Modelled
from distributions.saving.legacy.table_1.given import Given, encode_given
from distributions.table.checks import require_numbers

# Rows go through the model in blocks of one size: that bounds memory and compiles only once.
_BLOCK = 1024


@dataclass(frozen=True)
class FlowModel:
    """A mixture of flows in fixed column orders, over numbers alone."""

    modelled: tuple[Modelled, ...]
    given: tuple[Given, ...]
    distribution: Distribution

    def __post_init__(self) -> None:
        model, width = self.distribution, sum(column.width for column in self.given)
        needed = ((), (len(self.modelled),), (width,) if self.given else None)
        shapes = model.batch_shape, model.event_shape, model.condition_shape
        if not self.modelled or shapes != needed:
            raise ValueError(
                f"TableDensity: the columns need batch, event and condition shapes {needed}, "
                "which the distribution does not have."
            )

    def standardize(self, cells: dict[Name, Cells]) -> tuple[np.ndarray, np.ndarray | None]:
        """The value and the condition that the distribution takes."""
        modelled = {column.name: cells[column.name] for column in self.modelled}
        require_numbers(modelled, "It held numbers when the density was fitted.")
        value = np.column_stack([c.encode(cells[c.name].values) for c in self.modelled])
        return value, encode_given(self.given, cells)

    def log_prob(self, cells: dict[Name, Cells], rows: int) -> np.ndarray:
        """The log-density of each row in the table's own units."""
        scores = _in_blocks(
            lambda _, value, condition: self.distribution.log_prob(value, condition=condition),
            rows,
            self.standardize(cells),
            self.distribution.dtype,
        ).astype(np.float64)
        return scores + sum(c.log_det(cells[c.name].values) for c in self.modelled)

    def sample(self, key: jax.Array, cells: dict[Name, Cells], rows: int) -> dict[Name, np.ndarray]:
        """Every column of one draw for each row of the given `cells`."""

        def draw(block: int, condition: np.ndarray | None) -> jax.Array:
            shape = (_BLOCK,) if condition is None else ()
            block_key = jax.random.fold_in(key, block)
            return self.distribution.sample(block_key, shape, condition=condition)

        draws = _in_blocks(draw, rows, (encode_given(self.given, cells),), self.distribution.dtype)
        columns = {c.name: c.decode(z) for c, z in zip(self.modelled, draws.T, strict=True)}
        return columns | {column.name: column.echo(cells[column.name]) for column in self.given}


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
