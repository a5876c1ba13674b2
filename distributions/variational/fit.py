"""`fit_variational`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from bijectors.arrays import compute_dtype
from bijectors.core.arguments import check_key, check_size
from bijectors.parameters import frozen_paths, parameters
from distributions.distribution import Distribution
from distributions.fitting.placement import find_placement
from distributions.fitting.verdict import announce, unfinished
from distributions.sampling.target import OnVectors, Target, check_model
from distributions.structured.structured import Structured
from distributions.training.loop import seed_of
from distributions.training.optimizers import as_optimizer
from distributions.variational.assessment import mode_complaints, quality_complaints
from distributions.variational.covering import can_cover, covers, exact_draws, train_on_draws
from distributions.variational.cycles import TrainingRequest, train_in_cycles
from distributions.variational.pareto import pareto_k
from distributions.variational.result import VariationalResult
from distributions.variational.start import RESTARTS, choose_start


def fit_variational(
    key: Array,
    model: Distribution | Structured,
    log_density: Callable[[Any], Array],
    *,
    steps: int | None = None,
    samples: int | None = None,
    optimizer: optax.GradientTransformation | optax.MultiSteps | None = None,
    freeze: str | Iterable[str] = (),
    progress: bool = True,
    restarts: int | None = None,
) -> VariationalResult:
    """Maximise `ELBO = E_q[log_density(x) - log q(x)]` with path-derivative gradients.

    Restarts climb the target together. The model's outermost shift and scale start on the mode with
    the highest ELBO, and are trained in the coordinates which that start whitens. So the target
    may have any scales and correlations. If there are several modes, a flow is trained instead
    on the likelihood of draws from `mcmc_sample`, so that each mode gets its share.

    Args:
        key: A random key. The same key gives the same result.
        model: The distribution `q`, with no batch and no condition. For a constrained target, give
            it the same support: `Transformed(flow, biject_to(constraint))`, or a `Structured`.
        log_density: Maps one event to its log-density, up to a constant. The event of a
            `Structured` is a dict. JAX must be able to differentiate and vectorise it.
        steps: The most steps to take; 10,000 by default. Training stops when the ELBO levels off.
        samples: The draws for each step; 64 by default.
        optimizer: Any Optax optimiser. The default is Adam with clipped gradients. Its steps
            are shortened at the first two plateaus, and the parameters are averaged.
        freeze: Globs over dotted field paths, as for `unconstrain`.
        progress: Whether to show a progress bar.
        restarts: How many points the search for modes starts from; 64 by default. With 1 it starts
            only from the model as it is given.

    Raises:
        ValueError: If `log_density` is not finite at the start, and no better start can be found.

    Warns:
        ConvergenceWarning: If the steps ran out, the fit misses a mode that holds real mass, or
            importance weights show it to be doubtful.

    Examples:
        >>> from distributions import Normal
        >>> def log_density(x):
        ...     return -0.5 * ((x - 300.0) / 0.02) ** 2
        >>> result = fit_variational(jax.random.key(0), Normal(), log_density, progress=False)
        >>> float(result.model.loc), float(result.model.scale)
        (300.00, 0.020)
    """
    chosen = None if optimizer is None else as_optimizer("fit_variational", optimizer)
    request = TrainingRequest("fit_variational", steps, samples, chosen, progress)
    return fit_and_warn(key, model, log_density, request, freeze, restarts)


def fit_and_warn(
    key: Array,
    model: Distribution | Structured,
    log_density: Callable[[Any], Array],
    request: TrainingRequest,
    freeze: str | Iterable[str],
    restarts: int | None,
    prior: np.ndarray | None = None,
) -> VariationalResult:
    """The body of `fit_variational`. The search for modes also starts from the events `prior`."""
    check_model(request.label, model)
    check_key(request.label, key)
    restarts = RESTARTS if restarts is None else restarts or 1
    check_size(request.label, "restarts", restarts)
    frozen = frozen_paths(model, freeze)
    if not any(spec.trainable and path not in frozen for path, _, spec in parameters(model)):
        raise ValueError(
            f"{request.label}: the model has no parameters to train. Pass a flow or a family such "
            "as MultivariateNormal, and freeze less."
        )
    if isinstance(model, Structured):
        frozen = {path.removeprefix("distribution.") for path in frozen}
        on_vectors = OnVectors(model.layout, log_density)
        result = _fit(key, model.distribution, on_vectors, request, frozen, restarts)
        fitted = model.replace(distribution=result.model)
        result = dataclasses.replace(result, model=fitted, _log_density=log_density)
    else:
        result = _fit(key, model, log_density, request, frozen, restarts, prior)
    announce(request.label, result.warnings)
    return result


def _fit(
    key: Array,
    model: Distribution,
    log_density: Callable[[Array], Array],
    request: TrainingRequest,
    frozen: set[str],
    restarts: int,
    prior: np.ndarray | None = None,
) -> VariationalResult:
    event = jax.ShapeDtypeStruct(model.event_shape, compute_dtype(model.dtype))
    target, placement = Target(log_density, event), find_placement(model, frozen)
    rng = np.random.default_rng(seed_of(key))
    label = request.label if request.progress else None
    start = choose_start(rng, model, placement, target, restarts, prior, label)
    problem, exact = (key, rng, start, placement, target, request, sorted(frozen)), None
    if can_cover(start):
        exact = exact_draws(rng, start, request)
        fit, run = train_on_draws(exact.points, *problem)
    # A flow that cannot part the modes is of more use on one of them.
    if not (exact and (run.interrupted or covers(fit, start, exact.log_evidence))):
        fit, run = train_in_cycles(*problem)

    missed, whole = mode_complaints(rng, fit, start.search, placement, target)
    evidence = (exact.log_evidence, exact.log_evidence_error) if exact else (whole, 0.0)
    complaints = missed + quality_complaints(fit)
    if run.interrupted:
        complaints[:0] = unfinished(run, len(run.losses))
    elif not run.converged:
        steps = len(run.losses)
        complaints.insert(0, f"the ELBO had not levelled off after {steps} steps. Pass more steps.")
    return VariationalResult(
        model=placement.fold(fit.model, fit.frame),
        losses=run.losses,
        elbo=fit.elbo,
        pareto_k=pareto_k(fit.log_ratios),
        skipped_steps=run.skipped_steps,
        warnings=tuple(complaints),
        _log_density=log_density,
        _evidence=evidence,
    )
