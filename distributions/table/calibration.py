"""`calibration` for a table density, which predicts each column of numbers from the others."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from distributions.data.frames import UserTable
from distributions.fitting.calibration import Calibration, ranks_among, ranks_of
from distributions.table import reading
from distributions.table.columns import Number
from distributions.table.density import TableDensity
from distributions.table.model import TableModel
from distributions.table.prediction import Prediction, generator

_ROWS_CHECKED, _COLUMNS_CHECKED, _DRAWS = 256, 16, 19
_DETERMINED = 0.02  # The spread of a prediction, as a share of its column's.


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
    values = reading.as_values(model, cells, *lengths)
    found = _ranks(generator(key), model, values, names, draws, 0.0)
    if not found.by_column():
        raise ValueError("calibration: the data has no numbers that the model predicts.")
    return found


def gross_misfit(rng: np.random.Generator, model: TableModel, held_out: np.ndarray) -> list[str]:
    """A warning if a model is far off on the values of rows that it was not trained on."""
    names = [column.name for column in model.modelled if isinstance(column, Number)]
    names = names[:: len(names) // _COLUMNS_CHECKED + 1]
    found = _ranks(rng, model, held_out[:, :_ROWS_CHECKED], names, _DRAWS, _DETERMINED)
    return found.gross_misfit()


def _ranks(
    rng: np.random.Generator,
    model: TableModel,
    values: np.ndarray,
    names: Sequence[Any],
    draws: int,
    narrowest: float,
) -> Calibration:
    """A cell that the others determine to within `narrowest` gets no rank: it is always central."""
    numbers = {c.name: (i, c) for i, c in enumerate(model.columns) if isinstance(c, Number)}
    names = [name for name in names if name in numbers]
    ranks = np.empty((values.shape[1], len(names)))
    for k, (i, column) in enumerate(map(numbers.__getitem__, names)):
        drawn = Prediction(column, model.predict(values, i))._draws(rng, draws).T
        spread = np.median(np.subtract(*np.quantile(drawn, [0.85, 0.15], 0))) / 2
        unranked = np.isnan(values[i]) | (spread < narrowest * column.scale)
        ranks[:, k] = np.where(unranked, np.nan, ranks_among(drawn, values[i], rng))
    return Calibration(ranks, tuple(names))
