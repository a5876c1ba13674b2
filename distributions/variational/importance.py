"""`importance_sample`."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import special

from bijectors.core.arguments import check_key, check_size
from distributions.distribution import Distribution, as_shape
from distributions.fitting.verdict import Verdict, announce
from distributions.sampling.precision import rounding_errors
from distributions.sampling.target import Target, check_model
from distributions.structured import Structured
from distributions.training.loop import generator
from distributions.variational.diagnosis import weight_complaints
from distributions.variational.pareto import weigh
from distributions.variational.rounding import pile_up, unrounded_ratios
from distributions.variational.tails import Probe, noise_shape, sample_with

_AT_ONCE = 1024  # Draws, which bounds the memory that a log-density over much data needs.
_FEWEST = 25  # Pareto smoothing fits a fifth of the draws, and needs five.


@dataclasses.dataclass(frozen=True, eq=False)
class ImportanceResult(Verdict):
    """What `importance_sample` returns.

    Attributes:
        samples: The draws from the model along the first axis: an array, or a dict of them.
        log_weights: The logarithms of their smoothed weights, which sum to 1.
        log_evidence: The logarithm of the integral of `exp(log_density)`.
        log_evidence_error: Its standard error, with an allowance for the unseen part of the
            weights' tail. It cannot allow for a mode that no draw came near.
        ess: The effective sample size, `1 / sum(weights ** 2)`.
        pareto_k: The tail index of the weights. Above 0.7, more draws help very slowly.
        warnings: The text of each warning. `converged` is true without any.
    """

    samples: Any = dataclasses.field(repr=False)
    log_weights: np.ndarray = dataclasses.field(repr=False)
    log_evidence: float
    log_evidence_error: float
    ess: float
    pareto_k: float
    warnings: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    _rounding: float = dataclasses.field(default=0.0, repr=False)  # What float64 added.

    def resample(self, key: Array, n: int | Sequence[int]) -> Any:
        """`n` samples drawn by their weights, with replacement, to follow the target."""
        check_key("resample", key)
        rng, weights = generator(key), np.exp(self.log_weights)
        chosen = rng.choice(len(weights), as_shape(n, "n"), p=weights)
        return jax.tree.map(lambda x: jax.device_put(np.asarray(x)[chosen]), self.samples)


def importance_sample(
    key: Array,
    model: Distribution | Structured,
    log_density: Callable[[Any], Array],
    draws: int = 10_000,
) -> ImportanceResult:
    """Weigh draws `x` from `model` by `exp(log_density(x)) / model.prob(x)`.

    The largest weights are replaced by the quantiles of a Pareto tail fitted to them, as in
    Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto Smoothed Importance Sampling".
    For a flow of `StandardNormal` noise, 1,024 more draws probe its far tails, and the evidence
    includes the mass that they find there.

    Args:
        key: A random key.
        model: The proposal, with no batch and no condition. It must cover the target.
        log_density: Maps one event to its log-density, up to a constant. It needs no gradient.
        draws: How many draws to weigh.

    Warns:
        ConvergenceWarning: If a few draws carry the weight, or `log_density` is NaN at some.

    Examples:
        >>> from distributions import Normal
        >>> result = importance_sample(jax.random.key(0), Normal(0.0, 1.2), lambda x: -x**2 / 2)
        >>> round(result.log_evidence, 1)  # log sqrt(2 pi)
        0.9
    """
    check_key("importance_sample", key)
    check_size("importance_sample", "draws", draws)
    if draws < _FEWEST:
        raise ValueError(f"importance_sample: draws must be at least {_FEWEST}, got {draws}.")
    check_model("importance_sample", model)
    target = Target(log_density, jax.eval_shape(model.sample, key))
    shape = noise_shape(model)

    @jax.jit
    def weighed(model: Any, key: Array, index: int, far: Array) -> tuple[Any, Array, Array]:
        samples, log_q = sample_with(model, jax.random.fold_in(key, index), far)
        return samples, jax.vmap(target.log_density)(samples), log_q

    @jax.jit
    def densities(model: Any, points: Any) -> tuple[Array, Array]:
        return jax.lax.map(target.log_density, points, batch_size=_AT_ONCE), model.log_prob(points)

    usual = np.zeros((_AT_ONCE, *(shape or ())))
    rounds = [weighed(model, key, i, usual) for i in range(math.ceil(draws / _AT_ONCE))]
    samples, log_p, log_q = jax.tree.map(lambda *x: np.concatenate(x)[:draws], *rounds)
    with np.errstate(all="ignore"):
        log_ratios = rough = log_p.astype(np.float64) - log_q
        if pile_up(samples):
            log_ratios, rough = unrounded_ratios(
                samples, log_q, log_ratios, lambda x: np.array(densities(model, x), np.float64)
            )
    undefined = np.isnan(log_ratios)
    log_ratios = np.where(undefined, -np.inf, log_ratios)
    if not np.isfinite(peak := log_ratios.max()):
        fault = "+inf at a draw" if peak > 0 else "NaN or -inf at every draw"
        raise ValueError(
            f"importance_sample: log_density is {fault}. Give the model the target's support."
        )
    weights, errors = weigh(log_ratios), rounding_errors(log_density, samples, log_p)
    doubt = special.logsumexp(rough[~undefined]) - special.logsumexp(log_ratios)
    weights = weights._replace(log_evidence_error=math.hypot(weights.log_evidence_error, doubt))
    if shape is not None:
        probe = Probe.beyond(generator(key), draws, _AT_ONCE, shape)
        far_p, far_q = jax.device_get(weighed(model, key, len(rounds), probe.far)[1:])
        with np.errstate(invalid="ignore"):
            weights = probe.corrected(weights, far_p.astype(np.float64) - far_q)
    rounding = float(special.logsumexp(weights.log_weights + errors))
    weights = weights._replace(log_evidence=weights.log_evidence + rounding)
    complaints = weight_complaints(weights)
    if undefined.any():
        complaints.append(
            f"log_density is NaN at {undefined.sum()} of {draws} draws, which get no weight."
        )
    return ImportanceResult(
        jax.device_put(samples),
        ess=weights.ess,
        warnings=announce("importance_sample", complaints),
        _rounding=rounding,
        **weights._asdict(),
    )
