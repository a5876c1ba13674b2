"""Censored data in `fit`, against SciPy and statsmodels."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import distributions as d
from bijectors import Exp
from distributions import Censored, fit

KEY = jax.random.key(0)
PAIRS = d.MultivariateNormal(np.zeros(2), np.eye(2))


def tightly(function, start, args=(), disp=0):
    return optimize.fmin(function, start, args, xtol=1e-9, ftol=1e-11, maxfun=5000, disp=disp)


def log_likelihood(frozen, data):
    exact = data.low == data.high
    masses = frozen.cdf(data.high[~exact]) - frozen.cdf(data.low[~exact])
    return frozen.logpdf(data.low[exact]).sum() + np.log(masses).sum()


def for_scipy(data):
    return stats.CensoredData.interval_censored(data.low, data.high)


@pytest.fixture(scope="module")
def lives():
    rng = np.random.default_rng(0)
    times, ends = 3e4 * rng.weibull(1.7, 300), rng.uniform(0, 6e4, 300)
    ends[0] = 0.0  # Censored at the very start, which says nothing.
    return Censored.right(np.minimum(times, ends), times > ends)


def test_right_censored_weibull_and_its_errors_equal_scipys(lives):
    result = fit(KEY, d.Weibull(), lives)
    shape, _, scale = stats.weibull_min.fit(for_scipy(lives), floc=0, optimizer=tightly)
    assert result.converged
    assert_allclose([result.model.concentration, result.model.scale], [shape, scale], rtol=1e-4)

    def height(point):
        return log_likelihood(stats.weibull_min(point[0], 0, point[1]), lives)

    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess([shape, scale], height))))
    assert_allclose(list(result.standard_errors().values()), errors, rtol=2e-3)
    assert_allclose(result.log_likelihood, height([shape, scale]), rtol=1e-6)


def test_weights_count_as_copies(lives):
    counts = np.random.default_rng(1).integers(0, 4, len(lives))
    weighted = fit(KEY, d.Weibull(), lives, weights=counts)
    copied = fit(KEY, d.Weibull(), Censored(lives.low.repeat(counts), lives.high.repeat(counts)))
    assert_allclose(weighted.model.scale, copied.model.scale, rtol=1e-4)
    assert_allclose(weighted.bic, copied.bic, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("center", "unit"), [(0.0, 1.0), (3e-6, 1e-9)])
def test_all_four_kinds_together_equal_scipys_fit_in_any_units(center, unit):
    x = np.random.default_rng(2).normal(1.0, 2.0, 400)
    low, high = np.where(x < -1, -np.inf, np.floor(x)), np.where(x > 3, np.inf, np.ceil(x))
    low[::4] = high[::4] = x[::4]
    loc, scale = stats.norm.fit(for_scipy(Censored(low, high)), optimizer=tightly)
    data = Censored(center + unit * low, center + unit * high)
    result = fit(KEY, d.Normal(), data)
    found = (float(result.model.loc) - center) / unit, result.model.scale / unit
    assert_allclose(found, [loc, scale], rtol=3e-4)
    expected = log_likelihood(stats.norm(center + unit * loc, unit * scale), data)
    assert_allclose(result.log_likelihood, expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("model", [d.LogNormal(), d.Transformed(d.Normal(), Exp())], ids=type)
def test_a_detection_limit_equals_scipys_fit(model):
    x = np.random.default_rng(3).lognormal(-4.0, 1.3, 200)
    data = Censored.left(np.maximum(x, 0.01), x < 0.01)
    shape, _, scale = stats.lognorm.fit(for_scipy(data), floc=0, optimizer=tightly)
    result = fit(KEY, model, data)
    assert_allclose(jax.tree.leaves(result.model), [np.log(scale), shape], rtol=2e-4)
    expected = log_likelihood(stats.lognorm(shape, 0, scale), data)
    assert_allclose(result.log_likelihood, expected, rtol=1e-5)


@pytest.mark.slow
def test_tobit_regression_equals_a_direct_maximisation():
    rng = np.random.default_rng(4)
    x = rng.normal(50, 10, 300)
    y = -20 + 0.5 * x + rng.normal(0, 4, 300)

    def height(point):
        frozen = stats.norm(point[0] + point[1] * x, point[2])
        return np.where(y < 0, frozen.logcdf(0), frozen.logpdf(y)).sum()

    best = tightly(lambda point: -height(point), [-20, 0.5, 4])
    model = d.Conditional(KEY, d.Normal(), 1, terms={"loc": "linear"})
    result = fit(KEY, model, Censored.left(np.maximum(y, 0), y < 0), condition=x)
    assert_allclose(np.hstack(list(result.model.coefficients().values())), best, rtol=2e-4)
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(best, height))))
    assert_allclose(np.hstack(list(result.standard_errors().values())), errors, rtol=2e-3)


@pytest.mark.slow
def test_minibatches_reach_the_same_fit(lives):
    rate = np.isfinite(lives.high).sum() / lives.low.sum()
    model = fit(KEY, d.Exponential(), lives, batch_size=100, progress=False).model
    assert_allclose(model.rate, rate, rtol=0.02)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Censored([1, 3], [2, 2]), "row 1, low is greater"),
        (lambda: Censored([1, 3], [2, None]), "row 1, a bound is missing"),
        (lambda: Censored([1, 3], [2, 4, 5]), "one value for each row"),
        (lambda: Censored.right([1, 3], [1, 2]), "row 1, censored is neither"),
        (lambda: Censored.right([1, 3], [0, 1], entry=[0, 4]), "row 1, the value is below its"),
        (lambda: Censored([1, 3], [2, 3], entry=[np.nan, 0]), "row 0, entry is missing"),
        (lambda: Censored.left([np.nan, 3], [0, 1]), "row 0, the value is missing"),
        (lambda: fit(KEY, d.Normal(), Censored.right([1, 2], True)), "every row is right"),
        (lambda: fit(KEY, d.Weibull(), Censored([1, -3], [2, -1])), "row 1, outside"),
        (lambda: fit(KEY, d.Normal(), Censored([1, 2], [2, 3]), loss=max), "no other loss"),
        (lambda: fit(KEY, PAIRS, Censored(np.eye(2), np.inf)), "a model of one number"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_series_that_are_indexed_unalike_are_refused():
    times = pd.Series([1, 2, 3])
    with pytest.raises(ValueError, match="indexes of values"):
        Censored.right(times, (times > 2)[::-1])


@pytest.mark.slow
def test_delayed_entry_equals_a_direct_maximisation():
    rng = np.random.default_rng(5)
    lives, entry = 10 * rng.weibull(1.5, 4000), rng.uniform(-2, 12, 4000).clip(0)
    lives, entry = lives[lives > entry], entry[lives > entry]
    times, censored = np.minimum(lives, entry + 8), lives > entry + 8

    def height(point):
        frozen = stats.weibull_min(point[0], 0, point[1])
        seen = np.where(censored, frozen.logsf(times), frozen.logpdf(times))
        return (seen - frozen.logsf(entry)).sum()

    result = fit(KEY, d.Weibull(), Censored.right(times, censored, entry=entry))
    best = tightly(lambda point: -height(point), [1.5, 10])
    assert_allclose(jax.tree.leaves(result.model), best, rtol=1e-4)
    assert_allclose(best[0], 1.5, atol=0.08)
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(best, height))))
    assert_allclose(list(result.standard_errors().values()), errors, rtol=2e-3)
    assert_allclose(result.log_likelihood, height(best), rtol=1e-6)


def test_an_interval_begins_no_earlier_than_its_entry():
    assert Censored.left([5.0, 6.0], [True, False], entry=[2, 3]).low.tolist() == [2, 6]
