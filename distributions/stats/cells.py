"""The cells over which whole or rounded values are dequantised."""

import numpy as np

from distributions.stats.grids import center_and_scale, find_grid

_FINEST = 1e-3  # In spreads. No flow resolves a finer grid.
_MOST_LEVELS = 64


def cell_edges(column: np.ndarray, precision: float) -> np.ndarray | None:
    """If a column's values are discrete, levels and the cells about them, or else None.

    The rows of the result are the levels, and how far each one's cell reaches below and above.
    Values between the levels have cells between theirs, so one level describes an even grid.
    """
    scale = center_and_scale(column)[1]
    step = find_grid(column, scale, precision).step
    if step > _FINEST * scale:
        return np.array([[0.0], [step / 2], [step / 2]])
    # Uneven levels, such as the logarithms of counts, share the gaps between them.
    levels, counts = np.unique(column, return_counts=True)
    others = len(column) - counts.max()  # One point mass says nothing of the rest.
    if not 1 < len(levels) <= _MOST_LEVELS or counts[counts < 3].sum() > 0.1 * others:
        return None
    halves = np.diff(levels) / 2
    return np.stack([levels, np.append(halves[0], halves), np.append(halves, halves[-1])])


def cells_of(data: np.ndarray, precision: float) -> np.ndarray | None:
    """`cell_edges` along a last axis for each column, with widths of 0 for a continuous one.

    The numbers of a larger event, such as an image's pixels, are taken as one column.
    """
    columns = data.T if data.ndim == 2 else [data.ravel()[:: max(data.size // 100_003, 1)]]
    found = [cell_edges(column, precision) for column in columns]
    if all(edges is None for edges in found):
        return None
    each = [np.zeros((3, 1)) if edges is None else edges for edges in found]
    most = max(edges.shape[1] for edges in each)
    return np.stack([np.pad(x, [(0, 0), (0, most - x.shape[1])], "edge") for x in each], -1)


def cell_ends(data: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper end of each value's cell."""
    if cells.shape[1] == 1:
        below, above = cells[1:, 0] if data.ndim == 2 else cells[1:, 0, 0]
        return data - below, data + above
    columns = data.reshape(-1, cells.shape[-1])
    below, above = (
        np.stack(
            [
                np.interp(x, c[0], c[side])
                for x, c in zip(columns.T, np.moveaxis(cells, -1, 0), strict=True)
            ],
            -1,
        )
        for side in (1, 2)
    )
    return data - below.reshape(data.shape), data + above.reshape(data.shape)
