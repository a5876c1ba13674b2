"""The cells over which a continuous density spreads a table's discrete values."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from distributions.table.columns import Column, Number
from distributions.table.design import Design
from distributions.table.schema import StandardRows

# The width of a point mass among continuous values, in standard units.
POINT_WIDTH = 1e-3
# Float32 cannot tell the cells of a finer grid apart.
_FINEST_STEP = 1e-5


class Spreading(NamedTuple):
    """One column's cells, in standard units."""

    atoms: np.ndarray  # (atoms, 1)
    widths: np.ndarray
    rare: np.ndarray
    step: float
    origin: float
    snapped: bool  # Whether a value counts as the one at the middle of its cell on the grid.
    support: tuple[float, float]  # It holds the cells whole.

    def locate(self, x: Any) -> tuple[Any, Any, Any, Any]:
        """The value that each of `x` stands for, its atom, the atom's width, and if it is shown."""
        atoms, widths = (array.astype(x.dtype) for array in self[:2])
        inside = (x - atoms >= -widths / 2) & (x - atoms < widths / 2)
        positions = np.arange(len(atoms), dtype=np.int32)[:, None]
        atom = jnp.where(inside, positions, -1).max(0, initial=-1)
        centre, width = (jnp.append(array, 1)[atom] for array in (atoms, widths))
        value = self._snap(x) if self.step else jnp.where(atom >= 0, centre, x)
        return value, atom, width, ~(inside & self.rare).any(0)

    def spread(self, atom: Any, smooth: Any, pinned: Any, uniform: Any) -> Any:
        """A drawn atom, or else the smooth value, at a uniform place in its cell."""
        centre, width = (jnp.append(array.astype(smooth.dtype), 1)[atom] for array in self[:2])
        offset = 0.998 * (uniform - 0.5)  # Rounding must not carry it into the next cell.
        own = jnp.where(pinned, max(self.step, POINT_WIDTH), self.step)
        return jnp.where(atom < 0, self._snap(smooth) + own * offset, centre + width * offset)

    def _snap(self, x: Any) -> Any:
        if not self.snapped:
            return x
        return self.origin + self.step * jnp.round((x - self.origin) / self.step)


def locate(cells: list[Spreading], table: Any) -> tuple[StandardRows, Any]:
    """The rows of `(columns, rows)`, and the widths of their atoms."""
    found = (own.locate(x) for own, x in zip(cells, table, strict=True))
    value, atom, width, shown = map(jnp.stack, zip(*found, strict=True))
    return StandardRows(value, atom, jnp.ones_like(shown), shown), width


def measure_spreading(design: Design) -> list[Spreading]:
    """The cells of each of the design's columns."""
    exact = {i for rule in design.rules for i in rule.columns} | set(design.calendars)
    return [_measure(column, i in exact) for i, column in enumerate(design.columns)]


def _measure(column: Column, exact: bool) -> Spreading:
    atoms = column.standardize(np.array(column.atoms))
    widths, ends, step, origin = np.ones_like(atoms), (np.inf, -np.inf), 0.0, 0.0
    if isinstance(column, Number):
        step = column.grid.step / column.scale
        origin = float(column.standardize(column.grid.nearest(np.array(column.center))))
        gaps = np.diff(atoms, prepend=-np.inf, append=np.inf)
        wanted = np.maximum(POINT_WIDTH, 1e-4 * np.abs(atoms)) if column.smooth else widths
        widths = step * widths if step else np.minimum(wanted, np.minimum(gaps[1:], gaps[:-1]))
        low, high = column.standardize(np.array([column.low, column.high]))
        margin = max(step, POINT_WIDTH * exact) / 2
        ends = min(low, column.limits[0] - margin), max(high, column.limits[1] + margin)
    support = (
        float(min([ends[0], *(atoms - widths / 2)])),
        float(max([ends[1], *(atoms + widths / 2)])),
    )
    rare = np.isin(np.arange(len(atoms)), column.rare)
    snapped = column.coarse or (exact and step > _FINEST_STEP)
    return Spreading(atoms[:, None], widths[:, None], rare[:, None], step, origin, snapped, support)
