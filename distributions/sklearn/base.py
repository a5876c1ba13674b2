"""What the estimators share: their options, and scikit-learn's rules for input."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from distributions.data.arrays import column_names
from distributions.data.cells import Name, from_objects
from distributions.data.frames import UserTable, as_narwhals
from distributions.data.wording import listing
from distributions.table.density import TableDensity
from distributions.table.fitting import fit_table
from distributions.table.recipe import EnsembleOptions

_MIN_ROWS = 3


class TableEstimator(BaseEstimator):
    """An estimator that fits a `TableDensity` and keeps it as `density_`."""

    _is_named: bool

    def __init__(
        self,
        *,
        categorical: Name | Sequence[Name] = (),
        supports: Mapping[Name, Any] | None = None,
        dequantize: bool = True,
        members: int | None = None,
        hidden: Sequence[int] | None = None,
        steps: int = 30_000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.categorical = categorical
        self.supports = supports
        self.dequantize = dequantize
        self.members = members
        self.hidden = hidden
        self.steps = steps
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> Any:
        """A DataFrame as it is, so that its columns keep their types, or else a checked array."""
        if not reset:
            check_is_fitted(self)
        if issparse(X):
            raise TypeError("Sparse input is not supported. Pass X.toarray().")
        if isinstance(X, Mapping):
            raise TypeError(f"{type(self).__name__} takes a DataFrame or an array, not a dict.")
        X = X.collect() if column_names(X) is not None and hasattr(X, "collect") else X
        if column_names(X) is None:
            X = self._array(X, _MIN_ROWS if reset else 1)
        elif not reset and self._is_named:
            X = self._in_fitted_order(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._names, self._is_named = UserTable(X).names, column_names(X) is not None
        return X

    def _in_fitted_order(self, X: Any) -> Any:
        """scikit-learn checks the names of some tables only, and goes on by position."""
        names, table = UserTable(X).names, as_narwhals(X)
        if set(names) != set(self._names):
            raise ValueError(
                f"{type(self).__name__} was fitted to the columns {listing(self._names)}, but X "
                f"has {listing(names)}. Check {listing(set(names) ^ set(self._names))}."
            )
        order = [names.index(name) for name in self._names]
        return X if names == self._names else table[:, order].to_native()  # type: ignore[index]

    def _array(self, X: Any, min_rows: int) -> np.ndarray:
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, object)  # NumPy would turn the numbers beside a label into text.
        options = {"ensure_all_finite": False, "ensure_min_samples": min_rows, "estimator": self}
        X = check_array(X, dtype=None, **options)
        if X.dtype == object:
            for column in X.T:
                if from_objects(column.tolist()).holds == "objects":
                    column.astype(float)  # Raises the TypeError that scikit-learn's users expect.
        return X

    def _columns(self, table: Any) -> dict[Name, Any]:
        """The columns under the names of the fit, from a table in that order."""
        return dict(zip(self._names, UserTable(table).columns, strict=True))

    def _key(self, random_state: Any = None) -> jax.Array:
        state = check_random_state(self.random_state if random_state is None else random_state)
        return jax.random.key(state.randint(2**31 - 1))

    def _fit(self, table: Any, given: Sequence[Name] = (), **changes: Any) -> TableDensity:
        rows = len(UserTable(table).columns[0]) if UserTable(table).columns else 0
        if rows < _MIN_ROWS:
            raise ValueError(f"Found {rows} sample(s), but a minimum of {_MIN_ROWS} is required.")
        options = EnsembleOptions(self.members, self.hidden, self.steps, progress=False)
        arguments = {
            name: getattr(self, name) for name in ("supports", "dequantize", "categorical")
        }
        return fit_table(
            self._key(),
            table,
            options,
            given=given,
            missing="keep",
            any_size=True,
            **arguments | changes,
        )
