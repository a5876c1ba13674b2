"""The linear path of a `TimeSeriesFlow`, by weighted least squares on the host.

Each feature has its own regression. An information criterion chooses how many of its own lags it
uses, and then how many of the others'. A feature that wanders is regressed in differences, and gets
a unit root as far as the data allows: an estimated root pulls every forecast of a random walk back
to its old mean.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

_MOST_VALUES = 2**22  # In the design matrix.
_PENALTY = 2.5  # For each coefficient, in twice the log-likelihood. Akaike's is 2.
# The t-statistics within which a level or a drift gets no weight. Under a unit root the level's
# leans below 0 (Dickey and Fuller, 1979). These were chosen on simulated walks and AR(1) series.
_ROOT_DOUBT, _EXPLOSION_DOUBT, _DRIFT_DOUBT = 1.0, 0.5, 1.0
_RIDGE = 1e-10


class Design(NamedTuple):
    """Regressors, which are `basis @ [1, condition[t], y[t - 1], ...]`, and the steps `y[t]`."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    basis: np.ndarray
    lag: np.ndarray  # How far back each regressor reaches: 0 for the constant and the covariates.
    feature: np.ndarray  # Whose past it is, or -1.


def least_squares(
    series: np.ndarray, covariates: np.ndarray, weights: np.ndarray, lags: int
) -> dict[str, np.ndarray]:
    """The fields of an `Autoregression`, for standardised arrays of shape `(count, time, ...)`."""
    count, length, features = series.shape
    # One series needs a few rows for each coefficient, and gives up a row for each lag.
    order = min(lags, int(length * count / (count + 2)), length - 1)
    design = _design(series, covariates, weights, order, np.zeros(features, bool))
    noise = np.array([_residuals(design, j).std() for j in range(features)])
    wanders = (_spread_of_levels(series) > 0.7 * noise) & bool(order)
    design = _design(series, covariates, weights, order, wanders)
    equations = [_Equation(design, j, bool(wanders[j])) for j in range(features)]

    table = np.zeros((lags + 1, features, 1 + covariates.shape[-1] + lags * features))
    scales = np.zeros((lags + 1, features, features))
    reach = max(int(design.lag[equation.columns].max(initial=0)) for equation in equations)
    reach = max(reach, int(wanders.any()))
    for known in range(reach + 1):
        rows, used = zip(
            *(e.solve(known if known < reach else order) for e in equations), strict=True
        )
        errors = design.y - design.x @ np.transpose(rows)
        table[known:, :, : len(design.basis)] = rows @ design.basis
        scales[known:] = _cholesky(errors, design.weights, np.array(used))
    changes = np.diff(series, axis=1).std((0, 1)) if length > 1 else np.ones(features)
    pace = np.linalg.norm(scales[-1], axis=1) / np.where(changes > 0, changes, 1)
    return {"weights": table, "scale": scales, "pace": pace, "wanders": wanders}


def _spread_of_levels(series: np.ndarray) -> np.ndarray:
    """How far the means of long stretches lie from one another."""
    blocks = np.array_split(series, np.clip(series.shape[1] // 8, 1, 6), axis=1)
    return np.concatenate([block.mean(1) for block in blocks]).std(0)


def _design(
    series: np.ndarray, covariates: np.ndarray, weights: np.ndarray, order: int, wanders: np.ndarray
) -> Design:
    features, fixed = series.shape[-1], 1 + covariates.shape[-1]
    size = fixed + order * features
    rows = max(_MOST_VALUES // size, 8 * size)
    last = slice(-max(rows // series.shape[1], 1), None), slice(-rows - order, None)
    series, covariates, weights = series[last], covariates[last], weights[last]
    windows = np.moveaxis(sliding_window_view(series, order + 1, axis=1), -1, 2)[:, :, ::-1]
    y, past = windows[:, :, 0], windows[:, :, 1:].reshape(*windows.shape[:2], -1)
    x = np.concatenate([np.ones_like(y[..., :1]), covariates[:, order:], past], axis=-1)
    # A step without weight was filled in, so it is no regressor either, if enough rows are left.
    whole = weights[:, order:] * (sliding_window_view(weights, order + 1, axis=1) > 0).all(-1)
    plenty = np.count_nonzero(whole) >= min(4 * size, whole.size / 2)
    weights = whole if plenty else weights[:, order:]
    weights = weights if weights.any() else np.ones_like(weights)
    lag = np.concatenate([np.zeros(fixed, int), np.repeat(np.arange(order) + 1, features)])
    feature = np.concatenate([np.full(fixed, -1), np.tile(np.arange(features), order)])
    basis, differenced = np.eye(size), np.flatnonzero((lag > 1) & wanders[feature])
    basis[differenced, differenced - features] = -1
    kept = weights > 0
    return Design(
        x[kept] @ basis.T, y[kept], weights[kept] / weights[kept].mean(), basis, lag, feature
    )


def _residuals(design: Design, j: int) -> np.ndarray:
    x = design.x[:, np.isin(design.feature, (-1, j))]
    return design.y[:, j] - x @ np.linalg.solve(_ridged(x.T @ x), x.T @ design.y[:, j])


class _Equation:
    """The regression of one feature, with the columns that it chose."""

    def __init__(self, design: Design, j: int, wanders: bool) -> None:
        self.design, self.j = design, j
        self.offset = wanders * ((design.lag == 1) & (design.feature == j)).astype(float)
        target, errors = design.y[:, j] - design.x @ self.offset, _residuals(design, j)
        self.root = np.sqrt(design.weights / _local_variances(errors))
        self.x, self.target = design.x * self.root[:, None], target * self.root
        columns = np.flatnonzero(design.lag == 0)
        own = design.feature == j
        columns = self._extended(columns, own, least=int(wanders))
        self.columns = self._extended(columns, ~own & (design.lag > 0), least=0)
        if wanders:
            level = int(self.offset.argmax())
            kept = self._shrink(level, _ROOT_DOUBT, _EXPLOSION_DOUBT)
            if not kept:
                self._shrink(0, _DRIFT_DOUBT, _DRIFT_DOUBT)

    def solve(self, known: int) -> tuple[np.ndarray, int]:
        """The coefficients when only `known` steps have passed, and how many were estimated."""
        columns = self.columns[self.design.lag[self.columns] <= known]
        row, x, target = self.offset.copy(), self.x[:, columns], self.target
        if not known:
            columns = np.union1d(columns, [0])
            row, x, target = 0 * row, self.design.x[:, columns], self.design.y[:, self.j]
        row[columns] += np.linalg.solve(_ridged(x.T @ x), x.T @ target)
        return row, len(columns)

    def _extended(self, columns: np.ndarray, candidates: np.ndarray, least: int) -> np.ndarray:
        """`columns` and the candidates up to the lag with the best information criterion."""
        rows, lag = len(self.x), self.design.lag
        more = np.flatnonzero(candidates)[: max(rows // 2 - len(columns), least)]
        joined = np.concatenate([columns, more])
        x = np.column_stack([self.x[:, joined], self.target])
        # The last row of the factor has what each column explains beyond those before it.
        squares = np.cumsum(np.square(np.linalg.cholesky(_ridged(x.T @ x))[-1])[::-1])[::-1]
        sizes = len(columns) + np.searchsorted(lag[more], np.arange(least, lag.max() + 1), "right")
        penalties = _PENALTY * sizes * rows / np.maximum(rows - sizes - 1, 1)
        return joined[: sizes[np.argmin(rows * np.log(squares[sizes]) + penalties)]]

    def _shrink(self, column: int, below: float, above: float) -> float:
        """Fix a coefficient at `1 - (doubt / t)²` of its estimate, or at 0 (Breiman, 1995)."""
        self.columns = self.columns[self.columns != column]
        x = np.column_stack([self.x[:, self.columns], self.x[:, column], self.target])
        (own, _), (explained, left) = np.linalg.cholesky(_ridged(x.T @ x))[-2:, -2:]
        t = explained / left * np.sqrt(max(len(x) - x.shape[1] + 1, 1))
        doubt = below if t < 0 else above
        coefficient = explained / own * (1 - (doubt / t) ** 2) if abs(t) > doubt else 0.0
        self.offset[column] += coefficient
        self.target = self.target - coefficient * self.x[:, column]
        return coefficient


def _local_variances(errors: np.ndarray) -> np.ndarray:
    """Variances from the errors before each, so that turbulence and outliers do not set the fit."""
    squares = np.square(errors) / max(np.square(errors).mean(), np.finfo(float).tiny)
    recent = signal.lfilter([0, 0.1], [1, -0.9], squares - 1) + 1
    return np.maximum(recent + np.median(recent), squares / 25) + 1e-12


def _cholesky(errors: np.ndarray, weights: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The factor of the errors' covariance on new steps, given the coefficients spent on these."""
    rows = len(errors)
    errors = errors * np.sqrt(weights[:, None] / rows * (rows + used) / np.maximum(rows - used, 1))
    covariance = errors.T @ errors
    floor = np.diag(covariance) * min(len(used) / rows, 1) * 1e-3 + 1e-11
    return np.linalg.cholesky(covariance + np.diag(floor))


def _ridged(gram: np.ndarray) -> np.ndarray:
    """Invertible even if columns repeat, as a full set of indicators and the constant do."""
    return gram + np.diag(_RIDGE * np.diag(gram) + 1e-30)
