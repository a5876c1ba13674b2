"""The flow's noise: independent coordinates, most of them standard normal."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from distributions.composite.independent import Independent
from distributions.composite.mixture import Mixture
from distributions.distribution import Distribution
from distributions.families import Normal, StandardNormal

COMPONENTS = 6
_QUANTILES, _EM_STEPS = 256, 40
_DIP = 1.5  # Nats between a mode and the valley beside it.
_GULF = 4.0  # Interquartile ranges between neighbouring quantiles.


class Marginals(NamedTuple):
    """A mixture of normals for each of the coordinates `which`, along the first axis.

    The first `modal` of those have several modes.
    """

    size: int
    modal: int
    which: np.ndarray
    weights: np.ndarray
    loc: np.ndarray
    scale: np.ndarray

    @classmethod
    def standard(cls, size: int) -> "Marginals":
        """Standard normal noise."""
        return cls(size, 0, np.zeros(0, int), *np.ones((3, 0, COMPONENTS)))

    @classmethod
    def of(cls, latents: np.ndarray, which: np.ndarray | None = None) -> "Marginals":
        """Fitted by EM to the coordinates `which`, or else to those that have a valley."""
        if which is None:
            which = _with_valleys(_quantiles(np.unique(latents, axis=0)))
        return cls(
            latents.shape[1], len(which), which, *_fit_mixtures(latents[:, which], COMPONENTS)
        )

    def with_tails(self, latents: np.ndarray, sides: np.ndarray) -> "Marginals":
        """These, and mixtures with long tails where `sides` has them, for each coordinate.

        It has -1 or 1 for one long tail, 2 for both, and 0 for none. A chain that went further out
        than the flow's draws do could never jump back, and so would seldom get there.
        """
        new = np.setdiff1d(np.flatnonzero(sides), self.which)
        x, both = latents[:, new], sides[new, None] == 2
        weights, loc, scale = _fit_mixtures(x, COMPONENTS // 2)
        share = np.full((len(new), 1), min(0.06, 0.15 / max(len(new), 1)))
        centre, spread = x.mean(axis=0)[:, None], x.std(axis=0)[:, None]
        added = (
            np.hstack([(1 - share) * weights, share * [0.5, 0.3, 0.2]]),
            np.hstack([loc, centre + ~both * sides[new, None] * spread * [2.5, 4.5, 8.0]]),
            np.hstack([scale, spread * np.where(both, [2.5, 5.0, 12.0], [0.8, 1.3, 2.5])]),
        )
        mixtures = map(np.vstack, zip(self[3:], added, strict=True))
        return Marginals(self.size, self.modal, np.append(self.which, new), *mixtures)

    def without_tails(self) -> "Marginals":
        """Only the mixtures of the coordinates that have several modes."""
        return Marginals(self.size, self.modal, *(part[: self.modal] for part in self[2:]))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` rows."""
        noise, rows = rng.standard_normal((count, self.size)), np.arange(len(self.which))
        pick = (rng.random((count, len(rows), 1)) > self.weights.cumsum(axis=1)[:, :-1]).sum(axis=2)
        noise[:, self.which] = self.loc[rows, pick] + self.scale[rows, pick] * noise[:, self.which]
        return noise

    def log_prob(self, latents: np.ndarray) -> np.ndarray:
        """The log-density of each row."""
        each = -0.5 * np.square(latents)
        if self.which.size:
            z = (latents[:, self.which, None] - self.loc) / self.scale
            each[:, self.which] = np.logaddexp.reduce(
                np.log(self.weights / self.scale) - z * z / 2, 2
            )
        return each.sum(axis=1) - 0.5 * math.log(2 * math.pi) * self.size

    def padded(self) -> np.ndarray:
        """The weights, locations and scales of all coordinates, whatever `which` is."""
        whole = np.ones((3, self.size, COMPONENTS)) * np.reshape([1 / COMPONENTS, 0, 1], (3, 1, 1))
        whole[:, self.which] = self.weights, self.loc, self.scale
        return whole

    def distribution(self, dtype: Any) -> Distribution:
        """The same, as the base of a flow."""
        if not self.which.size:
            return StandardNormal(self.size)
        weights, loc, scale = self.padded().astype(dtype)
        return Independent(Mixture(weights, Normal(loc, scale)))


def _quantiles(latents: np.ndarray) -> np.ndarray:
    """A row of evenly spaced quantiles for each column."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return np.sort(latents, axis=0)[(levels * len(latents)).astype(int)].T


def _with_valleys(x: np.ndarray) -> np.ndarray:
    """The rows whose quantiles lie much further apart in some stretch than on either side of it."""
    gaps = np.log(np.maximum(x[:, 8:] - x[:, :-8], 1e-30))
    left = np.minimum.accumulate(gaps, axis=1)
    right = np.minimum.accumulate(gaps[:, ::-1], axis=1)[:, ::-1]
    dips = (gaps - np.maximum(left, right)).max(axis=1) > _DIP
    # A mode that holds only one or two chains has too few quantiles to show its own height.
    middle = x[:, 3 * _QUANTILES // 4] - x[:, _QUANTILES // 4]
    return np.flatnonzero(dips | (np.diff(x, axis=1).max(axis=1) > _GULF * middle))


def _fit_mixtures(latents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """EM for each column, from parts made by halving the widest part again and again."""
    x = _quantiles(latents)
    parts = np.zeros(x.shape, int)
    for part, values in zip(parts, x, strict=True):
        for new in range(1, count):
            costs = [np.var(values[part == k]) * np.sum(part == k) for k in range(new)]
            if not max(costs) > 0:
                break
            inside = np.flatnonzero(part == np.argmax(costs))
            below = np.searchsorted(values[inside], values[inside].mean())
            part[inside[np.clip(below, 1, len(inside) - 1) :]] = new
    shares = (parts[..., None] == np.arange(count)) + 1e-9
    floor = np.square(np.median(x[:, 8:] - x[:, :-8], axis=1, keepdims=True)) + 1e-12
    for _ in range(_EM_STEPS):
        counts = shares.sum(axis=1)
        loc = np.einsum("in,ink->ik", x, shares) / counts
        squares = np.square(x[..., None] - loc[:, None])
        variance = ((shares * squares).sum(axis=1) + 4 * floor) / (counts + 1) + floor
        logs = np.log(counts / np.sqrt(variance))[:, None] - squares / variance[:, None] / 2
        shares = special.softmax(logs, axis=2) + 1e-9
    weights = counts + 0.5
    return weights / weights.sum(axis=1, keepdims=True), loc, np.sqrt(variance)
