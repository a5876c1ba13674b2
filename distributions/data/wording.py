"""Counts, lists and rows as they appear in messages."""

import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

_MOST = 12


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it equals."""
    if isinstance(value, np.datetime64 | np.timedelta64) and "ns" in value.dtype.name:
        value = value.astype(f"{value.dtype.kind}8[us]")  # Nanoseconds would become an int.
    return value.item() if isinstance(value, np.generic) else value


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Iterable[Any], most: int = _MOST) -> str:
    items = list(items)
    shown = (repr(str(item)) if isinstance(item, str) else str(item) for item in items[:most])
    return ", ".join(shown) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def where(mask: np.ndarray, index: Any = None) -> str:
    """The true entries, by position ("rows 3, 271") or by their labels in a pandas index."""
    rows = np.flatnonzero(mask)
    if index is not None and index.is_unique and (index[rows].to_numpy(object) != rows).any():
        return f"index {listing(index[rows])}"
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows)}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the library the cause was found."""
    level, inside = 1, ("distributions", "contextlib")  # The latter for its decorators.
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in inside:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
