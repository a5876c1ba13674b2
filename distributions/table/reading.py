"""A user's table as the values that a fitted model takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.data.frames import UserTable
from distributions.data.wording import listing, warn
from distributions.table import checks
from distributions.table.columns import Number
from distributions.table.model import TableModel


def as_values(model: TableModel, cells: Mapping[Name, Cells], rows: int) -> np.ndarray:
    """`(columns, rows)` for the model, with NaN for gaps and for absent columns."""
    values = np.full((len(model.columns), rows), np.nan)
    for i, column in enumerate(model.columns):
        if column.name in cells:
            values[i] = column.read(cells[column.name])
    return values


def known_cells(
    model: TableModel, frame: UserTable, without: Name | None = None
) -> tuple[dict[Name, Cells], np.ndarray]:
    """The cells and the values of a table that may have gaps and lack modelled columns."""
    given, names = [column.name for column in model.given], frame.names
    present = [column.name for column in model.modelled if column.name in names]
    if not present and not given:
        fitted = listing(column.name for column in model.modelled)
        raise ValueError(f"The table has none of the columns {fitted}. It has {listing(names)}.")
    absent = {_spelling(c.name): c.name for c in model.modelled if c.name not in [*names, without]}
    for name in names:
        if name not in present and name not in given and _spelling(name) in absent:
            warn(f"Column {name!r} is ignored, and {absent[_spelling(name)]!r} taken as unknown.")
    cells = frame.read([*given, *present], scalars=True)
    rows = len(next(iter(cells.values())).values)
    cells = {name: column for name, column in cells.items() if name != without}
    checks.require_finite(cells)
    if given and not model.given_gaps:
        advice = 'A given column can have gaps only if the density was fitted with missing="keep".'
        checks.incomplete_rows({name: cells[name] for name in given}, advice)
    return cells, as_values(model, cells, rows)


def require_supported(model: TableModel, cells: Mapping[Name, Cells]) -> None:
    """Raise for a value to condition on that is impossible."""
    for column in model.modelled:
        if isinstance(column, Number) and column.name in cells and cells[column.name].numeric:
            checks.require_support(column.name, cells[column.name], True, column.low, column.high)


def conditions(
    table: Any, modelled: Sequence[Name], given: Sequence[Name], order: Sequence[Name]
) -> tuple[Any, dict[Name, Cells]]:
    """The pandas index of `sample`'s `given`, if it has one, and the columns to condition on."""
    if table is None:
        if given:
            raise ValueError(f"Pass given= with values for {listing(given)}.")
        return None, {}
    frame = UserTable(table)
    if given:
        frame.label(given, order)
    # A whole table may be passed for its given columns, but a part of one is a request.
    asked = [name for name in modelled if name in frame.names and frame.kind == "dict"]
    asked = asked if len(asked) < len(modelled) else []
    if frame.kind == "dict" and (strange := [name for name in frame.names if name not in order]):
        message = f"given names {listing(strange)}, but the columns are {listing(order)}."
        if asked or not given:
            raise ValueError(message)
        if modelled[0] not in frame.names and set(given) <= set(frame.names):
            warn(f"{message} That part of it is ignored.")
    if not given and not asked:
        if frame.kind == "dict" and not frame.names:
            return None, {}
        raise ValueError(
            "This density has no given columns. To condition on some of the modelled ones, pass "
            "a dict of just those, or pass a table to impute."
        )
    return frame.index, frame.read([*given, *asked], scalars=True)


def _spelling(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name))).casefold()
