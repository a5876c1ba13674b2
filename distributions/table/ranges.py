"""Draw cells given that they lie in ranges, as in `given={"price": greater_than(5000)}`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bijectors.constraints.base import Constraint, Interval
from distributions.data.cells import read_column
from distributions.table.cell import CellDistribution
from distributions.table.columns import Column, Number

# A cdf in float64 cannot tell a smaller probability from none.
_LEAST_MASS = 1e-13
_MOST_TRIES = 50


class Range(NamedTuple):
    """In a column's own units."""

    low: float
    high: float
    low_closed: bool = True
    high_closed: bool = True


def is_range(value: Any) -> bool:
    return isinstance(value, Constraint | slice)


def read_range(column: Column, value: Any) -> Range:
    """An interval of `constraints`, or a slice whose ends belong to it and may be times."""
    if not isinstance(column, Number):
        raise ValueError(f"Column {column.name!r} holds labels, so it cannot be given a range.")
    if isinstance(value, slice) and value.step is None:
        low, high = (
            default if end is None else column.read(read_column(column.name, end)).item()
            for end, default in [(value.start, -np.inf), (value.stop, np.inf)]
        )
        return Range(low, high)
    if not isinstance(value, Interval) or np.ndim(value.low) or np.ndim(value.high):
        raise ValueError(
            f"The range of column {column.name!r} must be one interval, such as "
            f"constraints.greater_than(5) or slice(0, 10); got {value!r}."
        )
    if column.holds != "numbers":
        raise ValueError(
            f"Column {column.name!r} holds {column.holds}. Give their range as slice(first, last)."
        )
    return Range(
        float(value.low), float(value.high), bool(value.low_closed), bool(value.high_closed)
    )


def draw_in_ranges(
    rng: np.random.Generator, model: Any, values: np.ndarray, ranges: Mapping[int, Range]
) -> None:
    """Fill the columns that have `ranges`, given all those ranges and each row's known cells.

    Each column in turn is drawn within its own range. That ignores the ranges still to come, so
    the row is accepted with the probability that they then have. A row that is never accepted
    takes one of its tries, in proportion to those probabilities.
    """
    if not ranges or not values.size:
        return

    def likelihood(i: int) -> float:
        return float(np.diff(_levels(model.predict(values[:, :64], i), ranges[i]), axis=0).mean())

    order, start = sorted(ranges, key=likelihood), values.copy()
    rows, totals = np.arange(values.shape[1]), np.zeros(values.shape[1])
    for attempt in range(_MOST_TRIES):
        tried, weights = start[:, rows], np.ones(len(rows))
        for i in order:
            cells = model.predict(tried, i)
            low, high = _levels(cells, ranges[i])
            p = low + (high - low) * rng.uniform(1e-9, 1 - 1e-9, len(rows))
            tried[i] = cells.by_blocks(CellDistribution.quantile, p)
            possible = (high - low > _LEAST_MASS) & _contains(ranges[i], tried[i])
            possible &= ~model.columns[i].avoids(tried[i])
            weights *= possible * (1.0 if i == order[0] else high - low)
        totals[rows] += weights
        accepted = rng.random(len(rows)) * (weights.max() if len(rows) > 200 else 1.0) < weights
        taken = accepted | (rng.random(len(rows)) * totals[rows] < weights)
        values[:, rows[taken]] = tried[:, taken]
        if not len(rows := rows[~accepted]):
            return
        if attempt >= _MOST_TRIES // 10 and not totals.any():
            break
    if (totals == 0).any():
        names = " and ".join(repr(model.columns[i].name) for i in ranges)
        raise ValueError(
            f"The density has no probability in the range of {names}, given the other cells of row "
            f"{np.flatnonzero(totals == 0)[0]}. Check it against the columns and the rules in repr."
        )


def _levels(cells: CellDistribution, within: Range) -> np.ndarray:
    """The cdf just before the range and at its end."""
    ends = [(within.low, within.low_closed), (within.high, not within.high_closed)]
    return np.array(
        [
            cells.by_blocks(
                lambda some, x, s=strict: some.cdf(x, strict=s), np.full(len(cells), end)
            )
            for end, strict in ends
        ]
    )


def _contains(within: Range, x: np.ndarray) -> np.ndarray:
    above = x >= within.low if within.low_closed else x > within.low
    return above & (x <= within.high if within.high_closed else x < within.high)
