"""The likelihood of censored rows."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import cast
from bijectors.math.angles import TURN, wrap
from distributions.composite.truncated import log_mass_between
from distributions.stats.rows import Rows
from distributions.task import Task, condition_for_batch
from distributions.training.devices import Devices


class Censoring(Task):
    """The log-density of each exact value, and the log-mass of each interval, given its entry.

    Attributes:
        intervals: Whether a row may have two different finite bounds, which compiles for longer.
    """

    intervals: bool

    by_density = False

    @jax.numpy_rank_promotion("allow")
    def loss(self, model: Any, rows: Any, key: Array) -> Array:
        model, condition = cast(model, rows.data.dtype), condition_for_batch(model, rows)
        low, high = model._as_numbers(rows.bounds[..., 0]), model._as_numbers(rows.bounds[..., 1])
        exact = low == high
        density = model._guarded_log_prob(rows.data, condition)
        if self.intervals:
            between = _log_mass_of_arc if model._circular else log_mass_between
            mass = between(model, jnp.where(exact, -jnp.inf, low), high, condition)
        else:
            upper = high == jnp.inf
            mass = model._guarded_tail(jnp.where(upper, low, high), upper, True, condition)
        terms = jnp.where(exact, density, mass)
        if rows.bounds.shape[-1] > 2:
            entry = model._as_numbers(rows.bounds[..., 2])
            terms -= model._guarded_tail(entry, True, True, condition)
        return -terms.sum(range(1, terms.ndim))


def _log_mass_of_arc(model: Any, low: Array, high: Array, condition: Array | None) -> Array:
    """An arc may lie in any turn, and pass ±π. An open end stands for ±π."""
    closed = jnp.isfinite(low) & jnp.isfinite(high)
    start = jnp.where(jnp.isfinite(low), wrap(jnp.where(jnp.isfinite(low), low, 0)), -math.pi)
    end = jnp.where(jnp.isfinite(high), wrap(jnp.where(jnp.isfinite(high), high, 0)), math.pi)
    end = jnp.where(closed, start + jnp.minimum(high - low, TURN), end)
    passes = end > math.pi + 1e-6
    first = log_mass_between(model, start, jnp.minimum(end, math.pi), condition)
    from_pi = jnp.full_like(start, -math.pi)
    rest = log_mass_between(model, from_pi, jnp.where(passes, end - TURN, 0), condition)
    return jnp.where(passes, jnp.logaddexp(first, rest), first)


def censored_task(model: Any, task: Task, rows: Rows, devices: Devices) -> Censoring:
    """Raise if this model and this censored data have no likelihood, or it has no maximum."""
    if not task.by_likelihood:
        raise ValueError("fit: Censored data is fitted by its likelihood, and by no other loss.")
    if math.prod(model.event_shape) != 1 or task.by_step:
        raise ValueError(
            f"fit: Censored data needs a model of one number, but this {type(model).__name__} "
            f"has events of shape {model.event_shape}."
        )
    bounds: Any = rows.bounds if rows.weights is None else rows.take(rows.weights > 0).bounds
    if bounds.shape[-1] > 2 and model._circular:
        raise ValueError("fit: angles have no order, so they have no delayed entry.")
    bounds = bounds[..., :2]
    known = np.isfinite(bounds).reshape(-1, 2)
    for side, count in zip(("left", "right"), devices.total(known.sum(0)), strict=True):
        if not count:
            raise ValueError(f"fit: every row is {side}-censored, so there is no best fit.")
    intervals = (np.isfinite(bounds).all(-1) & (bounds[..., 0] < bounds[..., 1])).any()
    return Censoring(any(devices.gather(intervals)))
