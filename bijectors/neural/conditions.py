"""The units in which networks read a condition, and how fitting sets them."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.composite import Blockwise, Inverse, Scan, Sequential
from bijectors.core import Bijector, Module, Param, param, require
from bijectors.core.arguments import check_size
from bijectors.core.module import children_of, members, unchecked
from bijectors.kernels.products import row
from bijectors.neural.dataflow import subtracted_from
from bijectors.neural.warp import ConditionWarp, fit_warp

M = TypeVar("M")


class ConditionUnits(Module):
    """`(warp(condition) - center) / scale`. Fitting sets the three from the data, once.

    Any module may hold one in a field. Its `_is_fresh` says whether fitting may still set them;
    without that property, fitting sets them as long as they are the identity.
    """

    center: Param = param(trainable=False)
    scale: Param = param(constraints.positive, trainable=False)
    warp: ConditionWarp | None = None

    @classmethod
    def identity(cls, owner: str, features: int | None) -> "ConditionUnits | None":
        """Units that change nothing, for a layer that takes a condition."""
        if features is None:
            return None
        check_size(owner, "condition_features", features)
        return cls(np.zeros(features), np.ones(features))

    @classmethod
    def of(cls, columns: np.ndarray, weights: np.ndarray) -> "ConditionUnits":
        """The units in which float64 rows have mean 0, variance 1 and no long tail."""
        columns, weights = columns[weights > 0], weights[weights > 0]
        warp, columns = fit_warp(columns, weights)
        steps = columns - columns[0]  # Exactly 0 in a constant column.
        mean = np.average(steps, 0, weights)
        scale = np.sqrt(np.average((steps - mean) ** 2, 0, weights))
        return cls(columns[0] + mean, np.where(scale > 0, scale, 1.0), warp)

    def __call__(self, condition: Array) -> Array:
        if self.warp is not None:
            condition = self.warp(condition)
        # `_reading_raw` knows a use of the units by this subtraction.
        return (condition - row(self.center, condition)) / row(self.scale, condition)

    def standardize(self, condition: Array, x: Array) -> Array:
        """The standardised condition. Adding zeros gives it the batch and the sharding of `x`."""
        return row(self(condition), x) + jnp.zeros_like(x[..., :1])

    def _validate(self) -> None:
        if self.center.ndim != 1 or self.center.shape != self.scale.shape:
            raise ValueError("ConditionUnits: center and scale must be vectors of one length.")
        if self.warp is not None:
            require(self, "warp", self.warp, ConditionWarp)
            if self.warp.origin.shape != self.center.shape:
                raise ValueError("ConditionUnits: warp and center must have one length.")


class _Place(NamedTuple):
    """One `ConditionUnits` of a model, and the modules around it, outermost first."""

    units: ConditionUnits
    around: tuple[Module, ...]

    @property
    def is_fresh(self) -> bool:
        center, scale = np.asarray(self.units.center), np.asarray(self.units.scale)
        untouched = not center.any() and (scale == 1).all() and self.units.warp is None
        return bool(getattr(self.around[-1], "_is_fresh", untouched))


def with_condition_units(
    model: M, conditions: np.ndarray, weights: np.ndarray, evaluate: Callable[[M, Array], Any]
) -> M:
    """`model` with units from the data in each fresh layer that sees the raw condition.

    A layer whose outputs no longer start at 0 has learned the units it has, and keeps them. Units
    with a warp hold more arrays than those without, so the pytree's structure may change.

    Args:
        model: A module that may hold `ConditionUnits` anywhere.
        conditions: Float64 conditions of shape `(n, *condition_shape)`.
        weights: One for each.
        evaluate: Runs a model on one condition. It is traced, never compiled, and only if a class
            that might change the condition lies around a layer.
    """
    places, shape = list(_places(model, ())), conditions.shape[1:]
    widths = [place.units.center.shape[-1] for place in places]
    chosen = {
        i
        for i, place in enumerate(places)
        if widths[i] in (math.prod(shape), *shape[-1:]) and place.is_fresh
    }
    if any(not _surely_raw(places[i].around) for i in chosen):
        chosen &= _reading_raw(model, places, shape, evaluate)
    fitted = {}
    for width in {widths[i] for i in chosen}:
        columns = conditions.reshape(-1, width)
        fitted[width] = ConditionUnits.of(columns, np.repeat(weights, len(columns) // len(weights)))
    units = [
        _stacked_like(place.units, fitted[widths[i]]) if i in chosen else place.units
        for i, place in enumerate(places)
    ]
    return _with_units(model, units)


def _places(tree: Any, around: tuple[Module, ...]) -> Iterator[_Place]:
    for module in members(tree):
        if isinstance(module, ConditionUnits):
            yield _Place(module, around)
        else:
            yield from _places(children_of(module), (*around, module))


def _with_units(model: M, units: list[ConditionUnits]) -> M:
    """`model` with its units replaced, in the order of `_places`."""

    def is_units(node: Any) -> bool:
        return isinstance(node, ConditionUnits)

    new = iter(units)
    return jax.tree.map(lambda node: next(new) if is_units(node) else node, model, is_leaf=is_units)


def _stacked_like(old: ConditionUnits, new: ConditionUnits) -> ConditionUnits:
    """`new` in the dtype of `old`, and once for each layer if `old` is in a stack."""
    like = old.center
    return jax.tree.map(
        lambda leaf: jax.device_put(np.broadcast_to(leaf, like.shape).astype(like.dtype)), new
    )


def _surely_raw(around: tuple[Module, ...]) -> bool:
    """Whether the classes alone show that the innermost module is given the model's condition."""

    def is_ours(module: Module) -> bool:
        return type(module).__module__.partition(".")[0] in ("bijectors", "distributions")

    def passes_on(module: Module) -> bool:
        if isinstance(module, Bijector):
            return isinstance(module, Sequential | Inverse | Scan | Blockwise)
        return hasattr(module, "condition_shape")  # A distribution made of others.

    return all(map(is_ours, around)) and all(map(passes_on, around[:-1]))


def _reading_raw(
    model: M, places: list[_Place], shape: Shape, evaluate: Callable[[M, Array], Any]
) -> set[int]:
    """The positions of the units that are applied to the condition itself, and to nothing else."""

    def run(condition: Array, centers: list[Array]) -> Any:
        units = [
            unchecked(ConditionUnits, {"center": center, "scale": place.units.scale, "warp": None})
            for center, place in zip(centers, places, strict=True)
        ]
        return evaluate(_with_units(model, units), condition)

    centers = [place.units.center for place in places]
    return subtracted_from(run, jax.ShapeDtypeStruct(shape, centers[0].dtype), centers)
