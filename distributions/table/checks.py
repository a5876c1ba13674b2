"""What can be wrong with a table, and how to say so."""

import numpy as np

from distributions.table.frames import Cells, Name, listing, plural, where


def incomplete_rows(columns: dict[Name, Cells], advice: str | None) -> np.ndarray:
    """Mark the rows with a missing or infinite value. Raise if there is `advice` to give."""
    faults, masks = [], []
    for name, cells in columns.items():
        infinite = np.isinf(cells.values) if cells.numeric else np.zeros_like(cells.missing)
        masks.append(cells.missing | infinite)
        faults += [
            f"Column {name!r} has {plural(int(mask.sum()), noun)} ({where(mask)})."
            for mask, noun in [(cells.missing, "missing value"), (infinite, "infinite value")]
            if mask.any()
        ]
    if faults and advice is not None:
        raise ValueError(" ".join([*faults, advice]))
    return np.any(masks, axis=0)


def require_numbers(name: Name, cells: Cells, advice: str | None = None) -> None:
    """Raise unless the column holds numbers or booleans."""
    if cells.numeric:
        return
    found: str = cells.holds
    if cells.holds == "text":
        # One stray "n/a" makes a CSV reader keep a whole column as text: point at it.
        words = np.array([not _parses(value) for value in cells.values]) & ~cells.missing
        if words.any():
            found += f" (such as {cells.values[words][0]!r}, in {where(words)})"
    if advice is None:
        advice = "Convert it to numbers or leave it out."
        if cells.holds in ("text", "categories"):
            advice = f"Condition on it with given=[{name!r}], convert it or leave it out."
    raise ValueError(f"Column {name!r} holds {found}, where numbers are needed. {advice}")


def require_variation(name: Name, values: np.ndarray) -> None:
    if (values == values[0]).all():
        raise ValueError(
            f"Column {name!r} is constant: all {len(values):,} rows hold {listing(values[:1])}. "
            "Leave it out."
        )


def _parses(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True
