"""`Conditional` built from a table: levels, their shrinkage, and interactions."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bijectors as b
import distributions as d
from benchmarks import regression
from distributions import Conditional, fit, plot

KEY = jax.random.key(0)
COLUMNS = ["dose", "arm", "smoker", "ward"]


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "dose": rng.uniform(0, 10, 200),
            "arm": rng.choice(["placebo", "high", "$low$"], 200),
            "smoker": rng.random(200) < 0.3,
            "ward": pd.Categorical(rng.choice([7, 2], 200), categories=[7, 5, 2]),
        }
    )
    table["y"] = rng.normal(table["dose"] + 3 * (table["arm"] == "high") - 2 * table["smoker"])
    model = Conditional(KEY, d.Normal(), table[COLUMNS], terms={"loc": "linear"})
    return table, fit(KEY, model, table["y"], condition=table)


def test_linear_terms_of_levels_equal_least_squares(trial):
    table, result = trial
    ols = smf.ols("y ~ dose + arm + smoker + I(ward == 2)", table).fit()
    names = {
        "loc.intercept": "Intercept",
        "loc.slope[dose]": "dose",
        "loc.slope[arm=high]": "arm[T.high]",
        "loc.slope[arm=placebo]": "arm[T.placebo]",
        "loc.slope[smoker]": "smoker[T.True]",
        "loc.slope[ward=2]": "I(ward == 2)[T.True]",
    }
    lines = pd.DataFrame(result.summary().lines).set_index("name").drop("scale")
    assert list(lines.index) == list(names)
    assert_allclose(lines["estimate"], ols.params[[*names.values()]], atol=1e-4)
    assert_allclose(lines["error"], ols.bse[[*names.values()]] * np.sqrt(194 / 200), rtol=1e-3)
    assert_allclose(result.model.mean(condition=table), ols.fittedvalues, atol=1e-4)


def test_any_form_of_table_is_read_alike(trial, tmp_path):
    table, model = trial[0][:5], trial[1].model
    d.save(tmp_path / "model", model)
    expected, plain = model.mean(condition=table), table.astype({"ward": int})
    forms = [
        table[COLUMNS[::-1]].astype({"arm": "category", "smoker": int, "ward": float}),
        pl.DataFrame(plain.to_dict("list")).with_columns(pl.col("arm").cast(pl.Categorical)),
        pa.table(plain.to_dict("list")),
        plain.to_dict("list"),
        plain[COLUMNS].to_numpy(),
        plain.assign(arm=plain["arm"].map(model.levels["arm"].index))[COLUMNS].to_numpy(float),
    ]
    for form in forms:
        assert_allclose(d.load(tmp_path / "model").mean(condition=form), expected, rtol=1e-6)
    assert_allclose(model.at(table.iloc[3]).loc, expected[3], rtol=1e-6)
    wrapped = d.Transformed(model, b.Affine(1.0))
    assert_allclose(wrapped.quantile(0.5, condition=table), expected + 1, atol=1e-5)
    batches = [
        (x["y"], x) for x in (trial[0][:100], pl.from_pandas(trial[0][100:].astype({"ward": int})))
    ]
    assert_allclose(fit(KEY, model, batches).model.mean(condition=table), expected, atol=1e-4)


def test_gaps_and_codes_of_no_level_give_nan(trial):
    table, model = trial[0][:5], trial[1].model
    assert np.isnan(model.mean(condition=table.assign(arm=None))).all()
    codes = [[1, 0, 0, 7], [1, 3, 0, 7], [1, 0.5, 0, 7], [1, 0, 2, 7], [1, 0, 0, 0]]
    assert np.isnan(model.mean(condition=codes)).tolist() == [False] + [True] * 4


def test_bad_tables_are_named(trial):
    table, model = trial[0], trial[1].model
    for condition, words in [
        (table.assign(arm="High"), "'arm' has 'High', but the model's levels are"),
        (table.assign(arm=table["arm"].where(table.index != 4)), "at row 4, column 'arm'"),
        (table.drop(columns="ward"), "lacks 'ward'"),
        (dict(table) | {"arm": table["arm"][::-1]}, "same labels in different places"),
        (np.ones((200, 4)), "'ward' of the condition has 1, which stands for none"),
        (table.assign(arm="high"), "'arm=high' of the condition is constant"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit(KEY, model, table["y"], condition=condition)
    with pytest.raises(ValueError, match="'arm' has 'High'"):
        model.mean(condition=table.assign(arm="High"))
    with pytest.raises(TypeError, match="built from the table"):
        fit(KEY, Conditional(KEY, d.Normal(), 4), table["y"], condition=table[COLUMNS])
    with pytest.raises(ValueError, match=r"'id' has 5,000 levels.*at most 1,000"):
        Conditional(KEY, d.Normal(), {"id": np.arange(5000).astype(str)})
    with pytest.raises(TypeError, match="'day' holds dates"):
        Conditional(KEY, d.Normal(), pd.DataFrame({"day": pd.date_range("2020", periods=3)}))


@pytest.mark.slow
def test_levels_are_shrunk_as_in_a_mixed_model():
    rng = np.random.default_rng(1)
    site = np.repeat(np.arange(40), np.geomspace(1, 60, 40).astype(int))
    table = pd.DataFrame({"site": pd.Categorical(site, range(41))})
    table["y"] = rng.normal(5 + rng.normal(0, 0.6, 40)[site])
    model = Conditional(KEY, d.Normal(), table["site"], terms={"loc": "spline"})
    result = fit(KEY, model, table["y"], condition=table["site"])
    mixed = smf.mixedlm("y ~ 1", table, groups=site).fit()
    effects = np.append([x.iloc[0] for x in mixed.random_effects.values()], 0)  # One has no rows.
    found = result.model.mean(condition={"site": np.arange(41)})
    assert_allclose(found, mixed.params["Intercept"] + effects, atol=0.1)
    errors = np.sqrt([x.iloc[0, 0] for x in mixed.random_effects_cov.values()])
    assert_allclose(result.standard_errors()["loc.effect"][:20], errors[:20], rtol=0.1)
    assert "loc.effect[site=39]" in repr(result.summary())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vector", "network"])
def test_other_models_follow_groups_too(name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(-1, 1, 1000), "kind": rng.choice([*"abc"], 1000)})
    mean = np.where(table["kind"] == "b", table["x"], 1 - table["x"])
    template, terms = d.Normal(), {"loc": "network", "scale": "spline"}
    if name == "vector":
        mean, terms = np.c_[mean, table["x"]], "spline"
        template = d.MultivariateNormal(np.zeros(2), np.eye(2))
    model = Conditional(KEY, template, table, terms=terms, knots=4)
    model = fit(KEY, model, rng.normal(mean, 0.3), condition=table, progress=False).model
    assert np.std(model.mean(condition=table) - mean) < 0.08


def offsets(ax):
    return [np.mean(np.subtract(*line.get_data())) for line in ax.lines[:-1]]


@pytest.mark.slow
@pytest.mark.parametrize("group", ["sex", "male"])
def test_a_chart_by_sex_has_a_curve_for_each_and_a_check_that_can_fail(group):
    table = regression.children(np.random.default_rng(20))
    given = table[["age", group]]
    model = Conditional(KEY, d.Normal(), given if group == "sex" else 2)
    result = fit(KEY, model, table["height"], condition=given, progress=False)
    assert np.abs(regression.chart_errors(result.model)).max() < 2.5
    assert f"age x {group}" in result.summary().notes[-2]
    additive = fit(KEY, model, table["height"], condition=given, freeze="interactions").model
    right, wrong = (
        np.abs(offsets(plot.qq(x, table["height"], condition=given, by=group))).max()
        for x in (result.model, additive)
    )
    assert right < 0.15 < 0.4 < wrong
    at = {group: table[group][table["male"] == 0].iloc[0]}
    ax = plot.centiles(result, table["height"], condition=given, against="age", at=at, band=0.95)
    assert ax.get_title() == f"{group} = {at[group]}"
    age, curve = ax.lines[-1].get_data()
    assert_allclose(curve, result.model.quantile(0.97, condition={"age": age} | at), rtol=1e-6)
    edge = ax.collections[-1].get_paths()[0].vertices
    _, *ends = result.interval(lambda m: m.quantile(0.97, condition={"age": age[200]} | at))
    assert_allclose(np.unique(edge[edge[:, 0] == age[200], 1]), ends, atol=1e-3)


@pytest.mark.slow
def test_interactions_cost_nothing_on_additive_data():
    rng = np.random.default_rng(7)
    assert np.mean([regression.cost_of_interactions(rng, 250, 2) for _ in range(3)]) < 0.005


@pytest.mark.slow
def test_the_pairs_that_interact_are_found_among_many():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (3000, 10)), columns=[*"abcdefghij"])
    table["kind"] = rng.choice([*"xyz"], 3000)
    loc = 2 * table["c"] * np.sin(3 * table["h"]) + table["j"] * (table["kind"] == "z")
    model = Conditional(KEY, d.Normal(), table, terms={"loc": "spline"})
    result = fit(KEY, model, rng.normal(loc, 0.5), condition=table, progress=False)
    assert np.std(result.model.mean(condition=table) - loc.to_numpy()) < 0.07
    terms = result.summary().notes[-1].split(": ")[1].split(", ")
    assert [x.rpartition(" ")[0] for x in terms if " x " in x] == ["c x h", "j x kind"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "lost", "words"),
    [
        (
            "linear",
            "b",
            r"'scale.slope\[arm=b\]' goes to infinity. Here all \d+ rows .* 'arm' is 'b'",
        ),
        (
            "linear",
            "a",
            r"to -infinity. Here all \d+ rows where column 'arm' is 'a' are right-censored",
        ),
        ("spline", "b", r"all \d+ rows where column 'arm' is 'b' are right-censored"),
    ],
)
def test_a_group_with_no_events_is_named(terms, lost, words):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice([*"abc"], 300), "load": rng.uniform(0, 1e-3, 300)})
    lives = np.exp(-500 * table["load"]) * rng.weibull(1.5, 300)
    data = d.Censored.right(lives, table["arm"] == lost)
    model = Conditional(KEY, d.Weibull(), table, terms={"scale": terms})
    with pytest.warns(d.ConvergenceWarning, match=words):
        fit(KEY, model, data, condition=table, progress=False)
