"""A mixture's log-density, with gradients that stay finite where a component has no mass."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import split_shape

Known = tuple[Array, Array] | None


def log_sum(weights: Array, logs: Array) -> Array:
    """`log Σ w exp(logs)`, with finite gradients where weights or terms are zero."""
    peak = jax.lax.stop_gradient(jnp.where(weights > 0, logs, -jnp.inf).max(-1))
    empty = peak == -jnp.inf
    # Only a term of no weight can be above the peak; the cap keeps `0 * inf` away.
    terms = jnp.exp(jnp.minimum(logs - jnp.where(empty, 0, peak)[..., None], 80))
    return peak + jnp.log(jnp.where(empty, 1, (weights * terms).sum(-1)))


def _logs(mixture: Any, copies: Array, condition: Array | None, known: Known) -> Array:
    logs = mixture._log_probs(copies, condition)
    return logs if known is None else jnp.where(known[0], known[1], logs)


@jax.custom_jvp
def log_density(mixture: Any, value: Array, condition: Array | None, known: Known) -> Array:
    """The log-density. `known` is a mask over the components, and their log-densities under it."""
    copies = mixture._copies(value, len(mixture.event_shape))
    return log_sum(mixture.weights, _logs(mixture, copies, condition, known))


@log_density.defjvp
@jax.numpy_rank_promotion("allow")
def _log_density_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    # Far from its mass, a component's derivatives overflow, and a share of 0 times them is NaN.
    # Where it adds nothing, it is differentiated at a typical point instead, and then masked.
    mixture, value, condition, known = jax.lax.stop_gradient(primals)
    ndims = len(mixture.event_shape)
    logs = _logs(mixture, mixture._copies(value, ndims), condition, known)
    total = log_sum(mixture.weights, logs)[..., None]
    idle = jnp.exp(logs - jnp.where(total == -jnp.inf, 0, total)) == 0
    safe: Any = 0  # for series of another length than the components draw
    batch, event = split_shape(value.shape, ndims)
    if event == mixture.event_shape:
        batch = mixture.batch_shape if condition is None else batch
        safe = mixture._typicals(batch, value.dtype, condition)
    unused = mixture._over_event(idle if known is None else idle | known[0])

    def without_idle(mixture: Any, value: Array, condition: Array | None, known: Known) -> Array:
        copies = jnp.where(unused, safe, mixture._copies(value, ndims))
        logs = _logs(mixture, copies, condition, known)
        return log_sum(mixture.weights, jnp.where(idle, -jnp.inf, logs))

    return jax.jvp(without_idle, primals, tangents)
