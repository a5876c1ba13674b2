"""Which cells are missing: whether that depends on the others, and how."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from distributions.table.columns import FEWEST_ROWS, Category, Column
from distributions.table.schema import Schema, StandardRows

_ROWS = 20_000
# A shift of a mean by this many standard deviations matters, if it is this many standard errors.
_SHIFT, _SURE = 0.02, 4.5
_THRESHOLDS = np.linspace(-2.5, 2.5, 51)
_MOST_VALUES = 2**24
_MOST_TERMS = 16
_RIDGE = 0.01
_KINDS = ("gap", "atom", "above", "value")

Term = tuple[str, int, float]
"""One of `_KINDS`, a column, and the atom or the warped value that it is compared with."""


@dataclass(frozen=True)
class GapRegression:
    """A logistic regression of one column's gaps on the other cells and the gaps before it."""

    column: int
    terms: tuple[Term, ...]
    weights: tuple[float, ...]  # The intercept comes first.

    def __post_init__(self) -> None:
        numbers = [*self.weights, *(level for _, _, level in self.terms)]
        if not (
            len(self.weights) == len(self.terms) + 1
            and all(isinstance(x, float) and math.isfinite(x) for x in numbers)
            and all(kind in _KINDS for kind, _, _ in self.terms)
        ):
            raise ValueError("TableDensity: the model of the gaps is inconsistent.")


def gaps_are_selective(schema: Schema, rows: StandardRows) -> bool:
    """Whether the rows that have some modelled column differ from all rows in another column.

    Then a network that learns from the known cells alone learns a biased distribution.
    """
    if rows.known[: schema.modelled].all():
        return False
    rows = rows.take(np.arange(0, rows.known.shape[1], -(-rows.known.shape[1] // _ROWS)))
    z = np.clip(schema.features(rows, np)[1], -3, 3)
    seen = np.tile(rows.known[schema.feature_column], (2, 1)).astype(float)
    counts = np.maximum(seen.sum(1, keepdims=True), 1)
    values = np.concatenate([z, np.abs(z)])
    values = (values - (values * seen).sum(1, keepdims=True) / counts) * seen
    values /= np.sqrt((values**2).sum(1, keepdims=True) / counts) + 1e-9
    gaps = 1.0 - rows.known[: schema.modelled].T
    sums, lacking = np.abs(values @ gaps), seen @ gaps
    having = counts - lacking
    unusual = sums > _SURE * np.sqrt(lacking * having / counts)
    return bool((unusual & (sums > _SHIFT * having) & (np.minimum(lacking, having) >= 5)).any())


def fit_gaps(
    columns: Sequence[Column], rows: StandardRows, missing: np.ndarray
) -> tuple[GapRegression, ...]:
    """A regression for each of the first columns that `missing` marks gaps in.

    `rows` are in a random order.
    """
    gapped = np.flatnonzero(missing.any(1)).tolist()
    if not gapped:
        return ()
    terms: list[Term] = [("gap", i, 0.0) for i in gapped]
    for i, column in enumerate(columns):
        counts = np.bincount(rows.atom[i, rows.shown[i]] + 1, minlength=1)[1:]
        terms += [("atom", i, float(a)) for a in np.flatnonzero(counts >= 2 * FEWEST_ROWS)]
        if not isinstance(column, Category):
            terms += [("value", i, 0.0), *(("above", i, t) for t in _THRESHOLDS.tolist())]
    some = np.arange(min(missing.shape[1], _ROWS, max(_MOST_VALUES // len(terms), 1000)))
    x = _predictors(columns, terms, rows.take(some), missing[:, some])
    known = ~np.isnan(x)
    means = np.nansum(x, 1, keepdims=True) / np.maximum(known.sum(1, keepdims=True), 1)
    x = np.where(known, x, means).astype(np.float32)
    owners = np.array([[j] for _, j, _ in terms])
    # A predictor that sets a row or two apart would only describe them.
    varies = np.minimum((x > means).sum(1), (x < means).sum(1)) >= 2 * FEWEST_ROWS
    regressions = []
    for i in gapped:
        usable = varies & [j < i if kind == "gap" else j != i for kind, j, _ in terms]
        # A draw knows the gaps before this column, where it reads 0, but not those after it.
        seen = np.where(known | (owners > i), x, 0)
        chosen, weights = _forward_selection(seen, missing[i, some], usable)
        weights = weights if chosen else logit(missing[i].mean(keepdims=True))
        regressions.append(
            GapRegression(i, tuple(terms[k] for k in chosen), tuple(weights.tolist()))
        )
    return tuple(regressions)


def draw_gaps(
    rng: np.random.Generator,
    regressions: Sequence[GapRegression],
    columns: Sequence[Column],
    rows: StandardRows,
    drawn: np.ndarray,
) -> np.ndarray:
    """Which of the `drawn` cells of complete rows are missing."""
    missing = np.zeros_like(drawn)
    for regression in regressions:
        seen = rows._replace(known=~missing)
        x = np.nan_to_num(_predictors(columns, regression.terms, seen, missing))
        chances = expit(regression.weights[0] + np.array(regression.weights[1:]) @ x)
        missing[regression.column] = drawn[regression.column] & (rng.random(len(x.T)) < chances)
    return missing


def _predictors(
    columns: Sequence[Column], terms: Sequence[Term], rows: StandardRows, missing: np.ndarray
) -> np.ndarray:
    x = np.empty((len(terms), missing.shape[1]), np.float32)
    warped = [
        value if isinstance(column, Category) else column.warp.forward(value).clip(-4, 4)
        for column, value in zip(columns, rows.value, strict=True)
    ]
    for k, (kind, i, level) in enumerate(terms):
        if kind == "gap":
            x[k] = missing[i]
            continue
        above = warped[i] > level if kind == "above" else warped[i]
        x[k] = np.where(rows.known[i], rows.atom[i] == level if kind == "atom" else above, np.nan)
    return x


def _forward_selection(
    x: np.ndarray, y: np.ndarray, usable: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """Add the predictor with the best score test, while it gains more than any would by chance."""
    chosen: list[int] = []
    design = np.ones((1, len(y)))
    weights, loss = _logistic(design, y, np.zeros(1))
    while len(chosen) < _MOST_TERMS and usable.any() and y.sum() >= 2 * FEWEST_ROWS:
        p = expit(weights @ design)
        weighted = design * p * (1 - p)
        shared = x @ np.float32(weighted.T)
        explained = np.linalg.solve(weighted @ design.T + _RIDGE * np.eye(len(design)), shared.T)
        variance = np.einsum("kn,kn,n->k", x, x, np.float32(weighted[0])) - (
            shared.T * explained
        ).sum(0)
        gains = np.where(usable, (x @ np.float32(y - p)) ** 2 / (np.abs(variance) + 0.1), -1)
        wider = np.vstack([design, x[best := int(gains.argmax())]])
        new_weights, new_loss = _logistic(wider, y, np.append(weights, 0))
        if loss - new_loss < np.log(usable.sum()) + 3:
            break
        chosen, design, weights, loss = [*chosen, best], wider, new_weights, new_loss
    return chosen, weights


def _logistic(design: np.ndarray, y: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = weights @ design
        value = -log_expit(np.where(y, logits, -logits)).sum() + _RIDGE * weights @ weights / 2
        return value, design @ (expit(logits) - y) + _RIDGE * weights

    found = minimize(loss, start, jac=True, method="L-BFGS-B")
    return found.x, found.fun
