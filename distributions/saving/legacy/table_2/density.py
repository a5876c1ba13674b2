"""A table density from a file of version 2, or an early one of version 3."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from distributions.distribution import Distribution
from distributions.saving.legacy.table_2.distribution import as_distribution
from distributions.saving.legacy.table_2.model import Member, TableModel2
from distributions.table import state
from distributions.table.cell import CellDistribution
from distributions.table.columns import Number
from distributions.table.density import TableDensity
from distributions.table.entries import require_entries
from distributions.table.gaussians import Gaussians

_MEMBER = dict.fromkeys(["weights", "orders", *Gaussians._fields], np.ndarray)
_USUAL_WIDTH = 3.3  # Of a 90% interval, in standard deviations.


class TableDensity2(TableDensity):
    """It has one network for all columns, and no rules, calendars or model of its gaps."""

    _model: Any
    _ENTRIES: ClassVar = {"given_gaps": bool} | dict.fromkeys(
        ["columns", "given", "indicated", "hidden", "members"], tuple
    )

    def _typical(self, cells: CellDistribution) -> np.ndarray:
        """Beside a far outlier this model's mean may be far out too, and less sure than a guess."""
        typical, column = super()._typical(cells), cells.column
        if not isinstance(column, Number):
            return typical
        far = np.flatnonzero((typical < column.seen[0]) | (typical > column.seen[1]))
        low, high = (
            cells.take(far).by_blocks(CellDistribution.quantile, 0 * far + p) for p in (0.05, 0.95)
        )
        unsure = far[high - low > _USUAL_WIDTH * column.scale]
        typical[unsure] = typical[unsure].clip(column.seen[0], column.seen[1])
        return typical

    def _write_model(self) -> dict[str, Any]:
        model = self._model
        return {
            "columns": tuple(map(state.write_column, model.modelled)),
            "given": tuple(map(state.write_column, model.given)),
            "indicated": model.indicated,
            "hidden": model.hidden,
            "given_gaps": model.given_gaps,
            "members": tuple(
                {"weights": m.weights, "orders": m.orders, **m.gaussians._asdict()}
                for m in model.members
            ),
        }

    @staticmethod
    def _read_model(stored: dict[str, Any]) -> tuple[Any, Distribution]:
        modelled, given = (tuple(map(state.read_column, stored[k])) for k in ("columns", "given"))
        hidden, indicated = stored["hidden"], stored["indicated"]
        if not (modelled and hidden and all(type(n) is int and n >= 0 for n in hidden + indicated)):
            raise ValueError("TableDensity: the model needs columns and whole widths.")
        model = TableModel2(modelled, given, indicated, hidden, stored["given_gaps"])
        members = tuple(_read_member(model, entry) for entry in stored["members"])
        if len({member.orders.shape for member in members}) != 1:
            raise ValueError("TableDensity: the model needs members, with equally many orders.")
        model = replace(model, members=members)
        return model, as_distribution(model)


def _read_member(model: TableModel2, entry: Any) -> Member:
    require_entries(entry, _MEMBER, "a member")
    state.require_member(entry["weights"], model.shapes, entry["orders"], len(model.modelled))
    gaussians = state.read_gaussians(entry, len(model.layout.feature_column))
    return Member(entry["weights"], gaussians, entry["orders"])
