"""A density estimator, a regressor and an imputer."""

from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from distributions.data.frames import UserTable, build
from distributions.sklearn.base import TableEstimator
from distributions.table.prediction import Prediction


class FlowDensity(DensityMixin, TableEstimator):
    """`p(row)`, fitted by `fit_density` to a table that may hold labels and gaps.

    The arguments are those of `fit_density`, and `random_state` stands for its key.

    Attributes:
        density_: The fitted `TableDensity`.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the density of `X`."""
        self.density_ = self._fit(self._table(X, reset=True))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row's known cells."""
        columns = self._columns(self._table(X, reset=False))
        return self.density_.log_prob(columns, missing="marginalize", unknown="rare")

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-density of the rows, as for `KernelDensity`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw rows, as a table of the kind that was fitted."""
        check_is_fitted(self)
        return self.density_.sample(self._key(random_state), n_samples)


class FlowRegressor(RegressorMixin, TableEstimator):
    """`p(y | X)`, for features that may hold labels and gaps.

    The arguments are those of `fit_density`, and `random_state` stands for its key. In `supports`
    the target is named `"y"`, as in `supports={"y": constraints.positive}`.

    Attributes:
        density_: The fitted `TableDensity`. It is given the features and models the target.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the distribution of `y` given `X`."""
        if y is None:
            raise ValueError("FlowRegressor requires y to be passed, but the target y is None.")
        columns = self._columns(self._table(X, reset=True))
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        y = column_or_1d(y, warn=True)
        check_consistent_length(next(iter(columns.values()), y), y)
        target = "y"
        while target in columns:
            target += "_"
        supports = self.supports and {
            target if k == "y" else k: x for k, x in self.supports.items()
        }
        self.density_ = self._fit(columns | {target: y}, list(columns), supports=supports)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The mean of `y` for each row."""
        return self.predict_distribution(X).mean()

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Quantiles of `y`, of shape `(rows, len(quantiles))`, or `(rows,)` for a number."""
        return self.predict_distribution(X).quantile(quantiles)

    def predict_distribution(self, X: Any) -> Prediction:
        """The whole distribution of `y` for each row."""
        columns = self._columns(self._table(X, reset=False))
        return self.density_.predict(columns, self.density_.columns[0], unknown="rare")


class FlowImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fills each gap from `p(cell | the row's known cells)`.

    `method` is that of `TableDensity.impute`: `"mean"`, or `"sample"` for joint draws. The other
    arguments are those of `fit_density`, and `random_state` stands for its key.

    Attributes:
        density_: The fitted `TableDensity`.
    """

    def __init__(
        self,
        *,
        method: Any = "mean",
        categorical: Any = (),
        supports: Any = None,
        dequantize: bool = True,
        members: int | None = None,
        hidden: Any = None,
        steps: int = 30_000,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            categorical=categorical,
            supports=supports,
            dequantize=dequantize,
            members=members,
            hidden=hidden,
            steps=steps,
            random_state=random_state,
        )
        self.method = method

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the density of `X`, from all its known cells."""
        if self.method not in ("mean", "sample"):
            raise ValueError(f'method must be "sample" or "mean", got {self.method!r}.')
        self.density_ = self._fit(self._table(X, reset=True))
        # It moves on with each call, or rows that come one at a time would all get the same noise.
        self._noise = np.random.RandomState(check_random_state(self.random_state).randint(2**31))
        return self

    def transform(self, X: Any) -> Any:
        """`X` without gaps: a DataFrame for a DataFrame, and otherwise an array."""
        table = self._table(X, reset=False)
        frame, key = UserTable(table), self._key(self._noise)
        options: dict[str, Any] = {"method": self.method, "unknown": "rare"}
        if frame.kind == "array" or frame.names == self._names:
            return self.density_.impute(key, table, **options)
        filled = self.density_.impute(key, self._columns(table), **options)
        return build("array", {name: np.asarray(column) for name, column in filled.items()})
