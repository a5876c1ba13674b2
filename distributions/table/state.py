"""A table density as plain values, for `save` and `load`."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from distributions.data.cells import Name
from distributions.data.frames import KINDS
from distributions.data.storage import Storage
from distributions.fitting.result import FitResult
from distributions.stats.grids import Grid
from distributions.stats.warps import Warp
from distributions.table.columns import Category, Column, Number
from distributions.table.entries import rebuild, require_entries
from distributions.table.gaussians import SLOTS, Gaussians
from distributions.table.model import Member, TableModel

_CURVES = ("losses", "validation_losses", "validation_steps")
_RECORD = {"kind": str, "order": tuple, "converged": bool, "skipped_steps": int}
MODEL: dict[str, type] = {"given_gaps": bool}
MODEL |= dict.fromkeys(["columns", "given", "indicated", "hidden", "members"], tuple)
_MEMBER = dict.fromkeys(["weights", "orders", *Gaussians._fields], np.ndarray)
_MOST_ORDERS = 64


def write_record(result: FitResult, order: tuple[Name, ...], kind: str) -> dict[str, Any]:
    """The entries that do not depend on the model."""
    return {
        "kind": kind,
        "order": order,
        "converged": bool(result.converged),
        "skipped_steps": int(result.skipped_steps),
        **{name: np.asarray(getattr(result, name), np.float64) for name in _CURVES},
    }


def read(
    state: dict[str, Any], entries: dict[str, type], read_model: Callable[[Any], Any]
) -> tuple[FitResult, Any, tuple[Name, ...], str]:
    """The fields of a density whose model has `entries`. Anything inconsistent is a ValueError."""
    require_entries(state, _RECORD | entries | dict.fromkeys(_CURVES, object), "the table density")
    try:
        model, distribution = read_model(state)
    except (TypeError, np.linalg.LinAlgError) as error:
        raise ValueError(f"TableDensity: the model is inconsistent: {error}") from None
    names = [column.name for part in (model.modelled, model.given) for column in part]
    order, kind = state["order"], state["kind"]
    if len(set(names)) != len(names) or sorted(map(repr, names)) != sorted(map(repr, order)):
        raise ValueError(f"TableDensity: the column order {order} does not match {names}.")
    if kind not in KINDS:
        raise ValueError(f"TableDensity: the kind of table must be one of {KINDS}, got {kind!r}.")
    losses, validation, steps = curves = [np.asarray(state[name]) for name in _CURVES]
    if any(c.ndim != 1 or c.dtype.kind != "f" for c in curves) or len(validation) != len(steps):
        raise ValueError("TableDensity: the loss curves must be vectors of matching lengths.")
    if not ((steps >= 0) & (steps <= len(losses))).all():
        raise ValueError("TableDensity: validation_steps must lie within the training steps.")
    result = FitResult(
        distribution,
        losses,
        validation,
        () if state["converged"] else ("the fit had not converged when it was saved.",),
        validation_steps=steps.astype(int),
        skipped_steps=state["skipped_steps"],
    )
    return result, model, order, kind


def write_model(model: TableModel) -> dict[str, Any]:
    def plain(column: Column) -> dict[str, Any]:
        return {k: tuple(v) if isinstance(v, tuple) else v for k, v in asdict(column).items()}

    return {
        "columns": tuple(map(plain, model.modelled)),
        "given": tuple(map(plain, model.given)),
        "indicated": model.indicated,
        "hidden": model.hidden,
        "given_gaps": model.given_gaps,
        "members": tuple(
            {"weights": m.weights, "orders": m.orders, **m.gaussians._asdict()}
            for m in model.members
        ),
    }


def read_model(state: dict[str, Any]) -> TableModel:
    modelled, given = (tuple(map(_read_column, state[part])) for part in ("columns", "given"))
    hidden, indicated = state["hidden"], state["indicated"]
    if not (modelled and hidden and state["members"]) or not all(
        type(number) is int and number >= 0 for number in (*hidden, *indicated)
    ):
        raise ValueError("TableDensity: the model needs columns, members and whole widths.")
    model = TableModel(modelled, given, indicated, hidden, state["given_gaps"])
    members = tuple(_read_member(model, entry) for entry in state["members"])
    if len({member.orders.shape for member in members}) > 1:
        raise ValueError("TableDensity: the members must have equally many orders.")
    return replace(model, members=members)


def _read_column(entry: Any) -> Column:
    if not isinstance(entry, dict):
        raise ValueError("TableDensity: a column must be a dict of its entries.")
    entry = entry | {"storage": rebuild(Storage, entry.get("storage"))}
    if "labels" in entry:
        return rebuild(Category, entry)
    return rebuild(
        Number, entry | {"warp": Warp(*entry.get("warp")), "grid": Grid(*entry.get("grid"))}
    )


def _read_member(model: TableModel, entry: Any) -> Member:
    require_entries(entry, _MEMBER, "a member")
    gaussians = Gaussians(*(entry[name].astype(np.float64) for name in Gaussians._fields))
    weights, orders = entry["weights"], entry["orders"]
    count, features = gaussians.rows.size, len(model.layout.feature_column)
    shapes = [(count, features), (count, features, features), (count,), (count,), (features,)]
    if not (
        2 <= count <= 1 + SLOTS
        and [array.shape for array in gaussians] == shapes
        and all(np.isfinite(array).all() for array in (weights, *gaussians))
        and all((array > 0).all() for array in gaussians[2:])
        and weights.shape == (sum(map(math.prod, model.shapes.values())),)
        and orders.dtype.kind == "i"
        and orders.shape[1:] == (len(model.modelled),)
        and 0 < len(orders) <= _MOST_ORDERS
        and (np.sort(orders) == np.arange(len(model.modelled))).all()
    ):
        raise ValueError("TableDensity: a member's arrays do not fit the columns.")
    return Member(weights, gaussians, orders)
