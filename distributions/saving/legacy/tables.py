"""Tell the table models of old formats from the present one."""

from typing import Any

from distributions.saving.legacy.table_1.density import TableDensity1
from distributions.table import TableDensity


def table_class(state: dict[str, Any]) -> type[TableDensity]:
    """The class that reads these entries. An old model keeps its own when it is saved again."""
    return TableDensity1 if "distribution" in state else TableDensity
