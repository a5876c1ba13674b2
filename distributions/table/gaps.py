"""Notice when the cells that are missing depend on the cells that are known."""

import numpy as np

from distributions.table.layout import ColumnLayout, Encoded

_ROWS = 20_000
# A shift of a mean by this many standard deviations matters, if it is this many standard errors.
_SHIFT, _SURE = 0.02, 4.5


def gaps_are_selective(layout: ColumnLayout, rows: Encoded) -> bool:
    """Whether the rows that have some modelled column differ from all rows in another column.

    Then a network that learns from the known cells alone learns a biased distribution.
    """
    if rows.known[: layout.modelled].all():
        return False
    rows = rows.take(np.arange(0, rows.known.shape[1], -(-rows.known.shape[1] // _ROWS)))
    z = np.clip(layout.features(rows, np)[1], -3, 3)
    seen = np.tile(rows.known[layout.feature_column], (2, 1)).astype(float)
    counts = np.maximum(seen.sum(1, keepdims=True), 1)
    values = np.concatenate([z, np.abs(z)])
    values = (values - (values * seen).sum(1, keepdims=True) / counts) * seen
    values /= np.sqrt((values**2).sum(1, keepdims=True) / counts) + 1e-9
    gaps = 1.0 - rows.known[: layout.modelled].T
    sums, lacking = np.abs(values @ gaps), seen @ gaps
    having = counts - lacking
    unusual = sums > _SURE * np.sqrt(lacking * having / counts)
    return bool((unusual & (sums > _SHIFT * having) & (np.minimum(lacking, having) >= 5)).any())
