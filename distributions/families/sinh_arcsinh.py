"""The sinh-arcsinh normal distribution."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape, select
from bijectors.core import Param, param, static
from bijectors.math import gaussian, hyperbolic, sinh_arcsinh
from bijectors.math.elementary import largest, side
from distributions.distribution import Distribution
from distributions.families.normal import StandardNormal, normal_log_cdf
from distributions.numerics.line import Line

# The density of asinh(z) falls double-exponentially, so the trapezoid rule on it converges
# geometrically, and it stays differentiable where the moments' Bessel functions would not be.
_STEP = 1 / 32
_NODES = _STEP * np.arange(-112, 113)
_LOG_WEIGHTS = np.log(_STEP * np.cosh(_NODES)) - np.sinh(_NODES) ** 2 / 2 - gaussian.HALF_LOG_TWO_PI
_MEAN_LOG_COSH = float(np.exp(_LOG_WEIGHTS) @ np.log(np.cosh(_NODES)))


class SinhArcsinhNormal(Distribution):
    """`x = loc + scale * sinh((asinh(z) + skewness) * tailweight)` for a standard normal `z`.

    From Jones and Pewsey (2009), "Sinh-arcsinh distributions". Their ε is `skewness`, and their δ
    is `1 / tailweight`. The moments and the entropy come from a fixed quadrature rule, which is
    exact to rounding for a tailweight up to 10 and loses digits slowly above that.

    Attributes:
        loc: The median, when there is no skew.
        scale: Positive.
        skewness: Positive values stretch the right tail.
        tailweight: Positive. Above 1 the tails are heavier than a normal's, and below 1 lighter.
        rescale: Whether to multiply `scale` by `2 / sinh(asinh(2) * tailweight)`, as TensorFlow
            Probability does.

    Examples:
        >>> float(SinhArcsinhNormal(skewness=0.5, tailweight=2.0).quantile(0.5))
        1.175201
    """

    loc: Param = param(default=0.0, role="location")
    scale: Param = param(constraints.positive, default=1.0, role="scale")
    skewness: Param = param(default=0.0)
    tailweight: Param = param(constraints.positive, default=1.0)
    rescale: bool = static(default=False, kw_only=True)

    def _validate(self) -> None:
        super()._validate()
        if not isinstance(self.rescale, bool):
            raise TypeError(
                f"SinhArcsinhNormal: rescale must be True or False, got {self.rescale!r}."
            )

    def _from_normal(self, z: Array) -> tuple[Array, Array]:
        y, log_det = sinh_arcsinh.FORWARD[self.rescale](z, self.skewness, self.tailweight)
        return self.loc + self.scale * y, log_det + jnp.log(self.scale)

    def _spread(self) -> Array:
        return self.scale * sinh_arcsinh.multiplier(self.tailweight, self.rescale)

    def _to_normal(self, value: Array) -> Array:
        a = hyperbolic.scaled_asinh(value - self.loc, self._spread())
        v = a / self.tailweight - self.skewness
        # Beyond this the square of the result overflows, and a tail's derivative would be 0 * inf.
        bound = math.log(largest(v)) / 2 + 2
        return hyperbolic.sinh(jnp.where(jnp.abs(v) > bound, side(v) * bound, v))

    def _log_prob(self, value: Array, condition: None) -> Array:
        return sinh_arcsinh.normal_log_density(
            value, self.loc, self._spread(), self.skewness, self.tailweight
        )

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._from_normal(jax.random.normal(key, shape, dtype))[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        z = jax.random.normal(key, shape, dtype)
        value, log_det = self._from_normal(z)
        return value, gaussian.log_density(z) - log_det

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        z = self._to_normal(value)
        return gaussian.cdf(select(upper, -z, z))

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        z = self._to_normal(value)
        return normal_log_cdf(select(upper, -z, z))

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return self._scored_quantile(p, upper, condition)[0]

    def _scored_quantile(self, p: Array, upper: Any, condition: None) -> tuple[Array, Array]:
        z = gaussian.quantile(p)
        value, log_det = self._from_normal(select(upper, -z, z))
        return value, gaussian.log_density(z) - log_det

    def _line(self, shape: Shape, dtype: DTypeLike, condition: None) -> Line:
        return StandardNormal()._line(shape, dtype, None)._replace(push=self._from_normal)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._from_normal(jnp.zeros(shape, dtype))[0]

    # With a = asinh(z), t = tailweight and s = skewness, the sinh splits into two uncorrelated
    # terms, sinh(t a) cosh(t s) + cosh(t a) sinh(t s).

    def _weighted_terms(self) -> tuple[Array, Array, Array]:
        """`√weight` at each node, and `sinh(t a)` and `cosh(t a) - 1` times that."""
        t = self.tailweight[..., None]
        root = jnp.asarray(np.exp(_LOG_WEIGHTS / 2), t.dtype)
        u = t * jnp.asarray(_NODES, t.dtype)
        odd = hyperbolic.scaled_sinh(u, root, 1.0)
        return root, odd, odd * hyperbolic.tanh(u / 2)

    def _mean(self) -> Array:
        root, _, even = self._weighted_terms()
        factor = self._spread() * (1 + (root * even).sum(-1))
        return self.loc + hyperbolic.scaled_sinh(self.tailweight * self.skewness, factor, 1.0)

    def _stddev(self) -> Array:
        root, odd, even = self._weighted_terms()
        # In units of the largest term, because the squares overflow long before their root.
        unit = jax.lax.stop_gradient(odd.max(-1))
        odd, even = odd / unit[..., None], even / unit[..., None]
        centred = even - root * (root * even).sum(-1, keepdims=True)
        u = self.tailweight * self.skewness
        variance = (odd**2).sum(-1) + hyperbolic.tanh(u) ** 2 * (centred**2).sum(-1)
        return hyperbolic.scaled_cosh(u, self._spread() * unit * jnp.sqrt(variance), 1.0)

    def _variance(self) -> Array:
        return self._stddev() ** 2

    def _entropy(self) -> Array:
        t, s = self.tailweight, self.skewness
        u = t[..., None] * (jnp.asarray(_NODES, t.dtype) + s[..., None])
        log_cosh = (jnp.asarray(np.exp(_LOG_WEIGHTS), t.dtype) * hyperbolic.log_cosh(u)).sum(-1)
        log_factor = jnp.log(self._spread()) + jnp.log(t)
        return log_cosh + log_factor + (0.5 + gaussian.HALF_LOG_TWO_PI - _MEAN_LOG_COSH)
