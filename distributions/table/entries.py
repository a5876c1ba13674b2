"""Check the plain values of a file against what a class declares."""

from dataclasses import fields
from typing import Any, get_origin


def require_entries(entries: Any, types: dict[str, Any], what: str) -> None:
    """Raise unless `entries` is a dict with just these names and types."""
    if not isinstance(entries, dict) or entries.keys() != types.keys():
        raise ValueError(f"TableDensity: {what} must have the entries {list(types)}.")
    for name, expected in types.items():
        if not isinstance(entries[name], expected):
            found = type(entries[name]).__name__
            raise ValueError(f"TableDensity: {name!r} of {what} cannot be of type {found}.")


def rebuild(cls: Any, entry: Any) -> Any:
    """A dataclass from a dict of its fields."""
    types = {f.name: tuple if get_origin(f.type) is tuple else f.type for f in fields(cls)}
    require_entries(entry, types, "a column")
    return cls(**entry)
