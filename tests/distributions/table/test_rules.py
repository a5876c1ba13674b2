"""Rules are found where the rows are strong evidence, and then hold in every answer."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bijectors import constraints
from distributions import fit_density, load, save
from distributions.data.frames import UserTable
from distributions.table.discovery import find_rules
from distributions.table.recognition import recognise_category, recognise_number
from distributions.table.rules import describe_all

KEY = jax.random.key(0)


def rules_of(table):
    cells = UserTable(table).read(list(table))
    columns = [
        recognise_number(name, own, (-np.inf, np.inf), discrete=True)
        if own.holds not in ("text", "booleans")
        else recognise_category(name, own)
        for name, own in cells.items()
    ]
    values = np.array([column.read(cells[column.name]) for column in columns])
    return describe_all(find_rules(columns, len(columns), values), columns)


RNG = np.random.default_rng(0)
U, V, W = RNG.normal(size=(3, 300))
CODE, COUNT = RNG.integers(12, size=300), RNG.poisson(6, 300)
NET, TAX = (100 * np.exp(U)).round(2), (5 * np.exp(V)).round(2)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"c": U, "f": 1.8 * U + 32}, ["f = 1.8 * c + 32"]),
        ({"sum": (NET + TAX).round(2), "net": NET, "tax": TAX}, ["sum = net + tax"]),
        ({"u": np.float32(U), "v": np.float32(V), "s": np.float32(U - V)}, ["s = u - v"]),
        ({"u": U, "v": np.where(W > 0, V, np.nan), "s": U + V}, ["s = u + v"]),
        ({"city": CODE.astype(str), "land": (CODE // 4).astype(str)}, ["city determines land"]),
        (
            {"item": CODE.astype(str), "price": W[CODE]},
            ["item determines price", "price determines item"],
        ),
        ({"tried": COUNT, "won": RNG.binomial(COUNT, 0.7)}, ["tried >= won"]),
        ({"c": U, "f": 1.8 * U + 32 + 1e-3 * V}, []),
        ({"small": U, "large": V + 10}, []),
        ({"city": CODE.astype(str), "land": np.r_[CODE[1:] // 4, 9].astype(str)}, []),
    ],
)
def test_a_rule_is_found(table, expected):
    assert rules_of(table) == expected


@pytest.mark.parametrize("rows", [20, 60, 500])
def test_independent_columns_have_no_rules(rows):
    rng = np.random.default_rng(rows)
    table = {f"x{i}": rng.normal(i, 1, rows) for i in range(6)}
    table |= {f"n{i}": rng.poisson(0.05 * 3**i, rows) for i in range(5)}
    table |= {f"k{i}": rng.geometric(0.9 - 0.2 * i, rows).astype(str) for i in range(4)}
    assert rules_of(table) == []


@pytest.mark.slow
def test_a_price_list_and_a_sum_hold_in_float32_too():
    plans = np.array(["free", "basic", "pro"])[CODE % 3]
    table = pd.DataFrame({"plan": plans, "price": np.array([0, 9.99, 19.99])[CODE % 3]})
    table = table.assign(u=U, v=V, s=U + V)
    density = fit_density(KEY, table, members=1, progress=False)
    shares = density.sample(KEY, 3000).value_counts(["plan", "price"], normalize=True)
    expected = table.value_counts(["plan", "price"], normalize=True)
    pd.testing.assert_series_equal(shares.sort_index(), expected.sort_index(), atol=0.05)
    single = table.astype(dict.fromkeys(["price", "u", "v", "s"], np.float32))
    np.testing.assert_allclose(density.log_prob(single), density.log_prob(table), atol=1e-3)


def cars(rows, seed=0):
    rng = np.random.default_rng(seed)
    years, months = 12 * rng.integers(0, 16, rows), rng.integers(1, 13, rows)
    model, low = rng.integers(38, size=rows), rng.normal(size=rows)
    table = {"a": years, "b": months, "c": years + months, "low": low}
    table |= {"high": low + rng.exponential(0.1, rows), "model": [f"m{i}" for i in model]}
    dummies = pd.get_dummies(rng.choice(list("xyz"), rows, p=[0.6, 0.3, 0.1]), dtype=int)
    return pd.DataFrame(table | {"maker": [f"k{i % 15}" for i in model]}).join(dummies)


def broken(t):
    makers = "k" + (t["model"].str[1:].astype(int) % 15).astype(str)
    sums = (t["a"] + t["b"] != t["c"]) | (t["x"] + t["y"] + t["z"] != 1)
    return sums | (t["high"] < t["low"]) | (t["maker"] != makers)


@pytest.fixture(scope="module")
def density(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "cars.safetensors"
    save(path, fit_density(KEY, cars(900), members=1, progress=False))
    return load(path)


@pytest.mark.slow
def test_samples_keep_the_rules_that_repr_lists(density):
    for rule in ("c = a + b", "high >= low", "model determines maker"):
        assert f"rule: {rule}\n" in f"{density}\n"
    draws, truth = density.sample(KEY, 5000), cars(20_000, seed=1)
    assert not broken(draws).any()
    for name in ("a", "b", "c", "low", "x", "z"):
        assert stats.ks_2samp(draws[name], truth[name]).statistic < 0.06
    assert stats.kstest(draws["high"] - draws["low"], stats.expon(0, 0.1).cdf).statistic < 0.06


@pytest.mark.slow
@pytest.mark.parametrize(
    "given", [{"c": 50}, {"maker": "k3", "high": -1.0}, {"c": constraints.greater_than(150)}]
)
def test_conditional_samples_keep_the_rules(density, given):
    assert not broken(density.sample(KEY, 500, given=given)).any()


@pytest.mark.slow
def test_imputed_cells_keep_the_rules(density):
    table = cars(500, seed=1)
    holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.4)
    assert not broken(density.impute(KEY, holed)).any()
    means = density.impute(KEY, holed, method="mean")
    assert (means["high"] >= means["low"]).all()
    assert not broken(table.assign(model=means["model"], maker=means["maker"])).any()
    assert (density.predict(table, "b").mean() == table["b"]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change"),
    [("c", lambda t: t["c"] + 1), ("high", lambda t: t["low"] - 0.01), ("maker", lambda _: "k14")],
)
def test_a_row_that_breaks_a_rule_scores_low_but_finitely(density, name, change):
    table = cars(200, seed=1).query("maker != 'k14'")
    wrong = table.assign(**{name: change})
    scores = density.log_prob(wrong)
    assert np.isfinite(scores).all()
    assert (scores < density.log_prob(table) - 5).all()
    assert (density.p_values(wrong)[name] < 1e-3).all()


@pytest.mark.slow
def test_the_plain_distribution_has_the_same_rules(density):
    table = cars(50, seed=1)
    tables = [table, table.assign(high=table["low"] - 0.01)]
    found = density.distribution.log_prob(np.float32([density.standardize(t)[0] for t in tables]))
    expected = [density.log_prob(t) for t in tables]
    assert np.ptp(found - np.array(expected)) < 0.02  # They differ by the units alone.
