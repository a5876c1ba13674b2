"""The cells over which a continuous density spreads a table's discrete values."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from distributions.saving.legacy.table_2.layout import Encoded, Layout
from distributions.saving.legacy.table_2.model import TableModel2
from distributions.table.columns import Number
from distributions.table.spreading import POINT_WIDTH


class Spreading(NamedTuple):
    """Constants in standard units."""

    atom_cell: Any  # (2, atoms, 1): each atom's value and its cell's width; 0 for padding.
    grid: Any  # (3, columns, 1): the step, a value on the grid, and 1 if it is coarse.

    def locate(self, layout: Layout, table: Any) -> tuple[Encoded, Any]:
        """The rows of `(columns, rows)`, and the widths of the modelled columns' atoms."""
        centre, width = self.atom_cell
        distance = table[layout.atom_column] - centre
        inside = (distance >= -width / 2) & (distance < width / 2)
        numbers = jnp.where(inside, jnp.arange(len(centre), dtype=jnp.int32)[:, None], -1)
        atom = jnp.full(table.shape, -1, jnp.int32).at[layout.atom_column].max(numbers)
        step, origin, coarse = self.grid
        value = jnp.where((atom >= 0) & (step == 0), centre[atom, 0], table)
        value = jnp.where(coarse > 0, _nearest(table, step, origin), value)
        widths = jnp.where(atom >= 0, width[atom, 0], 1.0)[: layout.modelled]
        return Encoded(value, atom, None), widths

    def spread(self, column: Any, atom: Any, smooth: Any, uniform: Any) -> Any:
        """A drawn atom, or else the smooth value, at a uniform place in its cell."""
        step, origin, coarse = self.grid[:, column]
        smooth = jnp.where(coarse > 0, _nearest(smooth, step, origin), smooth)
        centre, width = self.atom_cell[:, atom, 0]
        offset = 0.998 * (uniform - 0.5)  # Rounding must not carry it into the next cell.
        return jnp.where(atom < 0, smooth + step * offset, centre + width * offset)


def _nearest(x: Any, step: Any, origin: Any) -> Any:
    return origin + step * jnp.round((x - origin) / jnp.where(step > 0, step, 1.0))


def measure_spreading(model: TableModel2) -> tuple[Spreading, np.ndarray]:
    """The cells, and the `(2, modelled)` ends of the support, which holds the cells whole."""
    cells = np.zeros((2, len(model.layout.atom_column), 1))
    grid, support = np.zeros((3, len(model.columns), 1)), np.zeros((2, len(model.columns)))
    for i, column in enumerate(model.columns):
        atoms = (np.array(column.atoms) - column.center) / column.scale
        width, ends = np.ones_like(atoms), np.array([np.inf, -np.inf])
        if isinstance(column, Number):
            step = column.grid.step / column.scale
            origin = column.grid.nearest(np.array(column.center)) - column.center
            grid[:, i, 0] = step, origin / column.scale, column.coarse
            gaps = np.diff(atoms, prepend=-np.inf, append=np.inf)
            wanted = np.maximum(POINT_WIDTH, 1e-4 * np.abs(atoms)) if column.smooth else width
            width = step * width if step else np.minimum(wanted, np.minimum(gaps[1:], gaps[:-1]))
            ends = (np.array([column.low, column.high]) - column.center) / column.scale
            ends = np.array(
                [
                    min(ends[0], column.limits[0] - step / 2),
                    max(ends[1], column.limits[1] + step / 2),
                ]
            )
        cells[:, model.first_atoms[i] : model.first_atoms[i + 1], 0] = atoms, width
        support[:, i] = min([ends[0], *(atoms - width / 2)]), max([ends[1], *(atoms + width / 2)])
    return Spreading(cells, grid), support[:, : len(model.modelled)]
