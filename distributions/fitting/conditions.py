"""Putting a model's networks on the condition: its offset, and the units of each that reads it."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors.core import Module, static
from bijectors.core.conditions import condition_readers, units_of_readers
from bijectors.core.module import all_modules, unchecked, with_members
from bijectors.neural.conditions import ConditionUnits
from bijectors.parameters import is_silent, readout_paths, values_of
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary
from distributions.stats.trends import find_trends
from distributions.task import Task

_COARSEST_ROUNDING = 0.01  # Of a column's spread.
_COARSEST_BLUR = 0.1  # Of a typical residual.
_SUITABLE_SPREADS = (1e-3, 100.0)


def choose_offset(
    model: Module,
    old: tuple[float, ...] | None,
    conditions: np.ndarray,
    data: np.ndarray | None,
    dtype: np.dtype,
    names: Sequence[Any] | None,
) -> np.ndarray | None:
    """What to subtract from the columns that `dtype` would round away: `old`, if it serves."""
    columns = conditions.reshape(-1, *(conditions.shape[1:][-1:] or (1,)))
    widths = {units and units.center.shape[-1] for units in units_of_readers(model).values()}
    can_keep = widths == {columns.shape[1]}

    def spoilt(columns: np.ndarray) -> np.ndarray:
        lost = _rounded_away(columns, dtype)
        if can_keep and data is not None and data.ndim <= 2 and len(data) == len(columns):
            lost |= _blurs_trend(columns, data.reshape(len(data), -1), dtype)
        return lost

    for offset in filter(None, [old]):
        if not spoilt(columns - offset).any():
            return np.array(offset)
    if not (lost := spoilt(columns)).any():
        return None
    if can_keep:
        return np.where(lost, np.nanmedian(columns, 0), 0.0)
    name = (names or range(len(lost)))[int(lost.argmax())]
    raise ValueError(
        f"fit: column {name!r} of the condition is so far from zero that {dtype} rounds it by "
        "over 1% of its spread. Subtract its mean, or enable float64 (jax_enable_x64)."
    )


def _rounded_away(columns: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.nanmedian(np.abs(columns.astype(dtype) - columns), 0)
        lower, upper = np.nanquantile(columns, [0.1, 0.9], axis=0)
        spread = np.where(upper > lower, (upper - lower) / 2.56, np.nanstd(columns - lower, 0))
    return (2 * error > _COARSEST_ROUNDING * spread) & (spread > 0)


def _blurs_trend(columns: np.ndarray, data: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The columns far from 0 whose rounding shows beside the residuals of a linear trend.

    A duration follows the difference of two timestamps, which is far narrower than either.
    """
    with np.errstate(all="ignore"):
        centred, spread = columns - columns.mean(0), columns.std(0)
        error = np.abs(columns.astype(dtype) - columns).mean(0)
    far = (np.abs(columns.mean(0)) > 4 * spread) & (spread > 0) & (error > 0)
    if not far.any() or not (np.isfinite(error).all() and np.isfinite(data).all()):
        return np.zeros_like(far)
    slopes, residuals, _ = find_trends(data, centred[:, None], np.ones(len(data)))
    noise = np.median(np.abs(residuals), 0)
    return far & (error * np.abs(slopes[:, 0]) > _COARSEST_BLUR * noise[:, None]).any(0)


def reading_units(model: Module, task: Task, sample: Rows) -> list[str]:
    """The prefixes of the `ConditionUnits` that are given the condition itself."""
    if sample.condition is None:
        return []
    found, hidden = [], []
    for prefix, reader in condition_readers(model):
        if getattr(reader, "condition_units", None) is not None:
            found.append(f"{prefix}condition_units.")
        else:  # It may be a user's class, with layers of ours inside.
            inner = (at for at, x in all_modules(reader, prefix) if isinstance(x, ConditionUnits))
            hidden += [at for at in inner if at.endswith(".condition_units.")]
    return found + (_given_the_condition(model, hidden, task, sample) if hidden else [])


class _Listener(ConditionUnits):
    """Units that pass on what they are given."""

    heard: Any = static(default=None)

    def __call__(self, condition: Array) -> Array:
        jax.debug.callback(self.heard, condition)
        return super().__call__(condition)


def _given_the_condition(model: Module, prefixes: list[str], task: Task, sample: Rows) -> list[str]:
    """Run the loss on a few rows, and see which of the units get their conditions unchanged."""
    modules, changed, heard = dict(all_modules(model)), set(), set()
    rows = jax.tree.map(np.float32, sample.take(np.linspace(0, sample.size - 1, 4).astype(int)))

    def listener(at: str) -> Module:
        def hear(condition: np.ndarray) -> None:
            heard.add(at)
            if not np.isin(np.float32(condition), rows.condition).all():
                changed.add(at)

        return unchecked(_Listener, vars(modules[at]) | {"heard": hear})

    listening = with_members(model, {at: listener(at) for at in prefixes})
    jax.block_until_ready(jax.jit(task.loss)(listening, rows, jax.random.key(0)))
    jax.effects_barrier()
    return [at for at in prefixes if at in heard - changed]


def with_units(model: Any, prefixes: list[str], summary: DataSummary) -> Any:
    """`model` with units from the data at these prefixes, in layers that are silent."""
    modules: dict[str, Any] = dict(all_modules(model))
    new = {}
    for at in prefixes:
        units, layer = modules[at], modules[at.removesuffix("condition_units.")]
        # A user's network has no known readout, so its units are set only once.
        unset = not values_of(units)["center"].any()
        if is_silent(layer) if readout_paths(layer) else unset:
            new[at] = units.fitted(*_columns(summary, units))
    return with_members(model, new)


def units_suit(model: Any, prefixes: list[str], summary: DataSummary) -> bool:
    """Whether the networks would see these conditions at a size that they can learn from."""
    modules: dict[str, Any] = dict(all_modules(with_units(model, prefixes, summary)))
    for units in (modules[at] for at in prefixes):
        columns = _columns(summary, units)[0]
        standard, (least, most) = units.on_host(columns), _SUITABLE_SPREADS
        narrow = (standard.std(0) < least) & (np.ptp(columns, axis=0) > 0)
        if narrow.any() or (np.median(np.abs(standard), 0) > most).any():
            return False
    return True


def _columns(summary: DataSummary, units: ConditionUnits) -> tuple[np.ndarray, np.ndarray]:
    """The conditions as the units see them, and a weight for each. Absent items are left out."""
    assert summary.condition is not None
    columns = summary.condition.reshape(-1, units.center.shape[-1])
    weights = np.repeat(summary.weights.ravel(), len(columns) // math.prod(summary.weights.shape))
    present = ~np.isnan(columns).any(1)
    return columns[present], weights[present]
