"""The entries that a version-1 model has in a file."""

from dataclasses import asdict
from typing import Any

from distributions.distribution import Distribution
from distributions.table.entries import rebuild
from distributions.table.version_1.columns import Modelled
from distributions.table.version_1.given import GivenCategory, GivenNumber
from distributions.table.version_1.model import FlowModel

ENTRIES = {"columns": tuple, "given": tuple, "distribution": Distribution}


def write(model: FlowModel) -> dict[str, Any]:
    return {
        "columns": tuple(map(asdict, model.modelled)),
        "given": tuple(map(asdict, model.given)),
        "distribution": model.distribution,
    }


def read(state: dict[str, Any]) -> FlowModel:
    modelled = tuple(rebuild(Modelled, entry) for entry in state["columns"])
    given = tuple(
        rebuild(GivenCategory if isinstance(e, dict) and "categories" in e else GivenNumber, e)
        for e in state["given"]
    )
    return FlowModel(modelled, given, state["distribution"])
