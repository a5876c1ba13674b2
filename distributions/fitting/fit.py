"""`fit`: from checking the data to the fitted model in the data's units."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from bijectors.parameters import free_paths
from distributions.data.arrays import warn_of_unlike_indexes
from distributions.data.censored import indexed
from distributions.data.checks import Expected
from distributions.data.source import read
from distributions.fitting import checks, full_batch, identity, refusals, version_1
from distributions.fitting.adapters import AnyModel, adapt
from distributions.fitting.censoring import check_censored
from distributions.fitting.information import Information
from distributions.fitting.minibatch import choose_settings, train_in_batches
from distributions.fitting.problem import Problem, is_neural
from distributions.fitting.result import FitResult
from distributions.fitting.verdict import announce
from distributions.trainable import Trainable
from distributions.training import lbfgs
from distributions.training.checkpoint import VERSION, Checkpoint, digest
from distributions.training.devices import Devices, to_host
from distributions.training.loop import seed_of
from distributions.training.optimizers import as_optimizer

D = TypeVar("D")


def fit(
    key: Array,
    model: D,
    data: Any,
    *,
    condition: Any = None,
    weights: Any = None,
    freeze: str | Iterable[str] = (),
    loss: Callable[[D, Array, Any, Array], Array] | None = None,
    optimizer: optax.GradientTransformation | optax.MultiSteps | None = None,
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
        model: The distribution to fit or, with `loss`, any pytree. It is not changed.
        data: One observation per row, in any units: an array, a list, a Series, a DataFrame or a
            memory map. Or an iterable of batches, each of which is one of those, or a tuple
            `(data, condition)` or `(data, condition, weights)`. Or `Censored` bounds.
        condition: One row for each row of data, for a conditional model.
        weights: How many times each row counts.
        freeze: Globs over the dotted paths of parameters to leave as they are.
        loss: `loss(model, data, condition, key)` to minimise in place of `-log p`. It gets a batch
            of rows in the data's units, and returns one value for each.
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
        The fitted model and its history. If the fit has not converged, or the likelihood has no
        maximum, there is also a warning.

    Raises:
        ValueError: If the data is empty, has a constant column, or has a value that is not finite
            or not in the model's support; or if the checkpoint belongs to another fit.

    Examples:
        >>> from distributions import Normal
        >>> result = fit(jax.random.key(0), Normal(), [9.0, 11.0, 9.0, 11.0])
        >>> float(result.model.loc), float(result.standard_errors()["loc"])
        (10.000, 0.500)
    """
    freeze = [freeze] if isinstance(freeze, str) else list(freeze)
    with jax.set_mesh(None):  # The data's placement decides where a fit runs, not the context.
        devices = Devices(mesh)
        warn_of_unlike_indexes({"data": indexed(data), "condition": condition, "weights": weights})
        call = adapt(model, data, condition, loss, freeze)
        refusals.check_options(key, loss, steps, batch_size, validation_fraction)
        chosen = None if optimizer is None else as_optimizer("fit", optimizer)
        store = None if checkpoint is None else Checkpoint(checkpoint, devices)
        version = VERSION if store is None else store.version
        given, free = jax.device_put(to_host(call.model)), tuple(call.names)
        if version == 1:
            given = version_1.model_of_then(given)
            free = tuple(path for path in free_paths(given) if path in free)

        with devices.failing_together():
            source = read(_expected(given, free), call.data, condition, weights)
        if source.rows.bounds is not None:
            check_censored(given, source, loss, devices)
        constant_ok = loss is not None or (bool(freeze) and not is_neural(given))
        refusals.check_amount(given, source, devices, constant_ok=constant_ok)
        batched = chosen is not None or batch_size is not None or bool(validation_fraction)
        problem = Problem(
            given, source, free, call.loss, batched=batched, devices=devices, version=version
        )
        if store or devices.processes > 1:
            named = () if loss is None else (getattr(loss, "__qualname__", type(loss)),)
            options = (optimizer is None, batch_size, validation_fraction, *named)
            digests = identity.identity_of(key, problem, options)
            identity.check_agreement(devices, digests | {"other steps": digest([steps])})
            if store:
                store.claim(digests | {"other data": identity.data_digest(problem)})

        complaints: list[str] = []
        validation = None
        if problem.batched:
            settings = choose_settings(problem, chosen, steps, batch_size, validation_fraction)
            steps = settings.steps
            trained, validation = train_in_batches(key, problem, settings, progress, store)
        else:
            steps = steps or lbfgs.DEFAULT_STEPS
            seed = np.zeros(2, np.uint32) if problem.by_likelihood else seed_of(key)
            trained, complaints = full_batch.minimise(problem, seed, steps, progress, store)
        fitted, complaints = checks.judge(problem, trained, steps, validation, complaints)

    information = None
    if fitted is not None and problem.by_likelihood and problem.in_memory and not problem.neural:
        information = Information.of(problem, fitted, trained.params, call.names)
    return FitResult(
        model if fitted is None else call.restore(fitted),
        trained.losses,
        trained.validation_losses,
        announce("fit", complaints),
        trained.validation_steps,
        trained.skipped_steps,
        information.standard_errors if information else None,
        information,
    )


def _expected(model: Trainable, free: tuple[str, ...]) -> Expected:
    """The data that a model takes, in the reader's terms."""
    moving = [path for path in model._support_parameters() if path in free]
    outside = refusals.support_advice(moving) if moving else "Drop such rows or change the model."
    ndims = 1 if isinstance(model, AnyModel) else len(model.batch_shape + model.event_shape)
    return Expected(model._fit_row_shapes, ndims, model.support, model._fit_missing_advice, outside)
