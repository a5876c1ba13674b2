"""The month, the day and the time of day of a date, in its own time zone.

A date is a number like any other, whose density is then tilted. The probability of each year is
shared out again among its months, that of each month among its days, and that of each day among its
half hours, in proportion to what each had times a weight from the network. So the density stays
normalised, and a date that is known to within hours stays where it is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distributions.table.zones import DAY

# Where each kind of unit is among a calendar's weights. A month's last day counts as the 31st.
MONTHS, WEEKDAYS, MONTH_DAYS, HALF_HOURS = slice(0, 12), slice(12, 19), slice(19, 50), slice(50, 98)
UNITS = (MONTHS, WEEKDAYS, MONTH_DAYS, HALF_HOURS)
SIZES = (12, 7, 31, 48)
WEIGHTS = sum(SIZES)
FIRST_WEIGHTS = np.array([[unit.start] for unit in UNITS])

_MOST_DAYS = 5e6
_TINY = 1e-15  # A period with less probability than this is shared out evenly.
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WEEKDAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _basis() -> np.ndarray:
    """The patterns that may depend on the row: any of months or weekdays, smooth ones of hours."""
    days, hours = 2 * np.pi * np.arange(31) / 31, 2 * np.pi * np.arange(48) / 48
    basis = np.zeros((WEIGHTS, 35))
    basis[:19, :19] = np.eye(19)
    basis[MONTH_DAYS, 19:23] = np.c_[np.cos(days), np.sin(days), np.eye(31)[:, [0, -1]]]
    angles = hours[:, None] * np.arange(1, 7)
    basis[HALF_HOURS, 23:] = np.c_[np.cos(angles), np.sin(angles)] / 2
    # Larger than a weight, so that a pattern is learnt before the column's network overfits.
    return 4 * basis.astype(np.float32)


BASIS = _basis()


class Period(NamedTuple):
    """The year, the month or the day that each row's date is in, cut into its parts."""

    edges: Any  # (..., parts + 1, rows)
    own: Any  # (rows,): the part that the date is in.
    first: Any  # (rows,): the first month of a year, or the first weekday of a month.
    count: Any  # (rows,): how many parts it has. Any further ones are empty.

    def log_weights(self, logits: Any, xp: Any) -> Any:
        """The logits of the parts, from a calendar's `(WEIGHTS, rows)`."""
        parts = np.arange(self.edges.shape[-2] - 1)[:, None]
        if len(parts) == 48:
            return logits[HALF_HOURS]
        if len(parts) == 12:
            return _cycled(logits[MONTHS], self.first, parts, xp)
        days = xp.where(parts == self.count - 1, logits[MONTH_DAYS][-1], logits[MONTH_DAYS])
        return days + _cycled(logits[WEEKDAYS], self.first, parts, xp)


class Calendar(NamedTuple):
    """What takes a column's standard values to days since `base` on its wall clock."""

    base: int  # In days since 1970.
    start: float  # Where the standard value 0 is, in days since then.
    scale: float
    step: float  # The grid, in standard units.
    origin: float
    times: np.ndarray  # The zone's knots, in days since `base`.
    offsets: np.ndarray
    first_month: int  # Years start in the quiet season, so that they do not cut the busy one.

    @property
    def depth(self) -> int:
        """How many kinds of period it has: only a grid finer than days has a time of day."""
        return 3 if self.step * self.scale < 0.99 else 2

    def units(self, x: Any, xp: Any) -> list[Any]:
        """The month, the weekday, the day of the month and the half hour of standard values."""
        day, half_hour, month = self.split(x, xp)
        last = day + 1 == _first_day(month + 1)
        return [month % 12, (day + 3) % 7, xp.where(last, 30, day - _first_day(month)), half_hour]

    def period(self, level: int, x: Any, limits: Any, xp: Any) -> Period:
        """The year (level 0), the month or the day around `x`, within the `limits`."""
        day, half_hour, month = self.split(x, xp)
        if level == 0:
            own = (month - self.first_month) % 12
            edges = _first_day(month - own + np.arange(13)[:, None]) - self.base
            period = Period(edges, own, 0 * own + self.first_month, 0 * own + 12)
        elif level == 1:
            first, end = _first_day(month), _first_day(month + 1)
            edges = xp.minimum(first + np.arange(32)[:, None], end) - self.base
            period = Period(edges, day - first, (first + 3) % 7, end - first)
        else:
            edges = day - self.base + np.arange(49, dtype=x.dtype)[:, None] / 48
            period = Period(edges, half_hour, 0 * day, 0 * day + 48)
        wall = edges.astype(x.dtype) - self._nudge
        edges = wall - _interp(wall, self.times + self.offsets, self.offsets, xp)
        edges = (edges - self.start) / self.scale
        if self.step:  # A value on a grid stands for the cell around it.
            edges = self.origin + self.step * (xp.ceil((edges - self.origin) / self.step) - 0.5)
        return period._replace(edges=xp.clip(edges, *limits))

    def descend(
        self, masses: Callable, logits: Any, x: Any, share: Any, limits: Any, xp: Any
    ) -> tuple[Any, Any]:
        """The shortest period that has `share` of the year of `x` before it, and the share left."""
        for level in range(self.depth):
            period = self.period(level, x, limits, xp)
            chances = shares(period, masses(period.edges), logits, xp)
            below = xp.cumsum(chances, axis=0) - chances
            own = xp.where((below <= share) & (chances > 0), _parts(period), 0).max(0)
            share = xp.clip((share - pick(below, own, xp)) / pick(chances, own, xp), 0, 1)
            ends = xp.stack([pick(period.edges, own, xp), pick(period.edges, own + 1, xp)])
            x = self.nearest(ends.mean(0), xp)
        return ends, share

    def nearest(self, x: Any, xp: Any) -> Any:
        """The closest standard values on the grid."""
        return self.origin + self.step * xp.round((x - self.origin) / self.step) if self.step else x

    @property
    def _nudge(self) -> float:
        """Keeps a value on the grid from rounding into the period before its own."""
        return 0.49 * min(self.step * self.scale, 1 / 48)

    def split(self, x: Any, xp: Any) -> tuple[Any, Any, Any]:
        """Days since 1970, half hours since midnight and months since 1970."""
        days = xp.clip(self.start + self.scale * x, -_MOST_DAYS, _MOST_DAYS)
        wall = days + _interp(days, self.times, self.offsets, xp) + self._nudge
        whole = xp.floor(wall)
        day = whole.astype(np.int32) + self.base
        month = xp.floor(day.astype(x.dtype) / 30.436875).astype(np.int32)
        month += (day >= _first_day(month + 1)).astype(np.int32) - (day < _first_day(month))
        return day, xp.minimum(48 * (wall - whole), 47).astype(np.int32), month


def shares(period: Period, masses: Any, logits: Any, xp: Any) -> Any:
    """The probability of each part given the period, from what the parts had before the tilt."""
    tilted = _with_trace(period, masses, xp) * xp.exp(period.log_weights(logits, xp))
    return tilted / tilted.sum(0)


def tilt(period: Period, masses: Any, logits: Any, xp: Any) -> Any:
    """The factor by which a period's weights multiply the density in each row's own part."""
    masses, weights = _with_trace(period, masses, xp), xp.exp(period.log_weights(logits, xp))
    return pick(weights, period.own, xp) / (masses / masses.sum(0) * weights).sum(0)


def pick(array: Any, position: Any, xp: Any) -> Any:
    """One entry of each row (last axis). In JAX a sum is faster than a gather, backwards."""
    if xp is np:
        return np.take_along_axis(array, position[None], axis=0)[0]
    return xp.where(np.arange(len(array))[:, None] == position, array, 0).sum(0)


def describe(never: tuple[int, ...]) -> list[str]:
    """The units that a column's dates are confined to, in words."""
    half_hours = [f"{i // 2:02}:{30 * (i % 2):02}" for i in range(49)]
    days = [*map(str, range(1, 31)), "last"]
    words = []
    for unit, names, lead in zip(
        UNITS,
        (_MONTH_NAMES, _WEEKDAY_NAMES, days, half_hours),
        ("in", "on", "on days", "at"),
        strict=True,
    ):
        allowed = ~np.isin(np.arange(WEIGHTS), never)[unit]
        if allowed.all():
            continue
        runs = np.flatnonzero(np.diff(np.r_[0, allowed, 0])).reshape(-1, 2)
        runs[:, 1] -= unit != HALF_HOURS
        spans = (names[a] if a == b else f"{names[a]} to {names[b]}" for a, b in runs)
        words.append(f"only {lead} {' or '.join(spans)}")
    return words


def _with_trace(period: Period, masses: Any, xp: Any) -> Any:
    edges = period.edges if period.edges.ndim == 2 else period.edges[-1]
    some = edges[1:] > edges[:-1]
    return masses + _TINY * (some | ~some.any(0)).astype(masses.dtype)


def _parts(period: Period) -> np.ndarray:
    return np.arange(period.edges.shape[-2] - 1, dtype=np.int32)[:, None]


def _cycled(logits: Any, first: Any, parts: np.ndarray, xp: Any) -> Any:
    """`logits[(first + parts) % len(logits)]` for each row."""
    is_own = ((first + parts) % len(logits))[:, None] == np.arange(len(logits))[:, None]
    return xp.where(is_own, logits, 0).sum(1)


def _interp(x: Any, times: np.ndarray, offsets: np.ndarray, xp: Any) -> Any:
    if len(times) == 1:
        return float(offsets[0])
    return xp.interp(x, times.astype(x.dtype), offsets.astype(x.dtype))


def _first_day(month: Any) -> Any:
    """Days since 1970 at the start of months since 1970, in years that begin with March."""
    year, month = divmod(month + (1970 * 12 - 2), 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def calendar_of(
    center: float, scale: float, step: float, origin: float, knots: Any, first_month: int
) -> Calendar:
    """The calendar of a column with these units, grid and zone's `knots`, all in seconds."""
    base = int(center // DAY)
    return Calendar(
        base,
        center / DAY - base,
        scale / DAY,
        step / scale,
        (origin - center) / scale,
        knots[0] / DAY - base,
        knots[1] / DAY,
        first_month,
    )
