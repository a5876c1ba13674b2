"""`FitResult.interval`, and the errors of what the data does not determine."""

import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
import distributions as d
from benchmarks import regression

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(1e3, 2, 400)


@pytest.fixture(scope="module")
def normal():
    return d.fit(KEY, d.Normal(), X)


def test_intervals_equal_the_exact_ones_of_a_normal(normal):
    n, z, mean, sd = len(X), stats.norm.ppf(0.97), X.mean(), X.std(ddof=1)
    found = normal.interval(lambda m: [m.loc, m.scale, m.quantile(0.97)], level=0.9)
    exact = [
        stats.t.interval(0.9, n - 1, mean, sd / n**0.5),
        sd * np.sqrt((n - 1) / stats.chi2.ppf([0.95, 0.05], n - 1)),
        mean + sd * stats.nct.ppf([0.05, 0.95], n - 1, z * n**0.5) / n**0.5,
    ]
    assert_allclose(np.transpose(found[1:]), exact, atol=0.015)
    assert_allclose(found.estimate, [mean, X.std(), mean + z * X.std()], rtol=1e-5)


def test_few_rows_give_the_interval_of_the_profile_likelihood():
    x = np.random.default_rng(0).exponential(size=8)
    rates = np.array(d.fit(KEY, d.Exponential(), x).interval(lambda m: m.rate))
    heights = stats.expon.logpdf(x[:, None], scale=1 / rates).sum(0)
    assert_allclose(2 * (heights[0] - heights[1:]), stats.chi2.ppf(0.95, 1), rtol=0.06)


def test_a_function_need_not_be_traceable_and_a_result_may_be_pickled(normal):
    by_scipy = normal.interval(lambda m: stats.norm.sf(1008, float(m.loc), float(m.scale)))
    own = pickle.loads(pickle.dumps(normal)).interval(lambda m: m.sf(1008.0))
    assert_allclose(by_scipy, own, rtol=1e-3)
    assert 0 < own.low < own.estimate / 2


def test_bad_arguments_are_named(normal):
    with pytest.raises(ValueError, match=r"at most 0\.999, got 95"):
        normal.interval(lambda m: m.loc, 95)
    with pytest.raises(TypeError, match="a function of the model"):
        normal.interval(0.95)
    with pytest.raises(TypeError, match="a number or an array, got a Normal"):
        normal.interval(lambda m: m)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [50, 20_000])
def test_what_a_ridge_leaves_open_is_nan(rows):
    x = np.random.default_rng(rows).gumbel(3, 2, rows)
    result = d.fit(KEY, d.Transformed(d.Normal(0.5), b.Affine()), x)
    with pytest.warns(UserWarning, match="no curvature that determines"):
        assert np.isnan([*result.standard_errors().values()]).all()
    with pytest.warns(UserWarning, match="no curvature that determines"):
        _, low, high = result.interval(lambda m: [m.base.loc, m.mean()])
    assert np.isnan([low[0], high[0]]).all()
    assert_allclose(high[1] - low[1], 3.92 * x.std() / rows**0.5, rtol=0.1)


@pytest.mark.slow
def test_a_parameter_that_runs_off_has_no_error():
    with pytest.warns(d.ConvergenceWarning):
        result = d.fit(KEY, d.StudentT(5.0), x := np.random.default_rng(0).uniform(size=2000))
    with pytest.warns(UserWarning, match=r"determines \['df'\]"):
        assert_allclose(result.standard_errors()["loc"], x.std() / 2000**0.5, rtol=0.01)


@pytest.mark.slow
def test_intervals_of_a_return_level_cover_the_truth():
    rng = np.random.default_rng(1)
    assert 53 <= sum(regression.covers_return_level(rng, 50, 0.1) for _ in range(60)) <= 59


@pytest.mark.slow
def test_an_interaction_that_is_too_weak_to_keep_still_widens_an_interval():
    rng = np.random.default_rng(0)
    assert sum(regression.covers_gap(rng, 0.6) for _ in range(10)) >= 8


@pytest.mark.slow
def test_intervals_of_centiles_cover_the_truth():
    rng = np.random.default_rng(1)
    assert (
        0.9
        <= np.mean([regression.covers_centiles(rng, 250, d.Normal()) for _ in range(15)])
        <= 0.98
    )
