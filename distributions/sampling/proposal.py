"""What the chains move in: a flow, and a copy of it on each of the target's modes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bijectors import Affine, Bijector, Sequential, TriangularLinear
from distributions.composite.mixture import Mixture
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.sampling.marginals import Marginals


class Charts(NamedTuple):
    """A map `loc + scale @ y` for each mode, along the first axis.

    A chain belongs to one chart, with the probability that a mixture of the charts' normals gives.
    `log_peaks` holds the log-density of each of those at its centre, with its weight.
    """

    loc: Any
    scale: Any
    inverse: Any
    log_det: Any
    log_peaks: Any

    @classmethod
    def of(cls, frames: Sequence[Frame], weights: np.ndarray) -> "Charts":
        """From frames whose scales are lower triangular, or vectors."""
        scale = np.stack([np.diag(f.scale) if f.scale.ndim == 1 else f.scale for f in frames])
        log_det = np.array([frame.log_det() for frame in frames])
        loc, inverse = np.stack([frame.loc for frame in frames]), np.tril(np.linalg.inv(scale))
        return cls(loc, scale, inverse, log_det, np.log(weights) - log_det)

    def push(self, chart: Array, y: Array) -> tuple[Array, Array]:
        """Each row in its chart, and the log-det plus the log probability of that chart there."""
        x = self.loc[chart] + jnp.einsum("cij,cj->ci", self.scale[chart], y, precision="highest")
        z = jnp.einsum("kij,kcj->kci", self.inverse, x - self.loc[:, None], precision="highest")
        shares = jax.nn.log_softmax(self.log_peaks[:, None] - jnp.square(z).sum(-1) / 2, axis=0)
        own = chart[None] == jnp.arange(len(self.loc))[:, None]
        return x, self.log_det[chart] + jnp.where(own, shares, 0).sum(0)

    def pull(
        self, rng: np.random.Generator, x: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A chart for each point, the point in it, and the gradient there of the chart's target."""
        z = (x - self.loc[:, None]) @ self.inverse.mT
        shares = special.softmax(self.log_peaks[:, None] - np.square(z).sum(-1) / 2, axis=0)
        chart, rows = (rng.random(len(x)) > shares.cumsum(0)[:-1]).sum(0), np.arange(len(x))
        scores = scores + (shares[..., None] * (z @ self.inverse)).sum(0)
        return chart, z[chart, rows], (scores @ self.scale - z)[chart, rows]


class Proposal(NamedTuple):
    """Noise from `marginals` through `bijector`, and then through one of the `charts`, if any."""

    marginals: Marginals
    bijector: Bijector
    charts: Charts | None = None
    weights: np.ndarray = np.ones(1)

    def pull(
        self, rng: np.random.Generator, x: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `Charts.pull`."""
        return (
            self.charts.pull(rng, x, scores) if self.charts else (np.zeros(len(x), int), x, scores)
        )

    def log_prob(self, chart: np.ndarray, latents: np.ndarray) -> np.ndarray:
        """The log-density of these charts and latent points."""
        return np.log(self.weights)[chart] + self.marginals.log_prob(latents)

    def distribution(self, dtype: Any) -> Distribution:
        """The density of the proposed points."""
        base = self.marginals.distribution(dtype)
        if self.charts is None:
            return Transformed(base, self.bijector)
        single = len(self.weights) == 1
        loc, scale = (np.asarray(x[0] if single else x, dtype) for x in self.charts[:2])
        ending = TriangularLinear(scale), Affine(loc, np.ones_like(loc))
        flows = Transformed(base, Sequential([self.bijector, *ending]))
        return flows if single else Mixture(self.weights.astype(dtype), flows)
