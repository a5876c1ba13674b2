"""Fitted densities against the laws that made their tables.

Compilation dominates the cost, so most tables here have 1,000 rows and two modelled columns.
"""

import re

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from distributions import fit_density
from distributions.table import ensemble

KEY = jax.random.key(0)


def fit(table, **options):
    return fit_density(KEY, table, progress=False, **{"members": 2, **options})


def banana(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = rng.normal(x**2, 0.5)
    truth = stats.norm.logpdf(x) + stats.norm.logpdf(y, x**2, 0.5) - np.log(10 * 1e-3)
    return {"time": 1.7e9 + 10 * x, "size": 1e-3 * y}, truth


@pytest.fixture(scope="module")
def density():
    return fit(pd.DataFrame(banana(1000)[0]))


def test_a_raw_table_scores_near_the_truth_in_its_own_units(density):
    test, truth = banana(4000, seed=1)
    assert 0 < np.mean(truth - density.log_prob(test)) < 0.1  # a Gaussian is 1.1 below
    assert density.result.converged
    assert density.result.validation_losses.min() == pytest.approx(-truth.mean(), abs=0.25)


def test_it_integrates_to_one(density):
    x, y = np.meshgrid(np.linspace(-60, 60, 150), np.linspace(-5e-3, 25e-3, 200))
    prob = np.exp(density.log_prob({"time": 1.7e9 + x.ravel(), "size": y.ravel()}))
    assert prob.sum() * (120 / 149) * (30e-3 / 199) == pytest.approx(1, abs=5e-3)


def test_samples_follow_the_data_and_keep_their_digits(density):
    draws = density.sample(KEY, 30_000)
    assert isinstance(draws, pd.DataFrame)
    assert list(draws) == ["time", "size"]
    x = (draws["time"] - 1.7e9) / 10
    assert x[:3000].nunique() > 2990
    assert stats.kstest(x, "norm").statistic < 0.05
    assert stats.kstest(2 * (1e3 * draws["size"] - x**2), "norm").statistic < 0.07
    assert density.sample(KEY, 0).shape == (0, 2)


def test_columns_are_matched_by_name(density):
    test = banana(5, seed=1)[0]
    expected = density.log_prob(test)
    shuffled = {"note": ["a", None, "c", "d", "e"], "size": test["size"], "time": test["time"]}
    for table in (pl.DataFrame(shuffled), pa.table(shuffled), pd.DataFrame(test).to_numpy()):
        np.testing.assert_array_equal(density.log_prob(table), expected)
    assert density.log_prob(pd.DataFrame(test).iloc[2]) == expected[2]
    assert density.log_prob(test | {"size": test["size"][2]})[2] == expected[2]
    assert density.log_prob(pd.DataFrame(test)[:0]).shape == (0,)
    with pytest.raises(ValueError, match="lacks 1 column: 'size'"):
        density.log_prob({"time": test["time"]})
    with pytest.raises(ValueError, match="must have the 2 columns 'time', 'size'"):
        density.log_prob(np.zeros((5, 3)))


def test_missing_values_are_refused_or_scored_as_nan(density):
    table = {"time": [1.7e9, None], "size": [0, 0]}
    with pytest.raises(ValueError, match=r"'time' has 1 missing value \(row 1\)"):
        density.log_prob(table)
    assert np.isnan(density.log_prob(table, missing="nan")).tolist() == [False, True]


def test_the_plain_distribution_is_over_standardised_columns(density):
    table = pd.DataFrame(banana(1024, seed=1)[0])
    value = (table.to_numpy() - density.center) / density.scale
    np.testing.assert_allclose(density.standardize(table)[0], value)
    scores = density.distribution.log_prob(value.astype(np.float32)) - np.log(density.scale).sum()
    np.testing.assert_allclose(scores, density.log_prob(table), atol=1e-4)


def test_no_outlier_wrecks_the_mean(density):
    scores = density.log_prob({"time": [1.7e9, 0, 1.7e9], "size": [1.0, 0, -1e30]})
    assert (scores > [-50, -120, -400]).all()


def test_an_outlier_in_training_does_not_spoil_the_fit():
    table, (test, truth) = banana(1000)[0], banana(4000, seed=1)
    table["size"][5] = 1e6
    assert np.mean(truth - fit(table).log_prob(test)) < 0.15


def test_units_and_the_kind_of_table_do_not_matter(density):
    table, test = (pd.DataFrame(banana(rows, seed)[0]) for rows, seed in [(1000, 0), (1000, 1)])
    factor = np.array([2.0**-40, 2.0**30])  # Exact, as training magnifies a change in the last bit.
    other = fit(table.to_numpy() * factor)
    scores = other.log_prob(test.to_numpy() * factor) + np.log(factor).sum()
    np.testing.assert_allclose(scores, density.log_prob(test), atol=1e-5)
    assert isinstance(other.sample(KEY, 3), np.ndarray)


def test_a_nearly_exact_linear_relation_scores_as_a_gaussian_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    train, test = np.split(np.c_[x, 3 * x + 1e-2 * rng.normal(size=3000)], [1000])
    gaussian = stats.multivariate_normal(train.mean(0), np.cov(train.T)).logpdf(test)
    assert fit(train).log_prob(test).mean() > gaussian.mean() - 0.01


@pytest.mark.slow
def test_a_hundred_rows_do_not_overfit():
    rng = np.random.default_rng(0)
    train, test = np.split(rng.normal(size=(2100, 5)) @ rng.normal(size=(5, 5)), [100])
    gaussian = stats.multivariate_normal(train.mean(0), np.cov(train.T)).logpdf(test)
    keys = jax.random.split(KEY, 4)  # One key's score varies by 0.02.
    fits = (fit_density(key, train, members=2, progress=False) for key in keys)
    assert np.mean([density.log_prob(test) for density in fits]) > gaussian.mean() - 0.05


@pytest.mark.slow
def test_clusters_are_found_in_a_hundred_rows():
    rng = np.random.default_rng(0)
    centers = 4 * rng.normal(size=(3, 5))
    train, test = np.split(centers[rng.integers(3, size=2100)] + rng.normal(size=(2100, 5)), [100])
    truth = np.log(np.mean([stats.multivariate_normal(c).pdf(test) for c in centers], 0))
    assert np.mean(truth - fit(train).log_prob(test)) < 0.5


def test_modes_far_apart_keep_their_width():
    rng = np.random.default_rng(0)
    noise, far = rng.normal(size=(3000, 2)), rng.random(3000) < 0.2
    table = noise + np.outer(far, [0, 1000])
    truth = stats.norm.logpdf(noise).sum(1) + np.log(np.where(far, 0.2, 0.8))
    assert np.mean(truth[1000:] - fit(table[:1000]).log_prob(table[1000:])) < 0.1


def test_whole_numbers_grow_no_spikes_and_are_sampled_whole():
    rng = np.random.default_rng(0)
    density = fit({"count": rng.binomial(12, 0.5, 1000) * 1.0, "x": rng.normal(size=1000)})
    counts = np.arange(4, 8.1, 0.5)
    prob = np.exp(density.log_prob({"count": counts, "x": 0 * counts})) / stats.norm.pdf(0)
    np.testing.assert_allclose(prob, stats.norm.pdf(counts, 6, 3**0.5), rtol=0.25)
    draws = density.sample(KEY, 4000)["count"]
    assert draws.dtype == np.float64
    assert (draws == draws.round()).all()
    assert np.mean(draws == 6) == pytest.approx(stats.binom.pmf(6, 12, 0.5), abs=0.03)


def test_the_training_step_asks_for_full_precision(monkeypatch):
    def lower(key, loss, weights, constants, schedule, *, batches, **_):
        batch = jax.tree.map(lambda x: x[0], batches(0, 1))
        step = jax.jit(jax.grad(lambda *arguments: loss(*arguments, key)))
        raise InterruptedError(step.lower(weights, constants, batch).as_text())

    monkeypatch.setattr(ensemble, "train", lower)
    with pytest.raises(InterruptedError) as lowered:
        fit(banana(100)[0])
    products = re.findall(r"stablehlo\.dot_general.*", str(lowered.value))
    assert {"precision = [HIGHEST, HIGHEST]" in line for line in products} == {True}


def test_too_few_steps_warn():
    with pytest.warns(UserWarning, match="not converged after 25 steps"):
        assert not fit(banana(1000)[0], steps=25).result.converged
