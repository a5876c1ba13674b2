"""Tables as arguments of a distribution's methods, whose columns are matched by name."""

import itertools
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from jax import Array

from bijectors.arrays import Shape, as_real, namespace
from bijectors.core.module import replace_unchecked, with_members
from distributions.trainable import Names, Part, Trainable


def as_array(model: Trainable, field: str, value: Any, shape: Shape) -> Any:
    """A table or a dict as an array whose last axis is in the order of the model's names.

    Args:
        model: A distribution that, or whose parts, may have been fitted to named columns.
        field: `"data_columns"` or `"condition_columns"`.
        value: The argument. Anything but a table, a series or a dict is returned as it is.
        shape: That of one row.
    """
    covariates = covariates_of(model) if field == "condition_columns" else None
    value = covariates.split(value) if covariates else value
    if isinstance(value, Array | np.ndarray | float | int | list | tuple | None):
        return value
    table = nw.from_native(value, allow_series=True, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.Series | Mapping):
        return value
    names, index = names_of(model, field), pandas_index(value)
    if isinstance(table, nw.Series):
        if not (names and index is not None and (len(names) > 1 or names[0] in index)):
            column = _numbers(covariates.encode(names[0], value)) if covariates and names else None
            column = table.to_numpy() if column is None else column
            return column[:, None] if shape == (1,) else column
        if not index.is_unique:
            raise ValueError(f"The series repeats a label, so it is no row of {list(names)}.")
        table = value.to_dict()  # One row, as `table.iloc[0]` is.
    if isinstance(table, nw.DataFrame):
        if field == "data_columns" and not (shape or model.batch_shape) and len(table.columns) == 1:
            return _numbers(table.get_column(table.columns[0]).to_native())  # As `fit` reads it.
        table = {name: table.get_column(name).to_native() for name in table.columns}
    if missing := [name for name in names or () if name not in table]:
        what = field.removesuffix("_columns")
        raise ValueError(
            f"{type(model).__name__} was fitted to the {what} columns {list(names or ())}, but "
            f"the {what} has no {', '.join(map(repr, missing))}. To go by position, pass an array."
        )
    columns = {name: table[name] for name in names or table}
    require_pairing({f"column {name!r}": column for name, column in columns.items()})
    if covariates:
        columns = {name: covariates.encode(name, column) for name, column in columns.items()}
    parts = [as_real(_numbers(column), f"column {name!r}") for name, column in columns.items()]
    xp = namespace(*parts)
    return xp.stack(xp.broadcast_arrays(*parts), -1)


def _numbers(column: Any) -> Any:
    """A series of any kind of numbers as floats, with NaN for its gaps."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return column
    plain = series.dtype == nw.Float32 or not (
        series.dtype.is_numeric() or series.dtype.is_boolean()
    )
    return (series if plain else series.cast(nw.Float64)).to_numpy()


def names_of(model: Trainable, field: str) -> Names | None:
    """The names that a model has or, if it was put together from fitted parts, that they have."""
    if (own := getattr(model, field)) is not None:
        return own
    if field == "condition_columns" and model._covariates:
        return model._covariates.names
    found = {names_of(part.model, field) for part in _sharing(model, field)} - {None}
    if len(found) > 1:
        raise ValueError(
            f"{type(model).__name__}: its parts were fitted to different columns, "
            f"{' and '.join(sorted(map(str, found)))}. Fit them to tables of one order."
        )
    return next(iter(found), None)


def covariates_of(model: Trainable) -> Any:
    """The `_covariates` of a model or of the parts that read its condition, if there are any."""
    parts = (covariates_of(part.model) for part in _sharing(model, "condition_columns"))
    found = {x.declared: x for x in (model._covariates, *parts) if x}
    if len(found) > 1:
        raise ValueError(
            f"{type(model).__name__}: its parts have different covariates or levels. Build them "
            "from one table."
        )
    return next(iter(found.values()), None)


def with_names(model: Any, field: str, names: Names | None) -> Any:
    """`model` with these names, and so each part that reads the same columns."""
    parts = {part.prefix: with_names(part.model, field, names) for part in _sharing(model, field)}
    return replace_unchecked(with_members(model, parts), **{field: names})


def _sharing(model: Trainable, field: str) -> list[Part]:
    if field == "condition_columns":
        return [part for part in model._parts() if part.model.condition_shape is not None]
    return [
        part
        for part in model._parts()
        if part.model.event_shape == model.event_shape or part.steps is not None
        if not any(step.event_ndims_out for step in (part.steps or {}).values())
    ]


def pandas_index(value: Any) -> Any:
    """The index of a pandas series or table, or of a dict's first; `None` for anything else."""
    if isinstance(value, Mapping):
        return next((i for i in map(pandas_index, value.values()) if i is not None), None)
    is_pandas = nw.dependencies.is_pandas_like_series, nw.dependencies.is_pandas_like_dataframe
    return value.index if any(test(value) for test in is_pandas) else None


def require_pairing(named: Mapping[str, Any]) -> None:
    """Raise if the labels of pandas objects would pair their rows otherwise than position does."""
    indexes = [(name, i) for name, value in named.items() if (i := pandas_index(value)) is not None]
    for (first, a), (second, b) in itertools.combinations(indexes, 2):
        if len(a) != len(b) or a.equals(b):  # Unequal lengths are an error of their own.
            continue
        a, b = a.to_flat_index(), b.to_flat_index()
        if (a.isin(b) & (a.to_numpy(object) != b.to_numpy(object))).any():
            raise ValueError(
                f"The pandas indexes of {first} and {second} have the same labels in different "
                "places. To pair the rows by label, align them first, as with .reindex(); to pair "
                "them by position, pass .to_numpy()."
            )
