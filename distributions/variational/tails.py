"""A look at the target where a flow's draws never go.

Beyond its splines a flow has normal tails. A target with heavier ones, such as the logarithm of a
scale that may be near 0, then has mass of which ordinary draws and their variance show nothing.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special, stats

from bijectors.arrays import Shape
from distributions.composite.transformed import Transformed
from distributions.families import StandardNormal
from distributions.fitting.placement import Placement
from distributions.structured import Structured
from distributions.variational.pareto import Weights

_DEPTH = stats.truncexpon(4, scale=2)  # In standard deviations of the noise.


class Probe(NamedTuple):
    """Noise for draws that each have one coordinate far out, and 0 for the others.

    `log_shares` is the log of the share of the flow's mass that each draw stands for.
    """

    far: np.ndarray
    log_shares: np.ndarray

    @classmethod
    def beyond(cls, rng: np.random.Generator, draws: int, count: int, shape: Shape) -> "Probe":
        """`count` draws from further out than `draws` ordinary ones reach."""
        size, depths = math.prod(shape), _DEPTH.rvs(count, random_state=rng)
        distances = depths - special.ndtri(1 / draws)
        side, coordinate = np.divmod(rng.permutation(max(count, 2 * size))[:count], size)
        far = np.zeros((count, size))
        far[np.arange(count), coordinate] = np.where(side % 2, -distances, distances)
        log_shares = stats.norm.logpdf(distances) - _DEPTH.logpdf(depths)
        log_shares -= draws * special.ndtr(-distances)  # The chance that none went as far.
        return cls(far.reshape(count, *shape), log_shares + math.log(2 * size / count))

    def corrected(self, weights: Weights, log_ratios: np.ndarray) -> Weights:
        """`weights` with the evidence that the probe's `log p - log q` finds beyond the flow's."""
        log_found = log_ratios - weights.log_evidence + self.log_shares
        usable = log_found < np.inf
        excess = np.exp(np.minimum(log_found[usable], 0)) - np.exp(self.log_shares[usable])
        gain = math.log1p(max(excess.sum(), 0))
        # Half of the gain is error too, as the probe goes along the axes only.
        error = math.hypot(weights.log_evidence_error + gain / 2, np.linalg.norm(excess))
        return weights._replace(log_evidence=weights.log_evidence + gain, log_evidence_error=error)


def noise_shape(model: Any) -> Shape | None:
    """The shape of the standard normal noise behind one draw, if `model` is a flow of it."""
    flow = model._joined if isinstance(model, Structured) else model
    base = flow._stages()[0][1] if isinstance(flow, Transformed) else None
    return base.event_shape if isinstance(base, StandardNormal) and not base.batch_shape else None


def sample_with(model: Any, key: Array, far: Array) -> tuple[Any, Array]:
    """A draw for each row of `far`, whose nonzero values replace a flow's noise; and `log q`."""
    if (shape := noise_shape(model)) is None:
        return model.sample_and_log_prob(key, len(far))
    if isinstance(model, Structured):
        joined, log_prob = sample_with(model._joined, key, far)
        return model.layout._named(joined), log_prob
    base, bijector = model._stages()[0][1], Placement(shape, cut=1).split(model)[1]
    noise = base.sample(key, len(far)).astype(model.dtype)
    noise = jnp.where(far != 0, far.astype(noise.dtype), noise)
    samples, log_det = bijector.forward_and_log_det(noise, event_ndims=len(shape))
    return samples, base.log_prob(noise) - log_det
