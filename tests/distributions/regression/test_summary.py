"""The log-likelihood, the information criteria and the table of a fit."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import distributions as d
from distributions import fit

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def longley():
    """Six covariates whose design matrix has a condition number of 5e9."""
    data = sm.datasets.longley.load_pandas()
    model = d.Conditional(KEY, d.Normal(), 6, terms={"loc": "linear"})
    theirs = sm.OLS(data.endog, sm.add_constant(data.exog)).fit()
    return fit(KEY, model, data.endog, condition=data.exog), theirs


def test_linear_coefficients_and_errors_equal_statsmodels(longley):
    ours, theirs = longley
    errors, sigma = theirs.bse * np.sqrt(9 / 16), np.sqrt(theirs.ssr / 16)  # Maximum likelihood.
    assert ours.converged
    for found, expected in [
        (ours.model.coefficients(), [*theirs.params, sigma]),
        (ours.standard_errors(), [*errors, sigma / np.sqrt(32)]),
    ]:
        assert list(found) == ["loc.intercept", "loc.slope", "scale"]
        assert_allclose(np.hstack(list(found.values())), expected, rtol=5e-4)


def test_criteria_equal_statsmodels_with_the_scale_counted(longley):
    ours, theirs = longley
    expected = theirs.llf, theirs.aic + 2, theirs.bic + np.log(16)
    assert_allclose((ours.log_likelihood, ours.aic, ours.bic), expected, rtol=1e-6)


def test_the_table_names_columns_and_reads_as_text_and_as_html(longley):
    ours, theirs = longley
    summary = ours.summary()
    table = pd.DataFrame(summary.lines).set_index("name")
    year = stats.norm(theirs.params["YEAR"], theirs.bse["YEAR"] * 0.75)
    assert_allclose(table.loc["loc.slope[YEAR]", ["low", "high"]], year.interval(0.95), rtol=1e-3)
    scale = stats.lognorm(32**-0.5, 0, np.sqrt(theirs.ssr / 16))
    assert_allclose(table.loc["scale", ["low", "high"]], scale.interval(0.95), rtol=1e-3)
    for text in (str(summary), summary._repr_html_()):
        assert all(word in text for word in ("loc.slope[YEAR]", "1829", "342", "AIC 235.23"))
    assert max(map(len, str(summary).splitlines())) <= 80


@pytest.mark.slow
def test_tied_and_frozen_parameters_are_not_counted():
    x = np.random.default_rng(0).normal(np.arange(200) % 4 // 3 * 8.0) * 1e3
    model = d.Mixture([0.5, 0.5], d.Normal([0.0, 1.0], 1e3))
    result = fit(KEY, model, x, freeze="components.scale")
    fitted = result.model
    density = stats.norm.pdf(x[:, None], fitted.components.loc, 1e3) @ np.asarray(fitted.weights)
    assert_allclose(result.aic, 2 * 3 - 2 * np.log(density).sum(), rtol=1e-6)
    names = [line.name for line in result.summary().lines]
    assert names == ["weights[0]", "weights[1]", "components.loc[0]", "components.loc[1]"]


def test_a_fit_with_no_maximum_says_why_it_has_no_criteria():
    result = d.FitResult(d.Normal(), np.zeros(1), np.zeros(0), True)
    with pytest.raises(ValueError, match="aic needs a small parametric model"):
        _ = result.aic
