"""Diagnostics of importance ratios."""

import math

import numpy as np
from jax.typing import ArrayLike

# Ratios this close to one another, in nats, differ by rounding and have no tail to fit.
_FLAT = 1e-3


def pareto_k(log_ratios: ArrayLike) -> float:
    """The shape k of a generalised Pareto distribution fitted to the largest ratios.

    The ratios have `1 / k` finite moments, and importance sampling is unreliable above 0.7. The
    result is 0 for ratios that are constant, and infinite if one of them is NaN or infinite.

    Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto Smoothed Importance Sampling".
    """
    ordered = np.sort(np.asarray(log_ratios, np.float64).ravel())
    if not np.isfinite(ordered[-1]):
        return math.inf
    count = math.ceil(min(ordered.size / 5, 3 * math.sqrt(ordered.size)))
    ordered = ordered[-count - 1 :] - ordered[-1]
    if ordered[0] > -_FLAT:
        return 0.0
    excess = np.exp(ordered[1:]) - np.exp(ordered[0])
    excess = excess[excess > np.finfo(np.float64).tiny ** 0.5]
    if excess.size < 5:
        # Either a few ratios carry all the weight, or the rest are tied by rounding.
        return math.inf if ordered[0] < -1 else 0.0
    # The paper's weak prior: ten more observations at k = 0.5.
    return (excess.size * _fit_shape(excess) + 10 * 0.5) / (excess.size + 10)


def effective_share(log_ratios: np.ndarray) -> float:
    """The effective sample size of the weighted draws, as a share of their number."""
    peak = log_ratios.max()
    if not np.isfinite(peak):
        return 0.0
    weights = np.exp(log_ratios - peak)
    return float(weights.mean() ** 2 / np.square(weights).mean())


def _fit_shape(excess: np.ndarray) -> float:
    """The empirical Bayes estimate of Zhang and Stephens (2009), from sorted positive values."""
    n = excess.size
    points = 30 + math.isqrt(n)
    quartile = excess[int(n / 4 + 0.5) - 1]
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[-1] + offsets / (3 * quartile)
    rates = rates[rates != 0]
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    log_likelihoods = n * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(log_likelihoods - log_likelihoods.max()))
    return float(np.log1p(-rate * excess).mean())
