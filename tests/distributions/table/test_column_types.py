"""Samples and imputed cells come back in the types that the table had, after a reload too."""

from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from distributions import fit_density, load, save

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The density was still")]
KEY = jax.random.key(0)


def orders(rows=300):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 700, rows)
    sizes = pd.CategoricalDtype(["S", "M", "L", "never"], ordered=True)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D"),
            "paid": pd.Timestamp("2023-01-01", tz="Europe/Oslo")
            + pd.to_timedelta(86_400 * days + rng.integers(0, 10**6, rows), "s"),
            "wait": pd.to_timedelta(rng.poisson(40, rows), "min"),
            "size": pd.Series(rng.choice(["S", "M", "L"], rows)).astype(sizes),
            "town": rng.choice(["Bodø", "Oslo", "Å"], rows),
            "code": rng.choice([301, 1804, 5001], rows),
            "gift": rng.random(rows) < 0.2,
            "items": pd.array(rng.poisson(2, rows), "UInt8"),
            "weight": rng.gamma(3, size=rows).astype(np.float32),
            "version": 2,
        }
    )


@pytest.fixture(scope="module", params=[pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def fitted(request):
    table = request.param(orders())
    options = {"members": 1, "steps": 100, "categorical": "code", "progress": False}
    return table, fit_density(KEY, table, **options)


def types(table):
    return list(table.schema.types if isinstance(table, pa.Table) else table.dtypes)


def test_samples_keep_their_types_and_grids(fitted, tmp_path):
    table, density = fitted
    save(tmp_path / "orders.safetensors", density)
    draws = load(tmp_path / "orders.safetensors").sample(KEY, 2000)
    assert type(draws) is type(table)
    assert types(draws) == types(table)
    assert draws.equals(density.sample(KEY, 2000))
    assert np.isfinite(density.log_prob(draws)).all()
    draws = draws if isinstance(draws, pd.DataFrame) else draws.to_pandas()
    assert (draws["day"] == draws["day"].dt.normalize()).all()
    assert (draws["wait"].dt.seconds % 60 == 0).all()
    assert (set(draws["code"]), set(draws["version"])) == ({301, 1804, 5001}, {2})
    late = (draws["paid"].dt.tz_localize(None) - draws["day"]).dt.total_seconds()
    assert late.between(-1e5, 1.1e6).mean() > 0.9


def test_every_kind_of_gap_is_filled_in_its_own_type(fitted):
    table = orders(50).astype({"gift": "boolean", "code": "Int64", "version": "Int64"})
    gaps = table.mask(np.random.default_rng(0).random(table.shape) < 0.3)
    filled = fitted[1].impute(KEY, gaps)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(gaps.isna()), gaps)


def test_times_are_predicted_as_times(fitted):
    table = orders(50)
    error = fitted[1].predict(table, "day").quantile(0.5) - table["day"]
    assert error.abs().max() < pd.Timedelta(days=10)
    wait = fitted[1].predict(table, "wait")
    assert wait.cdf(pd.Timedelta(minutes=40)).mean() == pytest.approx(0.54, abs=0.1)


def unusual(rows=120):
    rng = np.random.default_rng(0)
    quarters = pd.to_datetime(["2024-01-01", "2024-04-01", "2024-07-01"])
    return pd.DataFrame(
        {
            "band": pd.cut(rng.uniform(0, 10, rows), [0, 2, 5, 10]),
            "quarter": pd.Categorical(rng.choice(quarters, rows)),
            "amount": [Decimal(int(x)) / 100 + Decimal("0.00") for x in rng.normal(9e4, 1e4, rows)],
            "balance": [Decimal(10**12 * int(x) + 1).scaleb(-6) for x in rng.normal(0, 1e7, rows)],
        }
    )


@pytest.fixture(scope="module")
def of_unusual():
    return fit_density(KEY, unusual(), members=1, steps=25, progress=False)


@pytest.mark.parametrize("method", ["sample", "mean"])
def test_imputing_leaves_intervals_date_categories_and_decimals_as_they_are(of_unusual, method):
    holed = unusual().mask(np.random.default_rng(1).random((120, 4)) < 0.2, None)
    filled = of_unusual.impute(KEY, holed, method=method)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(holed.isna(), None), holed, check_exact=True)
    assert set(map(type, filled["amount"])) == {Decimal}
    arrow = pa.Table.from_pandas(holed.drop(columns="band"))
    for table in (arrow, pl.from_arrow(arrow.drop_columns("quarter"))):
        filled = of_unusual.impute(KEY, table, method=method)
        assert types(filled)[: len(types(table))] == types(table)
        before, after = (pa.table(x)["balance"].to_pylist() for x in (table, filled))
        assert all(
            new is not None and old in (None, new) for old, new in zip(before, after, strict=True)
        )


def test_large_codes_stay_apart_and_booleans_mark_columns():
    rng = np.random.default_rng(0)
    codes = 10**18 + np.arange(5)
    table = pd.DataFrame({0: rng.choice(codes, 100), 1: rng.poisson(9, 100), 2: np.arange(100) % 4})
    options = {"members": 1, "steps": 25, "progress": False}
    density = fit_density(KEY, table, categorical=[False, False, True], **options)
    assert [line.split()[2] for line in repr(density).splitlines()[1:]] == [
        "labels:",
        "from",
        "labels:",
    ]
    assert set(density.sample(KEY, 500)[0]) == set(codes)
