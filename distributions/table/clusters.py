"""Fit the Gaussians of a table, to rows with gaps, and find clusters if it has any."""

import numpy as np
from scipy.special import logsumexp, softmax

from distributions.stats.warps import ordinary
from distributions.table.design import Design
from distributions.table.gaussians import SLOTS, Gaussians, deviations, expectation, log_density
from distributions.table.schema import StandardRows

# An exact relation is kept to about this share of a column's variance.
_RIDGE = 1e-11
# The indicators of one column sum to 1, and are constant in a cluster that has one label.
_INDICATOR_RIDGE = 0.02
_CLUSTER_ROWS = 2000
_CLUSTER_FEATURES = 32
_ITERATIONS = 25


def fit_gaussians(
    rng: np.random.Generator, design: Design, training: StandardRows, validation: StandardRows
) -> Gaussians:
    """One Gaussian in each space, with the unwarped one split if the validation rows gain by it."""
    x, z = design.features(training, np)
    known = training.shown[design.feature_column]
    for values, seen in zip(x, known, strict=True):  # A far outlier counts as a gap.
        if seen.any():
            seen[seen] = ordinary(values[seen])
    schema, is_indicator = design.schema, design.counted == 0
    single, x = _fit_single(rng, np.stack([z, x]), known, is_indicator)
    if len(x) > _CLUSTER_FEATURES or not schema.smooth or validation.value.shape[1] < 8:
        return single
    atoms = (training.atom[schema.feature_column] >= 0).mean(1) > 0.2
    atoms = np.pad(atoms, (0, len(x) - len(atoms)), constant_values=True)  # The seasons.
    # No cluster may shrink onto a repeated value. An exact relation leaves no room, and stays.
    floor = np.where(atoms, 0.1, 1e-8) / np.diag(np.linalg.inv(single.covariance[1]))
    floor += np.where(is_indicator, _INDICATOR_RIDGE, _RIDGE) * single.spread**2
    best, best_scores = single, _scores(single, design, validation)
    for count in range(2, min(SLOTS, x.shape[1] // 15) + 1):
        rival = _split(single, x[:, :_CLUSTER_ROWS], count, floor)
        scores = _scores(rival, design, validation)
        gains = np.clip(scores - best_scores, -10, 10)
        if gains.mean() > gains.std() / np.sqrt(len(gains)):
            best, best_scores = rival, scores
    return best


def _fit_single(
    rng: np.random.Generator, values: np.ndarray, known: np.ndarray, is_indicator: np.ndarray
) -> tuple[Gaussians, np.ndarray]:
    """Fit by stochastic EM, which draws the gaps in turn. Also returns the completed features."""
    features, rows = known.shape
    counts = np.maximum(known.sum(1, keepdims=True), 1)
    mean = (values * known).sum(2, keepdims=True) / counts
    offsets = (values - mean) * known
    variance = (offsets**2).sum(2) / counts[:, 0]
    variance = np.where(variance > 1e-24, variance, 1.0)
    ridge = np.array([[(1 + features / 4) / rows], [_RIDGE if rows > 1.5 * features else 0.5]])
    ridge = ((ridge + _INDICATOR_RIDGE * is_indicator) * variance)[..., None] * np.eye(features)
    gaps = np.flatnonzero(~known.all(0))
    # Each row with gaps may cost a factorisation, so a wide table gets fewer turns.
    turns = int(np.clip(4e9 / (len(gaps) * (features + 10) ** 3), 4, 20)) if len(gaps) else 0
    complete = known.all(0)
    # Enough complete rows are the better start: they hold any exact relation.
    start = offsets[..., complete] if complete.sum() > 5 * features else offsets
    centred = start - start.mean(2, keepdims=True)
    covariance = centred @ centred.mT / start.shape[2] + ridge
    shift = start.mean(2, keepdims=True)
    for _ in range(turns):
        # Matheron's rule: a free draw, moved by the regression on how it misses the known values.
        free = shift + np.linalg.cholesky(covariance) @ rng.normal(size=(2, features, len(gaps)))
        drawn = free + expectation(covariance, offsets[..., gaps] - free, known[:, gaps])
        offsets[..., gaps] = np.where(known[:, gaps], offsets[..., gaps], drawn)
        shift = offsets.mean(2, keepdims=True)
        covariance = (offsets - shift) @ (offsets - shift).mT / rows + ridge
    sizes = np.full(2, max(known.sum(1).mean(), 2.0))
    single = Gaussians((mean + shift)[..., 0], covariance, sizes, np.ones(2), np.sqrt(variance[1]))
    return single, (mean + offsets)[1]


def _split(single: Gaussians, x: np.ndarray, count: int, floor: np.ndarray) -> Gaussians:
    """Replace the unwarped Gaussian with a mixture, fitted by EM to complete features."""
    features, rows = x.shape
    # Clusters start as slices across the widest direction.
    standard = (x - single.mean[1, :, None]) / single.spread[:, None]
    ranks = np.argsort(np.argsort(np.linalg.eigh(standard @ standard.T)[1][:, -1] @ standard))
    members = 1.0 * (ranks * count // rows == np.arange(count)[:, None])
    # Each covariance counts this many rows of the average one.
    borrowed = features + 4
    for _ in range(_ITERATIONS):
        sizes = members.sum(1) + 0.01
        mean = members @ x.T / sizes[:, None]
        centred = x - mean[..., None]
        scatter = (centred * members[:, None]) @ centred.mT
        covariance = (scatter + borrowed * scatter.sum(0) / rows) / (sizes + borrowed)[
            :, None, None
        ]
        covariance += np.diag(floor)
        evidence = log_density(covariance, centred, np.ones((features, 1), bool))
        members = softmax(evidence + np.log(sizes)[:, None], axis=0)
    return Gaussians(
        np.concatenate([single.mean[:1], mean]),
        np.concatenate([single.covariance[:1], covariance]),
        np.r_[single.rows[0], sizes + 2 * borrowed],
        np.r_[1.0, sizes / sizes.sum()],
        single.spread,
    )


def _scores(gaussians: Gaussians, design: Design, rows: StandardRows) -> np.ndarray:
    """The mixture's log-density of the smooth columns, given the others."""
    x, z = design.features(rows, np)
    offsets = deviations(gaussians.mean, x, z, np)
    known = rows.shown[design.feature_column]
    others = known & (np.arange(len(known)) >= design.schema.smooth)[:, None]
    whole, part = (
        logsumexp(
            log_density(gaussians.covariance, offsets, seen)[1:], 0, gaussians.shares[1:, None]
        )
        for seen in (known, others)
    )
    return whole - part
