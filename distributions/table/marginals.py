"""The maps of single columns that come between a table and its flows."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bijectors import (
    Affine,
    Bijector,
    Blockwise,
    Identity,
    Sequential,
    Sigmoid,
    SinhArcsinh,
    Softplus,
)


def onto_supports(values: np.ndarray, edges: Sequence[tuple[float, float]]) -> Bijector:
    """A map from the reals onto each column's range, under which `values` have unit spread."""
    if np.isinf(edges).all():
        return Identity()
    members, sizes = [], []
    for bounded, run in itertools.groupby(edges, lambda ends: tuple(map(math.isfinite, ends))):
        low, high = np.transpose(list(run))
        members.append(_onto(low, high, *bounded))
        sizes.append(len(low))
    blocks = Blockwise(members, sizes)
    lower, center, upper = np.quantile(np.asarray(blocks.inverse(values)), [0.1, 0.5, 0.9], axis=0)
    return Sequential([Affine(center, np.where(upper > lower, (upper - lower) / 2.56, 1)), blocks])


def _onto(low: np.ndarray, high: np.ndarray, has_low: bool, has_high: bool) -> Bijector:
    if has_low and has_high:
        return Sigmoid(low, high)
    # Softplus, because exp would turn a heavy tail into astronomically large samples.
    if has_low or has_high:
        return Sequential([Softplus(), Affine(low, 1.0) if has_low else Affine(high, -1.0)])
    return Identity()


def fit_marginals(values: np.ndarray) -> Bijector:
    """The sinh-arcsinh map from a standard normal to each column."""
    # A fixed number of quantiles stands for any number of rows, at one cost and one compilation.
    ranks = ((np.arange(1024) + 0.5) / 1024 * len(values)).astype(int)
    quantiles = np.sort(values, axis=0)[ranks]
    return _marginals(np.asarray(_optimise(quantiles, 1 / len(values))), np)


def _marginals(raw: Any, xp: Any) -> Bijector:
    # The limits stop a point mass from shrinking the scale, or swelling the tails, without end.
    scale, tailweight = xp.exp(4 * xp.tanh(raw[1] / 4)), xp.exp(1.4 * xp.tanh(raw[3] / 1.4))
    return Sequential([SinhArcsinh(raw[2], tailweight), Affine(raw[0], scale)])


@jax.jit
def _optimise(quantiles: Array, prior_weight: float) -> Array:
    """Maximum likelihood, with a prior on the shape that matters only in a small table."""
    steps = 300
    # A short memory, or the first gradients at an outlier would stall every later step.
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, steps), b2=0.9)

    def loss(raw: Array) -> Array:
        z, log_det = _marginals(raw, jnp).inverse_and_log_det(quantiles)
        surprise = optax.huber_loss(z, delta=6.0) - log_det
        return surprise.mean(0).sum() + 2 * prior_weight * (raw[2:] ** 2).sum()

    def step(carry: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], None]:
        updates, state = optimizer.update(jnp.clip(jax.grad(loss)(carry[0]), -10, 10), carry[1])
        return (carry[0] + updates, state), None

    raw = jnp.zeros((4, quantiles.shape[1]), quantiles.dtype)
    return jax.lax.scan(step, (raw, optimizer.init(raw)), length=steps)[0][0]
