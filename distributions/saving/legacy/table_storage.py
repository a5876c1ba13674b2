"""Column types of format version 2, which knew them by their libraries' names alone."""

import re
from typing import Any

_DECIMAL = re.compile(r"(?:Decimal\(precision=|decimal128\()(\d+), (?:scale=)?(\d+)\).*")
_DICTIONARY = re.compile(r"dictionary<values=(\w+), indices=(\w+), .*")


def declared(storage: dict[str, Any], kind: str) -> dict[str, Any]:
    """The entries of a `Storage`, for a column of a table of this kind."""
    if "library" in storage:
        return storage
    native = storage["native"]
    decimal, dictionary = _DECIMAL.fullmatch(native), _DICTIONARY.fullmatch(native)
    return storage | {
        "library": kind,
        "native": dictionary[1] if dictionary else native,
        "nullable": native.startswith(("Int", "UInt")),
        "digits": tuple(map(int, decimal.groups())) if decimal else (),
        "codes": dictionary[2] if dictionary else "int32" * (native == "category"),
    }
