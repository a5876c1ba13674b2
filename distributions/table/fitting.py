"""From a raw table to a density in one call."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np

from bijectors import constraints
from bijectors.constraints.base import Interval
from bijectors.core.arguments import check_key
from distributions.data.cells import Cells, Name
from distributions.data.frames import Frame, as_names
from distributions.data.wording import listing, plain, plural
from distributions.table import checks
from distributions.table.columns import (
    Modelled,
    require_in_range,
    require_support,
    warn_of_point_mass,
)
from distributions.table.density import TableDensity
from distributions.table.ensemble import Options, fit_ensemble
from distributions.table.given import GivenNumber, encode_given, measure_given


def fit_density(
    key: jax.Array,
    table: Any,
    *,
    given: Name | Sequence[Name] | None = (),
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
    learns how the columns depend on each other and on the `given` ones. Gaussian mixtures and a
    heavy-tailed floor are mixed in, for small tables and for outliers.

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
    check_key("fit_density", key)
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", got {missing!r}.')
    if isinstance(given, Mapping):
        raise TypeError(
            f"given takes column names, as in given={list(given)}; sample takes values."
        )
    options = Options(members, hidden, steps, progress)
    frame, given, bounds = Frame(table), as_names(() if given is None else given), _bounds(supports)
    names = _names_to_model(frame.names, given, list(bounds))
    raw = frame.read(frame.names)
    checks.require_some_values(raw)
    checks.require_numbers(
        {n: c for n, c in raw.items() if n in names or c.holds in ("dates", "objects")}
    )

    advice = 'Pass missing="drop" to leave those rows out.' if missing == "raise" else None
    kept = ~checks.incomplete_rows(raw, advice)
    cells = raw if kept.all() else _drop(raw, kept)
    rows = int(kept.sum())
    checks.require_rows(rows, len(raw))
    checks.require_variation(cells)
    for name, (low, high) in bounds.items():
        require_support(name, raw[name], kept, low, high)
    unbounded = (-math.inf, math.inf)
    modelled = [Modelled.measure(n, cells[n], bounds.get(n, unbounded), dequantize) for n in names]
    conditions = [measure_given(name, cells[name]) for name in given]
    for column in (*modelled, *conditions):
        if isinstance(column, Modelled | GivenNumber):
            require_in_range(column.name, raw[column.name], kept, column.center, column.scale)
    checks.require_rows(rows, len(names) + sum(column.width for column in conditions))
    for column in modelled if dequantize else ():
        warn_of_point_mass(column, cells[column.name].values)

    rng = np.random.default_rng(np.asarray(jax.random.bits(key, (4,), "uint32")))
    values = np.empty((rows, len(names)), jax.dtypes.canonicalize_dtype(float))
    for i, described in enumerate(modelled):
        values[:, i] = described.encode(cells[described.name].values, rng.random(rows))
    result = fit_ensemble(rng, values, encode_given(conditions, cells), modelled, options)
    return TableDensity(result, tuple(modelled), tuple(conditions), tuple(raw), frame.kind)


def _names_to_model(names: list[Any], given: list[Name], bounded: list[Name]) -> list[Name]:
    if odd := [name for name in names if not isinstance(name, Name) or name != name]:
        raise ValueError(f"Column names must be strings or numbers. Rename {listing(odd)}.")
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


def _bounds(supports: Any) -> dict[Name, tuple[float, float]]:
    if not isinstance(supports, Mapping | None):
        raise TypeError(
            f'supports must be a dict such as {{"mass": constraints.positive}}, got {supports!r}.'
        )
    bounds = {}
    for name, support in (supports or {}).items():
        if not isinstance(support, Interval) or np.ndim(support.low) or np.ndim(support.high):
            raise ValueError(
                f"The support of column {name!r} must be a range of numbers, such as "
                f"constraints.positive or constraints.interval(0, 1); got {support!r}."
            )
        bounds[plain(name)] = float(support.low), float(support.high)
    return bounds


def _drop(columns: dict[Name, Cells], kept: np.ndarray) -> dict[Name, Cells]:
    culprits = [n for n, cells in columns.items() if checks.incomplete_rows({n: cells}, None).any()]
    place = columns[culprits[0]].where(~kept)
    warnings.warn(
        f"Dropped {int((~kept).sum()):,} of {plural(len(kept), 'row')} ({place}) for "
        f"missing or infinite values in {listing(culprits)}.",
        stacklevel=3,
    )
    return {name: cells.take(kept) for name, cells in columns.items()}
