"""Student's t distribution.

The tails are integrals with fixed nodes. Unlike the incomplete beta function, they work in log
space, keep their digits at large `df`, and have a gradient by it.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Numbers, Shape
from bijectors.core import Param, param
from bijectors.math import gaussian
from bijectors.math.roots import solve, value_and_slope
from bijectors.math.undefined import nan_where
from distributions.families.location_scale import Symmetric

# log Γ(a + ½) - log Γ(a) - ½ log a, in odd powers of 1 / a.
_GAMMA_RATIO_SERIES = (691 / 180224, -31 / 18432, 17 / 14336, -1 / 640, 1 / 192, -1 / 8)

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(24)

# Takahasi and Mori's double-exponential rule for ∫ exp(-v) f(v) dv over v > 0.
_STEPS = np.arange(-36, 38) / 10
_TAIL_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_TAIL_WEIGHTS = _TAIL_NODES * np.exp(-_TAIL_NODES) * (1 + np.exp(-_STEPS)) / 10


def _log_peak(df: Array) -> Array:
    """The log-density at 0. A difference of two `lgamma` has no digits left at large `df`."""
    a, shift = df / 2, 16
    inverse = 1 / (a + shift)
    series = inverse * jnp.polyval(jnp.asarray(_GAMMA_RATIO_SERIES, a.dtype), inverse**2)
    steps = jnp.log1p(0.5 / (a[..., None] + np.arange(shift, dtype=a.dtype))).sum(-1)
    return series + 0.5 * jnp.log1p(shift / a) - steps - gaussian.HALF_LOG_TWO_PI


def log_kernel(z: Array, df: Array) -> Array:
    """`log(1 + z² / df)`, also where the square overflows."""
    huge = jnp.abs(z) > 1e9 * jnp.sqrt(df)
    ratio = jnp.where(huge, 0, z) / jnp.sqrt(df)
    far = 2 * jnp.log(jnp.abs(jnp.where(huge, z, 1))) - jnp.log(df)
    return jnp.where(huge, far, jnp.log1p(ratio**2))


def _central_mass(z: Array, df: Array) -> Array:
    """The mass between 0 and `z` over the peak density, with `z = √df sinh(w)`."""
    end = jnp.arcsinh(z / jnp.sqrt(df))
    w = end[..., None] * ((_GAUSS_NODES + 1) / 2).astype(z.dtype)
    heights = jnp.exp(-df[..., None] / 2 * jnp.log1p(jnp.sinh(w) ** 2))
    return jnp.sqrt(df) * end * (heights * (_GAUSS_WEIGHTS / 2).astype(z.dtype)).sum(-1)


def _log_outer_mass(kernel: Array, df: Array) -> Array:
    """The log of one tail's mass over the peak density, with the log kernel as the variable."""
    beyond = kernel[..., None] + 2 * _TAIL_NODES.astype(df.dtype) / df[..., None]
    heights = jax.lax.rsqrt(-df[..., None] * jnp.expm1(-beyond))
    return jnp.log((heights * _TAIL_WEIGHTS.astype(df.dtype)).sum(-1)) - df / 2 * kernel


class StudentT(Symmetric):
    """`p(x) ∝ (1 + z² / df) ^ -((df + 1) / 2)` with `z = (x - loc) / scale`.

    The mean is NaN for `df <= 1`. The variance is NaN there too, and infinite for `df <= 2`.

    Examples:
        >>> float(StudentT(df=1.0).quantile(0.75))
        1.00000
    """

    df: Param = param(constraints.positive)  # type: ignore[misc]

    def __init__(self, df: Numbers, loc: Numbers = 0.0, scale: Numbers = 1.0) -> None:
        self.df = df
        self.loc = loc
        self.scale = scale

    @property
    def _tail_index(self) -> Array:
        return self.df

    def _standard_log_prob(self, z: Array) -> Array:
        return _log_peak(self.df) - (self.df + 1) / 2 * log_kernel(z, self.df)

    def _standard_sample(self, key: Array, shape: Shape, dtype: DTypeLike) -> Array:
        # The gamma variate is drawn as a logarithm, because at small `df` it underflows.
        first, second = jax.random.split(key)
        log_gamma = jax.random.loggamma(second, self.df / 2, shape, dtype)
        spread = jnp.exp((jnp.log(self.df / 2) - log_gamma) / 2)
        return jax.random.normal(first, shape, dtype) * spread

    def _left_cdf(self, z: Array) -> Array:
        return jnp.exp(self._left_log_cdf(z))

    def _left_log_cdf(self, z: Array) -> Array:
        df, log_peak, kernel = self.df, _log_peak(self.df), log_kernel(z, self.df)
        central = (df * kernel < 1) & (kernel < 6)
        near = jnp.log(0.5 + jnp.exp(log_peak) * _central_mass(jnp.where(central, z, 0), df))
        far = log_peak + _log_outer_mass(jnp.where(central, 1, kernel), df)
        return jnp.where(central, near, far)

    def _left_quantile(self, p: Array) -> Array:
        return solve(self._left_log_cdf, jnp.log(p), -math.inf, 0.0, 0.0, True, clamp=True)

    def _mean(self) -> Array:
        return nan_where(self.df <= 1, super()._mean())

    def _standard_variance(self) -> Array:
        df = jnp.where(self.df > 2, self.df, 3)
        return nan_where(self.df <= 1, jnp.where(self.df > 2, df / (df - 2), jnp.inf))

    def _standard_entropy(self) -> Array:
        # ψ((df + 1) / 2) - ψ(df / 2) is twice the slope of the log peak, plus 1 / df.
        log_peak, slope = value_and_slope(_log_peak, self.df)
        return (self.df + 1) * (slope + 0.5 / self.df) - log_peak
