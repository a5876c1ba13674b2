"""The sizes of a series' errors: typical, local, across groups, and beyond belief."""

import numpy as np
from scipy import optimize, signal, special

from bijectors.recurrent.kalman import HUGE

_LEAST_LIMIT, _FEW = 6.0, 4


def typical_change(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Each series' mean absolute change, with the largest tenth cut back."""
    changes = np.abs(np.diff(values))
    known = np.where(seen[:, 1:], changes, np.nan)
    cut = np.nanquantile(known, 0.9, axis=1, keepdims=True, method="lower")
    return np.maximum(np.nanmean(np.minimum(known, cut), 1, keepdims=True), 1e-12)


def among_largest(sizes: np.ndarray, percent: int) -> float:
    """The size that this share of them exceeds, or at least a few for each percent."""
    rank = min(percent * max(_FEW, sizes.size // 100), sizes.size // 2)
    return float(-np.partition(-sizes.ravel(), rank)[rank])


def glitch_limit(errors: np.ndarray, spread: float = 1.0) -> float:
    """The size that one error in 10,000 exceeds, by a Pareto tail, and at least a few spreads."""
    far, near = (among_largest(np.abs(errors), percent) for percent in (1, 10))
    return min(max(far * (far / max(near, 1e-3 * far, 1e-30)) ** 2, _LEAST_LIMIT * spread), HUGE)


def inverse_gamma(variances: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The degrees of freedom and the scale of the variances behind these (Smyth, 2004)."""
    usable = (counts >= min(counts.max(), 2)) & (variances > 0) & (counts > 0)
    if not usable.any():
        return HUGE, 1e-24
    variances, counts = variances[usable], counts[usable]
    chance = special.polygamma(1, counts / 2).mean() * (1 + 3 * np.sqrt(2 / len(counts)))
    if (excess := np.log(variances).var() - chance) <= 1e-4:
        return HUGE, float(np.average(variances, weights=counts))
    freedom = 2 * optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-4, 1e5)
    bias = np.maximum(counts, 3) / (np.maximum(counts, 3) - 2)
    return freedom, float(1 / np.mean(1 / (variances * bias)))


def local_variances(errors: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Variances from the errors before each, so that turbulence does not set the fit."""
    squares = np.where(scored, np.square(errors) / max(np.square(errors[scored]).mean(), 1e-30), 1)
    recent = signal.lfilter([0, 0.1], [1, -0.9], squares - 1) + 1
    return np.maximum(recent + np.median(recent), squares / 25) + 1e-12
