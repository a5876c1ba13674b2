"""What a table density predicts for one column, against another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from distributions.data.cells import Name, as_label
from distributions.data.frames import UserTable
from distributions.data.wording import listing
from distributions.plot.canvas import DATA, MODEL, label, subplots
from distributions.plot.comparison import raw_values
from distributions.table.density import TableDensity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 100
_MAX_ROWS = 2000


def bands(
    model: TableDensity,
    data: Any,
    *,
    column: Name,
    against: Name,
    levels: Sequence[float] = (0.5, 0.9),
    condition: Mapping[Name, Any] | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the median and the central intervals of `column` given `against`, over the data.

    Args:
        model: A `TableDensity`.
        data: A table with both columns.
        column: The modelled column to predict.
        against: The column on the horizontal axis, which may hold labels.
        levels: The probability in each band.
        condition: One value for each of some other columns, which must include the density's
            `given` ones. The remaining columns are unknown.
        ax: The axes to draw on; a new figure by default.
        **style: Passed to Matplotlib for the median, such as `color`.
    """
    if not isinstance(model, TableDensity):
        raise TypeError("bands takes a TableDensity first, and the data second.")
    others = [name for name in model._order if name != column]
    if against not in others:
        raise ValueError(f"against must be one of {listing(others)}, got {against!r}.")
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"levels must be between 0 and 1, got {levels!r}.")
    fixed = {name: x for name, x in (condition or {}).items() if name not in (column, against)}
    if strange := [name for name in fixed if name not in others]:
        raise ValueError(f"condition names {listing(strange)}, but can name {listing(others)}.")
    if absent := [name for name in model.given if name != against and name not in fixed]:
        raise ValueError(f"Pass condition= with a value for {listing(absent)}.")
    frame = UserTable(data)
    frame.label(model._order)
    cells = frame.read([against, column])
    rows = np.flatnonzero(~cells[against].missing & ~cells[column].missing)
    if not len(rows):
        raise ValueError(f"No row has values for {listing(cells)}: nothing to draw.")
    across, up = (column_cells.take(rows) for column_cells in cells.values())
    x, rng = raw_values(across), np.random.default_rng(0)
    is_label = across.holds in ("text", "categories", "booleans")
    if is_label:
        names, x = np.unique([str(as_label(value)) for value in x], return_inverse=True)
        asked = across.values[np.unique(x, return_index=True)[1]]
        grid, x = np.arange(len(names)), x + rng.uniform(-0.3, 0.3, len(x))
    else:
        # Values that occur, since the network was told nothing of those between the levels.
        distinct = np.unique(x)
        asked = grid = distinct[np.unique(np.linspace(0, len(distinct) - 1, _POINTS).astype(int))]
    tails = (1 - np.sort(levels)) / 2
    prediction = model.predict(fixed | {against: asked}, column)
    curves = prediction.quantile([0.5, *tails, *(1 - tails)]).T
    y = raw_values(up)
    if is_label:
        grid = np.stack([grid - 0.45, grid + 0.45, grid + np.nan], axis=1).ravel()
        curves = np.repeat(curves, 3, axis=1)
    # Matplotlib has no axis for durations.
    x, y, grid, curves = (
        np.divide(a, np.timedelta64(1, "s")) if a.dtype.kind == "m" else a
        for a in (x, y, grid, curves)
    )

    ax = subplots() if ax is None else ax
    shown = rng.choice(len(x), min(len(x), _MAX_ROWS), replace=False)
    ax.scatter(x[shown], y[shown], s=7, color=DATA, alpha=0.6, linewidths=0)
    (median,) = ax.plot(grid, curves[0], **{"color": MODEL, "label": "median", **style})
    for i, (tail, low, high) in enumerate(zip(tails, *np.split(curves[1:], 2), strict=True)):
        name, alpha = f"{1 - 2 * tail:.0%}", 0.3 / (i + 1)
        ax.fill_between(grid, low, high, color=median.get_color(), alpha=alpha, lw=0, label=name)
    if is_label:
        names = asked.astype(bool) if across.holds == "booleans" else names
        ax.set_xticks(range(len(names)), list(map(str, names)), parse_math=False, usetex=False)
    label(ax, against, column)
    ax.legend(frameon=False)
    return ax
