"""Counts, lists and rows as they appear in messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_MOST = 12


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it equals."""
    return value.item() if isinstance(value, np.generic) else value


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Iterable[Any]) -> str:
    items = list(items)
    shown = (repr(str(item)) if isinstance(item, str) else str(item) for item in items[:_MOST])
    return ", ".join(shown) + (f" and {len(items) - _MOST:,} more" if len(items) > _MOST else "")


def where(mask: np.ndarray, index: Any = None) -> str:
    """The true entries, by position ("rows 3, 271") or by their labels in a pandas index."""
    rows = np.flatnonzero(mask)
    if index is not None and index.is_unique and (index[rows].to_numpy(object) != rows).any():
        return f"index {listing(index[rows])}"
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows)}"
