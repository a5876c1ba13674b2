"""A smooth, invertible clip."""

import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import is_traced
from bijectors.constraints.base import Interval
from bijectors.core import Param, param
from bijectors.elementwise.base import Increasing
from bijectors.math.soft_clip import clip_softly, unclip


class SoftClip(Increasing):
    """`y = low + softplus(x - low) - softplus(x - high)`, onto the interval between the bounds.

    Unlike `Sigmoid`, it leaves `x` as it is a few units inside the bounds. Far outside them the
    result rounds to a bound, where the inverse is infinite.

    Attributes:
        low: The lower bound. Fitting leaves it alone.
        high: The upper bound, likewise.

    Examples:
        >>> SoftClip(0.0, 100.0).forward([0.0, 30.0]).tolist()
        [0.693147, 30.0]
    """

    low: Param = param(trainable=False)
    high: Param = param(trainable=False)

    @property
    def codomain(self) -> constraints.Constraint:
        return Interval(self.low, self.high)

    def _validate(self) -> None:
        super()._validate()
        if not is_traced(self.low, self.high) and not np.all(np.less(self.low, self.high)):
            raise ValueError(
                f"SoftClip: low must be less than high, got {self.low} and {self.high}."
            )

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return clip_softly(x, self.low, self.high)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return unclip(y, self.low, self.high)
