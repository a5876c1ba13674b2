"""Sets of arrays: the ranges of parameters, and domains and supports."""

from bijectors.constraints.base import Constraint, real
from bijectors.constraints.manifolds import ball, hyperboloid
from bijectors.constraints.scalar import greater_than, interval, less_than, nonzero, positive
from bijectors.constraints.structured import corr_cholesky, lower_cholesky, ordered, simplex
from bijectors.constraints.sums import zero_sum

__all__ = [
    "Constraint",
    "ball",
    "corr_cholesky",
    "greater_than",
    "hyperboloid",
    "interval",
    "less_than",
    "lower_cholesky",
    "nonzero",
    "ordered",
    "positive",
    "real",
    "simplex",
    "zero_sum",
]
