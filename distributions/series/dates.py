"""The regular dates behind a pandas index, on which absent ones are gaps."""

import importlib
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from distributions.columns import pandas_index, require_pairing

Step = tuple[str, int]
"""A unit of `_UNITS`, and how many of them."""

# Those but the first three are pandas' names. The clock is the one on the wall, so that days
# and their seasons stay in step when summer time begins.
_UNITS = {
    "elapsed": "nanoseconds",
    "clock": "nanoseconds",
    "month": "months",
    "ME": "months, at their ends",
    "BMS": "months, on their first business days",
    "BME": "months, on their last business days",
    "B": "business days",
}
_DAY = 86_400 * 10**9
_HOUR, _SHORTEST_ON_THE_CLOCK = _DAY // 24, _DAY // 1440  # Shorter steps have no daily season.
_ZONE = re.compile(r"[A-Z][\w/:+-]*")  # pandas takes "dateutil/..." for the path of a file.
_LEAST_NEIGHBOURS = 1 / 3  # The share of dates that follow the one before by a single step.
_MOST_STEPS_A_ROW, _ALWAYS_ALLOWED = 20, 10_000


class Timeline(NamedTuple):
    """Regular dates from a table's first to its last, and on into the future.

    Attributes:
        step: That between the dates.
        dates: All of them, of the table's own kind. On the clock, the hour that summer time skips
            is a gap, and the hour that it repeats is there once.
        rows: The place of each of the table's rows among them.
        sources: For each date up to the table's last, the row that stands for it, or -1.
        future: The dates to forecast.
        ahead: The place of each of those after the table's last.
    """

    step: Step
    dates: Any
    rows: np.ndarray
    sources: np.ndarray
    future: Any
    ahead: np.ndarray

    @property
    def zone(self) -> str | None:
        """The name of the time zone, if it has one and its clock sets the steps within a day."""
        zone, (unit, count) = getattr(self.dates, "tz", None), self.step
        if zone is None or unit != "clock" or count >= _DAY:
            return None
        return str(zone) if _ZONE.fullmatch(str(zone)) else None

    def placed(self, table: Any) -> Any:
        """The table itself, with a row for each date up to its last."""
        return self._taken(table, self.sources)

    def _taken(self, table: Any, rows: np.ndarray) -> Any:
        table = _with_room_for_gaps(table).reset_index(drop=True)
        return table.reindex(rows).set_axis(self.dates[: len(rows)])

    def aligned(self, name: str, values: Any, *, axis: int = 0) -> Any:
        """A row of `values` for each date: by its own dates, or else beside the table's rows."""
        if isinstance(values, dict):
            return {key: self.aligned(f"{name} {key!r}", x) for key, x in values.items()}
        ahead = len(self.ahead)
        needed = np.append(self.rows, len(self.sources) + self.ahead)
        if (own := dates_of(values, name)) is not None:
            stamps, wanted = _stamps(own), _stamps(self.dates)
            if (stamps.tz is None) != (wanted.tz is None):
                raise ValueError(f"Only one of the series and the {name} has a time zone.")
            found = stamps.get_indexer(wanted)
            if np.mean(lacking := found[self.rows] < 0) > 0.5:
                raise ValueError(
                    f"The {name} lacks {lacking.sum()} of the series' {len(self.rows)} dates, such "
                    f"as {self.dates[self.rows[lacking][0]]}. It needs a row for each of them."
                )
        elif (count := np.shape(values)[axis]) == len(needed):
            found = np.full(len(self.dates), -1)
            found[needed] = np.arange(count)
        else:
            future = f" and the {ahead} steps to come" * bool(ahead)
            raise ValueError(
                f"The {name} has no dates, so it needs a row for each of the series' "
                f"{len(self.rows)} rows{future}, but it has {count}."
            )
        if pandas_index(values) is not None:
            return self._taken(values, found)
        if hasattr(values, "columns"):  # Another library's table keeps its names.
            return self.aligned(name, {key: np.asarray(values[key]) for key in _names(values)})
        rows = np.moveaxis(np.take(np.asarray(values, float), found, axis), axis, -1)
        return np.moveaxis(np.where(found < 0, np.nan, rows), -1, axis)


class Steps(NamedTuple):
    """A series and its covariates with a row for each step, and the dates of those, if any."""

    series: Any
    condition: Any
    timeline: Timeline | None


def by_step(
    series: Any, condition: Any, step: Step | None = None, zone: str | None = None, ahead: int = 0
) -> Steps:
    """Put a dated series on its regular dates, which `step` and `zone` give if they are known."""
    require_pairing({"the series": series, "the condition": condition})
    if isinstance(series, dict) and pandas_index(series) is not None:
        series = _pandas().DataFrame(series)
    if (dates := dates_of(series, "series")) is None:
        return Steps(series, condition, None)
    foreign = zone is not None and str(getattr(dates, "tz", None) or zone) != zone
    if foreign and str(dates.tz) == "UTC":  # It is how instants are stored, and no place's clock.
        timeline = _timeline(dates.tz_convert(zone), step, ahead)
        timeline = timeline._replace(future=timeline.future.tz_convert("UTC"))
    else:
        timeline = _timeline(dates, step, ahead)
        if foreign:
            _refuse_parting_clocks(timeline.dates, zone)
    if condition is not None:
        condition = timeline.aligned("condition", condition, axis=int(np.ndim(condition) == 3))
    return Steps(timeline.placed(series), condition, timeline)


def _refuse_parting_clocks(dates: Any, zone: str | None) -> None:
    if (dates.tz_convert(zone).tz_localize(None) - dates.tz_localize(None)).nunique() > 1:
        raise ValueError(
            f"The model's seasons follow the clock of {zone}, but the series is in {dates.tz}, and "
            f"one of the two changes among its dates. Pass series.tz_convert({zone!r}) if it is "
            "from the same place, and otherwise fit a model to it."
        )


def check_step(step: Any, zone: Any) -> None:
    """Raise unless these are a `Step` and a zone's name, or None, which a file's need not be."""
    if not (zone is None or (isinstance(zone, str) and _ZONE.fullmatch(zone))):
        raise ValueError(f"TimeSeriesFlow: {zone!r} is no time zone.")
    match step:
        case None:
            return
        case (str(unit), int(count)) if unit in _UNITS and 0 < count < 2**63:
            return
    raise ValueError(f"TimeSeriesFlow: {step!r} is no step between dates.")


def dates_of(table: Any, name: str) -> Any:
    """A pandas table's dates or periods, or None if its index holds something else."""
    if (index := pandas_index(table)) is None or not len(index):
        return None
    pd = _pandas()
    if isinstance(index, pd.MultiIndex):
        if any(isinstance(x, pd.DatetimeIndex | pd.PeriodIndex) for x in index.levels):
            raise ValueError(
                f"The {name} has a MultiIndex. Give each series a column of its own, with the "
                "dates as the index, as .unstack() does."
            )
        return None
    as_text = index.inferred_type == "string" and index.str.match(r"\d{4}-\d\d(-|$)").all()
    if as_text or index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, format="ISO8601" if as_text else None)
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return None
    if index.hasnans:
        raise ValueError(f"The {name} has no date in row {index.isna().argmax()}. Drop that row.")
    if not index.is_unique:
        raise ValueError(
            f"The {name} has the date {index[index.duplicated()][0]} more than once. Combine such "
            "rows, or give each series a column of its own, as .pivot() does."
        )
    return index


def _timeline(dates: Any, step: Step | None, steps: int) -> Timeline:
    stamps, found = _stamps(dates), []
    for each in [step] if step else _possible_steps(dates):
        if (regular := _regular(stamps, each, 0)) is not None:
            rows = regular.get_indexer(_as_read(stamps, each))
            neighbours = np.count_nonzero(np.diff(np.sort(rows)) == 1)
            if rows.min() == 0 and (step or neighbours >= _LEAST_NEIGHBOURS * (len(rows) - 1)):
                found.append((len(regular), each, rows))
    if not found:
        raise ValueError(_refusal(stamps.sort_values(), step))
    known, step, rows = min(found, key=lambda each: each[0])
    sources, latest_first = np.full(known, -1), stamps.argsort()[::-1]
    sources[rows[latest_first]] = latest_first

    ahead, future = np.arange(steps), None
    if stamps.tz is not None and step[0] == "clock" and not _HOUR % step[1]:
        last, size = stamps.max(), _pandas().Timedelta(step[1])
        future = _pandas().date_range(last + size, periods=steps, freq=size, unit=dates.unit)
        passed = future.tz_localize(None) - stamps.tz_localize(None).max()
        ahead = np.maximum(np.asarray(passed // size) - 1, 0)
    regular = _regular(stamps, step, int(ahead.max(initial=-1)) + 1)
    if regular.tz is None and stamps.tz is not None:
        summer = np.ones(len(regular), bool)
        regular = regular.tz_localize(stamps.tz, ambiguous=summer, nonexistent="shift_forward")
    periods = not hasattr(dates, "unit")
    regular = regular.to_period(dates.freq) if periods else regular.as_unit(dates.unit)
    future = regular[known:] if future is None else future
    return Timeline(step, regular, rows, sources, future.rename(dates.name), ahead)


def _possible_steps(dates: Any) -> Iterator[Step]:
    """The longest step in each unit that could reach all the dates."""
    stamps = _stamps(dates)
    if len(stamps) < 2:
        return
    clock = stamps.tz_localize(None)

    def longest(numbers: Any) -> int:
        return int(np.gcd.reduce(np.diff(np.sort(np.asarray(numbers, np.int64)))))

    if len(np.unique(months := 12 * clock.year + clock.month)) == len(months):
        yield from ((unit, longest(months)) for unit in ("month", "ME", "BMS", "BME"))
    elapsed, on_the_clock = (longest(x.as_unit("ns").asi8) for x in (stamps, clock))
    local = on_the_clock >= max(elapsed, _SHORTEST_ON_THE_CLOCK)
    yield ("clock", on_the_clock) if local else ("elapsed", elapsed)
    if on_the_clock == _DAY and clock.day_of_week.max() < 5:
        yield "B", 1


def _regular(stamps: Any, step: Step, ahead: int) -> Any:
    """The dates in this step from the first to `ahead` after the last, unless they are too many."""
    pd, (unit, count), stamps = _pandas(), step, _as_read(stamps, step)
    first, last = stamps.min(), stamps.max()
    if unit in ("elapsed", "clock"):
        frequency = pd.Timedelta(count, "ns")
        if (last - first) / frequency > max(_MOST_STEPS_A_ROW * len(stamps), _ALWAYS_ALLOWED):
            return None
        steps = np.arange((last - first) // frequency + 1 + ahead)
        return first + pd.TimedeltaIndex(steps * frequency.as_unit(stamps.unit).to_numpy())
    if unit == "month":  # Counted from the first, so that a short month moves no later date.
        months = 12 * (last.year - first.year) + last.month - first.month
        steps = np.arange(months // count + 1 + ahead) * count
        return pd.DatetimeIndex([first + pd.DateOffset(months=int(n)) for n in steps])
    known = pd.date_range(first, last, freq=f"{count}{unit}")
    return pd.date_range(first, periods=len(known) + ahead, freq=f"{count}{unit}")


def _refusal(stamps: Any, step: Step | None) -> str:
    if step is not None:
        unit, count = step
        size = _pandas().Timedelta(count) if _UNITS[unit] == "nanoseconds" else None
        return (
            f"The model was fitted to steps of {size or f'{count} {_UNITS[unit]}'}, but the dates "
            f"from {stamps[0]} to {stamps[-1]} do not have that step. Resample the series to it."
        )
    if len(stamps) < 2:
        return "One date shows no step. Give a longer series."
    gaps = stamps[1:] - stamps[:-1]
    usual = gaps.value_counts().idxmax()
    odd = int(np.argmax(np.where(gaps % usual > 0 * usual, math.inf, gaps / usual)))
    return (
        f"The dates have no regular step: the commonest is {usual}, but {stamps[odd + 1]} comes "
        f"{gaps[odd]} after {stamps[odd]}. Put them on one, as with .resample('D').mean(), or pass "
        ".to_numpy() to take each row as one step."
    )


def _with_room_for_gaps(table: Any) -> Any:
    """pandas would turn booleans with a gap into objects."""
    if table.ndim == 1:
        return table.astype(float) if table.dtype == bool else table
    return table.astype(dict.fromkeys(table.select_dtypes(bool), float))


def _as_read(stamps: Any, step: Step) -> Any:
    return stamps if step[0] == "elapsed" else stamps.tz_localize(None)


def _stamps(dates: Any) -> Any:
    return dates.to_timestamp() if hasattr(dates, "to_timestamp") else dates


def _names(table: Any) -> list[str]:
    return list(getattr(table, "column_names", table.columns))


def _pandas() -> Any:
    """It is there, as the user has passed one of its tables."""
    return importlib.import_module("pandas")
