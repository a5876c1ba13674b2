"""How the fits behind version-1 checkpoints were set up. A file's state means nothing otherwise."""

from dataclasses import replace
from typing import Any, TypeVar

import jax
import numpy as np

from bijectors import Module
from bijectors.core.module import dynamic_fields_of, replace_unchecked
from bijectors.neural.layer import NeuralBijector
from bijectors.parameters import with_values
from distributions.stats.summary import DataSummary
from distributions.training.loop import Settings, adam
from distributions.versions import CHANGES

M = TypeVar("M")


def _stored_name(module: Module) -> str:
    name = type(module).__name__
    return {new: old for old, new in CHANGES[2].renamed.items()}.get(name, name)


def added_fields(module: Module) -> dict[str, Any]:
    """The fields that a module's class has gained, with the values that mean what it was before."""
    return CHANGES[2].added_to(cls.__name__ for cls in type(module).__mro__)


def model_of_then(tree: M) -> M:
    """The model as the same constructor call built it then."""

    def reset(node: Any) -> Any:
        if not isinstance(node, Module):
            return node
        fields = {name: model_of_then(x) for name, x in dynamic_fields_of(node).items()}
        return replace_unchecked(node, **fields | added_fields(node))

    return jax.tree.map(reset, tree, is_leaf=lambda node: isinstance(node, Module))


def outline(module: Module) -> tuple[str, set[str]]:
    """The name that a module's class had, and the fields that it did not have."""
    return _stored_name(module), set(added_fields(module))


def with_condition_units(model: M, summary: DataSummary) -> M:
    """Every fresh layer takes the condition's mean and standard deviation as its units."""
    assert summary.condition is not None
    conditions = replace(summary, data=summary.condition)
    center = conditions.location(np.zeros(summary.condition.shape[-1:]))
    values = {"center": center, "scale": conditions.spread(center, center.shape)}

    def update(node: Any) -> Any:
        if not isinstance(node, NeuralBijector) or node.condition_shape != center.shape:
            return node
        if not node._is_fresh:
            return node
        units = with_values(node.condition_units, values)
        return replace_unchecked(node, condition_units=units)

    return jax.tree.map(update, model, is_leaf=lambda node: isinstance(node, NeuralBijector))


def network_settings(shape: tuple[int, ...]) -> Settings:
    """The default training of a neural model."""
    steps_per_round = int(np.clip(shape[0] // 2560 * 10, 20, 100))
    return Settings(adam(3e-3), 50_000, steps_per_round, 5, 1e-3, cuts=1, average=0.98)
