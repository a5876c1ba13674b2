"""Reading and setting a model's parameters by their dotted paths."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from bijectors.core import Indices
from bijectors.core.module import members
from bijectors.neural.layer import NeuralBijector
from bijectors.parameters import parameters

M = TypeVar("M")


def values_of(model: Any) -> dict[str, np.ndarray]:
    """Every parameter, on the host in float64."""
    return {path: np.asarray(value, np.float64) for path, value, _ in parameters(model)}


def with_values(model: M, values: Mapping[str, Any]) -> M:
    """`model` with some parameters replaced, unchecked, each in its old shape and dtype."""
    with np.errstate(over="ignore"):
        leaves = [
            jax.device_put(np.broadcast_to(values[path], old.shape).astype(old.dtype))
            if path in values
            else old
            for path, old, _ in parameters(model)
        ]
    return jax.tree.unflatten(jax.tree.structure(model), leaves)


def index_arrays(tree: Any) -> Iterator[np.ndarray]:
    """The masks and permutations in `tree`, which its printed structure abbreviates."""
    for module in members(tree):
        children, settings = module._flatten()
        yield from (x.array for x in jax.tree.leaves(settings) if isinstance(x, Indices))
        yield from index_arrays(children)


def holds_network(tree: Any) -> bool:
    """Whether a neural bijector is anywhere in `tree`."""
    return any(
        isinstance(module, NeuralBijector) or holds_network(module._flatten()[0])
        for module in members(tree)
    )
