"""Pareto-smoothed importance weights.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto Smoothed Importance Sampling".
"""

import math
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike
from scipy import special

# Ratios this close to one another, in nats, differ by rounding and have no tail to fit.
_FLAT = 1e-3


class Weights(NamedTuple):
    """Smoothed importance weights, and what they say of the normalising constant."""

    log_weights: np.ndarray  # Their exponentials sum to 1.
    pareto_k: float
    log_evidence: float
    log_evidence_error: float

    @property
    def ess(self) -> float:
        """The effective sample size."""
        return float(1 / np.exp(2 * self.log_weights).sum())

    @property
    def share(self) -> float:
        """The effective sample size, as a share of the number of draws."""
        return self.ess / self.log_weights.size


def weigh(log_ratios: np.ndarray) -> Weights:
    """Weights from log ratios, which are finite or `-inf`, and not all the latter."""
    peak, count = log_ratios.max(), log_ratios.size
    raw = log_ratios - peak
    smoothed, k, largest_excess = _smooth(raw)
    log_total = special.logsumexp(smoothed)
    # Smoothing lowers the variance by biasing the estimate, so its own variance is too small.
    variance = max(np.exp(x).var() / np.exp(x).mean() ** 2 for x in (raw, smoothed)) / count
    # No sample's variance shows the mass that the fitted tail puts beyond its largest draw.
    heavy = np.clip(k, 0, 0.9)
    unseen = largest_excess / np.exp(log_total) * heavy / (1 - heavy) / 2
    error = math.sqrt(variance + unseen**2)
    return Weights(smoothed - log_total, k, float(peak + log_total - math.log(count)), error)


def pareto_k(log_ratios: ArrayLike) -> float:
    """The shape k of a generalised Pareto distribution fitted to the largest ratios.

    The ratios have `1 / k` finite moments. The result is 0 for ratios that are constant, and
    infinite if one of them is NaN or infinite.
    """
    log_ratios = np.asarray(log_ratios, np.float64).ravel()
    peak = log_ratios.max()
    return _smooth(log_ratios - peak)[1] if np.isfinite(peak) else math.inf


def _smooth(log_ratios: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Ratios of at most 1 with their tail replaced by a fitted one, its k, and its height."""
    count = math.ceil(min(log_ratios.size / 5, 3 * math.sqrt(log_ratios.size)))
    order = np.argsort(log_ratios)[-count - 1 :]
    log_cutoff = log_ratios[order[0]]
    if log_cutoff > -_FLAT:
        return log_ratios, 0.0, 0.0
    cutoff = np.exp(log_cutoff)
    tail = order[np.exp(log_ratios[order]) - cutoff > np.finfo(np.float64).tiny ** 0.5]
    if tail.size < 5:
        # Either a few ratios carry all the weight, or the rest are tied by rounding.
        return log_ratios, math.inf if log_cutoff < -1 else 0.0, 1 - cutoff
    k, scale = _fit_tail(np.exp(log_ratios[tail]) - cutoff)
    k = (tail.size * k + 10 * 0.5) / (tail.size + 10)  # The paper's prior: ten more at k = 0.5.
    depths = -np.log1p(-(np.arange(tail.size) + 0.5) / tail.size)
    excess = np.minimum(scale * depths * special.exprel(k * depths), 1 - cutoff)
    smoothed = log_ratios.copy()
    smoothed[tail] = np.log(cutoff + excess)
    return smoothed, k, excess[-1]


def _fit_tail(excess: np.ndarray) -> tuple[float, float]:
    """The shape and scale by Zhang and Stephens (2009), from sorted positive values."""
    n = excess.size
    points = 30 + math.isqrt(n)
    quartile = excess[int(n / 4 + 0.5) - 1]
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[-1] + offsets / (3 * quartile)
    rates = rates[rates != 0]
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    log_likelihoods = n * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(log_likelihoods - log_likelihoods.max()))
    shape = float(np.log1p(-rate * excess).mean())
    return shape, float(-shape / rate)
