"""Importance ratios for draws that have rounded onto the edge of their support.

In float32, 17% of the draws of `Gamma(0.02)` lie below the smallest number. The model knows the
density of each, but the target sees only the rounded value. Near an edge both densities are powers
of the distance, so their log ratio is linear in the model's log-density, and can be extrapolated.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_NEAR, _FURTHER = 1, 64  # In units in the last place.
_STEEP = 0.05  # Nats between those two points.


def pile_up(samples: Any) -> bool:
    """Whether several draws share the least or the greatest value of a coordinate."""
    ends = ((x == end).sum(0) for x in jax.tree.leaves(samples) for end in (x.min(0), x.max(0)))
    return any((count > 1).any() for count in ends)


def unrounded_ratios(
    samples: Any,
    log_q: np.ndarray,
    log_ratios: np.ndarray,
    densities: Callable[[Any], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """`log p - log q` at the draws before rounding, by their own slopes and by the median slope.

    The two differ where coordinates have different powers. Then a draw of which several have
    rounded is only roughly right. `densities` gives `log p` and `log q` at any points.
    """
    (near_p, near_q), (far_p, far_q) = (
        densities(jax.tree.map(lambda x, ulps=ulps: _inwards(x, ulps), samples))
        for ulps in (_NEAR, _FURTHER)
    )
    near = near_p - near_q
    slopes = (far_p - far_q - near) / (far_q - near_q)
    steep = (np.abs(far_q - near_q) > _STEEP) & np.isfinite(slopes)
    common = np.median(slopes[steep]) if steep.any() else 0.0
    own, rough = (
        np.where(steep, near + s * (log_q - near_q), log_ratios) for s in (slopes, common)
    )
    return own, rough


def _inwards(x: np.ndarray, ulps: int) -> np.ndarray:
    """`x` moved towards its mean, where that is far away in comparison."""
    unit, gap = np.maximum(np.spacing(np.abs(x)), np.finfo(x.dtype).tiny), x.mean(0) - x
    return x + np.where(np.abs(gap) > 1000 * _FURTHER * unit, np.sign(gap) * ulps * unit, 0)
