"""Our constraints as NumPyro's, and NumPyro's as ours."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import constraints as theirs

from bijectors import constraints
from bijectors.arrays import Numbers, as_float, is_traced, last_axes
from bijectors.constraints.base import Constraint, Interval, is_real

_PAIRS = (
    (constraints.simplex, theirs.simplex),
    (constraints.ordered, theirs.ordered_vector),
    (constraints.lower_cholesky, theirs.lower_cholesky),
    (constraints.corr_cholesky, theirs.corr_cholesky),
)
_STRUCTURED: dict[type, Any] = {type(ours): same for ours, same in _PAIRS}
_BY_BOUNDS = {(0.0, math.inf): theirs.positive, (0.0, 1.0): theirs.unit_interval}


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
        return jnp.asarray(self.constraint.hull().low)

    @property
    def upper_bound(self) -> Array:
        return jnp.asarray(self.constraint.hull().high)

    def __call__(self, x: Any) -> Array:
        return self.constraint.contains(x)

    def feasible_like(self, prototype: Any) -> Array:
        prototype = jnp.asarray(prototype, jnp.result_type(prototype, float))
        point = jnp.asarray(self.constraint.safe_point(prototype), prototype.dtype)
        return jnp.broadcast_to(point, jnp.broadcast_shapes(point.shape, prototype.shape))

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.constraint,), (("constraint",), {})

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, Support) and self.constraint == other.constraint

    def __repr__(self) -> str:
        return f"Support({self.constraint!r})"


def to_constraint(read: Callable[[Any], Constraint], owner: Any) -> theirs.Constraint:
    """`read(owner)`, as NumPyro's own constraint if it has that one and treats it rightly."""
    constraint = read(owner)
    fixed = theirs.real if is_real(constraint) else _STRUCTURED.get(type(constraint))
    # NumPyro never recomputes these, so a latent bound that happens to be 0 must not get one.
    if (bounds := _plain_bounds(constraint)) in _BY_BOUNDS and not may_move(read, owner):
        fixed = _BY_BOUNDS[bounds]
    if fixed is not None:
        extra = constraint.event_ndims - fixed.event_dim
        return theirs.independent(fixed, extra) if extra else fixed
    # Under tracing the same site may get a `Support`, so the two must map the reals onto the set
    # alike. They do for these two kinds, but not for `less_than`.
    if isinstance(constraint, Interval) and bounds and not constraint.event_ndims:
        low, high = bounds
        if low > -math.inf:
            if high < math.inf:
                return theirs.interval(jnp.asarray(low), jnp.asarray(high))
            kind = theirs.greater_than_eq if constraint.low_closed is True else theirs.greater_than
            return kind(jnp.asarray(low))
    return Support(constraint)


def may_move(read: Callable[[Any], Constraint], owner: Any) -> bool:
    """Whether the set `read(owner)` depends on the owner's parameters."""
    traced = []
    jax.eval_shape(lambda owner: traced.append(is_traced(*jax.tree.leaves(read(owner)))), owner)
    return traced[0]


def _plain_bounds(constraint: Constraint) -> Any:
    """The bounds of an interval if they are two known numbers, and otherwise None."""
    if not isinstance(constraint, Interval):
        return None
    bounds = constraint.low, constraint.high
    return bounds if all(isinstance(bound, float) for bound in bounds) else None


class NumPyroConstraint(Constraint):
    """A set that only NumPyro has, such as the positive definite matrices."""

    _array_fields = ("constraint",)

    def __init__(self, constraint: theirs.Constraint) -> None:
        self.constraint, self.event_ndims = constraint, constraint.event_dim

    def contains(self, x: Numbers) -> Array:
        holds = jnp.asarray(self.constraint(as_float(x)))
        return holds.all(last_axes(self.event_ndims - self.constraint.event_dim))

    def safe_point(self, x: Array) -> Any:
        return self.constraint.feasible_like(x)

    def _label(self) -> str:
        return f"numpyro's {self.constraint!r}"


def from_constraint(constraint: theirs.Constraint) -> Constraint:
    """Our own constraint where we have the same one."""
    ndims = constraint.event_dim
    while isinstance(constraint, theirs.independent):
        constraint = constraint.base_constraint
    ours: Constraint
    if isinstance(constraint, Support):
        ours = constraint.constraint
    elif isinstance(constraint, theirs.greater_than):
        closed = isinstance(constraint, theirs.greater_than_eq)
        ours = Interval(constraint.lower_bound, math.inf, closed)
    elif isinstance(constraint, theirs.less_than):
        closed = isinstance(constraint, theirs.less_than_eq)
        ours = Interval(-math.inf, constraint.upper_bound, False, closed)
    elif isinstance(constraint, theirs.interval):
        closed = not isinstance(constraint, theirs.open_interval)
        ours = Interval(constraint.lower_bound, constraint.upper_bound, closed, closed)
    else:
        known = {type(same): ours for ours, same in (*_PAIRS, (constraints.real, theirs.real))}
        ours = known.get(type(constraint)) or NumPyroConstraint(constraint)
    return ours.over_events(ndims)
