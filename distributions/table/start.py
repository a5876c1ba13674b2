"""The networks' first weights, with which they predict what the Gaussians do."""

import numpy as np
from scipy.special import logsumexp

from distributions.stats.warps import Warp
from distributions.table.columns import Number
from distributions.table.design import Design
from distributions.table.gaussians import Gaussians, deviations, log_density
from distributions.table.mixtures import COMPONENTS, WARPED
from distributions.table.network import CODE, OUTPUTS
from distributions.table.schema import BLOCK, Schema, StandardRows
from distributions.table.seasons import starting_logits

# Equal mixtures of 1, 2 and 4 logistics that are close to a standard normal: locations and scales.
_NORMALS = {
    1: ([0.0], [0.57]),
    2: ([-0.56, 0.56], [0.46, 0.46]),
    4: ([-1.05, -0.33, 0.33, 1.05], [0.397, 0.291, 0.291, 0.397]),
}


def random_weights(rng: np.random.Generator, design: Design) -> np.ndarray:
    """The trained part of the weights, as one vector. Those of the outputs start at 0."""
    arrays = {name: np.zeros(shape) for name, shape in design.shapes.items()}
    spreads = {"column_embedding": 0.5 / CODE**0.5, "column_hint": 0.35}
    for i, inner in enumerate([2 * design.reads, *design.hidden[:-1]]):
        spreads[f"column_weight_{i}"] = max(inner, 1) ** -0.5
    for name, spread in spreads.items():
        arrays[name] += rng.normal(0, spread, arrays[name].shape)
    return _joined(arrays)


def resting_weights(design: Design, gaussians: Gaussians, rows: StandardRows) -> np.ndarray:
    """The fixed part of the weights, towards which weight decay pulls."""
    schema, arrays = design.schema, {name: np.zeros(shape) for name, shape in design.shapes.items()}
    arrays["column_trust"] += 1
    logit, shift, stretch = bias = np.zeros((3, COMPONENTS))
    logit[:WARPED] = -np.log(WARPED) - _lead_of_clusters(schema, gaussians, rows)
    followed = np.r_[np.zeros(WARPED), gaussians.slots[0]]
    for gaussian in np.unique(followed):
        own = followed == gaussian
        shift[own], stretch[own] = _NORMALS[own.sum()][0], np.log(_NORMALS[own.sum()][1])
    for name, values in zip(OUTPUTS, bias, strict=True):
        arrays[f"smooth_{name}_bias"] += values[:, None]
    for i, column in enumerate(design.columns[: schema.modelled]):
        blocks, atom = arrays["block_bias"][schema.part(i, i + 1).blocks], rows.atom[i]
        counts = np.bincount(atom[atom >= 0], minlength=BLOCK * len(blocks)) + 0.5
        # The smooth part starts with a weight of 2. On a coarse grid it explains the levels too.
        rest = (rows.known[i] & (atom < 0)).sum() if column.smooth else rows.known[i].sum()
        rest = 4 * rows.known[i].sum() if column.smooth and column.coarse else rest
        blocks += np.log(2 * counts / max(rest, 1)).reshape(blocks.shape)
        if i in design.dated and isinstance(column, Number):
            dates = rows.value[i, rows.known[i] & (atom < 0)]
            arrays["calendar_bias"][design.dated.index(i), :, 0] = starting_logits(column, dates)
    return _joined(arrays)


def _lead_of_clusters(schema: Schema, gaussians: Gaussians, rows: StandardRows) -> float:
    """The log-odds by which distinct clusters start ahead: a few rows could not teach them."""
    if len(gaussians.mean) == 2:
        return 0.0
    rows = rows.take(np.arange(min(rows.known.shape[1], 1000)))
    (x, z), shown = schema.features(rows, np), rows.shown[schema.feature_column]
    # Without the seasons: a cluster that holds one fits its indicator better, but no column.
    mean, covariance = gaussians.mean[:, : len(x)], gaussians.covariance[:, : len(x), : len(x)]
    evidence = log_density(covariance, deviations(mean, x, z, np), shown)
    warped = evidence[0] + (shown * np.log(Warp(*schema.warp).slope(x))).sum(0)
    gain = np.median(logsumexp(evidence[1:], 0, gaussians.shares[1:, None]) - warped) / len(x)
    return float(np.clip(12 * (gain - 0.15), 0, 3))


def _joined(arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays.values()]).astype(np.float32)
