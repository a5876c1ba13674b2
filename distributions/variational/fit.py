"""`fit_variational`."""

import dataclasses
import functools
import operator
import warnings
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bijectors import unconstrain
from bijectors.arrays import compute_dtype
from bijectors.parameters import frozen_paths
from distributions.distribution import Distribution
from distributions.fitting.loop import Settings, adam, train
from distributions.fitting.result import ConvergenceWarning
from distributions.variational.gaussian import Gaussian
from distributions.variational.objective import Problem, negative_elbo
from distributions.variational.pareto import effective_share, pareto_k
from distributions.variational.placement import Placement, find_placement
from distributions.variational.start import choose_frame, draw
from distributions.variational.target import Target

_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 100
_ELBO_ERROR = 0.01
_PARETO_LIMIT = 0.7


@dataclasses.dataclass(frozen=True, eq=False)
class VariationalResult:
    """What `fit_variational` returns.

    Attributes:
        model: The fitted model, with the structure of the one passed in.
        losses: The estimate of the negative ELBO at each step.
        converged: Whether the ELBO had stopped improving before the steps ran out.
        elbo: The fitted model's ELBO, a lower bound on the log evidence. It is the mean over
            10,240 fresh draws, or up to ten times as many to bring its standard error to 0.01.
        pareto_k: The tail index of those draws' importance ratios. Above 0.7, the model is a poor
            stand-in for the target.
        skipped_steps: How many steps were left out because the loss or a gradient was not finite.
    """

    model: Distribution = dataclasses.field(repr=False)
    losses: np.ndarray = dataclasses.field(repr=False)
    converged: bool
    elbo: float
    pareto_k: float
    skipped_steps: int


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
        optimizer: Any Optax optimiser. The default is Adam with clipped gradients.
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
    steps, samples = _count("steps", steps, 10_000), _count("samples", samples, 64)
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
    arrays = (jnp.asarray(part, dtype) for part in (*frame, frame.log_det()))
    problem = Problem(build, placement, target, *arrays, samples)
    settings = _settings(raw, steps, optimizer)
    trained = train(
        train_key, negative_elbo, raw, problem, settings, progress=progress, label="fit_variational"
    )

    fitted = build(trained.params)
    log_ratios = _log_ratios(report_key, fitted, placement, frame, target)
    result = VariationalResult(
        model=placement.fold(fitted, frame),
        losses=trained.losses,
        converged=trained.converged,
        elbo=float(log_ratios.mean()),
        pareto_k=pareto_k(log_ratios),
        skipped_steps=trained.skipped_steps,
    )
    for problem_text in _complaints(result, log_ratios, trained.interrupted):
        warnings.warn(f"fit_variational: {problem_text}", ConvergenceWarning, stacklevel=2)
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


def _count(name: str, value: int | None, default: int) -> int:
    if value is None:
        return default
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"fit_variational: {name} must be a positive integer, got {value!r}.")
    return operator.index(value)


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


def _log_ratios(
    key: Array, model: Distribution, placement: Placement, frame: Gaussian, target: Target
) -> np.ndarray:
    """`log p(x) - log q(x)` at enough fresh draws to estimate its mean."""
    inner, outer = placement.split(model)
    evaluate = functools.partial(
        target.evaluate, outer, placement.shape, compute_dtype(model.dtype)
    )
    ratios = np.zeros(0)
    for count in range(1, _MOST_ROUNDS + 1):
        z, log_prob = draw(inner, jax.random.fold_in(key, count))
        ratios = np.append(ratios, evaluate(frame.push(z))[0] + frame.log_det() - log_prob)
        # One draw from a far tail can move the mean of ten thousand, and then more are needed.
        settled = not np.isfinite(ratios).all() or ratios.var() < ratios.size * _ELBO_ERROR**2
        if count >= _FEWEST_ROUNDS and settled:
            break
    return ratios


def _complaints(result: VariationalResult, log_ratios: np.ndarray, interrupted: bool) -> list[str]:
    complaints = []
    if not result.converged and not interrupted:
        complaints.append(
            f"the ELBO had not levelled off after {len(result.losses)} steps. Pass more steps."
        )
    if broken := int((~np.isfinite(log_ratios)).sum()):
        complaints.append(
            f"log_density is not finite at {broken} of {log_ratios.size} draws from the fitted "
            "model. Check that the model has the target's support."
        )
    if result.pareto_k > _PARETO_LIMIT:
        complaints.append(
            f"Pareto k is {result.pareto_k:.2f}, above {_PARETO_LIMIT}: the target's tails are "
            "heavier than the model's, and importance weights are unreliable (they keep "
            f"{effective_share(log_ratios):.0%} of these draws). Try a more flexible model or "
            "another parameterisation."
        )
    return complaints
