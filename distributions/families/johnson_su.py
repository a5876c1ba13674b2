"""Johnson's unbounded distribution."""

import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.core import Param, param
from bijectors.math import hyperbolic
from bijectors.math.elementary import divide, scaled_exp
from distributions.families.log_normal import spread_factor
from distributions.families.normal import StandardNormal
from distributions.families.warped import Warped


class JohnsonSU(Warped):
    """`x = loc + scale * sinh((z + skewness) * tailweight)` for a standard normal `z`.

    It is SciPy's `johnsonsu(a=-skewness, b=1 / tailweight, loc=loc, scale=scale)`. The entropy
    and the mode are found numerically.

    Attributes:
        loc: The median, when there is no skew.
        scale: Positive.
        skewness: Positive values stretch the right tail.
        tailweight: Positive. The tails are log-normal, and near a normal's as it goes to 0.

    Examples:
        >>> float(JohnsonSU(skewness=0.5, tailweight=2.0).quantile(0.5))
        1.175201
    """

    loc: Param = param(default=0.0, role="location")
    scale: Param = param(constraints.positive, default=1.0, role="scale")
    skewness: Param = param(default=0.0)
    tailweight: Param = param(constraints.positive, default=1.0)

    def _standard(self) -> StandardNormal:
        return StandardNormal()

    def _log_slope(self, u: Array) -> Array:
        return hyperbolic.log_cosh(u) + jnp.log(self.scale) + jnp.log(self.tailweight)

    def _warp(self, z: Array) -> tuple[Array, Array]:
        u = (z + self.skewness) * self.tailweight
        return self.loc + hyperbolic.scaled_sinh(u, self.scale, 1.0), self._log_slope(u)

    def _unwarp(self, x: Array) -> tuple[Array, Array]:
        u = hyperbolic.scaled_asinh(x - self.loc, self.scale)
        return divide(u, self.tailweight) - self.skewness, -self._log_slope(u)

    def _mean(self) -> Array:
        t = self.tailweight
        shift = hyperbolic.scaled_sinh(self.skewness * t, self.scale, 1.0)
        return self.loc + scaled_exp(t**2 / 2, shift, 1.0)

    def _stddev(self) -> Array:
        t = self.tailweight
        log_square = jnp.logaddexp(hyperbolic.log_cosh(2 * self.skewness * t), -(t**2))
        return scaled_exp(t**2 + log_square / 2, self.scale * spread_factor(t), 2**0.5)

    def _variance(self) -> Array:
        return self._stddev() ** 2
