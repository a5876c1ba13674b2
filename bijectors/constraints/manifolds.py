"""Constraints on points of hyperbolic space."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import compute_dtype
from bijectors.constraints.base import Constraint, Interval
from bijectors.math.lorentz import lift


def _tolerance(dtype: np.dtype) -> float:
    """The relative error in a point's time coordinate that counts as rounding."""
    if dtype.itemsize < 4:
        return 2 * float(jnp.finfo(dtype).eps)
    # Float64 data has often been through float32.
    return 3e-5 if dtype.itemsize == 4 else 1e-6


class Hyperboloid(Constraint):
    """Vectors with `x₀ = sqrt(1 + x₁² + ... + xₙ²)`, up to rounding."""

    event_ndims = 1
    _name = "hyperboloid"

    def _holds(self, x: Any) -> Any:
        if x.shape[-1:] < (2,):
            raise ValueError(f"A point of the hyperboloid has 2 or more coordinates: {x.shape}.")
        tolerance, x = _tolerance(x.dtype), x.astype(compute_dtype(x.dtype))
        time = x[..., 0]
        with np.errstate(all="ignore"):  # Dividing first keeps the squares from overflowing.
            ratio = (1 / time) ** 2 + ((x[..., 1:] / x[..., :1]) ** 2).sum(-1)
            return (time > 0) & (abs(ratio - 1) <= 2 * tolerance)

    def widened(self, x: Array, dtype: DTypeLike) -> Array:
        """`x` in a wider dtype, where the rounding of its own would put it off the manifold."""
        wide = x.astype(dtype)
        return jnp.where(self._holds(x)[..., None], lift(wide[..., 1:]), wide)

    def safe_point(self, x: Array) -> np.ndarray:
        return np.eye(1, x.shape[-1])[0]

    def _describe(self) -> str:
        return "on the hyperboloid, with x[0] = sqrt(1 + sum(x[1:]**2))"


class Ball(Constraint):
    """Vectors of Euclidean length below 1."""

    event_ndims = 1
    _name = "ball"

    def _holds(self, x: Any) -> Any:
        with np.errstate(over="ignore"):
            return (x.astype(compute_dtype(x.dtype)) ** 2).sum(-1) < 1

    def safe_point(self, x: Array) -> float:
        return 0.0

    def hull(self) -> Interval:
        return Interval(-1.0, 1.0)

    def _describe(self) -> str:
        return "of length below 1"


hyperboloid = Hyperboloid()
ball = Ball()
