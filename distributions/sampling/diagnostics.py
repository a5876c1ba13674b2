"""Effective sample size and R-hat, on normal scores of the draws and of their deviations.

Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding, and
localization". Draws have the shape `(chains, draws, coordinates)`.
"""

import numpy as np
from scipy import fft, special, stats


def diagnose(draws: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each coordinate's effective size, and its R-hat over `groups` of chains laid end to end."""
    rows = draws.reshape(-1, draws.shape[-1])
    sizes, r_hats = [], []
    for values in (rows, np.abs(rows - np.median(rows, axis=0))):
        ranks = stats.rankdata(np.ascontiguousarray(values.T), axis=1)
        scores = special.ndtri((ranks - 0.375) / (len(rows) + 0.25)).reshape(-1, *draws.shape[:2])
        sizes.append(_effective_size(scores))
        parts = scores.reshape(len(scores), groups, -1, 2, draws.shape[1] // 2)
        for halves in (parts, parts.swapaxes(2, 3)):  # Split between chains, and then in time.
            r_hats.append(_r_hat(halves.reshape(len(scores), 2 * groups, -1)))
    return np.min(sizes, axis=0), np.max(r_hats, axis=0)


def _r_hat(x: np.ndarray) -> np.ndarray:
    within, between = x.var(axis=2, ddof=1).mean(axis=1), x.mean(axis=2).var(axis=1, ddof=1)
    ratio = np.divide(between, within, out=np.full(len(x), np.inf), where=within > 0)
    return np.sqrt(1 - 1 / x.shape[2] + ratio)


def _effective_size(x: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence, about the mean of all chains."""
    _, chains, count = x.shape
    spectrum = fft.rfft(x - x.mean(axis=(1, 2), keepdims=True), 2 * count, axis=2)
    sums = fft.irfft(np.square(np.abs(spectrum)).sum(axis=1), 2 * count, axis=1)[:, :count]
    correlations = np.divide(sums, sums[:, :1], out=np.ones_like(sums), where=sums[:, :1] > 0)
    pairs = correlations[:, : count // 2 * 2].reshape(len(x), -1, 2).sum(axis=2)
    time = 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1
    return chains * count / np.maximum(time, 1)


def first_lag_times(points: np.ndarray) -> np.ndarray:
    """Each coordinate's autocorrelation time, from its first lag. Iterations are the first axis.

    It is for runs too short to show any other lag.
    """
    ranks = (
        points.reshape(-1, points.shape[2]).argsort(axis=0).argsort(axis=0).reshape(points.shape)
    )
    x = ranks - ranks.mean()
    moved = np.square(np.diff(x, axis=0)).mean(axis=(0, 1)) / (2 * x.var())
    return np.maximum(2 / np.maximum(moved, 1e-6) - 1, 1)
