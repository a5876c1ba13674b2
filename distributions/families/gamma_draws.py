"""Gamma variates as logarithms, which neither underflow at tiny shapes nor lose digits at huge."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape
from bijectors.math import gamma
from bijectors.math.elementary import log1p, scaled_exp
from bijectors.math.incomplete import log_gamma_tail
from bijectors.math.roots import value_and_slope
from bijectors.math.rules import define_partials


def log_relative_draws(key: Array, a: Array, shape: Shape, dtype: DTypeLike) -> Array:
    """`log(z / a)` for `z` from a gamma distribution of shape `a` and rate 1.

    From Marsaglia and Tsang (2000), "A simple method for generating gamma variables". All the
    elements are proposed at once; JAX's own sampler loops over them on a CPU.
    """
    fixed = jax.lax.stop_gradient(a)
    boosted = fixed < 1  # Then z is a draw of shape a + 1, times uniform ^ (1 / a).
    offset = jnp.where(boosted, 2 / 3, -1 / 3).astype(dtype)
    d = fixed + offset

    def propose(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, t, pending = state
        key, normal_key, uniform_key = jax.random.split(key, 3)
        x = jax.random.normal(normal_key, shape, dtype)
        step = x / (3 * jnp.sqrt(d))
        new = 3 * log1p(jnp.where(step > -1, step, 0))
        log_u = jnp.log(jax.random.uniform(uniform_key, shape, dtype))
        rejected = (step <= -1) | (log_u > x * x / 2 - d * gamma.exp_excess(new))
        return key, jnp.where(pending, new, t), pending & rejected

    loop_key, boost_key = jax.random.split(key)
    blank = jnp.zeros(shape, dtype) * d
    _, t, _ = jax.lax.while_loop(lambda s: s[2].any(), propose, (loop_key, blank, blank == 0))
    log_u = log1p(-jax.random.uniform(boost_key, shape, dtype))
    t += gamma.log_ratio(offset, fixed, jnp.log(d)) + jnp.where(boosted, log_u / fixed, 0)
    return _at_fixed_level(t, a)


@jax.custom_jvp
def _at_fixed_level(t: Array, a: Array) -> Array:
    """`t`, which follows `a` so that its cdf stays the same (Figurnov et al., 2018)."""
    return t


def _partials(t: Array, _: Array, a: Array) -> tuple[None, Array]:
    z, log_z = scaled_exp(t, a, 1.0), t + jnp.log(a)
    log_tail, slope = value_and_slope(
        lambda a: log_gamma_tail(a, z, log_z, t > 0), a + jnp.zeros_like(t)
    )
    log_height = gamma.log_peak(a) - a * gamma.exp_excess(t)
    exact = jnp.where(t > 0, slope, -slope) * jnp.exp(log_tail - log_height) - 1 / a
    # At large shapes the two terms cancel, and the first terms of an expansion are better.
    large = a > jnp.finfo(t.dtype).eps ** -0.4
    return None, jnp.where(large, (t * (t / 12 - 0.5) + 1 / (6 * a)) / a, exact)


define_partials(_at_fixed_level, _partials)
