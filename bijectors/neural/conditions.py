"""The units in which networks read a condition."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Module, Param, param, require
from bijectors.core.arguments import check_size
from bijectors.core.fields import recorded
from bijectors.kernels.products import row
from bijectors.neural.warp import ConditionWarp, fit_warp
from bijectors.parameters import values_of, with_values


class ConditionUnits(Module):
    """`(warp(condition - offset) - center) / scale`, all of which fitting sets from the data.

    Attributes:
        offset: For a condition that is too far from 0 for float32, such as a timestamp, float64
            numbers to subtract first. The public methods do that before they round it.
    """

    center: Param = param(trainable=False)
    scale: Param = param(constraints.positive, trainable=False)
    warp: ConditionWarp | None = None
    offset: tuple[float, ...] | None = recorded(init=False)

    @classmethod
    def identity(cls, owner: str, features: int | None) -> "ConditionUnits | None":
        """Units that change nothing, for a layer that takes a condition."""
        if features is None:
            return None
        check_size(owner, "condition_features", features)
        return cls.of_width(features)

    @classmethod
    def of_width(cls, features: int) -> "ConditionUnits":
        """The units that change nothing."""
        zeros, ones = np.zeros(features), np.ones(features)
        return cls(zeros, ones, ConditionWarp(zeros, ones, zeros))

    def fitted(self, columns: np.ndarray, weights: np.ndarray) -> Self:
        """The units in which float64 rows have mean 0, variance 1 and no long tail."""
        columns, weights, values = columns[weights > 0], weights[weights > 0], {}
        if self.warp is not None:
            warp, columns = fit_warp(columns, weights)
            values = {f"warp.{name}": x for name, x in warp.items()}
        steps = columns - columns[0]  # Exactly 0 in a constant column.
        mean = np.average(steps, 0, weights)
        scale = np.sqrt(np.average((steps - mean) ** 2, 0, weights))
        values |= {"center": columns[0] + mean, "scale": np.where(scale > 0, scale, 1.0)}
        return with_values(self, values)

    def on_host(self, columns: np.ndarray) -> np.ndarray:
        """The result in float64, for which nothing is compiled. A stack gives its first layer's."""
        own = {path: x.reshape(-1, x.shape[-1])[0] for path, x in values_of(self).items()}
        if self.warp is not None:
            bent = np.arcsinh((columns - own["warp.origin"]) / own["warp.width"])
            columns = np.where(own["warp.active"] > 0, bent, columns)
        return (columns - own["center"]) / own["scale"]

    def __call__(self, condition: Array) -> Array:
        if self.offset is not None:
            if condition.dtype.itemsize < 8:
                raise ValueError(
                    f"This model was fitted to conditions near {self.offset}, whose differences "
                    "float32 rounds away. Pass them as a float64 NumPy array or a table, outside "
                    "jit; or enable float64 (jax_enable_x64); or subtract those numbers and refit."
                )
            condition = condition - row(jnp.array(self.offset, condition.dtype), condition)
        if self.warp is not None:
            condition = self.warp(condition)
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
        if self.offset is not None and [*map(type, self.offset)] != [float] * len(self.center):
            raise ValueError("ConditionUnits: offset must hold a float for each feature.")
