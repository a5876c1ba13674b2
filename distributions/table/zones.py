"""A time zone's wall clock, as a piecewise linear function that NumPy and JAX can both apply."""

import bisect
import datetime
import functools
import re
import zoneinfo

import numpy as np

DAY = 86_400
_YEAR = 365.25 * DAY
# Changes of offset are looked for once a week, from 1900 to 2100. Outside, the last one holds.
_WEEKS = range(-70 * 52, 130 * 52)
_FIXED = re.compile(r"(?:UTC)?([+-])(\d\d):?(\d\d)")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@functools.cache
def knots(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since 1970 and the offsets there, between which the offset is interpolated.

    The hour that a clock shows twice passes at half speed, so that wall time always rises.
    """
    if fixed := _FIXED.fullmatch(zone):
        seconds = float(f"{fixed[1]}{3600 * int(fixed[2]) + 60 * int(fixed[3])}")
        return np.zeros(1), np.full(1, seconds)
    if zone in ("", "UTC"):
        return np.zeros(1), np.zeros(1)
    rules = zoneinfo.ZoneInfo(zone)

    def offset(time: int) -> float:
        local = (_EPOCH + datetime.timedelta(seconds=time)).astimezone(rules)
        return (local.utcoffset() or datetime.timedelta()).total_seconds()

    times = [7 * DAY * week for week in _WEEKS]
    offsets = list(map(offset, times))
    points = [(times[0] - _YEAR, offsets[0])]
    for i in np.flatnonzero(np.diff(offsets)):
        old, new, week = offsets[i], offsets[i + 1], range(times[i], times[i + 1] + 1)
        change = week[bisect.bisect(week, False, key=lambda t, old=old: offset(t) != old)]  # type: ignore[misc]
        repeated = max(old - new, 0)
        points += [(change - max(repeated, 1), old), (change + repeated, new)]
    seconds_then, offsets_then = np.array(points, float).T
    return seconds_then, offsets_then


def to_wall(seconds: np.ndarray, zone: str) -> np.ndarray:
    """What a clock in the zone shows, as seconds since 1970."""
    return seconds + np.interp(seconds, *knots(zone))


def from_wall(wall: np.ndarray, zone: str) -> np.ndarray:
    """The inverse of `to_wall`. A time that the clock skips becomes the one it skips to."""
    times, offsets = knots(zone)
    inverse = wall - np.interp(wall, times + offsets, offsets)
    return np.where(np.abs(to_wall(np.rint(inverse), zone) - wall) > 1, np.ceil(inverse), inverse)
