"""The logarithms of the incomplete gamma and beta functions, with derivatives by every argument.

Both densities are log-concave in `log z` or `logit x`, so the tail on the far side from the mode is
the density at the point times an integral that only falls. A small shape puts the mode so far out
that the integral would not end, so next to 0 the leading power is split off instead. The other tail
is the complement, and each case keeps the digits that the complement needs.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math import gamma
from bijectors.math.elementary import log1p, saturate
from bijectors.math.gamma import exp_excess
from bijectors.math.logistic import log1mexp
from bijectors.math.quadrature import decay_rule, log_decay_integral, negligible_drop


def log_gamma_tail(a: Array, z: Array, log_z: Array, upper: Any) -> Array:
    """The log-mass of a gamma distribution of rate 1 above `z` where `upper`, or else below it."""
    z = saturate(z)
    log_height = gamma.log_density(a, z - a, log_z) + log_z
    low = z <= jnp.clip(a, 1, 2)
    above = ~low & (z >= a)

    small, little = jnp.where(low, z, 1), jnp.where(a < 1, a, 1)
    lead = little * log_z - gamma.log_factorial(little)
    lead = jnp.where(a < 1, lead, log_height + small - jnp.log(a))
    near_zero = lead + _log_correction(a, lambda s: -small[..., None] * s)

    large = jnp.where(low, 1, z)
    excess = jnp.where(low, 1, z - a)
    limit = negligible_drop(z)
    reach = jnp.where(above, _reach_up(limit / large), _reach_down(limit / large))
    end = _end(above, reach, excess)
    outward = log_height + log_decay_integral(
        lambda t: excess[..., None] * t + large[..., None] * exp_excess(t), _unless(low, end)
    )
    return _flipped(jnp.where(low, near_zero, outward), above != upper)


def log_beta_tail(a: Array, b: Array, x: Array, upper: Any) -> Array:
    """The log-mass of a beta distribution above `x` where `upper`, or else below it."""
    log_height = gamma.beta_log_density(a, b, x) + jnp.log(x) + log1p(-x)
    mirror = x > 0.5
    a, b, x = jnp.where(mirror, b, a), jnp.where(mirror, a, b), jnp.where(mirror, 1 - x, x)
    low = b * x <= jnp.clip(a, 1, 2)
    above = ~low & (b * x >= a * (1 - x))

    small, little = jnp.where(low, x, 1 / (b + 2)), jnp.where(a < 1, a, 1)
    lead = gamma.log_rising(b, little, small) - gamma.log_factorial(little)
    lead = jnp.where(a < 1, lead, log_height - b * log1p(-small) - jnp.log(a))
    near_zero = lead + _log_correction(
        a, lambda s: (b[..., None] - 1) * log1p(-small[..., None] * s)
    )

    total, x = jnp.where(low, 4, a + b), jnp.where(low, 0.5, x)
    y = 1 - x
    excess = jnp.where(low, 1, b * x - a * y)
    limit = jnp.expm1(negligible_drop(x) / total)
    this, other = jnp.where(above, x, y), jnp.where(above, y, x)
    reach = jnp.minimum(_reach_up(limit / this) / other, _reach_down(limit / other) / this)

    def drop(t: Array) -> Array:
        p, q = x[..., None], y[..., None]
        bend = jnp.log1p(q * exp_excess(-p * t) + p * exp_excess(q * t))
        return excess[..., None] * t + total[..., None] * bend

    outward = log_height + log_decay_integral(drop, _unless(low, _end(above, reach, excess)))
    return _flipped(jnp.where(low, near_zero, outward), (above != mirror) != upper)


def _log_correction(a: Array, log_factor: Callable[[Array], Array]) -> Array:
    """`log(a ∫ s^(a - 1) factor(s) ds)` over (0, 1), for a factor that is 1 at 0."""
    nodes, weights = decay_rule(a)
    span = jax.lax.stop_gradient(negligible_drop(a) / (a + 1))
    u = span[..., None] * nodes**2  # It is -log s, crowded towards the factor's singularity.
    terms = jnp.exp(-a[..., None] * u) * jnp.expm1(log_factor(jnp.exp(-u)))
    return log1p(a * span * (2 * nodes * weights * terms).sum(-1))


def _reach_up(level: Array) -> Array:
    """A `t` a little beyond that at which `exp_excess(t)` reaches `level`."""
    return jnp.log1p(_reach_down(level))


def _reach_down(level: Array) -> Array:
    """Likewise for `exp_excess(-t)`."""
    return level + jnp.sqrt(2 * level)


def _end(above: Array, reach: Array, slope: Array) -> Array:
    """Where to stop integrating: at `reach`, or sooner if the slope alone has done the work."""
    length = jnp.minimum(reach, negligible_drop(reach) / jnp.abs(slope))
    return jax.lax.stop_gradient(jnp.where(above, length, -length))


def _unless(unused: Array, end: Array) -> Array:
    return jnp.where(unused, 1, end)


def _flipped(log_mass: Array, flip: Array) -> Array:
    """The complement's log-mass where `flip`."""
    below_zero = jnp.where(flip, jnp.minimum(log_mass, -jnp.finfo(log_mass.dtype).tiny), -1)
    return jnp.where(flip, log1mexp(below_zero), log_mass)
