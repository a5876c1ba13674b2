"""Our constraints as NumPyro's."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import constraints as theirs

from bijectors import constraints, internal
from bijectors.constraints.base import Constraint, Interval, is_real

_STRUCTURED = {
    type(constraints.simplex): theirs.simplex,
    type(constraints.ordered): theirs.ordered_vector,
    type(constraints.lower_cholesky): theirs.lower_cholesky,
    type(constraints.corr_cholesky): theirs.corr_cholesky,
}


class Support(theirs.interval):
    """Any of our constraints, with bounds that enclose it.

    NumPyro takes a support to be fixed unless it is an interval with array bounds. Being one makes
    it recompute the support for each draw, as it must if the bounds depend on latent variables.
    """

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint

    @property
    def event_dim(self) -> int:
        return self.constraint.event_ndims

    @property
    def lower_bound(self) -> Array:
        return jnp.asarray(internal.hull(self.constraint).low)

    @property
    def upper_bound(self) -> Array:
        return jnp.asarray(internal.hull(self.constraint).high)

    def __call__(self, x: Any) -> Array:
        return self.constraint.contains(x)

    def feasible_like(self, prototype: Any) -> Array:
        prototype = jnp.asarray(prototype, jnp.result_type(prototype, float))
        point = jnp.asarray(internal.safe_point(self.constraint, prototype), prototype.dtype)
        return jnp.broadcast_to(point, jnp.broadcast_shapes(point.shape, prototype.shape))

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.constraint,), (("constraint",), {})

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, Support) and self.constraint == other.constraint

    def __repr__(self) -> str:
        return f"Support({self.constraint!r})"


def to_constraint(constraint: Constraint) -> theirs.Constraint:
    """NumPyro's own constraint where it has the same one and treats it rightly."""
    fixed = theirs.real if is_real(constraint) else _STRUCTURED.get(type(constraint))
    if fixed is not None:
        extra = constraint.event_ndims - fixed.event_dim
        return theirs.independent(fixed, extra) if extra else fixed
    # Under tracing the same site may get a `Support`, so the two must map the reals onto the set
    # alike. They do for these two kinds, but not for `less_than`.
    if isinstance(constraint, Interval) and not constraint.event_ndims:
        low, high = constraint.low, constraint.high
        if isinstance(low, float) and isinstance(high, float) and low > -math.inf:
            if high < math.inf:
                return theirs.interval(jnp.asarray(low), jnp.asarray(high))
            kind = theirs.greater_than_eq if constraint.low_closed is True else theirs.greater_than
            return kind(jnp.asarray(low))
    return Support(constraint)
