"""The flow's start: a normal in closed form, from draws and the target's gradients at them.

A draw says a little about the covariance and its gradient a little about the precision. Their
geometric mean is exact for a normal target, even from draws that have not yet spread out.

Seyboldt, Carlson and Carpenter (2026), "Preconditioning Hamiltonian Monte Carlo by minimizing
Fisher Divergence".
"""

from typing import Any, NamedTuple

import numpy as np

from bijectors import Affine, Sequential
from distributions.sampling.hubs import HubLayer

_HUBS, _HIDDEN = 12, 48
RANK = 320  # Beyond it only the widest and the narrowest directions are mixed.
_CANDIDATES = 256
_HEAVY = 1.6
_TINY = 1e-30


class Whitening(NamedTuple):
    """The square root `scale * (I + basis (stretches - 1) basisᵀ)` of a covariance."""

    scale: np.ndarray
    basis: np.ndarray
    stretches: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, scores: np.ndarray) -> "Whitening":
        """From centred rows. The two halves must be independent of one another."""
        scale = _balance(x, scores)
        x, scores, half = x / scale, scores * scale, len(x) // 2
        basis = _directions(x[:half], scores[:half])
        # Measured on other rows, a direction that was only noise gets a factor near 1.
        return cls(scale, basis, _balance(x[half:] @ basis, scores[half:] @ basis))

    def power(self, rows: np.ndarray, exponent: int) -> np.ndarray:
        """The rows times this power of the symmetric factor."""
        return rows + (rows @ self.basis * (self.stretches**exponent - 1)) @ self.basis.T

    def columns(self, which: np.ndarray) -> np.ndarray:
        """These columns of the covariance, as rows."""
        unit = which[:, None] == np.arange(len(self.scale))
        return self.power(unit * self.scale, 2) * self.scale


class Draft(NamedTuple):
    """A linear map from standard noise to the draws, with the layers to become more than linear.

    Attributes:
        bijector: The map.
        paces: How far training should move each of its fields, by path.
        hubs: The coordinates on which the others may depend.
        necks: For each of those, the direction in which it narrows the target, or 0.
    """

    bijector: Sequential
    paces: dict[str, Any]
    hubs: np.ndarray
    necks: np.ndarray

    def long_tails(self, trained: Any) -> np.ndarray:
        """The sides, as `Marginals.with_tails` takes them, where the trained flow may fall short.

        Those are the necks, and both sides of a coordinate whose tails are about exponential or
        heavier. No tailweight makes them fall off as a power.
        """
        sides = 2 * (np.asarray(trained.bijectors[0].tailweight) > _HEAVY)
        sides[self.hubs] = np.where(self.necks, self.necks, sides[self.hubs])
        return sides


def normal_flow(
    rng: np.random.Generator,
    points: np.ndarray,
    scores: np.ndarray,
    dtype: np.dtype,
    centre: float | None = None,
) -> Draft:
    """The flow's start, from draws of which the first half is independent of the second."""
    size, weights = points.shape[1], np.minimum(_tamed(points), _tamed(scores))
    mean = np.average(points, axis=0, weights=weights[:, 0] ** 2)
    x = weights * (points - mean)
    scores = weights * (scores - np.average(scores, axis=0, weights=weights[:, 0] ** 2))
    whole, (hubs, necks) = Whitening.of(x, scores), choose_hubs(x, scores)
    count, others = len(hubs), np.setdiff1d(np.arange(size), hubs)
    covariance = whole.columns(hubs) / whole.scale / whole.scale[hubs, None]
    x, scores = x / whole.scale, scores * whole.scale
    cholesky = np.linalg.cholesky(
        covariance[:, hubs] + 1e-12 * np.diag(covariance[:, hubs].diagonal())
    )
    whitened = np.linalg.solve(cholesky, x[:, hubs].T).T
    slopes = np.linalg.solve(cholesky, covariance)

    rank, width = min(len(others), RANK), count + 1 + _HIDDEN
    basis, stretches, outer = np.zeros((size, rank)), np.ones(rank), np.zeros((width, size))
    play = np.ones(size)
    if others.size:
        rest = Whitening.of((x - whitened @ slopes)[:, others], scores[:, others])
        basis[others], stretches, outer[count, others] = (
            rest.basis,
            rest.stretches,
            np.log(rest.scale),
        )
        # A coordinate that is tied to others can move only a little by itself.
        play[others] = np.minimum(1 + rest.basis**2 @ (stretches**-2 - 1), 1e12).clip(1) ** -0.5
    spread = np.maximum(whitened.std(axis=0), 0.1)
    hidden = rng.standard_normal((count + 1, _HIDDEN))
    hidden[:count] *= 0.8 / (1 + np.arange(count))[:, None]
    fields = {
        "skewness": np.zeros(size),
        "tailweight": np.ones(size),
        "hubs": hubs,
        "cholesky": cholesky,
        "spread": spread,
        "hidden": hidden,
        "offsets": np.zeros((count, count)),
        "hub_weights": np.zeros((2, width, count)),
        "slopes": slopes,
        "outer": outer,
        "inner": np.zeros((width - count, size)),
        "shift": np.zeros((width, size)),
        "basis": basis,
        "stretches": stretches,
    }
    layers = [
        (HubLayer, fields),
        (Affine, {"shift": mean if centre is None else 0 * mean, "scale": whole.scale}),
    ]
    flow = Sequential(
        [kind(**{name: x.astype(dtype) for name, x in given.items()}) for kind, given in layers]
    )
    by_feature = np.where(np.arange(width) <= count, 1.0, 0.2)[:, None]
    paces = {
        "0.skewness": 0.3,
        "0.tailweight": 0.3,
        "0.hidden": 1.0,
        "0.offsets": 1 / spread[:, None],
        "0.hub_weights": by_feature * 2,
        "0.slopes": play * np.exp(outer[count]) / spread[:, None],
        "0.outer": play * by_feature,
        "0.inner": by_feature[count:],
        "0.shift": by_feature,
        "0.stretches": 0.3,
        "1.shift": 0.0,
        "1.scale": 0.0,
    }
    return Draft(flow, {f"bijectors.{path}": pace for path, pace in paces.items()}, hubs, necks)


def choose_hubs(x: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hubs and necks of a `Draft`, from centred draws and their gradients.

    First come those that predict the size of other gradients, as a group's scale does. Then come
    those that are pinned most tightly by the rest, compared with their whole spread.
    """
    count = min(x.shape[1], _HUBS)
    pinned = np.argsort(-x.std(axis=0) * scores.std(axis=0), kind="stable")
    typical = np.median(np.abs(scores), axis=0)
    candidates = np.argsort(-x.std(axis=0) * typical, kind="stable")[:_CANDIDATES]
    sizes = _standard(np.log(np.abs(scores) + 0.1 * typical + _TINY))
    inputs, necks = _standard(x[:, candidates]), {}
    shares = inputs.T @ sizes / len(x)
    shares[np.arange(len(candidates)), candidates] = 0
    overlaps = inputs.T @ inputs / len(x)
    for _ in range(count - 1):
        gains = np.square(shares).sum(axis=1) / np.maximum(overlaps.diagonal(), 0.05)
        if gains[best := gains.argmax()] < 0.1 + 5 * np.sort(gains)[(len(gains) - 1) // 2]:
            break
        necks[candidates[best]] = np.sign((shares[best] ** 3).sum())
        along = overlaps[best] / max(overlaps[best, best], _TINY)
        shares, overlaps = (part - np.outer(along, part[best]) for part in (shares, overlaps))
    hubs = list(dict.fromkeys([*necks, *pinned]))[:count]
    return np.array(hubs), np.array([necks.get(hub, 0) for hub in hubs])


def _tamed(rows: np.ndarray) -> np.ndarray:
    """A factor for each row, under 1 if it is far larger than most. It would dominate a moment."""
    deviations = np.abs(rows - np.median(rows, axis=0))
    typical = np.quantile(deviations, 0.8, axis=0)
    sizes = np.sqrt(np.square(deviations / np.where(typical > 0, typical, np.inf)).mean(axis=1))
    return 3 / np.maximum(sizes, 3)[:, None]


def _standard(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) / (x.std(axis=0) + _TINY)


def _balance(x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The scale at which each column and its gradient are equally large."""
    spread, steepness = x.std(axis=0), scores.std(axis=0)
    # A flat target has no gradient to go by, and chains that have not moved have no spread.
    ratio = spread / np.maximum(
        steepness, 0.25 / np.maximum(spread, _TINY) * (steepness == 0) + _TINY
    )
    return np.where(spread > 0, np.sqrt(ratio), 1.0)


def _directions(x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The eigenvectors of the `S` with `S cov(scores) S = cov(x)`, or `RANK` of them."""
    span = np.eye(x.shape[1]) if x.shape[1] <= RANK else _leading_span(x, scores)
    x, scores = x @ span, scores @ span
    wide, steep = (a.T @ a / len(a) + 1e-9 * np.eye(a.shape[1]) for a in (x, scores))
    values, vectors = np.linalg.eigh(steep)
    root = vectors * np.sqrt(np.maximum(values, 1e-10))
    middle, axes = np.linalg.eigh(root.T @ wide @ root)
    factor = (vectors / np.sqrt(np.maximum(values, 1e-10))) @ (axes * np.abs(middle) ** 0.25)
    return span @ np.linalg.eigh(factor @ factor.T)[1]


def _leading_span(x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Half of `RANK` principal directions of each, by subspace iteration."""
    parts = []
    for rows in (x, scores):
        span = np.resize(rows, (RANK // 2, rows.shape[1])).T
        for _ in range(2):
            span = np.linalg.qr(rows.T @ (rows @ span))[0]
        parts.append(span)
    return np.linalg.qr(np.hstack(parts))[0]
