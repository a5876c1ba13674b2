"""The von Mises distribution.

Its normaliser, tails and moments are integrals with fixed nodes, outwards from the mode as far as
the density matters. They keep their digits at any concentration, and so do their derivatives.
"""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.constraints.circle import circle
from bijectors.core import Param, param
from bijectors.math.angles import wrap
from bijectors.math.elementary import log1p
from bijectors.math.quadrature import decay_rule, negligible_drop
from bijectors.math.rules import define_partials
from bijectors.parameters import values_of, with_values
from distributions.distribution import Distribution
from distributions.stats.summary import DataSummary


class VonMises(Distribution):
    """`p(x) ∝ exp(concentration * cos(x - loc))` for an angle `x` in radians.

    The density is the same a whole turn on, so data may be in any range. Samples and quantiles lie
    in [-π, π], and `cdf` is the mass from -π. As in SciPy, the mean is the direction `loc`, and
    the variance is that of the angle from it.

    Examples:
        >>> float(VonMises(loc=0.0, concentration=2.0).cdf(1.0))
        0.88958
    """

    loc: Param = param(default=0.0)
    concentration: Param = param(
        constraints.interval(0.0, math.inf, closed=(True, False)), default=1.0
    )

    support = circle
    _circular = True

    def _log_prob(self, value: Array, condition: None) -> Array:
        kappa = self.concentration
        return -_drop(kappa, value - self.loc) - jnp.log(_normaliser(kappa))

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._sample_and_log_prob(key, shape, dtype, condition)[0]

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: None
    ) -> tuple[Array, Array]:
        kappa = self.concentration
        angle = _at_fixed_level(_draws(key, jax.lax.stop_gradient(kappa), shape, dtype), kappa)
        return wrap(self.loc + angle), -_drop(kappa, angle) - jnp.log(_normaliser(kappa))

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        # The upper tail is the lower one of the mirror image.
        sign = jnp.array([1, -1], value.dtype).reshape(2, *[1] * value.ndim)
        below, above = _log_arc(self.concentration, sign * wrap(self.loc), sign * value)
        own, rest = jnp.where(upper, above, below), jnp.exp(jnp.where(upper, below, above))
        return jnp.where(rest < 0.25, log1p(-jnp.minimum(rest, 0.5)), own)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return jnp.zeros(shape, dtype) + self._mode()

    def _mean(self) -> Array:
        return wrap(self.loc)

    def _mode(self) -> Array:
        return wrap(self.loc)

    def _variance(self) -> Array:
        angles, masses = _half_turn(self.concentration)
        return (masses * angles**2).sum(-1) / masses.sum(-1)

    def _entropy(self) -> Array:
        return jnp.log(_normaliser(self.concentration)) + self.concentration * self._spread()

    def _spread(self) -> Array:
        """The circular variance, `1 - E cos(x - loc)`."""
        return _circular_variance(self.concentration)

    def _start(self, summary: DataSummary) -> Self:
        x, loc = summary.data, values_of(self)["loc"]
        if "loc" not in summary.frozen:
            loc = np.arctan2(summary.mean(np.sin(x), loc.shape), summary.mean(np.cos(x), loc.shape))
        spread = summary.mean(2 * np.sin((x - loc) / 2) ** 2, self.concentration.shape)
        # Banerjee et al. (2005), "Clustering on the unit hypersphere".
        r = np.maximum(1 - spread, 1e-3)
        return with_values(self, {"loc": loc, "concentration": r * (2 - r**2) / (spread * (1 + r))})


def _drop(kappa: Array, angle: Array) -> Array:
    """`kappa * (1 - cos(angle))`."""
    return 2 * kappa * jnp.sin(angle / 2) ** 2


def _reach(kappa: Array, start: Array) -> Array:
    """How far outwards from `start` the density matters: inf if all the way to π."""
    before, gain = jnp.sin(start / 2) ** 2, negligible_drop(start) / (2 * kappa)
    after = jnp.minimum(before + gain, 1)
    sine = gain / (jnp.sqrt(after * (1 - before)) + jnp.sqrt(before * (1 - after)))
    return jnp.where(after < 1, 2 * jnp.arcsin(jnp.minimum(sine, 1)), jnp.inf)


def _outwards(kappa: Array, start: Array, length: Array) -> tuple[Array, Array]:
    """Nodes from `start` towards π on a last axis, and their masses over the density at `start`."""
    nodes, weights = decay_rule(start)
    reach = _reach(*jax.lax.stop_gradient((kappa, start)))
    length = jnp.where(length > reach, reach, length)[..., None]
    start, t = start[..., None], length * nodes
    drop = 2 * kappa[..., None] * jnp.sin(start + t / 2) * jnp.sin(t / 2)
    return start + t, length * weights * jnp.exp(-drop)


def _half_turn(kappa: Array) -> tuple[Array, Array]:
    return _outwards(kappa, jnp.zeros_like(kappa), jnp.full_like(kappa, math.pi))


def _normaliser(kappa: Array) -> Array:
    return 2 * _half_turn(kappa)[1].sum(-1)


def _circular_variance(kappa: Array) -> Array:
    angles, masses = _half_turn(kappa)
    return (masses / masses.sum(-1, keepdims=True) * 2 * jnp.sin(angles / 2) ** 2).sum(-1)


def _log_arc(kappa: Array, loc: Array, x: Array) -> Array:
    """The log-mass from -π to `x`, summed over the half turns in which the density is monotone."""
    turns = np.arange(-2, 2).reshape(4, *[1] * x.ndim)
    low, high = (turns * math.pi).astype(x.dtype), ((turns + 1) * math.pi).astype(x.dtype)

    def within(angle: Array) -> Array:  # Half open, so that one piece has the derivative.
        return jnp.where(angle < low, low, jnp.where(angle >= high, high, angle))

    first, last = within(-math.pi - loc), within(x - loc)
    # An arc within one piece is measured from -π, where its digits are.
    whole = (first == -math.pi - loc) & (first < high) & (last < high)
    length = jnp.where(whole, x + math.pi, last - first)
    start = jnp.where(turns % 2 == 0, first - low, high - last)
    height = -_drop(kappa, start)
    peak = jax.lax.stop_gradient(jnp.where(length > 0, height, -jnp.inf).max(0))
    masses = _outwards(kappa, start, length)[1].sum(-1) * jnp.exp(jnp.minimum(height - peak, 20))
    return peak + jnp.log(masses.sum(0) / _normaliser(kappa))


def _draws(key: Array, kappa: Array, shape: Shape, dtype: DTypeLike) -> Array:
    """Angles from the mode, by rejection from a wrapped Cauchy (Best and Fisher, 1979)."""
    # In half angles the proposal is tan(angle / 2) = width * tan(u), and no step cancels.
    width = jax.lax.rsqrt(2 * kappa + jnp.hypot(1, 2 * kappa))

    def propose(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, angle, pending = state
        key, own = jax.random.split(key)
        u, v = jax.random.uniform(own, (2, *shape), dtype)
        new = 2 * jnp.arctan(width * jnp.tan(math.pi * (u - 0.5 + jnp.finfo(dtype).epsneg)))
        c = (1 + width**2) / 2 + _drop(kappa, new)
        return key, jnp.where(pending, new, angle), pending & (v > c * jnp.exp(1 - c))

    blank = jnp.zeros(shape, dtype) * width
    return jax.lax.while_loop(lambda s: s[2].any(), propose, (key, blank, blank == 0))[1]


@jax.custom_jvp
def _at_fixed_level(angle: Array, kappa: Array) -> Array:
    """`angle`, which follows `kappa` so that its cdf stays the same."""
    return angle


def _partials(angle: Array, _: Array, kappa: Array) -> tuple[None, Array]:
    angles, masses = _outwards(kappa, jnp.abs(angle), math.pi - jnp.abs(angle))
    score = _circular_variance(kappa)[..., None] - 2 * jnp.sin(angles / 2) ** 2
    return None, jnp.sign(angle) * (masses * score).sum(-1)


define_partials(_at_fixed_level, _partials)
