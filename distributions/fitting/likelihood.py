"""`fit`: maximum likelihood, from checking the data to the fitted model in the data's units."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from bijectors.core.arguments import check_key, check_size
from distributions.distribution import Distribution
from distributions.fitting import lbfgs, plan
from distributions.fitting.fields import index_arrays
from distributions.fitting.information import standard_errors
from distributions.fitting.minibatch import train_in_batches
from distributions.fitting.problem import Problem
from distributions.fitting.result import FitResult
from distributions.training.checkpoint import Checkpoint, digest
from distributions.training.devices import Devices
from distributions.training.loop import ConvergenceWarning, Settings, Trained, seed_of

D = TypeVar("D", bound=Distribution)


def fit(
    key: Array,
    model: D,
    data: Any,
    *,
    condition: Any = None,
    weights: Any = None,
    freeze: str | Iterable[str] = (),
    optimizer: optax.GradientTransformation | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    validation_fraction: float | None = None,
    progress: bool = True,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> FitResult[D]:
    """Maximise `Σ wᵢ log p(xᵢ | cᵢ)` over a model's parameters, starting from the data.

    A small parametric model is optimised to convergence by L-BFGS. A neural one is trained on
    minibatches with Adam, and stopped early on held-out rows. Giving `optimizer`, `batch_size` or
    `validation_fraction` chooses minibatches for any model. Ctrl-C returns the best model so far.

    Args:
        key: Decides the validation split and the batches. The same key gives the same result.
        model: The distribution to fit. It is not changed.
        data: One observation per row, in any units: an array, a list, a Series, a DataFrame or a
            memory map. Or an iterable of batches, each of which is one of those, or a tuple
            `(data, condition)` or `(data, condition, weights)`.
        condition: One row for each row of data, for a conditional model.
        weights: How many times each row counts.
        freeze: Globs over the dotted paths of parameters to leave as they are.
        optimizer: An optax optimiser, used as it is: without clipping, averaging or slowing down.
        steps: The most steps to take.
        batch_size: Rows in each step, over all devices and processes.
        validation_fraction: The share of rows held out, up to 32,768 of them: by default 0.1 for
            a neural model and otherwise 0.
        progress: Whether to show a progress bar.
        mesh: Devices to share the rows of each step between. If they belong to several processes,
            each calls `fit` with its own part of the data.
        checkpoint: A file that keeps the state of the fit. The same call resumes from it.

    Returns:
        The fitted model and its history. If the fit has not converged, there is also a warning.

    Raises:
        ValueError: If the data is empty, has a constant column, or has a value that is not finite
            or not in the model's support; or if the checkpoint belongs to another fit.

    Examples:
        >>> from distributions import Normal
        >>> result = fit(jax.random.key(0), Normal(), [9.0, 11.0, 9.0, 11.0])
        >>> float(result.model.loc), float(result.standard_errors()["loc"])
        (10.000, 0.500)
    """
    _check_options(key, model, optimizer, steps, batch_size, validation_fraction)
    with jax.set_mesh(None):  # The data's placement decides where a fit runs, not the context.
        devices = Devices(mesh)
        batched = optimizer is not None or batch_size is not None or bool(validation_fraction)
        problem = Problem(model, data, condition, weights, freeze, batched, devices)
        identity = _identity(key, problem, (optimizer is None, batch_size, validation_fraction))
        _check_agreement(devices, identity | {"other steps": digest([steps])})
        store = None
        if checkpoint is not None:
            store = Checkpoint(checkpoint, identity | {"other data": problem.digest()}, devices)

        if problem.batched:
            settings = _settings(problem, optimizer, steps, batch_size, validation_fraction)
            steps = settings.steps
            trained = train_in_batches(key, problem, settings, progress, store)
        else:
            steps = steps or lbfgs.DEFAULT_STEPS
            trained = lbfgs.minimise(problem, steps, progress, store)
        standard, fitted = problem.finish(trained.params)

    if fitted is None:
        trained = trained._replace(converged=False)
    _warn_of_trouble(trained, steps, diverged=fitted is None)
    errors = None
    if not plan.is_neural(model) and problem.in_memory:
        errors = partial(
            standard_errors, standard, problem.free, problem.source.rows, problem.encoder
        )
    return FitResult(
        model if fitted is None else fitted,
        trained.losses,
        trained.validation_losses,
        trained.converged,
        trained.validation_steps,
        trained.skipped_steps,
        errors,
    )


def _check_options(
    key: Any, model: Any, optimizer: Any, steps: Any, batch_size: Any, fraction: Any
) -> None:
    if isinstance(model, type):
        raise TypeError(f"fit: pass a model such as {model.__name__}(), not the class itself.")
    if not isinstance(model, Distribution):
        raise TypeError(
            f"fit(key, model, data): model must be a Distribution, got {type(model).__name__}. "
            "To fit a bijector, wrap it in Transformed(base, bijector)."
        )
    check_key("fit", key)
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"fit: optimizer must be like optax.adam(1e-3), got {optimizer!r}.")
    for name, value in {"steps": steps, "batch_size": batch_size}.items():
        if value is not None:
            check_size("fit", name, value)
    if fraction is not None and not 0 <= fraction < 1:
        raise ValueError(f"fit: validation_fraction must be in [0, 1), got {fraction!r}.")


def _settings(
    problem: Problem,
    optimizer: optax.GradientTransformation | None,
    steps: int | None,
    batch_size: int | None,
    fraction: float | None,
) -> Settings:
    """The model's defaults, with the user's choices in their place."""
    devices, source = problem.encoder.devices, problem.source
    shape = (int(devices.total(source.rows.size)), *source.rows.data.shape[1:])
    settings = plan.default_settings(problem.given, shape)
    if optimizer is not None:
        settings = replace(settings, optimizer=optimizer, cuts=0, average=0.0)
    fraction = settings.validation_fraction if fraction is None else fraction
    own_batches = devices.total(source.batch_size or 0)
    return replace(
        settings,
        steps=int(steps or settings.steps),
        batch_size=int(batch_size or own_batches or settings.batch_size),
        validation_fraction=fraction,
        stop_early=bool(fraction) or steps is None,
    )


def _identity(key: Array, problem: Problem, options: tuple[Any, ...]) -> dict[str, np.ndarray]:
    """What a checkpoint, and every other process, must agree with, under the words for a change."""
    leaves, structure = jax.tree.flatten(problem.given)
    return {
        "another model": digest(
            [structure, *map(np.asarray, leaves), *index_arrays(problem.given)]
        ),
        "another key": digest([seed_of(key)]),
        "other options": digest([problem.free, problem.encoder.dtype, problem.batched, options]),
    }


def _check_agreement(devices: Devices, digests: dict[str, np.ndarray]) -> None:
    for change, value in digests.items():
        if len({other.tobytes() for other in devices.gather(value)}) > 1:
            raise ValueError(f"fit: one process has {change}; only their data may differ.")


def _warn_of_trouble(trained: Trained, steps: int, *, diverged: bool) -> None:
    taken = len(trained.losses)
    if diverged:
        message = "the parameters left the range of floats, so the model is returned unfitted."
    elif trained.skipped_steps > 0.05 * taken:
        message = (
            f"{trained.skipped_steps} of {taken} steps were not finite and were skipped. "
            "Look for outliers, or lower the learning rate."
        )
    elif trained.converged or trained.interrupted:
        return
    elif taken >= steps:
        message = f"not converged after {taken} steps. Pass a larger steps=."
    else:
        message = (
            f"not converged, and stopped after {taken} steps. Either the batches ran out, or the "
            "likelihood has no smooth maximum for this model and data."
        )
    warnings.warn(f"fit: {message}", ConvergenceWarning, stacklevel=3)
