"""What can be wrong with a table, and how to say so."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.data.wording import listing, plural
from distributions.stats.grids import snapped

MIN_ROWS = 20
MAX_CATEGORIES = 1000
# In units of a column's scale. Float32 cannot square a value much past it.
MAX_OUTLIER = 1e12


def incomplete_rows(columns: Mapping[Name, Cells], advice: str | None) -> np.ndarray:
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


def require_finite(columns: Mapping[Name, Cells]) -> None:
    """Raise for an infinite value, where missing ones are allowed."""
    present = {n: c._replace(missing=np.zeros_like(c.missing)) for n, c in columns.items()}
    incomplete_rows(present, "If that stands for a missing value, replace it with NaN.")


def require_numbers(columns: Mapping[Name, Cells], advice: str) -> None:
    """Raise, naming them all, if any columns hold neither numbers nor booleans."""
    others = {name: cells for name, cells in columns.items() if not cells.numeric}
    if faults := [f"Column {n!r} holds {contents(c)}, not numbers." for n, c in others.items()]:
        raise ValueError("\n".join([*faults, advice]))


def require_holds(name: Name, cells: Cells, holds: str) -> None:
    """Raise unless a column holds the numbers, dates or durations that it was fitted with."""
    if cells.holds != holds and not (holds == "numbers" and cells.numeric):
        raise ValueError(
            f"Column {name!r} holds {contents(cells)}, not {holds}.\n"
            f"It held {holds} when the density was fitted."
        )


def require_in_range(
    name: Name, cells: Cells, kept: np.ndarray, center: float, scale: float
) -> None:
    """Raise for a value that is too far out to be data, such as a code for "missing"."""
    if (far := kept & (np.abs(cells.values - center) > MAX_OUTLIER * scale)).any():
        raise ValueError(
            f"Column {name!r} has {plural(int(far.sum()), 'value')} ({cells.where(far)}) over "
            f"{MAX_OUTLIER:.0e} times its usual spread from the rest, such as "
            f"{cells.values[far][0]:g}. If that stands for a missing value, replace it with NaN; "
            "otherwise take logarithms."
        )


def require_support(name: Name, cells: Cells, kept: Any, low: float, high: float) -> None:
    """Raise for a value beyond a bound."""
    x = snapped(cells.values, low, high)
    if (outside := kept & ((x < low) | (x > high))).any():
        raise ValueError(
            f"Column {name!r} has {plural(int(outside.sum()), 'value')} ({cells.where(outside)}) "
            f"outside its support from {low} to {high}, such as {x[outside][0]}. "
            "Correct those rows or widen the support."
        )


def require_some_values(columns: Mapping[Name, Cells]) -> None:
    """Raise if a column is all missing, because dropping rows would then leave none."""
    if empty := [n for n, cells in columns.items() if len(cells.missing) and cells.missing.all()]:
        raise ValueError(f"Every value is missing in {listing(empty)}. Leave such a column out.")


def require_rows(rows: int, columns: int) -> None:
    """Raise unless there are enough rows for so many columns."""
    if rows < (needed := max(MIN_ROWS, 2 * columns)):
        raise ValueError(
            f"Too few rows: the table has {plural(rows, 'complete row')}, and at least {needed} "
            f"are needed ({MIN_ROWS}, and two for each column). "
            "Add rows, use fewer columns, or fit a family such as Normal with fit."
        )


def contents(cells: Cells) -> str:
    """What a column holds, for a message."""
    present = ~cells.missing
    if cells.holds == "objects":
        return f"objects of type {type(cells.values[present][0]).__name__}"
    if cells.holds != "text":
        return cells.holds
    words = np.array([not parses(value) for value in cells.values]) & present
    if not words.any():
        return f"digits kept as text (such as {cells.values[present][0]!r})"
    # One stray "n/a" makes a CSV reader keep a whole column as text: point at it.
    place = f", in {cells.where(words)}" if (present & ~words).any() else ""
    return f"text (such as {cells.values[words][0]!r}{place})"


def parses(value: object) -> bool:
    """Whether a value reads as a number as it stands."""
    try:
        float(str(value))
    except ValueError:
        return False
    return True
