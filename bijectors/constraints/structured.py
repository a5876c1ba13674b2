"""Constraints on vectors and matrices."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import last_axes, namespace
from bijectors.constraints.base import Constraint, Interval


def _sums_to_one(terms: Any, entries: Any) -> Any:
    """Whether the last axis of `terms` sums to 1, up to the rounding of the `entries` behind it.

    Half precision is widened before it gets here, so it is recognised by its short mantissas.
    """
    xp = namespace(terms)
    wide = jnp.promote_types(terms.dtype, jnp.float32)
    entries = entries if xp is np else jax.lax.stop_gradient(entries)
    mantissas = xp.frexp(entries.astype(wide))[0]
    tolerance = xp.asarray(1e-5 + terms.shape[-1] * 2.0**-23, wide)
    for bits in (11, 8):
        is_short = (xp.floor(mantissas * 2**bits) == mantissas * 2**bits).all(-1)
        tolerance = xp.where(is_short, wide.type(2.0 ** (2 - bits)), tolerance)
    return abs(terms.astype(wide).sum(-1) - 1) < tolerance


def _require_axes(constraint: Constraint, x: Any) -> None:
    if x.ndim < constraint.event_ndims:
        raise ValueError(
            f"{constraint!r} needs an array with at least {constraint.event_ndims} axes, got "
            f"shape {x.shape}."
        )


class Simplex(Constraint):
    """Vectors of probabilities that sum to 1."""

    event_ndims = 1
    _name = "simplex"

    def _holds(self, x: Any) -> Any:
        _require_axes(self, x)
        return (x >= 0).all(-1) & _sums_to_one(x, x)

    def guard(self, x: Array, *, strict: bool) -> tuple[Array, Array]:
        if strict:  # No finite vector maps to a face, so a density is zero there.
            on_face = (x == 0).any(last_axes(self.event_ndims), keepdims=True)
            x = jnp.where(on_face, -1, x)
        return super().guard(x, strict=strict)

    def safe_point(self, x: Array) -> Array:
        return jnp.full(x.shape[-1], 1 / x.shape[-1], x.dtype)

    def hull(self) -> Interval:
        return Interval(0.0, 1.0, True, True)

    def _describe(self) -> str:
        return "probabilities that sum to 1"


class OrderedVectors(Constraint):
    """Strictly increasing vectors."""

    event_ndims = 1
    _name = "ordered"

    def _holds(self, x: Any) -> Any:
        _require_axes(self, x)
        return namespace(x).isfinite(x).all(-1) & (x[..., 1:] > x[..., :-1]).all(-1)

    def safe_point(self, x: Array) -> Array:
        return jnp.arange(x.shape[-1])

    def _describe(self) -> str:
        return "finite and strictly increasing"


class LowerCholeskyFactors(Constraint):
    """Square lower triangular matrices with a positive diagonal."""

    event_ndims = 2
    _name = "lower_cholesky"

    def _holds(self, x: Any) -> Any:
        _require_axes(self, x)
        xp = namespace(x)
        triangular = (xp.isfinite(x) & (xp.tril(x) == x)).all((-2, -1))
        positive = (xp.diagonal(x, axis1=-2, axis2=-1) > 0).all(-1)
        return triangular & positive & (x.shape[-2] == x.shape[-1])

    def safe_point(self, x: Array) -> Array:
        return jnp.eye(x.shape[-1])

    def covers(self, other: Constraint, *, slack: bool = False) -> bool | None:
        return isinstance(other, type(self)) or super().covers(other, slack=slack)

    def _describe(self) -> str:
        return "square and lower triangular with a positive diagonal"


class CorrCholeskyFactors(LowerCholeskyFactors):
    """Cholesky factors of correlation matrices: every row has length 1."""

    _name = "corr_cholesky"

    def _holds(self, x: Any) -> Any:
        return super()._holds(x) & _sums_to_one(x * x, x).all(-1)

    def hull(self) -> Interval:
        return Interval(-1.0, 1.0, False, True)

    def _describe(self) -> str:
        return f"{super()._describe()} and rows of length 1"


simplex = Simplex()
ordered = OrderedVectors()
lower_cholesky = LowerCholeskyFactors()
corr_cholesky = CorrCholeskyFactors()
