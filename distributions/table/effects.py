"""Find the seasons of each date: runs of months, days or hours in which another column differs.

The Gaussians see whether a date is in each, as they see a label. A network alone would overfit, and
be stopped, long before it had learnt them.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from distributions.table.calendars import SIZES, UNITS, Calendar
from distributions.table.columns import Column, Number
from distributions.table.design import Design
from distributions.table.schema import standardize

_ROWS = 10_000
_MOST_SEASONS, _ROWS_PER_SEASON, _FEWEST_ROWS = 24, 20, 5
# The chance that a date with no effect gets a season, and that a true one gets a needless sibling.
_FALSE_FIRST, _FALSE_FURTHER = 0.01, 0.1


class _Cycle(NamedTuple):
    """One kind of unit, for each row."""

    unit: np.ndarray  # Such as December.
    visit: np.ndarray  # Such as December 2023, numbered from 0.


def with_seasons(design: Design, values: np.ndarray) -> Design:
    """The design with the seasons of its dates, for `values` in the order of its columns."""
    if not design.calendars:
        return design
    some = np.random.default_rng(0).permutation(values.shape[1])[:_ROWS]
    rows, owner = standardize(design.columns, values[:, some]), design.schema.feature_column
    z, shown = design.schema.features(rows, np)[1], rows.shown[owner]
    z = (z - (z * shown).sum(1, keepdims=True) / shown.sum(1, keepdims=True).clip(1)) * shown
    # An effect may show only once the other columns are accounted for, or only before that.
    partial = np.linalg.solve(z @ z.T + np.eye(len(z)), z)
    wanted = (owner < len(design.modelled)) & ~np.isin(owner, design.dated) & z.any(1)
    responses, known = np.r_[z[wanted], partial[wanted]], np.tile(shown[wanted], (2, 1))
    found = {
        design.columns[i].name: _select(calendar, rows.value[i], responses, known & rows.shown[i])
        for i, calendar in design.calendars.items()
    }

    def seasoned(columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return tuple(
            replace(c, seasons=found.get(c.name, ())) if isinstance(c, Number) else c
            for c in columns
        )

    return replace(design, modelled=seasoned(design.modelled), given=seasoned(design.given))


def _select(
    calendar: Calendar, dates: np.ndarray, responses: np.ndarray, known: np.ndarray
) -> tuple[tuple[int, ...], ...]:
    """Forward selection for each response in turn, beyond a trend and the seasons so far."""
    day, half_hour, month = calendar.split(dates, np)
    visits = [month, day, day, 48 * day.astype(np.int64) + half_hour][: calendar.depth + 1]
    cycles = [
        _Cycle(unit, np.unique(visit, return_inverse=True)[1])
        for unit, visit in zip(calendar.units(dates, np), visits, strict=False)
    ]
    predictors = [np.ones_like(dates), dates]
    seasons: list[tuple[int, ...]] = []
    for y, seen in zip(responses, known, strict=True):
        own = [_Cycle(cycle.unit[seen], cycle.visit[seen]) for cycle in cycles]
        chances = np.full(len(cycles), _FALSE_FIRST / (len(cycles) * len(responses)))
        while len(seasons) < min(_MOST_SEASONS, seen.sum() // _ROWS_PER_SEASON):
            basis = np.linalg.qr(np.array(predictors)[:, seen].T)[0]
            residual = y[seen] - basis @ (y[seen] @ basis)
            runs = [_best_run(c, n, residual, basis) for c, n in zip(own, SIZES, strict=False)]
            bars = chdtri(1, chances / [math.comb(n, 2) for n in SIZES[: len(runs)]])
            margins = np.array([statistic for statistic, _ in runs]) - bars
            if margins[k := int(margins.argmax())] <= 0:
                break
            chances[k] = _FALSE_FURTHER
            predictors.append(1.0 * np.isin(cycles[k].unit, runs[k][1]))
            seasons.append(tuple((UNITS[k].start + runs[k][1]).tolist()))
    return tuple(seasons)


def _best_run(
    cycle: _Cycle, size: int, residual: np.ndarray, basis: np.ndarray
) -> tuple[float, np.ndarray]:
    """The largest chi-squared score of a run of units against the rest, and the run's units."""
    terms = [np.ones_like(residual), residual, residual**2, *basis.T]
    by_unit = np.array([np.bincount(cycle.unit, term, size) for term in terms])
    # A run that wraps around is the complement of one that does not.
    first, last = np.triu_indices(size, 1)
    cumulative = by_unit.cumsum(1)
    inside = cumulative[:, last] - cumulative[:, first]
    outside = cumulative[:, -1:] - inside
    count, total, squares = np.where(inside[0] <= outside[0], inside[:3], outside[:3])
    unexplained = inside[0] - (inside[3:] ** 2).sum(0)
    # Differences between the visits to a unit, as from a drift, count as noise.
    rest = residual - (by_unit[1] / by_unit[0].clip(1))[cycle.unit]
    sizes = np.bincount(cycle.visit)
    between = (np.bincount(cycle.visit, rest) ** 2 / sizes.clip(1)).sum()
    between /= max(np.count_nonzero(sizes) - np.count_nonzero(by_unit[0]), 1)
    within = (squares - total**2 / count.clip(1)) / (count - 1).clip(1)
    noise = np.maximum(within, max(between, (residual**2).mean(), 1e-30))
    scores = total**2 / (noise * unexplained.clip(1)) * (count >= _FEWEST_ROWS)
    best = scores.argmax()
    run = (np.arange(size) > first[best]) & (np.arange(size) <= last[best])
    # Units that no row has go with the majority.
    run = (run == (inside[0, best] <= outside[0, best])) & (by_unit[0] > 0)
    return float(scores[best]), np.flatnonzero(run)
