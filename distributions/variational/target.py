"""A user's log-density, in the form that compiled functions and the Gaussian search take."""

import dataclasses
import functools
import hashlib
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
@dataclasses.dataclass(frozen=True)
class Target:
    """A log-density as a static argument of `jit`.

    `digest` covers the traced program with its constants. So a second fit reuses the compiled code,
    unless the data that the function closes over has changed.
    """

    digest: str
    log_density: Callable[[Any], Array] = dataclasses.field(hash=False)
    event: Any = dataclasses.field(hash=False)
    # Whether the time of a call depends on the point, as for an adaptive ODE solver.
    may_stall: bool

    @classmethod
    def trace(cls, log_density: Callable[[Any], Array], event: Any) -> "Target":
        """Check that `log_density` maps one `event`, given by shapes and dtypes, to a scalar."""
        # The lambda keeps JAX from answering with an earlier trace of the same function.
        program, result = jax.make_jaxpr(lambda x: log_density(x), return_shape=True)(event)
        if getattr(result, "shape", None) != ():
            got = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
            raise ValueError(
                f"log_density must take one event of shape {jax.tree.map(jnp.shape, event)} and "
                f"return a scalar, got {got}. Sum its terms."
            )
        text = str(program)
        digest = hashlib.sha256(text.encode())
        for constant in program.consts:
            is_key = jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
            digest.update(
                np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()
            )
        return cls(digest.hexdigest(), log_density, event, "while[" in text or "callback[" in text)

    def pulled_back(self, outer: Bijector, points: Array) -> Array:
        """The log-density of each of `points`, whose images under `outer` follow the target."""
        events, log_det = outer.forward_and_log_det(points, event_ndims=points.ndim - 1)
        return jax.vmap(self.log_density)(events) + log_det

    def evaluate(self, outer: Bijector, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`pulled_back` and its gradient in float64, at any number of flattened points."""
        count, shape = len(points), outer.inverse_event_shape(self.event.shape)
        padded = np.resize(points, (math.ceil(count / BATCH), BATCH, *shape))
        padded = padded.astype(self.event.dtype)
        batches = jax.device_get([_value_and_grad(self, outer, batch) for batch in padded])
        values, gradients = (np.concatenate(part)[:count] for part in zip(*batches, strict=True))
        return values.astype(np.float64), gradients.astype(np.float64).reshape(points.shape)


@jax.jit
def _value_and_grad(target: Target, outer: Bijector, points: Array) -> tuple[Array, Array]:
    values, pull = jax.vjp(functools.partial(target.pulled_back, outer), points)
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
