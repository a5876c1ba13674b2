"""The negative ELBO, written so that its gradient is the path derivative."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from bijectors.core.module import replace_unchecked
from distributions.composite.mixture import Mixture
from distributions.distribution import Distribution
from distributions.fitting.placement import Placement
from distributions.sampling.target import Target
from distributions.variational.draws import total


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ElboContext:
    """What the loss needs besides the parameters. `loc`, `scale` and `log_det` are the frame's."""

    build: Callable[[dict[str, Array]], Distribution]
    placement: Placement
    target: Target
    loc: Array | np.ndarray
    scale: Array | np.ndarray
    log_det: Array | np.ndarray
    samples: int = dataclasses.field(metadata={"static": True})


def negative_elbo(raw: dict[str, Array], context: ElboContext, batch: None, key: Array) -> Array:
    """`mean(log q(x) - log p(x))` over fresh draws, with the parameters of `log q` held fixed.

    The term left out has mean zero, and without it the gradient's variance vanishes as q nears p.

    Roeder, Wu and Duvenaud (2017), "Sticking the Landing".
    """
    inner, outer = context.placement.split(context.build(raw))
    z = inner.sample(key, context.samples)
    points = context.loc + _apply_scale(context.scale, z.reshape(context.samples, -1))
    log_p = context.target.pulled_back(outer, points.reshape(z.shape)) + context.log_det
    losses = total(stop_gradient(inner).log_prob(z)) - log_p
    if holds_mixture(inner):
        # The choice of a component has no path derivative, so weights get the score function's.
        score = total(_only_weights_live(inner).log_prob(stop_gradient(z)))
        baseline = (losses.sum() - losses) / max(context.samples - 1, 1)
        losses += stop_gradient(losses - baseline) * (score - stop_gradient(score))
    return losses.mean()


def _apply_scale(scale: Array | np.ndarray, z: Array) -> Array:
    """`scale @ z` for each vector `z`, where a vector `scale` stands for a diagonal matrix."""
    return z * scale if scale.ndim == 1 else jnp.matmul(z, scale.T, precision="highest")


def _is_mixture(node: Any) -> bool:
    return isinstance(node, Mixture)


def holds_mixture(model: Distribution) -> bool:
    """Whether a draw from `model` involves a discrete choice."""
    return any(map(_is_mixture, jax.tree.leaves(model, is_leaf=_is_mixture)))


def _only_weights_live(tree: Any) -> Any:
    def hold(node: Any) -> Any:
        if not _is_mixture(node):
            return stop_gradient(node)
        return replace_unchecked(node, components=_only_weights_live(node.components))

    return jax.tree.map(hold, tree, is_leaf=_is_mixture)
