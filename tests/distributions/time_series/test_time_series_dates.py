"""Dates become steps, and absent ones gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from distributions.series.dates import by_step

REGULAR = {
    **{
        step: pd.date_range("2019-01-07", periods=45, freq=step)
        for step in (
            "D",
            "B",
            "W-WED",
            "3D",
            "15min",
            "250ms",
            "MS",
            "ME",
            "BME",
            "BMS",
            "QE",
            "YS",
        )
    },
    "the 15th": pd.date_range("2019-01-01", periods=45, freq="MS") + pd.Timedelta(days=14),
    "local days": pd.date_range("2021-02-15 09:00", periods=45, freq="D", tz="Europe/Berlin"),
    "spring hours": pd.date_range("2021-03-27", periods=45, freq="h", tz="Europe/Berlin"),
    "autumn hours": pd.date_range("2021-10-30", periods=45, freq="h", tz="Europe/Berlin"),
    "hours up to spring": pd.date_range("2021-03-26 08:00", periods=45, freq="h", tz="CET"),
    "even 6h": pd.date_range("2021-03-25", periods=45, freq="6h", tz="UTC").tz_convert("CET"),
    "hours up to autumn": pd.date_range("2021-10-29 09:00", periods=45, freq="h", tz="CET"),
    **{
        f"periods {x}": pd.period_range("2019-01", periods=45, freq=x) for x in ("M", "Q", "W", "h")
    },
}


@pytest.mark.parametrize("name", REGULAR)
def test_absent_dates_are_gaps_and_the_future_follows_the_calendar(name):
    dates, kept = REGULAR[name], np.delete(np.arange(40), [3, 4, 17, 38])
    kept = np.random.default_rng(0).permutation(kept)
    series, _, timeline = by_step(pd.Series(kept, dates[kept]), None, ahead=5)
    assert timeline.future.equals(dates[40:])
    assert series.dropna().index.equals(dates[series.dropna().astype(int)])
    clock = dates if getattr(dates, "tz", None) is None else dates.tz_localize(None)
    hours = np.asarray((clock - clock[0]) // pd.Timedelta("1h")) if "hours" in name else range(45)
    np.testing.assert_array_equal(timeline.rows, np.take(hours, kept))
    np.testing.assert_array_equal(len(series) + timeline.ahead, hours[40:])
    assert series.count() == len(set(timeline.rows))


@pytest.mark.parametrize("written", [lambda x: x.date, lambda x: x.strftime("%Y-%m-%d")])
def test_date_objects_and_iso_text_are_dates(written):
    series = pd.Series(1.0, written(REGULAR["D"].delete(5)))
    assert by_step(series, None).timeline.dates.equals(REGULAR["D"])


def test_a_known_step_is_kept_for_a_sparse_history():
    step = by_step(pd.Series(1.0, REGULAR["D"]), None).timeline.step
    assert len(by_step(pd.Series(1.0, REGULAR["D"][::7]), None, step).series) == 43
    with pytest.raises(ValueError, match="fitted to steps of 1 days"):
        by_step(pd.Series(1.0, REGULAR["15min"]), None, step)


def test_covariates_go_by_date_or_beside_the_rows():
    dates, kept = REGULAR["D"], [0, 1, 3, 4]
    series, numbers = pd.Series(1.0, dates[kept]), np.array([0, 1, 3, 4, 5, 6])
    dated = by_step(series, pd.DataFrame({"x": np.arange(45)}, dates)[::-1], ahead=2).condition
    np.testing.assert_array_equal(dated["x"], np.arange(7))
    for given in (numbers, numbers.tolist(), pd.Series(numbers), pl.DataFrame({"x": numbers})):
        found = by_step(series, given, ahead=2).condition
        found = found["x"] if isinstance(found, dict) else found
        np.testing.assert_array_equal(found, [0, 1, np.nan, 3, 4, 5, 6])


def irregular(unit):
    steps = np.random.default_rng(0).integers(1, 20, 200).cumsum()
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, unit)


@pytest.mark.parametrize(
    ("dates", "condition", "message"),
    [
        (irregular("D"), None, "no regular step"),
        (irregular("s"), None, "no regular step"),
        (REGULAR["D"].insert(3, pd.Timestamp("2019-01-09 07:00")), None, "07:00:00 comes"),
        (REGULAR["250ms"].insert(0, pd.Timestamp("1970-01-01")), None, "after 1970-01-01"),
        (REGULAR["D"][[0, 1, 1, 2]], None, "2019-01-08 00:00:00 more than once"),
        (REGULAR["D"].insert(2, pd.NaT), None, "no date in row 2"),
        (pd.MultiIndex.from_product([["a", "b"], REGULAR["D"]]), None, "unstack"),
        (REGULAR["D"], pd.Series(1.0, REGULAR["D"][::9]), "lacks 40 of the series' 45 dates"),
        (REGULAR["D"], pd.Series(1.0, REGULAR["local days"]), "time zone"),
        (REGULAR["D"], np.ones(44), "45 rows, but it has 44"),
    ],
)
def test_bad_dates_are_refused(dates, condition, message):
    with pytest.raises(ValueError, match=message):
        by_step(pd.Series(1.0, dates), condition)


def test_a_history_in_another_zone_is_read_on_the_fitted_clock_or_refused():
    local = pd.Series(np.arange(96.0), pd.date_range("2024-03-27", periods=96, freq="h", tz="CET"))
    wanted = by_step(local, None, ahead=48)
    fitted = wanted.timeline.step, wanted.timeline.zone
    found = by_step(local.tz_convert("UTC"), None, *fitted, ahead=48)
    assert found.series.equals(wanted.series)
    assert found.timeline.future.equals(wanted.timeline.future.tz_convert("UTC"))
    assert found.timeline.ahead.tolist() == [0, 1, *range(3, 49)]  # The clock skips two o'clock.
    by_step(local.tz_convert("Europe/London"), None, *fitted, ahead=48)  # It changes too.
    with pytest.raises(ValueError, match="clock of CET"):
        by_step(local.tz_convert("Asia/Tokyo"), None, *fitted, ahead=48)
