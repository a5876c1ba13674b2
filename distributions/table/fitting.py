"""From a raw table to a density in one call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import jax
import numpy as np

from bijectors import constraints
from bijectors.constraints.base import Interval
from bijectors.core.arguments import check_key
from distributions.columns import pandas_index
from distributions.data.cells import Cells, Name
from distributions.data.frames import UserTable, as_names
from distributions.data.wording import listing, plain, plural, warn
from distributions.fitting.result import FitResult
from distributions.fitting.verdict import announce, unfinished
from distributions.numerics.threads import one_blas_thread
from distributions.stats.grids import Grid
from distributions.table import checks
from distributions.table.calibration import gross_misfit
from distributions.table.columns import Column, Number
from distributions.table.density import TableDensity
from distributions.table.design import Design
from distributions.table.discovery import find_rules
from distributions.table.distribution import as_distribution
from distributions.table.effects import with_seasons
from distributions.table.ensemble import Fitted, fit_ensemble
from distributions.table.labels import require_labels
from distributions.table.recipe import EnsembleOptions, choose_recipe
from distributions.table.recognition import (
    is_wild,
    merges_in_float64,
    misses_grid,
    recognise_category,
    recognise_number,
)
from distributions.table.schema import arranged
from distributions.training.loop import generator


@one_blas_thread()
def fit_density(
    key: jax.Array,
    table: Any,
    *,
    given: Name | Sequence[Name] | None = (),
    supports: Mapping[Name, constraints.Constraint] | None = None,
    missing: Literal["raise", "drop", "keep"] = "raise",
    dequantize: bool = True,
    progress: bool = True,
    members: int | None = None,
    hidden: Sequence[int] | None = None,
    steps: int = 30_000,
    categorical: Name | Sequence[Name] | None = (),
) -> TableDensity:
    """Fit the joint density of a table's columns, with no tuning.

    `p(row) = p(x[o1]) p(x[o2] | x[o1]) ...` for any order `o` of the columns: networks learn each
    column's distribution given any of the others (Uria, Murray and Larochelle, 2014). Columns may
    hold numbers, counts, booleans, labels, dates or durations; `repr` says how each was read,
    and which rules between them were found.

    Args:
        key: A JAX random key.
        table: A pandas, Polars or Arrow table, a dict of columns or a 2-D array.
        given: Columns to condition on rather than model.
        supports: The ranges of some columns, as in `{"mass": constraints.positive}`. Values on
            a bound are accepted.
        missing: `"keep"` trains on the known cells of incomplete rows. `"drop"` leaves out rows
            with a missing or infinite value, and warns how many.
        dequantize: Recognise grids, levels and point masses, score each value by its cell, and
            sample only such values. `False` treats all numbers as continuous.
        progress: Show a progress bar for each member.
        members: The size of the ensemble. By default 4, falling to 1 as the rows grow.
        hidden: The widths of each column's network. By default two layers of 32, rising to 64.
        steps: The most training steps for each member. Early stopping usually takes far fewer.
        categorical: Columns whose numbers, or whose text that reads as numbers, are labels.
            Like `given`, it takes names or one boolean for each column.

    Example:
        ```python
        density = fit_density(jax.random.key(0), penguins, missing="keep")
        density.sample(jax.random.key(1), 100, given={"species": "Gentoo"})
        ```
    """
    check_key("fit_density", key)
    if missing not in ("raise", "drop", "keep"):
        raise ValueError(f'missing must be "raise", "drop" or "keep", got {missing!r}.')
    if isinstance(given, Mapping):
        raise TypeError(
            f"given takes column names, as in given={list(given)}; sample takes values."
        )
    options = EnsembleOptions(members, hidden, steps, progress)
    return fit_table(
        key,
        table,
        options,
        given=given,
        supports=supports,
        missing=missing,
        dequantize=dequantize,
        categorical=categorical,
    )


def fit_table(
    key: jax.Array,
    table: Any,
    options: EnsembleOptions,
    *,
    given: Any,
    supports: Any,
    missing: str,
    dequantize: bool,
    categorical: Any,
    any_size: bool = False,
) -> TableDensity:
    """`fit_density`. With `any_size` it takes very few rows, as scikit-learn expects."""
    frame, bounds = UserTable(table), _bounds(supports)
    given, categorical = _named(given, frame.names), _named(categorical, frame.names)
    names = _names_to_model(frame.names, given, list(bounds), categorical)
    raw = frame.read(frame.names)
    checks.require_some_values(raw)
    kept = _rows_to_keep(raw, missing)
    cells = raw if kept.all() else {name: column.take(kept) for name, column in raw.items()}
    rows = int(kept.sum())
    if not any_size:
        checks.require_rows(rows, len(raw))

    columns: dict[Name, Column] = {}
    for name, column in raw.items():
        if column.holds == "objects":
            raise ValueError(
                f"Column {name!r} holds {checks.contents(column)}. Convert it or leave it out."
            )
        if name in bounds:
            checks.require_numbers({name: column}, "supports is for columns of numbers.")
            checks.require_support(name, column, kept, *bounds[name])
        is_coded = name in categorical or merges_in_float64(column)
        if is_coded or column.holds in ("text", "categories", "booleans"):
            if column.holds in ("dates", "durations"):
                raise ValueError(f"Column {name!r} holds {column.holds}; as labels, pass text.")
            labels = column._replace(missing=column.missing | ~kept)
            require_labels(name, labels, declared=name in categorical, given=name in given)
            columns[name] = recognise_category(name, cells[name])
            continue
        limits = bounds.get(name, (-math.inf, math.inf))
        number = recognise_number(name, cells[name], limits, discrete=dequantize or name in given)
        checks.require_in_range(name, column, kept, number.center, number.scale)
        columns[name] = number

    modelled, conditions = (tuple(columns[name] for name in part) for part in (names, given))
    design, values = _design(modelled, conditions, cells)
    ordered, rng = design.columns, generator(key)
    gaps = np.array([cells[column.name].missing for column in ordered])
    recipe = choose_recipe(~gaps[: len(modelled)], options)
    reads = min(recipe.reads, len(design.inputs[0]) - 1)
    design = replace(design, hidden=recipe.hidden, reads=reads)
    fitted = fit_ensemble(rng, design, values, gaps[: len(modelled)], recipe, options.progress)
    first = replace(fitted.model, members=fitted.model.members[:1])
    doubts = [text for run in fitted.runs for text in unfinished(run, options.steps)][-1:]
    if dequantize and not doubts:  # Ties that count as continuous would have no uniform ranks.
        doubts = gross_misfit(rng, first, values[:, fitted.held_out])
    wild = np.isnan(values) & ~gaps & np.array([[column.smooth] for column in ordered])
    result = _result(fitted, announce("fit_density", doubts), np.flatnonzero(kept)[wild.any(0)])
    return TableDensity(result, fitted.model, tuple(raw), frame.kind)


def _design(
    modelled: tuple[Column, ...], given: tuple[Column, ...], cells: dict[Name, Cells]
) -> tuple[Design, np.ndarray]:
    """The columns with their rules and seasons, and the values to train on. Wild ones are gaps."""
    ordered = arranged(modelled, given)
    values = np.array([column.read(cells[column.name]) for column in ordered])
    for column, x in zip(ordered, values, strict=True):
        if isinstance(column, Number):
            x[is_wild(column, x)] = np.nan
    rules = find_rules(ordered, len(modelled), values)
    # A value that a rule fixes has to be drawn as it is, although most others lie on a grid.
    fixed = {rule.columns[-1] for rule in rules if getattr(rule, "exact", True)}
    loose = {
        c.name: replace(c, grid=Grid())
        for i, (c, x) in enumerate(zip(ordered, values, strict=True))
        if i in fixed and isinstance(c, Number) and misses_grid(c.grid, x, c.precision)
    }
    modelled = tuple(loose.get(column.name, column) for column in modelled)
    return with_seasons(Design(modelled, given, rules, values.shape[1], (0,), 0), values), values


def _named(choice: Any, names: list[Any]) -> list[Name]:
    """The columns that an argument names, or marks with one boolean for each."""
    chosen = as_names(() if choice is None else choice)
    if not all(isinstance(x, bool) for x in chosen) or any(isinstance(x, bool) for x in names):
        return chosen
    marked = names if (index := pandas_index(choice)) is None else as_names(index)
    if chosen and len(chosen) != len(marked):
        raise ValueError(
            f"A list of booleans needs one for each of the {len(names)} columns, but got {choice}."
        )
    return [name for name, is_chosen in zip(marked, chosen, strict=False) if is_chosen]


def _names_to_model(
    names: list[Any], given: list[Name], bounded: list[Name], categorical: list[Name]
) -> list[Name]:
    if odd := [name for name in names if not isinstance(name, Name) or name != name]:
        raise ValueError(f"Column names must be strings or numbers. Rename {listing(odd)}.")
    for argument, wanted in [("given", given), ("supports", bounded), ("categorical", categorical)]:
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


def _rows_to_keep(columns: dict[Name, Cells], missing: str) -> np.ndarray:
    if missing == "keep":
        checks.require_finite(columns)
        return ~np.all([cells.missing for cells in columns.values()], axis=0)
    advice = (
        'Pass missing="keep" to use the rest of those rows, or missing="drop" to leave them out.'
    )
    dropped = checks.incomplete_rows(columns, advice if missing == "raise" else None)
    if dropped.any():
        culprits = [n for n, c in columns.items() if checks.incomplete_rows({n: c}, None).any()]
        warn(
            f"Dropped {int(dropped.sum()):,} of {plural(len(dropped), 'row')} "
            f"({columns[culprits[0]].where(dropped)}) for missing or infinite values in "
            f"{listing(culprits)}."
        )
    return ~dropped


def _result(fitted: Fitted, warnings: tuple[str, ...], outliers: np.ndarray) -> FitResult:
    """One record for the ensemble, with the members' curves end to end."""
    runs = fitted.runs
    starts = np.cumsum([0] + [len(run.losses) for run in runs[:-1]])
    return FitResult(
        as_distribution(fitted.model),
        np.concatenate([run.losses for run in runs]),
        np.concatenate([run.validation_losses for run in runs]),
        warnings,
        validation_steps=np.concatenate(
            [run.validation_steps + start for run, start in zip(runs, starts, strict=True)]
        ),
        skipped_steps=sum(run.skipped_steps for run in runs),
        outliers=outliers,
    )
