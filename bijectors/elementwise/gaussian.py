"""Maps that are made for normal input."""

import math

from jax import Array

from bijectors import constraints
from bijectors.core import Param, param
from bijectors.elementwise.base import Increasing
from bijectors.math import gaussian, lambert


class LambertW(Increasing):
    """`y = x * exp(tailweight * x**2 / 2)`, whose inverse needs Lambert's W function.

    From Goerg (2015), "The Lambert way to Gaussianize heavy-tailed data". It turns a standard
    normal into Tukey's h distribution, whose moments exist below order `1 / tailweight`.

    Attributes:
        tailweight: Zero or positive. 0 is the identity; start a fit above it.

    Examples:
        >>> float(LambertW(0.5).forward(2.0))
        5.43656
    """

    tailweight: Param = param(constraints.interval(0.0, math.inf, closed=(True, False)))

    def _offset_limits(self) -> dict[str, float]:
        return {"tailweight": 1.0}  # It ends up in an exponent.

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return lambert.stretch(x, self.tailweight)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return lambert.unstretch(y, self.tailweight)


class NormalCDF(Increasing):
    """`y = Φ(x)`, the standard normal's distribution function, onto (0, 1).

    In float32 the result rounds to 1 from about `x = 5.4`, where the inverse is infinite.

    Examples:
        >>> float(NormalCDF().inverse(0.975))
        1.95996
    """

    codomain = constraints.interval(0.0, 1.0)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return gaussian.cdf(x), gaussian.log_density(x)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        x = gaussian.quantile(y)
        return x, -gaussian.log_density(x)
