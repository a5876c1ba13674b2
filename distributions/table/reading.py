"""A user's table as the values that a fitted model takes."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.data.frames import UserTable
from distributions.data.wording import listing, warn
from distributions.table import checks
from distributions.table.columns import Number
from distributions.table.model import TableModel
from distributions.table.ranges import is_range

# Names with this share of their characters in common are taken for one, misspelt.
_ALIKE = 0.6


class Conditions(NamedTuple):
    """What `sample` is given."""

    labels: Any  # The pandas index, if there is one.
    cells: dict[Name, Cells]
    ranges: dict[Name, Any]


def as_values(
    model: TableModel, cells: Mapping[Name, Cells], rows: int, unknown: str = "raise"
) -> np.ndarray:
    """`(columns, rows)` for the model, with NaN for gaps, absent columns and unseen labels."""
    values = np.full((len(model.columns), rows), np.nan)
    for i, column in enumerate(model.columns):
        if column.name in cells:
            values[i] = column.read(cells[column.name], unseen=unknown == "rare")
    return values


def known_cells(
    model: TableModel, frame: UserTable, unknown: str, without: Name | None = None
) -> tuple[dict[Name, Cells], np.ndarray]:
    """The cells and the values of a table that may have gaps and lack modelled columns."""
    given, names = [column.name for column in model.given], frame.names
    present = [column.name for column in model.modelled if column.name in names]
    absent = [c.name for c in model.modelled if c.name not in [*names, without]]
    extra = [name for name in names if name not in [*present, *given]]
    _refuse_misspellings(extra, absent)
    if not present and not given:
        fitted = listing(column.name for column in model.modelled)
        raise ValueError(f"The table has none of the columns {fitted}. It has {listing(names)}.")
    if extra and absent:
        warn(f"The fit had no {listing(extra)}, which is ignored; {listing(absent)} is unknown.")
    cells = frame.read([*given, *present], scalars=True)
    rows = len(next(iter(cells.values())).values)
    cells = {name: column for name, column in cells.items() if name != without}
    checks.require_finite(cells)
    return cells, as_values(model, cells, rows, unknown)


def require_supported(model: TableModel, cells: Mapping[Name, Cells]) -> None:
    """Raise for a value to condition on that is impossible."""
    for column in model.modelled:
        if isinstance(column, Number) and column.name in cells and cells[column.name].numeric:
            checks.require_support(column.name, cells[column.name], True, column.low, column.high)


def conditions(
    table: Any, modelled: Sequence[Name], given: Sequence[Name], order: Sequence[Name]
) -> Conditions:
    """Read `sample`'s `given`."""
    frame = UserTable({} if table is None else table)
    if not frame.names:
        if given:
            raise ValueError(f"Pass given= with values for {listing(given)}.")
        return Conditions(None, {}, {})
    frame.label(given or order, order)
    ranges = {k: x for k, x in zip(frame.names, frame.columns, strict=True) if is_range(x)}
    if fixed := [name for name in ranges if name in given]:
        raise ValueError(f"The fit was given {listing(fixed)}, so that takes a value, not a range.")
    # A whole table may be passed for its given columns, but a part of one is a request.
    asked = [name for name in modelled if name in frame.names]
    whole = len(asked) == len(modelled) and not ranges
    if not whole and (strange := [name for name in frame.names if name not in order]):
        message = f"given names {listing(strange)}, but the columns are {listing(order)}."
        if asked or not given:
            raise ValueError(message)
        _refuse_misspellings(strange, modelled)
        if set(given) <= set(frame.names):
            warn(f"{message} That part of it is ignored.")
    if whole and not given:
        raise ValueError(
            "This density has no given columns. To condition on some of the modelled ones, pass "
            "just those, or pass a table to impute."
        )
    names = [*given, *(name for name in asked if not whole and name not in ranges)]
    return Conditions(frame.index, frame.read(names, scalars=True) if names else {}, ranges)


def _refuse_misspellings(extra: Sequence[Any], absent: Sequence[Name]) -> None:
    spellings = {_spelling(name): name for name in absent}
    for name in extra:
        for match in difflib.get_close_matches(_spelling(name), spellings, 1, _ALIKE):
            raise ValueError(
                f"The table has a column {name!r}, which the fit had not, and lacks "
                f"{spellings[match]!r}. Rename it, or leave it out if {spellings[match]!r} is "
                "meant to be unknown."
            )


def _spelling(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name))).casefold()
