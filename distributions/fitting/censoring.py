"""The likelihood of censored rows."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import cast
from distributions.composite.truncated import log_mass_between
from distributions.data.source import Source
from distributions.trainable import Trainable
from distributions.training.devices import Devices


def check_censored(model: Trainable, source: Source, loss: Any, devices: Devices) -> None:
    """Raise if this model and this censored data have no likelihood, or it has no maximum."""
    if loss is not None or not model._fit_by_likelihood:
        raise ValueError("fit: Censored data is fitted by its likelihood, and by no other loss.")
    if math.prod(model.event_shape) != 1 or model._fit_by_step:
        raise ValueError(
            f"fit: Censored data needs a model of one number, but this {type(model).__name__} "
            f"has events of shape {model.event_shape}."
        )
    bounds, weights = source.rows.bounds, source.rows.weights
    assert bounds is not None
    known = np.isfinite(bounds if weights is None else bounds[weights > 0]).reshape(-1, 2)
    for side, count in zip(("left", "right"), devices.total(known.sum(0)), strict=True):
        if not count:
            raise ValueError(f"fit: every row is {side}-censored, so there is no best fit.")


def has_intervals(source: Source, devices: Devices) -> bool:
    """Whether any row may have two different, finite bounds, which take longer to compile for."""
    if (bounds := source.rows.bounds) is None:
        return False
    found = (np.isfinite(bounds).all(-1) & (bounds[..., 0] < bounds[..., 1])).any()
    return any(devices.gather(bool(found) or source.stream is not None))


@jax.numpy_rank_promotion("allow")
def censored_losses(model: Any, rows: Any, intervals: bool) -> Array:
    """Minus the log-density of each exact value, and minus the log-mass of each other."""
    model, condition = cast(model, rows.data.dtype), rows.condition
    if condition is not None:
        batch_axes = (1,) * len(model.batch_shape)
        condition = condition.reshape(len(condition), *batch_axes, *condition.shape[1:])
    low, high = model._as_numbers(rows.bounds[..., 0]), model._as_numbers(rows.bounds[..., 1])
    exact = low == high
    density = model._guarded_log_prob(rows.data, condition)
    if intervals:
        mass = log_mass_between(model, jnp.where(exact, -jnp.inf, low), high, condition)
    else:
        upper = high == jnp.inf
        mass = model._guarded_tail(jnp.where(upper, low, high), upper, True, condition)
    terms = jnp.where(exact, density, mass)
    return -terms.sum(range(1, terms.ndim))
