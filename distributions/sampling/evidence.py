"""The log evidence by bridge sampling (Meng and Wong, 1996), between the chains and the flow."""

import math

import numpy as np
from scipy import optimize, special

_FEWEST_SHARED = 30  # Draws that could have come from either side.


def bridge(at_chains: np.ndarray, at_proposals: np.ndarray) -> tuple[float, float]:
    """The estimate and its standard error, from `log target - log flow` at draws from each.

    Both have a row for each iteration and a column for each chain. Chains are independent, so the
    spread of their own sums gives an error that allows for autocorrelation.
    """

    def terms(log_z: float) -> tuple[np.ndarray, np.ndarray]:
        return special.log_expit(at_proposals - log_z), special.log_expit(log_z - at_chains)

    def excess(log_z: float) -> float:
        return float(np.subtract(*map(special.logsumexp, terms(log_z))))

    finite = np.concatenate([x[np.isfinite(x)] for x in (at_chains, at_proposals)])
    if not (np.isfinite(at_chains).all() and np.isfinite(at_proposals).any()):
        return math.nan, math.inf
    high = finite.max() + 50
    low = min(at_chains.min(), at_proposals.max()) - 50
    log_z = optimize.brentq(excess, low, high, xtol=1e-9)
    above, below = (np.exp(x) for x in terms(log_z))
    slope = (above * (1 - above)).sum() + (below * (1 - below)).sum()
    if not above.sum() >= _FEWEST_SHARED:
        # With so little overlap, all that is known is that the truth lies between the two sides.
        sides = np.median(at_chains), np.quantile(at_proposals, 0.9, method="lower")
        return log_z, max(float(np.abs(np.subtract(sides, log_z)).max()) / 2, 0.3)
    sums = (above - below).sum(axis=0)
    return log_z, float(math.sqrt(len(sums) * sums.var(ddof=1)) / slope)
