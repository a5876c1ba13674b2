"""Checks of a distribution of several numbers, by its draws and those of a known density.

If the draws follow `p`, then `E_p[f q / (p + q)] = E_q[f p / (p + q)]` for any density `q` and
function `f` (Meng and Wong, 1996). The terms are bounded, so heavy tails cannot mislead the test.
"""

import jax
import numpy as np
from scipy import special, stats

from bijectors import Identity, biject_to
from distributions.testing.subject import SIGMAS, Subject, near

_DEGREES = 5


def check_by_draws(subject: Subject, draws: np.ndarray, scores: np.ndarray) -> None:
    """Check the mass, the draws of shape `(n, members, numbers)` and the moments."""
    (own, own_ratio), (other, other_ratio) = _paired(subject, draws, scores)

    def shares(log_mass: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(log_mass - own_ratio), special.expit(other_ratio - log_mass)

    log_mass = np.median(own_ratio, 0)
    for _ in range(30):
        a, b = shares(log_mass)
        log_mass = log_mass + np.log(b.mean(0) / a.mean(0))
    a, b = shares(log_mass)
    if not np.all(a.mean(0) > 0.01):
        raise ValueError(
            f"check_distribution: the draws of this {type(subject.distribution).__name__} are too "
            "irregular for its density to be integrated. Check one with a smaller event."
        )
    for f, g in zip(_regions(own), _regions(other), strict=True):
        left, right = a[..., None] * f, b[..., None] * g
        subject.require(
            _same_mean(left, right),
            "the draws do not follow the density: a region has {} times the draws that it should",
            left.mean(0) / right.mean(0),
            axis=0,
        )
    subject.require(
        _same_mean(*shares(0.0)), "the density integrates to about {}, not 1", np.exp(log_mass)
    )
    _check_moments(subject, draws, scores)


def _paired(
    subject: Subject, draws: np.ndarray, scores: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Whitened free coordinates and `log p - log q`, for draws of `p` and of a fitted t."""
    n, event = len(draws), subject.distribution.event_shape
    try:
        chart = biject_to(subject.distribution.support)
    except NotImplementedError:
        chart = Identity()
    x = draws.reshape(n, *subject.batch, *event)
    free, log_det = jax.device_get(chart.inverse_and_log_det(x, event_ndims=len(event)))
    flat = free.reshape(n, subject.members, -1)
    first, centre, third = np.quantile(flat, [0.25, 0.5, 0.75], axis=0)
    unit = third - first
    subject.require(unit > 0, "most draws have a coordinate equal to {}", centre, axis=0)
    clipped = np.clip((flat - centre) / unit, -3, 3)
    root = unit[..., None] * np.linalg.cholesky(np.einsum("nmi,nmj->mij", clipped, clipped) / n)
    size = flat.shape[-1]
    student = stats.multivariate_t(np.zeros(size), df=_DEGREES, seed=0)

    def log_q(z: np.ndarray) -> np.ndarray:
        return student.logpdf(z.reshape(-1, size)).reshape(n, -1) - np.linalg.slogdet(root)[1]

    own = np.einsum("mij,nmj->nmi", np.linalg.inv(root), flat - centre)
    other = student.rvs(n * subject.members).reshape(own.shape)
    placed = (centre + np.einsum("mij,nmj->nmi", root, other)).reshape(free.shape)
    ndims = free.ndim - 1 - len(subject.batch)
    y, log_slope = jax.device_get(chart.forward_and_log_det(placed, event_ndims=ndims))
    log_p = subject.at("log_prob", y.reshape(draws.shape)) + log_slope.reshape(n, -1)
    log_p = np.where(log_p < np.inf, log_p, -np.inf)  # Far out, formulas may fail.
    return [(own, scores - log_det.reshape(n, -1) - log_q(own)), (other, log_p - log_q(other))]


def _regions(z: np.ndarray) -> list[np.ndarray]:
    """Indicators that notice a wrong location, spread, tail or dependence."""
    neighbour = np.roll(z, 1, -1)
    radius = np.square(z).mean(-1, keepdims=True)
    sides = [z > level for level in (-1, 0, 1)] + [np.abs(z) > level for level in (0.5, 2)]
    return [*sides, z * neighbour > 0, np.abs(z) > np.abs(neighbour), radius > [0.5, 1, 2]]


def _same_mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    error = np.sqrt((a.var(0) + b.var(0)) / len(a))
    return near(a.mean(0), b.mean(0), SIGMAS * error + 10 / len(a))


def _check_moments(subject: Subject, draws: np.ndarray, scores: np.ndarray) -> None:
    squares = np.square(draws - draws.mean(0))
    terms = {"entropy": -scores[..., None]}
    if not subject.distribution._circular:  # The mean of angles is a direction.
        terms |= {"mean": draws, "variance": squares, "stddev": squares}
    for name, values in terms.items():
        if (got := subject.statistic(name)) is None:
            continue
        mean, power = values.mean(0), 2 if name == "stddev" else 1
        spread = np.square(values - mean)
        heavy = spread.max(0) > 0.05 * spread.sum(0)  # Then the standard error means nothing.
        error = SIGMAS * np.sqrt(spread.sum(0)) / len(draws) + 1e-9 * np.abs(mean)
        subject.require(
            heavy | near(got**power, mean, error),
            name + " is {}, but the draws give {}",
            *(got, mean ** (1 / power)),
            axis=0,
        )
