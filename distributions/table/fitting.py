"""From a raw table to a density in one call."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np

from bijectors import constraints
from distributions.table.checks import incomplete_rows, require_numbers
from distributions.table.columns import (
    GivenNumber,
    Modelled,
    encode_given,
    measure_given,
    require_in_range,
)
from distributions.table.density import TableDensity
from distributions.table.ensemble import Options, fit_ensemble
from distributions.table.frames import Cells, Frame, Name, listing, plain, plural, where

_MIN_ROWS = 20


def fit_density(
    key: jax.Array,
    table: Any,
    *,
    given: Name | Sequence[Name] = (),
    supports: Mapping[Name, constraints.Constraint] | None = None,
    missing: Literal["raise", "drop"] = "raise",
    dequantize: bool = True,
    progress: bool = True,
    members: int = 4,
    hidden: Sequence[int] | None = None,
    steps: int = 10_000,
) -> TableDensity:
    """Fit the joint density of a table's columns, with no tuning.

    Each column is standardised in float64 and made roughly normal by a sinh-arcsinh transform.
    An ensemble of autoregressive flows, each stopped early on its own validation rows, then
    learns how the columns depend on each other and on the `given` ones.

    Args:
        key: A JAX random key.
        table: A pandas, Polars or Arrow table, a dict of columns or a 2-D array.
        given: Columns to condition on rather than model: numbers, booleans, strings or categories.
        supports: The ranges of some columns, as in `{"mass": constraints.positive}`. Values on
            a bound are accepted.
        missing: `"drop"` leaves out rows with a missing or infinite value, and warns how many.
        dequantize: Spread rounded values over their cells, so that the density grows no spikes,
            and sample whole-number columns as whole numbers. `False` treats all as continuous.
        progress: Show a progress bar for each flow.
        members: The number of flows. Time is proportional to it.
        hidden: The widths of each network. By default two layers of 64, or more for a wide table.
        steps: The most training steps for each flow. Early stopping usually takes far fewer.

    Example:
        ```python
        density = fit_density(jax.random.key(0), penguins, given="species", missing="drop")
        density.sample(jax.random.key(1), 100, given={"species": "Gentoo"})
        ```
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", got {missing!r}.')
    options = Options(members, None if hidden is None else tuple(hidden), steps, progress)
    frame = Frame(table)
    given = [plain(name) for name in ([given] if isinstance(given, str | int) else given)]
    bounds = {name: _bounds(name, support) for name, support in (supports or {}).items()}
    names = _names_to_model(frame.names, given, list(bounds))
    raw = frame.read(frame.names)
    for name, column in raw.items():
        if name in names or column.holds in ("dates", "objects"):
            require_numbers(name, column)

    advice = 'Pass missing="drop" to leave those rows out.' if missing == "raise" else None
    kept = ~incomplete_rows(raw, advice)
    cells = raw if kept.all() else _drop(raw, kept)
    rows = int(kept.sum())
    _require_rows(rows, len(raw))
    for name, (low, high) in bounds.items():
        _require_support(name, raw[name].values, kept, low, high)
    unbounded = (-math.inf, math.inf)
    modelled = [Modelled.measure(n, cells[n], bounds.get(n, unbounded), dequantize) for n in names]
    conditions = [measure_given(name, cells[name]) for name in given]
    for described in (*modelled, *conditions):
        if isinstance(described, Modelled | GivenNumber):
            require_in_range(described, raw[described.name].values, kept)
    _require_rows(rows, len(names) + sum(column.width for column in conditions))

    rng = np.random.default_rng(np.asarray(jax.random.bits(key, (4,), "uint32")))
    values = np.empty((rows, len(names)), jax.dtypes.canonicalize_dtype(float))
    for i, described in enumerate(modelled):
        values[:, i] = described.encode(cells[described.name].values, rng.random(rows))
    result = fit_ensemble(rng, values, encode_given(conditions, cells), modelled, options)
    return TableDensity(result, tuple(modelled), tuple(conditions), tuple(raw), frame.kind)


def _names_to_model(names: list[Any], given: list[Name], bounded: list[Name]) -> list[Name]:
    if odd := [name for name in names if not isinstance(name, str | int)]:
        raise ValueError(f"Column names must be strings or integers. Rename {listing(odd)}.")
    for argument, wanted in [("given", given), ("supports", bounded)]:
        if absent := [name for name in wanted if name not in names]:
            raise ValueError(
                f"{argument} names {listing(absent)}, but the columns are {listing(names)}."
            )
    if len(set(given)) < len(given):
        raise ValueError(f"given names a column twice: {listing(given)}.")
    if both := [name for name in bounded if name in given]:
        raise ValueError(f"supports is for modelled columns, but {listing(both)} is given.")
    if len(given) == len(names):
        raise ValueError("The table has no column to model, apart from any that are given.")
    return [name for name in names if name not in given]


def _bounds(name: Name, support: Any) -> tuple[float, float]:
    if not hasattr(support, "low") or np.ndim(support.low) or np.ndim(support.high):
        raise ValueError(
            f"The support of column {name!r} must be a range of numbers, such as "
            f"constraints.positive or constraints.interval(0, 1); got {support!r}."
        )
    return float(support.low), float(support.high)


def _drop(columns: dict[Name, Cells], kept: np.ndarray) -> dict[Name, Cells]:
    culprits = [name for name in columns if incomplete_rows({name: columns[name]}, None).any()]
    warnings.warn(
        f"Dropped {int((~kept).sum()):,} of {plural(len(kept), 'row')} ({where(~kept)}) for "
        f"missing or infinite values in {listing(culprits)}.",
        stacklevel=3,
    )
    return {name: cells.take(kept) for name, cells in columns.items()}


def _require_rows(rows: int, width: int) -> None:
    if rows < (needed := max(_MIN_ROWS, 2 * width)):
        raise ValueError(
            f"Too few rows: the table has {plural(rows, 'complete row')}, and at least {needed} "
            f"are needed ({_MIN_ROWS}, and two for each column and each given category). "
            "Add rows, use fewer columns, or fit a family such as Normal with fit."
        )


def _require_support(name: Name, x: np.ndarray, kept: np.ndarray, low: float, high: float) -> None:
    if (outside := kept & ((x < low) | (x > high))).any():
        raise ValueError(
            f"Column {name!r} has {plural(int(outside.sum()), 'value')} ({where(outside)}) "
            f"outside its support from {low:g} to {high:g}, such as {x[outside][0]}. "
            "Correct those rows or widen the support."
        )
