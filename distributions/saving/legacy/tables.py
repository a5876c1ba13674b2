"""Tell the table models of old formats from the present one."""

from typing import Any

from distributions.saving.legacy.table_1.density import TableDensity1
from distributions.saving.legacy.table_storage import declared
from distributions.table import TableDensity


def read_table(state: dict[str, Any]) -> TableDensity:
    """The density that has these entries. An old model keeps its own when it is saved again."""
    if "distribution" in state:
        return TableDensity1._from_state(state)
    columns = {
        part: tuple(c | {"storage": declared(c["storage"], state["kind"])} for c in state[part])
        for part in ("columns", "given")
    }
    return TableDensity._from_state(state | columns)
