"""Reading and checking tables. Nothing here trains a model."""

from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bijectors import constraints
from distributions import fit_density
from distributions.data.frames import UserTable, build
from distributions.stats.grids import rounding_step
from distributions.table.checks import require_support
from distributions.table.recognition import recognise_category, recognise_number

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 300))
LIBRARIES = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def fit(table, **options):
    return fit_density(jax.random.key(0), table, progress=False, **options)


def put(values, **at):
    values = list(values)
    for row, value in at.items():
        values[int(row[1:])] = value
    return values


@pytest.mark.parametrize("make", LIBRARIES)
@pytest.mark.parametrize(
    ("mass", "options", "message"),
    [
        (put(Y, r3=None, r271=None), {}, r"'mass' has 2 missing values \(rows 3, 271\).\n.*drop"),
        (put(Y, r3=np.nan), {}, r"'mass' has 1 missing value \(row 3\)"),
        (put(range(300), r8=None), {}, r"'mass' has 1 missing value \(row 8\)"),
        (put("ab" * 150, r5=None), {"given": "mass"}, r"'mass' has 1 missing value \(row 5\)"),
        (put(Y, r7=-np.inf), {}, r"'mass' has 1 infinite value \(row 7\)"),
        (put(Y, r9=1e30), {}, r"'mass' has 1 value \(row 9\).*1e\+30"),
        (put(Y, r7=np.inf), {"missing": "keep"}, r"1 infinite value \(row 7\).\n.*NaN"),
        (
            put(map(str, Y), r4="n/a"),
            {},
            r"'mass' holds numbers kept as text.*'n/a', in row 4\).*categorical=\['mass'\]",
        ),
        *(
            (list(forms) * 100, {}, "'mass' holds numbers kept as text")
            for forms in [
                ("1", "2", "3"),
                ("1,5", "2,5", "-3,0"),
                ("1,200.5", "$3", "(4.50)"),
                ("12%", "7 %", "\N{MINUS SIGN}3%"),
                ("1 200", "1'300", "?"),
            ]
        ),
        *(
            (put(map(str, Y), r7=odd), {}, rf"numbers kept as text \(such as '{odd}', in row 7")
            for odd in ("\N{MINUS SIGN}3.5", "1,200.5")
        ),
        ([f"{i % 30} kg" for i in range(300)], {}, "'mass' holds numbers kept as text"),
        (put(["?"] * 300, r0="1", r1="2"), {}, "'mass' holds numbers kept as text"),
        (["2024-01-02", "03/04/2024", "5 May 2024"] * 100, {}, "'mass' holds dates or times kept"),
        ([None] * 300, {"missing": "drop"}, "Every value is missing in 'mass'"),
        ([f"id{i}" for i in range(300)], {}, "'mass' has 300 different labels in 300 rows"),
        (list("ab") * 150, {"supports": {"mass": constraints.positive}}, "for columns of numbers"),
        ([f"id{i}" for i in range(300)], {"given": "mass"}, "'mass' has 300 different labels"),
        (
            put(abs(Y), r6=-1.0),
            {"supports": {"mass": constraints.positive}},
            r"'mass' has 1 value \(row 6\) outside its support",
        ),
    ],
)
def test_a_bad_column_is_named(make, mass, options, message):
    with pytest.raises(ValueError, match=message):
        fit(make({"x": X, "mass": mass}), **options)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.zeros((0, 2)), {}, "Too few rows: the table has 0 complete rows"),
        ({"x": X[:5]}, {}, "Too few rows: the table has 5 complete rows"),
        ({}, {}, "no column to model"),
        ({"x": X}, {"given": "x"}, "no column to model"),
        ({"x": X, "y": Y[:9]}, {}, "'y' has 9 rows but 'x' has 300"),
        ({"x": np.ones((300, 2))}, {}, "'x' has shape"),
        ("penguins.csv", {}, "A table is"),
        (pd.DataFrame(np.c_[X, Y], columns=["a", "a"]), {}, "more than one column named 'a'"),
        (pa.table([X, Y], names=["a", "a"]), {}, "more than one column named 'a'"),
        (np.ma.masked_equal(np.c_[X, Y], Y[2]), {}, r"Column 1 has 1 missing value \(row 2\)"),
        ({"x": pd.array(put(range(300), r1=pd.NA), "Int64")}, {}, r"missing value \(row 1\)"),
        ({"x": [f"id{i}" for i in range(1001)] * 3}, {}, "'x' has 1,001 categories"),
        ({"x": [1j] * 300}, {}, "'x' holds objects of type complex"),
        ({"x": put(X, r2=pd.NA)}, {}, r"'x' has 1 missing value \(row 2\)"),
        ({"x": pd.Series(put(X, r2=np.nan), range(5, 305))}, {}, r"missing value \(index 7\)"),
        ({"x": pd.Series(put(X, r2=np.nan), [0] * 300)}, {}, r"missing value \(row 2\)"),
        ({"x": pd.Series(X), "y": pd.Series(Y).sort_values()}, {}, "different indexes"),
        ({("a", "b"): X}, {}, r"Rename \('a', 'b'\)"),
        ({0.5: X, 1.5: Y[:9]}, {"given": np.float64(0.5)}, "Column 1.5 has 9 rows"),
        (np.c_[X, Y], {"given": np.int64(2)}, "given names 2, but"),
        ({"x": X}, {"given": "z"}, "given names 'z'"),
        ({"x": X}, {"supports": {"z": constraints.positive}}, "supports names 'z'"),
        ({"x": X}, {"supports": {"x": "positive"}}, "must be a range"),
        ({"x": X}, {"categorical": "z"}, "categorical names 'z'"),
        ({"x": X}, {"categorical": [True, False]}, "one for each of the 1 columns"),
        ({"x": X}, {"missing": "fill"}, "missing must be"),
        ({"x": X}, {"members": 0}, "members must be a positive integer"),
    ],
)
def test_a_bad_table_or_argument_is_explained(table, options, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_density(0, {"x": X}), "takes a random key"),
        (lambda: fit_density({"x": X}, jax.random.key(0)), "takes a random key"),
        (lambda: fit({"x": X, "y": Y}, given={"y": 1}), r"as in given=\['y'\]"),
        (lambda: fit({"x": X}, supports=constraints.positive), "must be a dict"),
    ],
)
def test_an_argument_of_the_wrong_type_is_explained(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_errors_count_rows_as_the_user_does_after_a_drop():
    with (
        pytest.warns(UserWarning, match=r"Dropped 2 of 300 rows \(rows 0, 1\).*'x'"),
        pytest.raises(ValueError, match=r"\(row 9\)"),
    ):
        fit({"x": put(X, r0=np.nan, r1=np.inf, r9=1e30)}, missing="drop")


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"x": pd.array([1, 2, 3], "UInt8")}),
        pd.DataFrame({"x": np.array([1, 2.0, Decimal(3)], object)}),
        pd.Series([1, 2, 3], name="x", index=[7, 8, 9]),
        pl.DataFrame({"x": [Decimal(1), Decimal(2), Decimal(3)]}),
        pl.LazyFrame({"x": [1, 2, 3], "ignored": [[1], [], [2]]}),
        pa.table({"x": pa.chunked_array([[1], [2, 3]])}),
        pa.record_batch({"x": [1, 2, 3], "ignored": [4, 5, 6]}),
        {"x": jax.numpy.arange(1, 4)},
        np.rec.fromarrays([[1, 2, 3]], names="x"),
    ],
)
def test_numbers_are_read_however_they_are_kept(table):
    values = UserTable(table).read(["x"])["x"].values
    assert (values.dtype, values.tolist()) == (np.float64, [1, 2, 3])


@pytest.mark.parametrize(
    "table",
    [
        *(make({"a": [1.5, 2.5], "b": ["u", "v"]}) for make in LIBRARIES),
        pd.DataFrame([[1.5, "u"], [2.5, "v"]]),
        np.array([[1.5, "u"], [2.5, "v"]], object),
    ],
)
def test_a_table_is_rebuilt_in_its_own_kind(table):
    frame = UserTable(table)
    columns = dict(zip(frame.names, [np.array([1.5, 2.5]), np.array(["u", "v"])], strict=True))
    rebuilt = build(frame.kind, columns)
    assert type(rebuilt) is type(table)
    read = UserTable(rebuilt).read(frame.names).values()
    assert [cells.values.tolist() for cells in read] == [[1.5, 2.5], ["u", "v"]]


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (X, 0),
        (X.astype(np.float32), 0),
        (np.maximum(X, 0), 0),
        (np.clip(X, -0.3, 0.3), 0),
        (X.round(1), 0.1),
        (X.round(1).astype(np.float32), 0.1),
        ((X.round(1) * 2.54 - 0.123) / 7, 0.254 / 7),
        (X.round(1) + Y.round(1), 0.1),
        (np.r_[(2 * X).round() / 2, Y[:10]], 0.5),
        ((1000 * X).round(), 1),
        (25 * (8 * X).round() + 1.7e9, 25),
        (np.r_[10 * (3 * X).round(), 3, 7], 10),
        (1e20 * X, 0),
    ],
)
def test_rounding_is_recognised_from_the_values(values, step):
    values = values.astype(float)
    assert rounding_step(values, values.std()) == pytest.approx(step, rel=1e-4)


def recognised(values, bounds=(-np.inf, np.inf)):
    return recognise_number("x", UserTable({"x": values}).read(["x"])["x"], bounds, discrete=True)


def draws(column, x):
    return column.rounded((np.array(x) - column.center) / column.scale).tolist()


@pytest.mark.parametrize(
    ("values", "description"),
    [
        (X, "continuous"),
        (X.astype(np.float32), "continuous"),
        (np.exp(X), "continuous, from 0"),
        (np.maximum(X, 0), "continuous, from 0, point mass at 0"),
        (np.where(Y > 0.5, 0.25, X), "continuous, point mass at 0.25"),
        ((100 + 10 * X).round(2), "steps of 0.01"),
        (np.clip((2 * X + 8).round() / 2, 2, 5), "steps of 0.5, from 2, up to 5"),
        (RNG.poisson(1, 300), "counts, from 0"),
        (RNG.choice([0, 3.258, 4.615], 300), "3 levels: 0, 3.258, 4.615"),
        (np.tile([9, *[12, 14, 16] * 9, 17, 20], 10), "6 levels: 9, 12, 14, 16 and more"),
        (np.tile([17.5, *[22, 27, 32, 37] * 3], 30), "5 levels: 17.5, 22, 27, 32 and more"),
        (np.tile([0, 9.99, 19.99], 100), "3 levels: 0, 9.99, 19.99"),
        (np.tile([0, 4.99, 9.99, 14.99, 19.99], 60), "5 levels: 0, 4.99, 9.99, 14.99 and more"),
        (np.tile(np.float32([0, 99.99, 199.99]), 100), "3 levels: 0, 99.98999786, 199.9900055"),
        (np.exp(X[:30]).round(4), "steps of 0.0001, from 0.0001"),
        (np.full(300, 2.5), "1 level: 2.5"),
        (np.datetime64("2020-06-01") + (50 * X).astype("m8[D]"), "dates in steps of 1 d"),
    ],
)
def test_a_column_is_recognised_from_its_values(values, description):
    assert recognised(values).describe() == description


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0, 5, 10], [0, 0, 5, 10]), ([5, 10, 15], [5, 5, 5, 10]), ([1, 3, 5], [1, 1, 5, 9])],
)
def test_draws_are_rounded_to_the_grid_and_reach_a_bound_only_if_the_data_do(values, expected):
    assert draws(recognised(values * 4, (0.0, np.inf)), [-3, 0.4, 5.4, 9.4]) == expected


def test_whole_draws_stop_at_a_value_that_many_rows_reach_and_none_passes():
    assert draws(recognised([0] * 10 + [1, 2, 3]), [-3.0, 9.0]) == [0, 9]


@pytest.mark.parametrize("make", LIBRARIES)
def test_integers_beyond_the_exact_floats_are_read(make):
    assert UserTable(make({"x": [2**60 + 1, 5]})).read(["x"])["x"].values.tolist() == [2.0**60, 5]


def test_float32_values_lie_on_a_bound_that_float32_cannot_hold():
    single = np.clip(X, 0.1, 0.3).astype(np.float32)  # Both round up.
    require_support("x", UserTable({"x": single}).read(["x"])["x"], np.ones(300, bool), 0.1, 0.3)
    assert recognised(single, (0.1, 0.3)).atoms == (0.1, 0.3)


def test_a_grid_restores_the_digits_that_float32_lost():
    cents = (1000 * np.exp(X)).round(2)
    cells = UserTable({"x": np.float32(cents)}).read(["x"])["x"]
    np.testing.assert_array_equal(recognised(cents).read(cells), cents)


@pytest.mark.parametrize("step", ["D", "37min"])
def test_a_date_without_a_zone_is_local_unless_it_is_numpys(step):
    column = recognised(pd.Series(pd.date_range("2023", periods=300, freq=step, tz="Asia/Tokyo")))
    local = pd.Timestamp("2023-02-01")
    forms = [[local.tz_localize("Asia/Tokyo")], ["2023-02-01"], ["2023-01-31T16:00+01:00"], [local]]
    forms += [pd.Series([local]), np.array(["2023-01-31T15:00"], "M8[s]")]
    found = [column.write(column.read(UserTable({"x": x}).read(["x"])["x"]))[0] for x in forms]
    assert found == [local.tz_localize("Asia/Tokyo").timestamp()] * len(forms)


def test_intervals_of_pandas_cut_are_categories():
    bins = pd.Series(pd.cut([1, 7, 2], [0, 5, 10]))
    column = recognise_category("x", UserTable({"x": bins}).read(["x"])["x"])
    cells = UserTable({"x": [pd.Interval(5, 10), "(0, 5]"]}).read(["x"])["x"]
    assert column.read(cells).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["Adelie", "adelie ", "Gentoo"], {}, "differ only in spaces or case: 'Adelie', 'adelie '"),
        (["1", "2", "3"], {"given": "kind"}, "numbers kept as text.*taken as labels"),
    ],
)
def test_doubtful_labels_warn(labels, options, message):
    with pytest.warns(UserWarning, match=message), pytest.raises(ValueError, match=r"1e\+30"):
        fit({"kind": labels * 100, "x": put(X, r9=1e30)}, **options)
