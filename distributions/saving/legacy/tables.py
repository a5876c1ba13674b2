"""Tell the table models of old formats from the present one, and bring their entries up to date."""

import re
from typing import Any

from distributions.saving.legacy.table_1.density import TableDensity1
from distributions.saving.legacy.table_2.density import TableDensity2
from distributions.table import TableDensity
from distributions.table.schema import FLOOR

_DECIMAL = re.compile(r"(?:Decimal\(precision=|decimal128\()(\d+), (?:scale=)?(\d+)\).*")
_DICTIONARY = re.compile(r"dictionary<values=(\w+), indices=(\w+), .*")


def read_table(state: dict[str, Any]) -> TableDensity:
    """The density that has these entries. An old model keeps its own when it is saved again."""
    if "converged" in state:  # Written before a file kept the warnings.
        state = dict(state, outliers=(), warnings=())
        if not state.pop("converged"):
            state["warnings"] = ("the fit had not converged when it was saved.",)
        for part in ("columns", "given") if "indicated" in state else ():
            state[part] = tuple(_column(entry, state["kind"]) for entry in state[part])
    if "distribution" in state:
        return TableDensity1._from_state(state)
    return (TableDensity2 if "indicated" in state else TableDensity)._from_state(state)


def _column(entry: dict[str, Any], kind: str) -> dict[str, Any]:
    """Old models had no rare labels or calendars."""
    entry = entry | {"storage": _declared(entry["storage"], kind)}
    if "labels" in entry:
        return entry | {"rare": (), "rare_share": FLOOR}
    return entry | {"wall_clock": False, "first_month": -1, "never": ()}


def _declared(storage: dict[str, Any], kind: str) -> dict[str, Any]:
    """Version 2 knew a column's type by its library's name for it alone."""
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
