"""A user's log-density, in the form that compiled functions and the Gaussian search take."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import Bijector
from distributions.distribution import Distribution
from distributions.structured import Structured
from distributions.variational.gaussian import BATCH


@jax.tree_util.register_static
class Target:
    """A log-density as it is now, with whatever data it closes over.

    Nothing shows all that a function computes with, so a target equals only itself, and no two
    calls of a fit share a compiled program.
    """

    def __init__(self, log_density: Callable[[Any], Array], event: Any) -> None:
        """Check that `log_density` maps one `event`, given by shapes and dtypes, to a scalar."""
        # The lambda keeps JAX from answering with an earlier trace of the same function.
        self.log_density, self.event = jax.jit(lambda x: log_density(x)), event
        result = self.log_density.eval_shape(event)
        if getattr(result, "shape", None) != ():
            got = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
            raise ValueError(
                f"log_density must take one event of shape {jax.tree.map(jnp.shape, event)} and "
                f"return a scalar, got {got}. Sum its terms."
            )
        self._compiled = jax.jit(self._value_and_grad)

    def pulled_back(self, outer: Bijector, points: Array) -> Array:
        """The log-density of each of `points`, whose images under `outer` follow the target."""
        events, log_det = outer.forward_and_log_det(points, event_ndims=points.ndim - 1)
        return jax.vmap(self.log_density)(events) + log_det

    def evaluate(self, outer: Bijector, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`pulled_back` and its gradient in float64, at any number of flattened points."""
        count, shape = len(points), outer.inverse_event_shape(self.event.shape)
        padded = np.resize(points, (math.ceil(count / BATCH), BATCH, *shape))
        padded = padded.astype(self.event.dtype)
        batches = jax.device_get([self._compiled(outer, batch) for batch in padded])
        values, gradients = (np.concatenate(part)[:count] for part in zip(*batches, strict=True))
        return values.astype(np.float64), gradients.astype(np.float64).reshape(points.shape)

    def _value_and_grad(self, outer: Bijector, points: Array) -> tuple[Array, Array]:
        values, pull = jax.vjp(functools.partial(self.pulled_back, outer), points)
        return values, pull(jnp.ones_like(values))[0]


def check_model(caller: str, model: Distribution | Structured) -> None:
    """Raise unless `model` is one distribution, which can stand in for a target."""
    model = model.distribution if isinstance(model, Structured) else model
    if not isinstance(model, Distribution):
        raise TypeError(
            f"{caller}: model must be a Distribution or a Structured, got {type(model).__name__}."
        )
    if model.batch_shape:
        raise ValueError(
            f"{caller}: the model is a batch of shape {model.batch_shape}. Make it one "
            f"distribution with Independent(model, {len(model.batch_shape)})."
        )
    if model.condition_shape is not None:
        raise ValueError(f"{caller}: the model takes a condition, but none can be given.")
