"""`fit_variational`."""

import warnings
from collections.abc import Callable, Iterable

import jax
import numpy as np
import optax
from jax import Array

from bijectors import unconstrain
from bijectors.arrays import compute_dtype
from bijectors.core.arguments import check_key, check_size
from bijectors.parameters import frozen_paths
from distributions.distribution import Distribution
from distributions.fitting.placement import find_placement
from distributions.training.loop import ConvergenceWarning, Settings, adam, train
from distributions.variational.objective import Objective, negative_elbo
from distributions.variational.pareto import pareto_k
from distributions.variational.result import VariationalResult, complaints, fresh_log_ratios
from distributions.variational.start import choose_frame
from distributions.variational.target import Target


def fit_variational(
    key: Array,
    model: Distribution,
    log_density: Callable[[Array], Array],
    *,
    steps: int | None = None,
    samples: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    freeze: str | Iterable[str] = (),
    progress: bool = True,
) -> VariationalResult:
    """Maximise `ELBO = E_q[log_density(x) - log q(x)]` with path-derivative gradients.

    The model's outermost shift and scale start as given or from a Laplace approximation, whichever
    has the higher ELBO once refined, and are trained in the coordinates which that start whitens.
    So the target may have any scales and correlations.

    Args:
        key: A random key. The same key gives the same result.
        model: The distribution `q`, with no batch and no condition. For a constrained target, give
            it the same support: `Transformed(flow, biject_to(constraint))`.
        log_density: Maps one event to its log-density, up to a constant. JAX must be able to
            differentiate and vectorise it.
        steps: The most steps to take; 10,000 by default. Training stops when the ELBO levels off.
        samples: The draws for each step; 64 by default.
        optimizer: Any Optax optimiser. The default is Adam with clipped gradients. Its steps
            are shortened at the first two plateaus, and the parameters are averaged.
        freeze: Globs over dotted field paths, as for `unconstrain`.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: If `log_density` is not finite at the start, and no better start can be found.

    Warns:
        ConvergenceWarning: If the steps ran out, or Pareto k is above 0.7.

    Examples:
        >>> from distributions import Normal
        >>> def log_density(x):
        ...     return -0.5 * ((x - 300.0) / 0.02) ** 2
        >>> result = fit_variational(jax.random.key(0), Normal(), log_density, progress=False)
        >>> float(result.model.loc), float(result.model.scale)
        (300.00, 0.020)
    """
    _check_model(model)
    check_key("fit_variational", key)
    steps, samples = 10_000 if steps is None else steps, 64 if samples is None else samples
    check_size("fit_variational", "steps", steps)
    check_size("fit_variational", "samples", samples)
    freeze = (freeze,) if isinstance(freeze, str) else tuple(freeze)
    if not unconstrain(model, freeze=freeze)[0]:
        raise ValueError(
            "fit_variational: the model has no parameters to train. Pass a flow or a family such "
            "as MultivariateNormal, and freeze less."
        )
    dtype = compute_dtype(model.dtype)
    target = Target.trace(log_density, model.event_shape, dtype)
    placement = find_placement(model, frozen_paths(model, freeze))
    start_key, train_key, report_key = jax.random.split(key, 3)

    start, frame = choose_frame(start_key, model, placement, target)
    raw, build = unconstrain(start, freeze=freeze)
    loc, scale, log_det = (np.asarray(part, dtype) for part in (*frame, frame.log_det()))
    context = Objective(build, placement, target, loc, scale, log_det, int(samples))
    settings = _settings(raw, int(steps), optimizer)
    trained = train(
        train_key, negative_elbo, raw, context, settings, progress=progress, label="fit_variational"
    )

    fitted = build(trained.params)
    log_ratios = fresh_log_ratios(report_key, fitted, placement, frame, target)
    result = VariationalResult(
        model=placement.fold(fitted, frame),
        losses=trained.losses,
        converged=trained.converged,
        elbo=float(log_ratios.mean()),
        pareto_k=pareto_k(log_ratios),
        skipped_steps=trained.skipped_steps,
    )
    for complaint in complaints(result, log_ratios, trained.interrupted):
        warnings.warn(f"fit_variational: {complaint}", ConvergenceWarning, stacklevel=2)
    return result


def _check_model(model: Distribution) -> None:
    if not isinstance(model, Distribution):
        raise TypeError(
            f"fit_variational: model must be a Distribution, got {type(model).__name__}."
        )
    if model.batch_shape:
        raise ValueError(
            f"fit_variational: the model is a batch of shape {model.batch_shape}. Make it one "
            f"distribution with Independent(model, {len(model.batch_shape)})."
        )
    if model.condition_shape is not None:
        raise ValueError("fit_variational: the model takes a condition, but none can be given.")


def _settings(
    raw: dict[str, Array], steps: int, optimizer: optax.GradientTransformation | None
) -> Settings:
    # Adam moves every number about as far, so a network or a large matrix needs shorter steps.
    few = sum(value.size for value in raw.values()) <= 100
    return Settings(
        optimizer=adam(2e-2 if few else 3e-3) if optimizer is None else optimizer,
        steps=steps,
        steps_per_round=min(100, max(10, steps // 40)),
        patience=3,
        tolerance=2e-3,
        cuts=2,
        average=0.98,
    )
