"""A table density as plain values, for `save` and `load`."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from distributions.data.cells import Name
from distributions.data.frames import KINDS
from distributions.data.storage import Storage
from distributions.fitting.result import FitResult
from distributions.stats.grids import Grid
from distributions.stats.warps import Warp
from distributions.table.columns import Category, Column, Number
from distributions.table.design import Design
from distributions.table.entries import rebuild, require_entries
from distributions.table.gaps import GapRegression
from distributions.table.gaussians import SLOTS, Gaussians
from distributions.table.model import Member, TableModel
from distributions.table.rules import LinearRule, LookupRule, Rule

_CURVES = ("losses", "validation_losses", "validation_steps")
_RECORD = {"kind": str, "order": tuple, "warnings": tuple, "skipped_steps": int, "outliers": tuple}
_DESIGN: dict[str, type] = dict.fromkeys(["columns", "given", "rules", "hidden"], tuple)
_DESIGN |= {"rows": int, "reads": int}
MODEL = _DESIGN | {"members": tuple, "gaps": tuple}
_MEMBER = dict.fromkeys(["weights", "inputs", "orders", *Gaussians._fields], np.ndarray)
_MOST_ORDERS = 64


def write_record(result: FitResult, order: tuple[Name, ...], kind: str) -> dict[str, Any]:
    """The entries that do not depend on the model."""
    return {
        "kind": kind,
        "order": order,
        "warnings": result.warnings,
        "skipped_steps": int(result.skipped_steps),
        "outliers": tuple(result.outliers.tolist()),
        **{name: np.asarray(getattr(result, name), np.float64) for name in _CURVES},
    }


def read(
    state: dict[str, Any], entries: dict[str, type], read_model: Callable[[Any], Any]
) -> tuple[FitResult, Any, tuple[Name, ...], str]:
    """The fields of a density whose model has `entries`. Anything inconsistent is a ValueError."""
    require_entries(state, _RECORD | entries | dict.fromkeys(_CURVES, object), "the table density")
    try:
        model, distribution = read_model(state)
        outliers = np.array(state["outliers"], int).reshape(-1)
    except (TypeError, np.linalg.LinAlgError) as error:
        raise ValueError(f"TableDensity: the model is inconsistent: {error}") from None
    names = [column.name for part in (model.modelled, model.given) for column in part]
    order, kind = state["order"], state["kind"]
    if len(set(names)) != len(names) or sorted(map(repr, names)) != sorted(map(repr, order)):
        raise ValueError(f"TableDensity: the column order {order} does not match {names}.")
    if kind not in KINDS:
        raise ValueError(f"TableDensity: the kind of table must be one of {KINDS}, got {kind!r}.")
    if not all(isinstance(text, str) for text in state["warnings"]):
        raise ValueError("TableDensity: the warnings must be text.")
    losses, validation, steps = curves = [np.asarray(state[name]) for name in _CURVES]
    if any(c.ndim != 1 or c.dtype.kind != "f" for c in curves) or len(validation) != len(steps):
        raise ValueError("TableDensity: the loss curves must be vectors of matching lengths.")
    if not ((steps >= 0) & (steps <= len(losses))).all():
        raise ValueError("TableDensity: validation_steps must lie within the training steps.")
    result = FitResult(
        distribution,
        losses,
        validation,
        state["warnings"],
        validation_steps=steps.astype(int),
        skipped_steps=state["skipped_steps"],
        outliers=outliers,
    )
    return result, model, order, kind


def write_model(model: TableModel) -> dict[str, Any]:
    members = (m._asdict() | m.gaussians._asdict() for m in model.members)
    return write_design(model.design) | {
        "members": tuple({name: entry[name] for name in _MEMBER} for entry in members),
        "gaps": tuple(map(asdict, model.gaps)),
    }


def read_model(state: dict[str, Any]) -> TableModel:
    design = read_design({name: state[name] for name in _DESIGN})
    members = tuple(_read_member(design, entry) for entry in state["members"])
    if len({member.orders.shape for member in members}) != 1:
        raise ValueError("TableDensity: the model needs members, with equally many orders.")
    gaps = tuple(rebuild(GapRegression, entry) for entry in state["gaps"])
    if not all(_are_positions([g.column, *(t[1] for t in g.terms)], design) for g in gaps):
        raise ValueError("TableDensity: the model of the gaps does not fit the columns.")
    return TableModel(design, members, gaps)


def write_design(design: Design) -> dict[str, Any]:
    return {
        "columns": tuple(map(write_column, design.modelled)),
        "given": tuple(map(write_column, design.given)),
        "rules": tuple(map(asdict, design.rules)),
        "rows": design.rows,
        "hidden": design.hidden,
        "reads": design.reads,
    }


def read_design(state: dict[str, Any], dtype: Any = np.float64) -> Design:
    require_entries(state, _DESIGN, "the model")
    modelled, given = (tuple(map(read_column, state[part])) for part in ("columns", "given"))
    hidden, rows, reads = state["hidden"], state["rows"], state["reads"]
    if not (modelled and hidden and all(type(n) is int and n >= 0 for n in (*hidden, rows, reads))):
        raise ValueError("TableDensity: the model needs columns and whole widths.")
    rules = tuple(map(_read_rule, state["rules"]))
    design = Design(modelled, given, rules, rows, hidden, reads, dtype)
    for rule in rules:
        if not _are_positions(rule.columns, design) or (
            isinstance(rule, LookupRule)
            and len(rule.values) != len(design.columns[rule.columns[0]].atoms)
        ):
            raise ValueError("TableDensity: a rule does not fit the columns.")
    return design


def write_column(column: Column) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, tuple) else v for k, v in asdict(column).items()}


def read_column(entry: Any) -> Column:
    if not isinstance(entry, dict):
        raise ValueError("TableDensity: a column must be a dict of its entries.")
    entry = entry | {"storage": rebuild(Storage, entry.get("storage"))}
    if "labels" in entry:
        return rebuild(Category, entry)
    entry = {"seasons": ()} | entry  # Older files have none.
    return rebuild(
        Number, entry | {"warp": Warp(*entry.get("warp")), "grid": Grid(*entry.get("grid"))}
    )


def read_gaussians(entry: dict[str, np.ndarray], features: int) -> Gaussians:
    gaussians = Gaussians(*(entry[name].astype(np.float64) for name in Gaussians._fields))
    count = gaussians.rows.size
    shapes = [(count, features), (count, features, features), (count,), (count,), (features,)]
    if not (
        2 <= count <= 1 + SLOTS
        and [array.shape for array in gaussians] == shapes
        and all(np.isfinite(array).all() for array in gaussians)
        and all((array > 0).all() for array in gaussians[2:])
    ):
        raise ValueError("TableDensity: a member's Gaussians do not fit the columns.")
    return gaussians


def require_member(weights: Any, shapes: dict, orders: np.ndarray, modelled: int) -> None:
    """Raise unless a member has finite weights of these shapes, and orders of so many columns."""
    if not (
        np.isfinite(weights).all()
        and weights.shape == (sum(map(math.prod, shapes.values())),)
        and orders.dtype.kind == "i"
        and orders.shape[1:] == (modelled,)
        and 0 < len(orders) <= _MOST_ORDERS
        and (np.sort(orders) == np.arange(modelled)).all()
    ):
        raise ValueError("TableDensity: a member's arrays do not fit the columns.")


def require_inputs(design: Design, inputs: np.ndarray) -> None:
    """Raise unless each network reads as many different inputs as the design says."""
    if not (
        inputs.dtype.kind == "i"
        and inputs.shape == (len(design.modelled), design.reads)
        and ((inputs >= 0) & (inputs < len(design.inputs[0]))).all()
        and (np.diff(inputs) > 0).all()
    ):
        raise ValueError("TableDensity: a member's inputs do not fit the columns.")


def _read_rule(entry: Any) -> Rule:
    return rebuild(LookupRule if "values" in entry else LinearRule, entry)


def _are_positions(positions: Any, design: Design) -> bool:
    return all(type(i) is int and 0 <= i < len(design.columns) for i in positions)


def _read_member(design: Design, entry: Any) -> Member:
    require_entries(entry, _MEMBER, "a member")
    require_inputs(design, entry["inputs"])
    require_member(entry["weights"], design.shapes, entry["orders"], len(design.modelled))
    gaussians = read_gaussians(entry, len(design.feature_column))
    return Member(entry["weights"].astype(np.float32), gaussians, entry["inputs"], entry["orders"])
