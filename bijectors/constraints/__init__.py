"""Sets of arrays: the ranges of parameters, and domains and supports."""

from bijectors.constraints.base import Constraint, Interval, real  # noqa: F401
from bijectors.constraints.manifolds import *  # noqa: F403
from bijectors.constraints.scalar import (  # noqa: F401
    greater_than,
    interval,
    less_than,
    nonzero,
    positive,
)
from bijectors.constraints.structured import *  # noqa: F403
