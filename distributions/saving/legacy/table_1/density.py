"""A table density from a file of version 1."""

from dataclasses import asdict
from typing import Any, ClassVar, NoReturn

import jax
import numpy as np

from distributions.data.cells import Cells, Name
from distributions.distribution import Distribution
from distributions.saving.legacy.table_1.columns import Modelled
from distributions.saving.legacy.table_1.given import GivenCategory, GivenNumber
from distributions.saving.legacy.table_1.model import FlowModel
from distributions.table.density import TableDensity
from distributions.table.entries import rebuild


class TableDensity1(TableDensity):
    """It scores and draws whole rows with its flow, and answers no other question."""

    _model: Any
    _ENTRIES: ClassVar = {"columns": tuple, "given": tuple, "distribution": Distribution}

    def _standardize(self, cells: dict[Name, Cells]) -> tuple[np.ndarray, np.ndarray | None]:
        return self._model.standardize(cells)

    def _score(self, cells: dict[Name, Cells], complete: np.ndarray, unknown: str) -> np.ndarray:
        if unknown != "raise":
            self._any_order("for unseen labels")
        return self._model.log_prob(cells, len(complete))[complete]

    def _draw(
        self, key: jax.Array, cells: dict[Name, Cells], ranges: Any, rows: np.ndarray, gaps: bool
    ) -> dict[Name, Any]:
        if len(cells) > len(self.given) or ranges:
            self._any_order("conditioning on a modelled column")
        return self._model.sample(key, {k: c.take(rows) for k, c in cells.items()}, len(rows))

    def _any_order(self, question: str) -> NoReturn:
        raise ValueError(
            f"This density is from a version-1 file, whose model cannot answer {question}. "
            "Fit it again with fit_density."
        )

    def _describe(self) -> list[str]:
        return []

    def _write_model(self) -> dict[str, Any]:
        return {
            "columns": tuple(map(asdict, self._model.modelled)),
            "given": tuple(map(asdict, self._model.given)),
            "distribution": self._model.distribution,
        }

    @staticmethod
    def _read_model(state: dict[str, Any]) -> tuple[Any, Distribution]:
        modelled = tuple(rebuild(Modelled, entry) for entry in state["columns"])
        given = tuple(
            rebuild(GivenCategory if isinstance(e, dict) and "categories" in e else GivenNumber, e)
            for e in state["given"]
        )
        return FlowModel(modelled, given, state["distribution"]), state["distribution"]
