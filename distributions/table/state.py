"""A table density as plain values, for `save` and `load`."""

from dataclasses import asdict, fields
from typing import Any, get_origin

import numpy as np

from distributions.data.cells import Name
from distributions.data.frames import KINDS
from distributions.distribution import Distribution
from distributions.fitting.result import FitResult
from distributions.table.columns import Modelled
from distributions.table.given import Given, GivenCategory, GivenNumber

Parts = tuple[FitResult, tuple[Modelled, ...], tuple[Given, ...], tuple[Name, ...], str]

_CURVES = ("losses", "validation_losses", "validation_steps")
_ENTRIES = {
    "kind": str,
    "order": tuple,
    "columns": tuple,
    "given": tuple,
    "distribution": Distribution,
    "converged": bool,
    "skipped_steps": int,
}


def write(
    result: FitResult,
    modelled: tuple[Modelled, ...],
    given: tuple[Given, ...],
    order: tuple[Name, ...],
    kind: str,
) -> dict[str, Any]:
    return {
        "kind": kind,
        "order": order,
        "columns": tuple(map(asdict, modelled)),
        "given": tuple(map(asdict, given)),
        "distribution": result.model,
        "converged": bool(result.converged),
        "skipped_steps": int(result.skipped_steps),
        **{name: np.asarray(getattr(result, name), np.float64) for name in _CURVES},
    }


def read(state: dict[str, Any]) -> Parts:
    """Rebuild what `write` was given. Anything inconsistent raises a `ValueError`."""
    _require_entries(state, _ENTRIES | dict.fromkeys(_CURVES, object), "the table density")
    modelled = tuple(_column(Modelled, entry) for entry in state["columns"])
    given = tuple(
        _column(GivenCategory if isinstance(e, dict) and "categories" in e else GivenNumber, e)
        for e in state["given"]
    )
    names, order, kind = [c.name for c in (*modelled, *given)], state["order"], state["kind"]
    if len(set(names)) != len(names) or sorted(map(repr, names)) != sorted(map(repr, order)):
        raise ValueError(f"TableDensity: the column order {order} does not match {names}.")
    if kind not in KINDS:
        raise ValueError(f"TableDensity: the kind of table must be one of {KINDS}, got {kind!r}.")
    model = state["distribution"]
    needed = ((), (len(modelled),), (sum(c.width for c in given),) if given else None)
    if not modelled or (model.batch_shape, model.event_shape, model.condition_shape) != needed:
        raise ValueError(
            f"TableDensity: the columns need batch, event and condition shapes {needed}, "
            "which the distribution does not have."
        )
    losses, validation, steps = curves = [np.asarray(state[name]) for name in _CURVES]
    if any(c.ndim != 1 or c.dtype.kind != "f" for c in curves) or len(validation) != len(steps):
        raise ValueError("TableDensity: the loss curves must be vectors of matching lengths.")
    if not ((steps >= 0) & (steps <= len(losses))).all():
        raise ValueError("TableDensity: validation_steps must lie within the training steps.")
    result = FitResult(
        model,
        losses,
        validation,
        state["converged"],
        validation_steps=steps.astype(int),
        skipped_steps=state["skipped_steps"],
    )
    return result, modelled, given, order, kind


def _column(cls: Any, entry: Any) -> Any:
    types = {f.name: tuple if get_origin(f.type) is tuple else f.type for f in fields(cls)}
    _require_entries(entry, types, "a column")
    return cls(**entry)


def _require_entries(entries: Any, types: dict[str, Any], what: str) -> None:
    if not isinstance(entries, dict) or entries.keys() != types.keys():
        raise ValueError(f"TableDensity: {what} must have the entries {list(types)}.")
    for name, expected in types.items():
        if not isinstance(entries[name], expected):
            found = type(entries[name]).__name__
            raise ValueError(f"TableDensity: {name!r} of {what} cannot be of type {found}.")
