"""`calibration` for a table density, which predicts each column of numbers from the others."""

from typing import Any

import jax
import numpy as np

from distributions.data.frames import UserTable
from distributions.fitting.calibration import Calibration, ranks_among, ranks_of
from distributions.table.density import TableDensity
from distributions.training.loop import seed_of


@ranks_of.register
def _(model: TableDensity, key: jax.Array, data: Any, condition: Any, draws: int) -> Calibration:
    frame = UserTable(data)
    frame.label(model._order, model.columns)
    cells = frame.read([name for name in frame.names if name in model._order])
    if condition is not None:
        given = UserTable(condition)
        given.label(model.given)
        cells |= given.read(model.given)
    names = [name for name in model.columns if name in cells and cells[name].numeric]
    if len({len(column.values) for column in cells.values()}) > 1:
        raise ValueError("calibration: data and condition must have the same number of rows.")
    if all(cells[name].missing.all() for name in names):
        raise ValueError("calibration: the data has no numbers that the model predicts.")
    table = {
        name: np.where(x.missing, np.array(None), x.values) if x.missing.any() else x.values
        for name, x in cells.items()
    }
    ranks, rng = [], np.random.default_rng(seed_of(key))
    for i, name in enumerate(names):
        drawn = model.predict(table, name).sample(jax.random.fold_in(key, i), draws)
        own = ranks_among(drawn.T, cells[name].values, rng)
        ranks.append(np.where(cells[name].missing, np.nan, own))
    return Calibration(np.stack(ranks, 1), tuple(names))
