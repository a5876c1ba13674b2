"""Constraints on single numbers."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, is_traced
from bijectors.constraints.base import Constraint, Interval


def interval(low: Numbers, high: Numbers, *, closed: bool | tuple[bool, bool] = False) -> Interval:
    """The numbers between `low` and `high`, which the result keeps as `.low` and `.high`.

    Args:
        low: The lower bound. It may be an array, traced or infinite.
        high: The upper bound, likewise.
        closed: Whether the bounds belong to the set: one flag, or one for each.

    Examples:
        >>> interval(0.0, 1.0, closed=(True, False)).contains([0.0, 0.5, 1.0]).tolist()
        [True, True, False]
    """
    result = Interval(low, high, *(closed if isinstance(closed, tuple) else (closed, closed)))
    if not is_traced(low, high) and not np.all(np.less(result.low, result.high)):
        raise ValueError(f"interval: low must be less than high, got {low} and {high}.")
    return result


def greater_than(low: Numbers) -> Interval:
    """The numbers above `low`."""
    return interval(low, math.inf)


def less_than(high: Numbers) -> Interval:
    """The numbers below `high`."""
    return interval(-math.inf, high)


class Nonzero(Constraint):
    """Finite numbers of either sign. Fitting keeps the sign that a parameter starts with."""

    _name = "nonzero"

    def _holds(self, x: Any) -> Any:
        return (x != 0) & (abs(x) < math.inf)

    def safe_point(self, x: Any) -> float:
        return 1.0

    def _split_signs(self, x: Array) -> tuple[Array, Constraint]:
        return jnp.where(x < 0, -1, 1), positive

    def _describe(self) -> str:
        return "finite and nonzero"


positive = greater_than(0.0)
nonzero = Nonzero()
