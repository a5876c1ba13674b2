"""A network's first weights, with which it predicts what the Gaussians do."""

import numpy as np
from scipy.special import logsumexp

from distributions.stats.warps import Warp
from distributions.table.gaussians import Gaussians
from distributions.table.layout import ColumnLayout, Encoded
from distributions.table.mixtures import WARPED
from distributions.table.model import TableModel

# Equal mixtures of 1, 2 and 4 logistics that are close to a standard normal: locations and scales.
_NORMALS = {
    1: ([0.0], [0.57]),
    2: ([-0.56, 0.56], [0.46, 0.46]),
    4: ([-1.05, -0.33, 0.33, 1.05], [0.397, 0.291, 0.291, 0.397]),
}


def random_weights(rng: np.random.Generator, model: TableModel) -> np.ndarray:
    """The trained part of the weights, as one vector. Those of the outputs start at 0."""
    arrays = {name: np.zeros(shape) for name, shape in model.shapes.items()}
    for name, array in arrays.items():
        if name.startswith("weight_"):
            array += rng.normal(size=array.shape) / np.sqrt(max(array.shape[1], 1))
    arrays["embedding"] += 0.1 * rng.normal(size=arrays["embedding"].shape)
    return _joined(arrays)


def resting_weights(model: TableModel, gaussians: Gaussians, rows: Encoded) -> np.ndarray:
    """The fixed part of the weights, towards which weight decay pulls."""
    arrays = {name: np.zeros(shape) for name, shape in model.shapes.items()}
    arrays["atom_trust"] += 1
    arrays["smooth_trust"] += 1
    logit, shift, stretch = arrays["smooth_bias"]
    logit[:WARPED] = -np.log(WARPED) - _lead_of_clusters(model.layout, gaussians, rows)
    followed = np.r_[np.zeros(WARPED), gaussians.slots[0]]
    for gaussian in np.unique(followed):
        own = followed == gaussian
        loc, scale = np.array(_NORMALS[own.sum()])[..., None, None]
        shift[own], stretch[own] = loc, np.log(scale)
    counts = np.bincount(rows.atom[rows.atom >= 0], minlength=model.first_atoms[-1]) + 0.5
    for i, column in enumerate(model.columns[: len(model.modelled)]):
        own = slice(*model.first_atoms[i : i + 2])
        # The smooth part starts with a weight of 2. On a coarse grid it explains the levels too.
        rest = rows.known[i].sum() - counts[own].sum()
        if column.smooth and column.coarse:
            rest = 4 * rows.known[i].sum()
        rest = max(rest, 1) if column.smooth else counts[own].sum()
        arrays["atom_bias"][own, 0] = np.log(2 * counts[own] / rest)
    return _joined(arrays)


def _lead_of_clusters(layout: ColumnLayout, gaussians: Gaussians, rows: Encoded) -> float:
    """The log-odds by which distinct clusters start ahead: a few rows could not teach them."""
    if len(gaussians.mean) == 2:
        return 0.0
    rows = rows.take(np.arange(min(rows.known.shape[1], 1000)))
    (x, z), known = layout.features(rows, np), rows.known[layout.feature_column]
    evidence = gaussians.given(x, z, known).evidence
    warped = evidence[0] + (known * np.log(Warp(*layout.warp).slope(x))).sum(0)
    gain = np.median(logsumexp(evidence[1:], 0, gaussians.shares[1:, None]) - warped) / len(x)
    return float(np.clip(12 * (gain - 0.15), 0, 3))


def _joined(arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays.values()]).astype(np.float32)
