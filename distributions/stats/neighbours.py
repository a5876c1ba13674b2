"""How much denser than a model the data lies, from distances to nearest neighbours."""

import numpy as np
from scipy import spatial, special, stats

_NEIGHBOUR = 4  # The nearest few may be a row's own repeats.


def log_density_ratios(points: np.ndarray, data: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """At each of the points, an estimate of `log p(data) - log p(draws)`, from equally many rows.

    Their mean over new data estimates the KL divergence (Wang, Kulkarni and Verdú, 2009). It misses
    detail that is finer than the rows are apart, and so is mostly too low.
    """
    rows = np.concatenate([points, data, draws])
    # The divergence is the same in any increasing units, and these have no heavy tails.
    scores = special.ndtri(stats.rankdata(rows, axis=0) / (len(rows) + 1))
    points, *sets = np.split(scores, [len(points), len(points) + len(data)])
    near, far = (spatial.KDTree(each).query(points, [_NEIGHBOUR])[0][:, 0] for each in sets)
    apart = (near > 0) & (far > 0)
    return rows.shape[1] * np.log(far[apart] / near[apart])
