"""Find in a column of dates the months, days and hours that it keeps to or prefers."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from distributions.table.calendars import SIZES, UNITS, WEIGHTS
from distributions.table.columns import Number
from distributions.table.zones import DAY, to_wall

# The days in which the months, the weekdays, the days of the month and the half hours come round.
_CYCLES = (365.2425, 7.0, 30.436875, 1.0)
_SPREAD_DATES = 20_000
# A unit is never drawn if the chance of so many being empty is under exp(-this).
_EVIDENCE = 9.0
_NEVER_LOGIT = -30.0


def keeps_to_the_clock(seconds: np.ndarray, zone: str) -> bool:
    """Whether dates fall at one local time of day, which clock changes shift in UTC."""
    if not zone:
        return False
    times = np.unique(np.rint(to_wall(seconds, zone)) % DAY, return_counts=True)[1]
    return bool(times.max() >= 0.98 * len(seconds))  # In some zones a change skips midnight.


def with_calendar(column: Number, x: np.ndarray) -> Number:
    """The column with the month that its years start in, and the units that never occur."""
    angles = 2 * np.pi * x / (_CYCLES[0] * DAY)
    busiest = np.angle(np.exp(1j * angles).mean()) * 6 / np.pi
    column = replace(column, first_month=round(busiest + 6) % 12)
    standard, never = column.standardize(x), []
    for k, unit in enumerate(UNITS):
        # Rows of one day share its weekday, and are no further evidence.
        distinct = np.unique(x if k == 3 else x // DAY, return_index=True)[1]
        counts, expected = _counts(column, standard[distinct], k)
        empty = (_counts(column, standard, k)[0] == 0) & (expected > 0)
        choices = gammaln(len(empty) + 1) - gammaln(empty.sum() + 1) - gammaln((~empty).sum() + 1)
        chance = len(distinct) * np.log1p(-min(expected[empty].sum() / len(distinct), 0.999))
        # Units that were seen only once mean that others are merely unseen (Good and Turing).
        if chance + choices < -_EVIDENCE and (counts == 1).sum() <= 0.02 * len(distinct):
            never += (unit.start + np.flatnonzero(empty)).tolist()
    return replace(column, never=tuple(never))


def starting_logits(column: Number, standard: np.ndarray) -> np.ndarray:
    """Each unit's log of its count over what is expected, shrunk as far as chance explains it."""
    logits = np.zeros(WEIGHTS)
    for k, unit in enumerate(UNITS if len(standard) else ()):
        counts, expected = _counts(column, standard, k)
        possible = (expected > 0) & ~np.isin(np.arange(WEIGHTS), column.never)[unit]
        expected *= counts[possible].sum() / max(expected[possible].sum(), 1e-9)
        if not (possible := possible & (expected > 0)).any():
            continue
        misfit = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
        chance = possible.sum() + 2 * np.sqrt(2 * possible.sum())
        prior = counts.sum() / max(
            misfit - chance, 1e-9
        )  # The shape of a gamma prior on the ratio.
        logits[unit] = np.log((counts + prior) / (expected + prior))
    logits[list(column.never)] = _NEVER_LOGIT
    return logits


def _counts(column: Number, standard: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The dates in each of one kind of unit, and how many there are once they are smoothed."""
    calendar, (least, most) = column.calendar, (standard.min(), standard.max())
    assert calendar is not None
    counts = np.bincount(calendar.units(standard, np)[k], minlength=SIZES[k])
    if k > calendar.depth:
        return counts, 1.0 * counts
    rng = np.random.default_rng(0)
    noise = _CYCLES[k] / calendar.scale * rng.uniform(-0.5, 0.5, _SPREAD_DATES)
    spread = calendar.nearest(rng.choice(np.sort(standard), _SPREAD_DATES) + noise, np)
    spread = spread[(spread >= least) & (spread <= most)]
    expected = np.bincount(calendar.units(spread, np)[k], minlength=SIZES[k])
    return counts, expected * len(standard) / max(len(spread), 1)
