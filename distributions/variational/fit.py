"""`fit_variational`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import optax
from jax import Array

from bijectors.core.arguments import check_key
from bijectors.core.module import holds_network
from bijectors.parameters import frozen_paths, parameters
from distributions.distribution import Distribution
from distributions.fitting.verdict import announce, unfinished
from distributions.numerics.threads import one_blas_thread
from distributions.sampling.target import OnVectors, check_model
from distributions.structured.structured import Structured
from distributions.training.loop import generator
from distributions.training.optimizers import as_optimizer
from distributions.variational.assessment import mode_complaints, quality_complaints
from distributions.variational.covering import (
    covers,
    exact_draws,
    has_several_modes,
    train_on_draws,
)
from distributions.variational.cycles import TrainingRequest, train_in_cycles
from distributions.variational.pareto import pareto_k
from distributions.variational.result import VariationalResult
from distributions.variational.start import Start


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
        >>> import jax
        >>> from distributions import Normal
        >>> def log_density(x):
        ...     return -0.5 * ((x - 300.0) / 0.02) ** 2
        >>> result = fit_variational(jax.random.key(0), Normal(), log_density, progress=False)
        >>> float(result.model.loc), float(result.model.scale)
        (300.00, 0.020)
    """
    label = "fit_variational"
    chosen = None if optimizer is None else as_optimizer(label, optimizer)
    request = TrainingRequest(label, steps, samples, chosen, progress, restarts)
    check_model(label, model)
    check_key(label, key)
    frozen = frozen_paths(model, freeze)
    if not any(spec.trainable and path not in frozen for path, _, spec in parameters(model)):
        raise ValueError(
            f"{label}: the model has no parameters to train. Pass a flow or a family such as "
            "MultivariateNormal, and freeze less."
        )
    rng = generator(key)
    if isinstance(model, Structured):
        frozen = {path.removeprefix("distribution.") for path in frozen}
        start = request.start(rng, model.distribution, OnVectors(model.layout, log_density), frozen)
        result = fit_from(key, rng, start, request, log_density)
        return dataclasses.replace(result, model=model.replace(distribution=result.model))
    return fit_from(key, rng, request.start(rng, model, log_density, frozen), request, log_density)


@one_blas_thread()
def fit_from(
    key: Array,
    rng: np.random.Generator,
    start: Start,
    request: TrainingRequest,
    log_density: Callable[[Any], Array],
) -> VariationalResult:
    """Train and check the model, and issue the warnings."""
    placement, target, exact = start.placement, start.target, None
    if has_several_modes(start.search) and holds_network(start.model):
        exact = exact_draws(rng, start, request)
        fit, run = train_on_draws(key, rng, start, request, exact.points)
    # A flow that cannot part the modes is of more use on one of them.
    if not (exact and (run.interrupted or covers(fit, start, exact.log_evidence))):
        fit, run = train_in_cycles(key, rng, start, request)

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
        warnings=announce(request.label, complaints),
        _log_density=log_density,
        _evidence=evidence,
    )
