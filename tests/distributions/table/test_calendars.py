"""Dates keep to their months, days and local hours."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from distributions import fit_density, load, save
from distributions.data.frames import UserTable
from distributions.table import calendars, zones
from distributions.table.design import Design
from distributions.table.effects import with_seasons
from distributions.table.recognition import recognise_number

KEY = jax.random.key(0)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Australia/Lord_Howe", "+05:30"])
def test_units_are_those_of_pandas(zone):
    seconds = np.random.default_rng(0).integers(-(10**8), 3 * 10**9, 2000)
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    calendar = calendars.calendar_of(1e9, 1e8, 1.0, 0.0, zones.knots(zone), 0)
    expected = [
        local.month - 1,
        local.day_of_week,
        np.where(local.day == local.days_in_month, 30, local.day - 1),
        2 * local.hour + local.minute // 30,
    ]
    np.testing.assert_array_equal(calendar.units((seconds - 1e9) / 1e8, np), expected)


def days(rows, seed=0):
    rng = np.random.default_rng(seed)
    winters = pd.date_range("2020-01-01", "2022-12-31")
    return pd.DataFrame(
        {
            "gift": rng.choice(winters[winters.month > 10], rows),
            "night": rng.choice(pd.date_range("2023-01-01", periods=365, tz="Europe/Berlin"), rows),
            "bill": rng.choice(pd.date_range("1971-01-01", periods=400, freq="MS"), rows),
        }
    )


@pytest.fixture(scope="module")
def of_days():
    return fit_density(KEY, days(600), members=1, progress=False)


@pytest.mark.slow
def test_days_keep_to_their_months_and_to_midnight(of_days):
    draws = of_days.sample(KEY, 3000)
    assert (draws["gift"].dt.month > 10).all()
    assert (draws["night"] == draws["night"].dt.normalize()).all()
    assert (draws["bill"].dt.day == 1).all()
    assert "only in Nov to Dec" in repr(of_days)
    assert "from 1970" not in repr(of_days)
    for name, truth in days(5000, seed=1).items():
        assert stats.ks_2samp(draws[name].astype(int), truth.astype(int)).statistic < 0.08


@pytest.mark.slow
def test_the_answers_for_a_date_agree(of_days):
    every = pd.date_range("2017-01-01", "2025-12-31")
    along = of_days.predict({"bill": np.full(len(every), np.datetime64("1990-01-01"))}, "gift")
    chances = 86_400 * np.exp(along.log_prob(every))
    assert chances.sum() == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(along.cdf(every), chances.cumsum(), atol=2e-3)
    one = of_days.predict({"bill": [np.datetime64("1990-01-01")]}, "gift")
    levels = [0.1, 0.5, 0.9]
    expected = every[np.searchsorted(chances.cumsum(), levels)]
    assert abs(one.quantile(levels)[0] - expected).max() <= pd.Timedelta(days=1)
    mean = every[0] + pd.Timedelta(days=chances @ np.arange(len(every)) / chances.sum())
    assert abs(one.mean()[0] - mean) < pd.Timedelta(days=5)


@pytest.mark.slow
def test_dates_can_be_given_a_range(of_days):
    first, last = pd.Timestamp("2021-12-01"), pd.Timestamp("2022-11-02")
    drawn = of_days.sample(KEY, 500, given={"gift": slice(first, last)})["gift"]
    assert (drawn.min(), drawn.max(), drawn.nunique()) == (first, last, 33)
    with pytest.raises(ValueError, match="no probability in the range of 'gift'"):
        of_days.sample(KEY, 5, given={"gift": slice("2021-03-01", "2021-04-01")})


@pytest.mark.slow
def test_dates_without_a_zone_are_filled_with_local_ones(of_days):
    table = pd.DataFrame({"night": pd.to_datetime(["2023-05-01", *[None] * 20])})
    filled = of_days.impute(KEY, table)["night"]
    assert (filled == filled.dt.normalize()).all()


def tickets(rows, seed=0):
    rng = np.random.default_rng(seed)
    opened = pd.DatetimeIndex(rng.choice(pd.bdate_range("2021-01-01", "2023-12-31"), rows))
    opened += pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, rows), "s")
    opened = opened.tz_localize("America/New_York")
    closed = opened + pd.to_timedelta(rng.exponential(6 * 3600, rows).round(), "s")
    cost = rng.normal(3.0 * (opened.day_of_week == 4))
    return pd.DataFrame({"opened": opened, "closed": closed, "cost": cost})


@pytest.mark.slow
def test_tickets_open_in_local_office_hours_and_close_after_that():
    density = fit_density(KEY, tickets(1000), members=1, progress=False)
    draws = density.sample(KEY, 3000)
    opened, hours = (
        draws["opened"].dt,
        (draws["closed"] - draws["opened"]).dt.total_seconds() / 3600,
    )
    assert (opened.hour.between(9, 16) & (opened.day_of_week < 5)).all()
    assert hours.min() >= 0
    assert stats.kstest(hours, stats.expon(0, 6).cdf).statistic < 0.1
    costs = draws["cost"].groupby(opened.day_of_week).mean()
    np.testing.assert_allclose(costs, [0, 0, 0, 0, 3], atol=0.5)
    table = tickets(40, seed=1)[["opened"]]
    assert density.p_values(table)["opened"].median() > 0.2
    assert (density.p_values(table + pd.Timedelta(hours=10))["opened"] < 0.01).all()


@pytest.mark.slow
def test_an_effect_of_december_is_predicted_drawn_and_saved(tmp_path):
    table = tickets(1000)  # The shape of the test above, so nothing is compiled.
    december = table["opened"].dt.month == 12
    table["cost"] = np.random.default_rng(1).normal(1.15 * december)
    effect = table["cost"][december].mean() - table["cost"][~december].mean()
    density = fit_density(KEY, table, members=1, progress=False)
    predicted = table.assign(cost=density.predict(table[["opened"]], "cost").mean())
    for rows in (predicted, density.sample(KEY, 8000)):
        means = rows["cost"].groupby(rows["opened"].dt.month == 12).mean()
        assert means[True] - means[False] == pytest.approx(effect, abs=0.2)
    save(tmp_path / "density", density)
    again = load(tmp_path / "density")
    np.testing.assert_array_equal(again.log_prob(table[:50]), density.log_prob(table[:50]))


BUSINESS_DAYS = pd.bdate_range("2022-01-01", "2024-12-31")


def design_of(table):
    cells = UserTable(table).read(list(table))
    columns = [recognise_number(n, c, (-np.inf, np.inf), discrete=True) for n, c in cells.items()]
    values = np.array([column.read(cells[column.name]) for column in columns])
    return with_seasons(Design(tuple(columns), (), (), values.shape[1], (0,), 0), values)


@pytest.mark.parametrize(
    ("effect", "seasons"),
    [
        (lambda t, x: 1.2 * (t.month == 12), ((11,),)),
        (lambda t, x: 1.2 * t.month.isin([12, 1]), ((0, 11),)),
        (lambda t, x: 1.2 * (t.month == 12) + 10 * x, ((11,),)),
        (lambda t, x: np.where(x > 0.5, np.nan, 2.0 * (t.day_of_week == 4)), ((16,),)),
        (lambda t, x: 2.0 * (t.hour == 17), ((84, 85),)),
        (lambda t, x: 0 * x, ()),
        (lambda t, x: np.exp(2 * x), ()),
        (lambda t, x: 2.0 * (t > "2023-08-01"), ()),
    ],
    ids=["month", "winter", "masked", "weekday", "hour", "none", "skewed", "step"],
)
def test_seasons_are_found_where_another_column_differs(effect, seasons):
    rng = np.random.default_rng(0)
    times = pd.DatetimeIndex(rng.choice(BUSINESS_DAYS, 800))
    times += pd.to_timedelta(rng.integers(0, 86_400, 800), "s")
    x = rng.normal(size=800)
    table = pd.DataFrame({"time": times, "x": x, "y": rng.normal(size=800) + effect(times, x)})
    found = design_of(table).columns[0].seasons
    assert found[:1] == seasons
    assert len(found) <= 2  # One true season in ten may get a needless sibling.


@pytest.mark.parametrize("rows", [800, 2400])
def test_a_date_is_a_point_mass_only_beyond_chance(rows):
    busy = BUSINESS_DAYS[[300, 301]]
    for seed in range(5):
        dates = np.random.default_rng(seed).choice(BUSINESS_DAYS, rows)
        assert design_of({"day": dates}).columns[0].atoms == ()
        dates = np.r_[dates, busy.repeat([300, 30])]
        assert design_of({"day": dates}).columns[0].atoms == tuple(x.timestamp() for x in busy)
