"""The estimators under scikit-learn's own checks, and inside its tools."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from distributions.sklearn import FlowDensity, FlowImputer, FlowRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The density was still")]
SMALL = {"members": 1, "hidden": (8,), "steps": 25, "random_state": 0}


@parametrize_with_checks([cls(**SMALL) for cls in (FlowDensity, FlowRegressor, FlowImputer)])
def test_estimator_checks(estimator, check):
    check(estimator)


def houses(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    area, town = rng.normal(size=rows), rng.choice(["a", "b"], rows)
    mean = 2 * area + 3 * (town == "b")
    X = pd.DataFrame({"area": area, "rooms": rng.normal(area, 0.2), "town": town})
    return X.set_axis(rng.permutation(rows)), rng.normal(mean, 0.5), mean


def test_the_regressor_takes_labels_and_gaps_and_gives_quantiles():
    (X, y, _), (test, _, mean) = houses(), houses(seed=1)
    X.iloc[::7, 0] = np.nan
    regressor = FlowRegressor(members=1, random_state=0).fit(X, y)
    truth = stats.norm(mean[:, None], 0.5).ppf([0.1, 0.9])
    assert np.abs(regressor.predict_quantiles(test, [0.1, 0.9]) - truth).mean() < 0.15
    assert np.abs(regressor.predict(test.assign(area=np.nan)) - mean).mean() < 0.45
    assert cross_val_score(FlowRegressor(**SMALL), X, y, cv=2, error_score="raise").min() > 0.9


def test_the_imputer_feeds_a_pipeline():
    X, _, _ = houses()
    X, y = X.drop(columns="town"), X["area"].copy()
    X.iloc[::2, 0] = np.nan
    pipeline = make_pipeline(FlowImputer(**SMALL), StandardScaler(), LinearRegression())
    assert cross_val_score(pipeline, X, y, cv=2, error_score="raise").min() > 0.96
    filled = FlowImputer(**SMALL).set_output(transform="pandas").fit_transform(X)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_columns_are_matched_by_name(make):
    X, y, _ = houses()
    X = X.reset_index(drop=True)
    regressor, reordered = FlowRegressor(**SMALL).fit(make(X), y), make(X.iloc[:, [1, 0, 2]])
    np.testing.assert_array_equal(regressor.predict(reordered), regressor.predict(make(X)))
    with pytest.raises(ValueError, match=r"Check .*'size'"):
        regressor.predict(make(X.rename(columns={"area": "size"})))


def test_a_label_that_a_fold_never_saw_is_scored():
    X, y, _ = houses()
    X.iloc[[3, 400], 2] = ["c", "d"]
    assert cross_val_score(FlowRegressor(**SMALL), X, y, cv=2, error_score="raise").min() > 0.9


def test_rows_that_are_imputed_one_at_a_time_get_their_own_noise():
    X = houses(300)[0].drop(columns="town")
    row = X[:1].assign(area=np.nan)
    imputers = [FlowImputer(method="sample", **SMALL).fit(X) for _ in range(2)]
    first, again = ([each.transform(row).iloc[0, 0] for _ in range(40)] for each in imputers)
    assert first == again
    assert np.std(first) == pytest.approx(0.2, rel=0.35)


def test_a_grid_search_prefers_the_density_that_was_trained():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    X = np.c_[x, rng.normal(np.sin(3 * x), 0.1)]
    estimator = FlowDensity(members=1, random_state=0)
    search = GridSearchCV(estimator, {"steps": [1, 500]}, cv=2, error_score="raise").fit(X)
    assert search.best_params_ == {"steps": 500}
    assert search.best_estimator_.sample(5).shape == (5, 2)
