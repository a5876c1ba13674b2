"""`calibration` for a table density, which predicts each column of numbers from the others."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from distributions.data.frames import UserTable
from distributions.fitting.calibration import Calibration, ranks_of
from distributions.table import reading
from distributions.table.cell import CellDistribution
from distributions.table.columns import Number
from distributions.table.density import TableDensity
from distributions.table.model import TableModel
from distributions.training.loop import generator

_CELLS_CHECKED = 4096


@ranks_of.register
def _(density: TableDensity, key: jax.Array, data: Any, condition: Any, draws: int) -> Calibration:
    model, frame = density._any_order("calibration"), UserTable(data)
    frame.label(density._order, density.columns)
    cells = frame.read([name for name in density._order if name in frame.names] or density.columns)
    if condition is not None or not set(density.given) <= set(cells):
        given = frame if condition is None else UserTable(condition)
        given.label(density.given)
        cells |= given.read(density.given)
    if len(lengths := {len(column.values) for column in cells.values()}) > 1:
        raise ValueError("calibration: data and condition must have the same number of rows.")
    names = [name for name in density.columns if name in cells]
    found = _ranks(generator(key), model, reading.as_values(model, cells, lengths.pop()), names)
    if np.isnan(found.ranks).all():
        raise ValueError("calibration: the data has no numbers that the model predicts.")
    return found


def gross_misfit(rng: np.random.Generator, model: TableModel, held_out: np.ndarray) -> list[str]:
    """A warning if a model is far off on the values of rows that it was not trained on."""
    rows = int(np.clip(_CELLS_CHECKED // len(model.modelled), 100, 512))
    names = [column.name for column in model.modelled]
    return _ranks(rng, model, held_out[:, :rows], names).gross_misfit()


def _ranks(
    rng: np.random.Generator, model: TableModel, values: np.ndarray, names: Sequence[Any]
) -> Calibration:
    """The cdf is exact, so it stands in for ranks among draws. It is spread over any jump."""
    numbers = {c.name: i for i, c in enumerate(model.columns) if isinstance(c, Number)}
    names = [name for name in names if name in numbers]
    ranks = np.empty((values.shape[1], len(names)))
    for k, i in enumerate(map(numbers.__getitem__, names)):
        cells = model.predict(values, i)
        low, high = (
            cells.by_blocks(partial(CellDistribution.cdf, strict=strict), values[i])
            for strict in (True, False)
        )
        ranks[:, k] = low + rng.random(len(low)) * (high - low)
    return Calibration(ranks, tuple(names))
