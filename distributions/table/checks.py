"""What can be wrong with a table, and how to say so."""

from collections.abc import Mapping

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.data.wording import listing, plural

_MIN_ROWS = 20


def incomplete_rows(columns: dict[Name, Cells], advice: str | None) -> np.ndarray:
    """Mark the rows with a missing or infinite value. Raise if there is `advice` to give."""
    faults, masks = [], []
    for name, cells in columns.items():
        infinite = np.isinf(cells.values) if cells.numeric else np.zeros_like(cells.missing)
        masks.append(cells.missing | infinite)
        faults += [
            f"Column {name!r} has {plural(int(mask.sum()), noun)} ({cells.where(mask)})."
            for mask, noun in [(cells.missing, "missing value"), (infinite, "infinite value")]
            if mask.any()
        ]
    if faults and advice is not None:
        raise ValueError("\n".join([*faults, advice]))
    return np.any(masks, axis=0)


def require_numbers(columns: Mapping[Name, Cells], advice: str | None = None) -> None:
    """Raise, naming them all, if any columns hold neither numbers nor booleans."""
    others = {name: cells for name, cells in columns.items() if not cells.numeric}
    if not others:
        return
    if advice is None:
        advice = "Convert such a column to numbers or leave it out."
        if labels := [n for n, cells in others.items() if cells.holds in ("text", "categories")]:
            advice += f" To condition on labels instead, pass given={labels}."
    faults = [f"Column {n!r} holds {_contents(c)}, not numbers." for n, c in others.items()]
    raise ValueError("\n".join([*faults, advice]))


def require_variation(columns: Mapping[Name, Cells]) -> None:
    """Raise, naming them all, if any columns are constant."""
    if faults := [
        f"Column {name!r} is constant: all {len(x):,} rows hold {listing(x[:1])}."
        for name, cells in columns.items()
        if ((x := cells.values) == x[0]).all()
    ]:
        raise ValueError("\n".join([*faults, "Leave such a column out."]))


def require_some_values(columns: Mapping[Name, Cells]) -> None:
    """Raise if a column is all missing, because dropping rows would then leave none."""
    if empty := [n for n, cells in columns.items() if len(cells.missing) and cells.missing.all()]:
        raise ValueError(f"Every value is missing in {listing(empty)}. Leave such a column out.")


def require_rows(rows: int, width: int) -> None:
    """Raise unless there are enough complete rows for `width` columns and categories."""
    if rows < (needed := max(_MIN_ROWS, 2 * width)):
        raise ValueError(
            f"Too few rows: the table has {plural(rows, 'complete row')}, and at least {needed} "
            f"are needed ({_MIN_ROWS}, and two for each column and each given category). "
            "Add rows, use fewer columns, or fit a family such as Normal with fit."
        )


def _contents(cells: Cells) -> str:
    present = ~cells.missing
    if cells.holds == "objects":
        return f"objects of type {type(cells.values[present][0]).__name__}"
    if cells.holds != "text":
        return cells.holds
    words = np.array([not _parses(value) for value in cells.values]) & present
    if not words.any():
        return f"digits kept as text (such as {cells.values[present][0]!r})"
    # One stray "n/a" makes a CSV reader keep a whole column as text: point at it.
    place = f", in {cells.where(words)}" if (present & ~words).any() else ""
    return f"text (such as {cells.values[words][0]!r}{place})"


def _parses(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True
