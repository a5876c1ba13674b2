"""The support of an angle."""

import math
from typing import Any

from bijectors.constraints.base import Constraint, Interval


class Circle(Constraint):
    """Angles in radians. Any finite number is one, and each is met once in [-π, π]."""

    _name = "circle"

    def _holds(self, x: Any) -> Any:
        return abs(x) < math.inf

    def safe_point(self, x: Any) -> float:
        return 0.0

    def hull(self) -> Interval:
        return Interval(-math.pi, math.pi, True, True)

    def covers(self, other: Constraint, *, slack: bool = False) -> bool | None:
        return self.hull().covers(other, slack=slack)


circle = Circle()
