"""Coordinates whose density falls off as a power, and the map that gives them short tails.

No flow with normal noise reaches the last percent of such a tail, and nor do Hamiltonian steps.
"""

import jax
import numpy as np

from bijectors import Affine, Bijector, Sequential
from distributions.flows.tails import Tails

_OUTER = 0.04
_LONG = 5.3  # The 98% quantile over the quartile: 3 for a normal, 4.6 for Laplace, 16 for Cauchy.


def power_tails(points: np.ndarray, scores: np.ndarray, dtype: np.dtype) -> Bijector | None:
    """The map onto these draws that is `sinh` for each such coordinate, if there is any.

    In a power tail the gradient times the distance is constant. In the long tail of a funnel it is
    not, and there the flow does better without the map.
    """
    middle, heavy = np.median(points, axis=0), np.zeros(points.shape[1], bool)
    powers, count = (middle - points) * scores, int(_OUTER * len(points))
    for offsets in (points - middle, middle - points):
        quartile, far = np.quantile(offsets, [0.75, 0.98], axis=0)
        outer = np.take_along_axis(powers, np.argsort(-offsets, axis=0)[:count], axis=0)
        low, high = np.quantile(outer, [0.2, 0.8], axis=0)
        heavy |= (far > _LONG * quartile) & (quartile > 0) & (low > 0.5) & (high < 1.5 * low)
    if not heavy.any():
        return None
    spread = np.where(heavy, np.median(np.abs(points - middle), axis=0), 1)
    bend = Tails.identity(len(heavy)).replace(bend=1.0 * heavy)
    whole = Sequential([bend, Affine(heavy * middle, spread)])
    return jax.tree.map(lambda x: np.asarray(x, dtype), whole)
