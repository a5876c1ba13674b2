"""Marginals, conditionals, imputation and prediction from a table with gaps, against its law."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import special, stats

from bijectors import constraints
from distributions import fit_density, plot

KEY = jax.random.key(0)


def birds(rows, seed=0):
    rng = np.random.default_rng(seed)
    large = rng.random(rows) < 0.4
    wing = rng.normal(2.0 * large)
    return pd.DataFrame(
        {
            "kind": np.where(large, "large", "small"),
            "wing": wing,
            "mass": rng.normal(10 + 2 * wing),
            "eggs": rng.poisson(np.where(large, 1, 4)),
        }
    )


def with_gaps(table, share=0.25):
    return table.mask(np.random.default_rng(5).random(table.shape) < share)


@pytest.fixture(scope="module")
def density():
    table = with_gaps(birds(3000))
    table.loc[table["wing"] > 2.5, "mass"] = np.nan  # Dropping these rows would bias the wings.
    return fit_density(KEY, table, missing="keep", members=2, progress=False)


def test_a_marginal_score_is_that_of_the_known_cells(density):
    wing = np.linspace(-1.5, 3.5, 11)
    truth = np.log(0.6 * stats.norm.pdf(wing) + 0.4 * stats.norm.pdf(wing, 2))
    scores = density.log_prob({"wing": wing}, missing="marginalize")
    np.testing.assert_allclose(scores, truth, atol=0.2)
    gaps = birds(11).assign(wing=wing, kind=None, mass=np.nan, eggs=pd.NA)
    np.testing.assert_array_equal(density.log_prob(gaps, missing="marginalize"), scores)
    assert density.log_prob({"wing": [np.nan]}, missing="marginalize") == pytest.approx(0)


def test_a_marginal_score_is_near_the_sum_over_the_missing_cell(density):
    table = birds(300, seed=1)
    summed = np.logaddexp(*(density.log_prob(table.assign(kind=k)) for k in ("small", "large")))
    marginal = density.log_prob(table.drop(columns="kind"), missing="marginalize")
    assert np.abs(summed - marginal).mean() < 0.06


def test_samples_follow_any_columns_that_are_named(density):
    draws = density.sample(KEY, 5000, given={"kind": "large", "mass": 12.0})
    assert list(draws) == list(birds(1))
    assert (set(draws["kind"]), set(draws["mass"])) == ({"large"}, {12.0})
    assert draws["wing"].mean() == pytest.approx(1.2, abs=0.08)
    assert draws["wing"].std() == pytest.approx(0.2**0.5, rel=0.15)
    assert draws["eggs"].mean() == pytest.approx(1, abs=0.25)


def test_a_prediction_follows_the_law_and_ignores_the_answer(density):
    table = birds(400, seed=1).query("wing < 2.5")
    prediction, truth = density.predict(table, "mass"), stats.norm(10 + 2 * table["wing"])
    assert np.abs(prediction.mean() - truth.mean()).mean() < 0.1
    assert np.abs(prediction.quantile(0.9) - truth.ppf(0.9)).mean() < 0.15
    assert np.mean(truth.logpdf(table["mass"]) - prediction.log_prob(table["mass"])) < 0.03
    blind = density.predict(table.drop(columns="mass"), "mass")
    np.testing.assert_array_equal(blind.mean(), prediction.mean())


def test_a_predictions_methods_agree_with_quadrature_of_its_density(density):
    x = np.linspace(-8, 10, 3601)
    along = density.predict({"eggs": np.full(len(x), 2)}, "wing")
    one, prob = density.predict({"eggs": [2]}, "wing"), np.exp(along.log_prob(x))
    area = np.r_[0, np.cumsum(prob[1:] + prob[:-1]) * 0.0025]
    np.testing.assert_allclose(along.cdf(x), area, atol=3e-4)
    assert one.mean() == pytest.approx(np.trapezoid(x * prob, x), abs=2e-3)
    levels = [1e-6, 0.05, 0.5, 0.999]
    np.testing.assert_allclose([one.cdf(q)[0] for q in one.quantile(levels)[0]], levels, rtol=1e-6)
    assert stats.kstest(np.interp(one.sample(KEY, 5000)[0], x, area), "uniform").pvalue > 1e-3


def test_a_prediction_of_counts_is_a_step_function(density):
    prediction = density.predict(pd.DataFrame({"kind": ["small", "large"]}, [7, 9]), "eggs")
    table = prediction.probabilities()
    assert table.index.tolist() == [7, 9]
    counts = table.columns.to_numpy(float)
    assert stats.entropy(stats.poisson.pmf(counts, [[4], [1]]), table, axis=1).max() < 0.02
    np.testing.assert_allclose(prediction.cdf(2.5), table.loc[:, :2].sum(axis=1))
    np.testing.assert_allclose(np.exp(prediction.log_prob(3)), table[3], rtol=1e-3)
    np.testing.assert_allclose(prediction.mean(), table @ counts, atol=0.03)
    assert prediction.quantile([0.3, 0.55]).tolist() == [[3, 4], [0, 1]]


def test_a_prediction_of_labels_follows_bayes_rule(density):
    wing = np.linspace(-1, 3, 9)
    prediction = density.predict({"wing": wing}, "kind")
    truth = special.expit(np.log(0.4 / 0.6) + 2 * wing - 2)
    np.testing.assert_allclose(prediction.probabilities()["large"], truth, atol=0.05)
    np.testing.assert_allclose((prediction.sample(KEY, 4000) == "large").mean(1), truth, atol=0.07)
    with pytest.raises(TypeError, match="'kind' holds labels, which have no mean"):
        prediction.mean()


@pytest.mark.parametrize("method", ["mean", "sample"])
def test_imputing_fills_the_gaps_and_touches_nothing_else(density, method):
    table = with_gaps(birds(200, seed=1)).assign(note=None).iloc[::-1, ::-1]
    before, filled = table.copy(), density.impute(KEY, table, method=method)
    assert not filled.drop(columns="note").isna().any(axis=None)
    pd.testing.assert_frame_equal(
        filled.mask(table.isna()).drop(columns="note"), before.iloc[:, 1:]
    )
    pd.testing.assert_frame_equal(table, before)
    for other in (pl.from_pandas(table), pa.Table.from_pandas(table, preserve_index=False)):
        result = density.impute(KEY, other, method=method)
        assert type(result) is type(other)
        np.testing.assert_array_equal(result["mass"], filled["mass"])


def test_imputed_values_follow_the_law(density):
    table = birds(3000, seed=1).assign(wing=np.nan, mass=np.nan)
    drawn, means = (density.impute(KEY, table, method=method) for method in ("sample", "mean"))
    assert np.abs(means["wing"] - 2 * (table["kind"] == "large")).mean() < 0.1
    assert (drawn["mass"] - 2 * drawn["wing"]).std() == pytest.approx(1, rel=0.12)
    kinds = density.impute(KEY, {"wing": [-1.0, 3.0]}, method="mean")["kind"]
    assert kinds.tolist() == ["small", "large"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda d: d.predict(birds(3), "beak"), "'beak' was not fitted"),
        (lambda d: d.predict({"kind": ["huge"]}, "wing"), "'huge'.*never saw"),
        (lambda d: d.predict({"mass": ["12"]}, "wing"), "'mass' holds digits kept as text"),
        (lambda d: d.predict({"mass": [np.inf]}, "wing"), "1 infinite value"),
        (lambda d: d.predict(birds(3), "wing").quantile(90), "from 0 to 1"),
        (lambda d: d.predict(birds(3), "wing").cdf([1, 2]), "one for each of 3 rows"),
        (lambda d: d.predict(birds(3), "wing").probabilities(), "Use cdf or quantile"),
        (lambda d: d.impute(KEY, {"beak": [1.0]}), "has none of the columns"),
        (lambda d: d.impute(KEY, birds(3), method="median"), "method must be"),
        (lambda d: d.sample(KEY, given={"Kind": "large"}), "given names 'Kind'"),
        (lambda d: d.sample(KEY, given={"kind": slice(0, 1)}), "cannot be given a range"),
        (lambda d: d.sample(KEY, given={"eggs": slice(1.2, 1.8)}), "no probability in the range"),
        (lambda d: d.sample(KEY, given={"eggs": constraints.simplex}), "must be one interval"),
        (lambda d: d.p_values(birds(3), unknown="ignore"), "unknown must be"),
        (lambda d: d.sample(KEY, given=birds(3)), "pass a table to impute"),
    ],
)
def test_a_bad_question_is_explained(density, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(density)


def test_a_misspelt_column_is_not_silently_unknown(density):
    for name in ("Wing ", "wingg"):
        with pytest.raises(ValueError, match=f"a column '{name}'.*lacks 'wing'"):
            density.predict({name: [1.0], "eggs": [2]}, "mass")
    with pytest.warns(UserWarning, match="'span', which is ignored.*'wing'.*unknown"):
        density.predict({"span": [1.0], "eggs": [2]}, "mass")


def test_a_table_conditions_as_a_dict_does(density):
    given = {"kind": ["large", "small"], "mass": [12.0, 9.0]}
    for table in (pd.DataFrame(given), pl.DataFrame(given)):
        assert density.sample(KEY, given=table).equals(density.sample(KEY, given=given))


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ({"mass": constraints.greater_than(14)}, "mass > 14"),
        ({"wing": slice(None, 1), "eggs": slice(0, 2)}, "wing <= 1 and eggs <= 2"),
        ({"kind": "small", "eggs": constraints.interval(1, 5)}, "kind == 'small' and 1 < eggs < 5"),
    ],
)
def test_samples_in_ranges_are_like_the_rows_in_them(density, given, query):
    draws, truth = density.sample(KEY, 4000, given=given), birds(100_000).query(query)
    assert len(draws.query(query)) == 4000
    for name in ("wing", "mass", "eggs"):
        assert stats.ks_2samp(draws[name], truth[name]).statistic < 0.08
    assert (draws["kind"] == "large").mean() == pytest.approx(
        (truth["kind"] == "large").mean(), abs=0.05
    )


def test_gaps_are_drawn_where_they_were(density):
    draws = density.sample(KEY, 10_000, gaps=True)
    np.testing.assert_allclose(draws[["kind", "wing", "eggs"]].isna().mean(), 0.25, atol=0.03)
    assert draws.query("wing > 2.8")["mass"].isna().mean() > 0.95
    assert draws.query("wing < 2.2")["mass"].isna().mean() == pytest.approx(0.25, abs=0.04)
    assert density.sample(KEY, 100, given={"eggs": 2}, gaps=True)["eggs"].notna().all()


def test_a_p_value_is_the_mass_of_what_is_no_likelier(density):
    table = birds(400, seed=1).query("wing < 2.5").assign(note="x")
    p = density.p_values(table)
    assert (p.index.equals(table.index), list(p)) == (True, list(table))
    assert p["note"].isna().all()
    x = np.linspace(-8, 10, 3601)
    prob = np.exp(density.predict({"eggs": np.full(len(x), 2)}, "wing").log_prob(x))
    truth = [0.005 * prob[prob <= own].sum() for own in prob[1000:2600:50]]
    found = density.p_values({"eggs": 2, "wing": x[1000:2600:50]})["wing"]
    np.testing.assert_allclose(found, truth, rtol=0.1, atol=2e-4)
    chances = stats.poisson.pmf(np.arange(30), 4)
    truth = [chances[chances <= chances[k]].sum() for k in (0, 1, 8, 10)]
    found = density.p_values({"kind": "small", "eggs": [0, 1, 8, 10]})["eggs"]
    np.testing.assert_allclose(found, truth, atol=0.05)


@pytest.mark.parametrize("share", [0, 0.25])
def test_p_values_are_calibrated_and_put_errors_first(density, share):
    table = with_gaps(birds(1500, seed=1), share)
    p = density.p_values(table)
    assert p.isna().equals(table.isna())
    numbers = p[["wing", "mass"]]
    assert 0.03 < ((numbers < 0.05).sum() / numbers.count()).mean() < 0.07
    planted = table.dropna().index[:10]
    table.loc[planted, "mass"] += 8
    assert set(density.p_values(table)["mass"].nsmallest(10).index) == set(planted)


def test_an_unseen_label_can_be_read_as_a_rare_one(density):
    table = birds(5, seed=1).assign(kind="huge")
    blind = table.drop(columns="kind")
    np.testing.assert_allclose(
        density.log_prob(table, unknown="rare"),
        density.log_prob(blind, missing="marginalize") - np.log(2250),  # Rows with a label.
        atol=0.05,
    )
    means = (density.predict(rows, "wing", unknown="rare").mean() for rows in (table, blind))
    np.testing.assert_array_equal(*means)
    table.loc[0, "kind"] = None
    filled = density.impute(KEY, table.assign(mass=np.nan), unknown="rare")
    assert filled.notna().all(axis=None)
    assert (filled["kind"] == "huge").tolist() == [False, True, True, True, True]
    assert (density.p_values(table, unknown="rare")["kind"][1:] < 0.01).all()


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


def test_labels_are_drawn_level_by_level(density, ax):
    table = with_gaps(birds(500))
    plot.density(density, table, columns="kind", ax=ax)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["large", "small"]
    data, model = ([bar.get_height() for bar in bars] for bars in ax.containers)
    np.testing.assert_allclose(data, table["kind"].value_counts(normalize=True).sort_index())
    np.testing.assert_allclose(model, [0.4, 0.6], atol=0.03)
    steps = plot.corner(density, table)[0, 0].patches[1].get_data()
    np.testing.assert_allclose(steps.values, [0.4, 0.6], atol=0.03)


def test_bands_follow_the_predicted_quantiles(density, ax):
    table = birds(300).query("-1.5 < wing < 2.5")
    plot.bands(density, table, column="mass", against="wing", levels=[0.8], ax=ax)
    x, median = ax.lines[0].get_data()
    np.testing.assert_allclose(median, 10 + 2 * x, atol=0.3)
    x, edge = ax.collections[1].get_paths()[0].vertices.T
    assert np.abs(edge - 10 - 2 * x).mean() == pytest.approx(stats.norm.ppf(0.9), rel=0.1)
    ax = plot.bands(density, table, column="wing", against="kind")
    np.testing.assert_allclose(ax.lines[0].get_ydata()[::3], [2, 0], atol=0.15)


@pytest.mark.slow
def test_a_mean_beyond_the_fitted_range_is_that_of_predict():
    a, noise = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({"a": a, "exact": 1.8 * a + 32, "loose": a + np.exp(a / 2) * noise})
    density = fit_density(KEY, table, members=1, progress=False)
    filled = density.impute(KEY, pd.DataFrame({"a": [40.0]}), method="mean")
    assert filled["exact"][0] == pytest.approx(104, rel=0.05)
    assert filled["loose"][0] == density.predict({"a": [40.0]}, "loose").mean()[0]
    assert 0 < filled["loose"][0] < 60  # The law's own mean is 40.
