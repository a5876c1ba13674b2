"""`check_distribution`, and the checks that suit any event."""

import math

import jax
import numpy as np

from bijectors.arrays import Numbers
from bijectors.core.conditions import as_condition, checked_condition
from bijectors.parameters import unconstrain
from distributions.distribution import Distribution, full_batch_shape
from distributions.testing.by_draws import check_by_draws
from distributions.testing.by_quadrature import check_by_quadrature
from distributions.testing.subject import CHUNK, SIGMAS, Subject, near

_CHUNKS = 8


def check_distribution(distribution: Distribution, *, condition: Numbers | None = None) -> None:
    """Raise an `AssertionError` that says what is wrong, unless `distribution` is consistent.

    It checks, in float64 whatever JAX's setting, that the density integrates to 1, that samples
    follow it, and that `sample_and_log_prob`, the tails, `quantile`, the moments, the entropy and
    the mode agree with it, as far as the class has them. The draws are seeded.

    An event of one number is integrated, which finds errors of 0.01%. A larger one is compared with
    37,000 draws, which finds errors of a few percent. Give it a small batch and ordinary parameters
    away from their defaults: draws that overflow, or round onto an open bound, count as wrong.

    Examples:
        >>> from distributions import Laplace
        >>> check_distribution(Laplace(1.0, 2.0))
        >>> class Doubled(Laplace):
        ...     def _standard_log_prob(self, z):
        ...         return -abs(z)
        >>> check_distribution(Doubled())
        Traceback (most recent call last):
        AssertionError: Doubled: the density integrates to 2, not 1.
    """
    if not isinstance(distribution, Distribution):
        raise TypeError(f"check_distribution needs a Distribution, got {distribution!r}.")
    # Parameters on a manifold are widened in free coordinates, or they would be off it in float64.
    raw, build = unconstrain(distribution)
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"), np.errstate(all="ignore"):
        raw, build = jax.tree.map(lambda a: np.asarray(a, np.float64), (raw, build))
        wide = jax.jit(lambda build, raw: build(raw))(build, raw)
        given = checked_condition(wide, as_condition(condition), np.dtype(np.float64))
        subject = Subject(wide, given, full_batch_shape(wide, given))
        if not subject.members:
            raise ValueError(f"check_distribution: the batch shape {subject.batch} is empty.")
        draws, scores = _checked_draws(subject)
        if math.prod(wide.event_shape) == 1:
            check_by_quadrature(subject, draws[..., 0])
        else:
            check_by_draws(subject, draws, scores)
        _check_mode(subject, draws, scores)


def _checked_draws(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """Draws of shape `(n, members, numbers)`, and their log-densities."""
    distribution, condition = subject.distribution, subject.condition
    keys = [jax.random.key(seed) for seed in range(_CHUNKS)]
    first = np.asarray(distribution.sample(keys[0], CHUNK, condition=condition))
    if first.shape != (shape := (CHUNK, *subject.batch, *distribution.event_shape)):
        subject.fail(f"sample gave shape {first.shape}, not {shape}")
    pairs = [distribution.sample_and_log_prob(key, CHUNK, condition=condition) for key in keys]
    x, claimed = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    draws, claimed = x.reshape(len(x), subject.members, -1), claimed.reshape(len(x), -1)
    inside = np.asarray(distribution.support.contains(x)).reshape(claimed.shape)
    support = repr(distribution.support).replace("{", "{{").replace("}", "}}")
    subject.require(inside, f"a draw is outside the support, {support}")
    first = first.reshape(CHUNK, subject.members, -1)
    subject.require(
        near(draws[:CHUNK], first, 1e-6 * (np.abs(first) + np.median(np.abs(first), 0))),
        "with one key, sample_and_log_prob drew {} but sample drew {}",
        *(draws[:CHUNK], first),
        axis=1,
    )
    scores = subject.at("log_prob", draws)
    subject.require(np.isfinite(scores), "log_prob is {} at a draw", scores)
    subject.require(
        near(claimed, scores, 1e-4 * (1 + np.abs(scores))),
        "sample_and_log_prob scored a draw {}, but log_prob gives {}",
        *(claimed, scores),
    )
    sides = np.sign(draws[..., -1] - np.median(draws[..., -1], 0))
    subject.require(
        np.abs((sides[:, 1:] * sides[:, :-1]).mean(0)) < SIGMAS / math.sqrt(len(draws)),
        "the draws are not independent of those of the next member",
    )
    return draws, scores


def _check_mode(subject: Subject, draws: np.ndarray, scores: np.ndarray) -> None:
    mode = subject.statistic("mode")
    if mode is None:
        return
    # A mode on an open bound has no density, but the points next to it have.
    best = np.take_along_axis(draws, scores.argmax(0)[None, :, None], 0)
    on, beside = subject.at("log_prob", np.concatenate([mode[None], mode + (best - mode) / 2]))
    top, highest = np.where(on > -np.inf, on, beside), scores.max(0)
    subject.require(
        np.isnan(mode).any(-1) | (top >= highest - 1e-6 * (1 + np.abs(highest))),
        "log_prob is {} at the mode, but {} at a draw",
        *(top, highest),
    )
