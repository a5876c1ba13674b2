"""Power transforms."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.arrays import select
from bijectors.constraints.base import Interval
from bijectors.core import Bijector, Param, param
from bijectors.elementwise.base import Increasing, concrete
from bijectors.math import powers
from bijectors.math.elementary import log1p, times_log


class Power(Bijector):
    """`y = x ** exponent`, from the positive numbers onto themselves.

    Attributes:
        exponent: Any nonzero number; a negative one makes the map decrease.

    Examples:
        >>> float(Power(-2.0).forward(2.0))
        0.25
    """

    exponent: Param = param(constraints.nonzero)

    domain = constraints.positive
    codomain = constraints.positive

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        p = self.exponent
        return powers.power(x, p), jnp.log(jnp.abs(p)) + times_log(p - 1, jnp.log(x))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        p = self.exponent
        return powers.root(y, p), times_log(1 / p - 1, jnp.log(y)) - jnp.log(jnp.abs(p))

    def _increasing(self, condition: Array | None) -> Any:
        return concrete(self.exponent) > 0


class BoxCox(Increasing):
    """`y = (x ** power - 1) / power` for positive `x`, and `log(x)` at power 0.

    From Box and Cox (1964), "An analysis of transformations"; it goes forward as
    `scipy.special.boxcox` does. Unless the power is 0, it is onto a half-line that ends at
    `-1 / power`, so a normal through its inverse is no density. Use `YeoJohnson` for that.

    Attributes:
        power: Any number.

    Examples:
        >>> float(BoxCox(0.5).forward(9.0))
        4.0000
    """

    power: Param = param()

    domain = constraints.positive

    @property
    def codomain(self) -> constraints.Constraint:
        p = concrete(self.power)
        end = -1 / (p + (p == 0))
        return Interval(select(p > 0, end, -math.inf), select(p < 0, end, math.inf))

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return powers.box_cox(x, self.power), times_log(self.power - 1, jnp.log(x))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        log_det = times_log(1 - self.power, powers.undeformed(y, self.power))
        return powers.inverse_box_cox(y, self.power), log_det


class YeoJohnson(Increasing):
    """`y = ((1 + x) ** p - 1) / p` from 0 up and `-((1 - x) ** (2 - p) - 1) / (2 - p)` below.

    From Yeo and Johnson (2000), "A new family of power transformations to improve normality or
    symmetry"; it goes forward as `scipy.stats.yeojohnson` does.

    Attributes:
        power: The `p` above, in [0, 2], where the map is onto the reals. 1 is the identity.

    Examples:
        >>> float(YeoJohnson(0.5).forward(8.0))
        4.0000
    """

    power: Param = param(constraints.interval(0.0, 2.0, closed=True))

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        sign, size, _ = powers.mirror(x, self.power)
        return powers.yeo_johnson(x, self.power), times_log(self.power - 1, sign * log1p(size))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        sign, size, power = powers.mirror(y, self.power)
        log_det = times_log(1 - self.power, sign * powers.undeformed(size, power))
        return powers.inverse_yeo_johnson(y, self.power), log_det
