"""`sinh`, `asinh` and `tanh` of complex arrays.

Each rule is the holomorphic derivative, from which JAX derives its own gradient convention.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from bijectors.math import hyperbolic
from bijectors.math.hyperbolic import scaled_cosh, scaled_sinh
from bijectors.math.rules import define_partials


def _times_sin(scaled: Callable[..., Array], z: Array) -> Array:
    """`f(a) sin(b)` at `z = a + ib`, which is 0 on the real axis even where `f(a)` is infinite."""
    return jnp.where(z.imag == 0, 0, scaled(z.real, jnp.sin(z.imag), 1.0))


@jax.custom_jvp
def sinh(z: Array) -> Array:
    """`sinh(a + ib) = sinh(a) cos(b) + i cosh(a) sin(b)`."""
    return lax.complex(scaled_sinh(z.real, jnp.cos(z.imag), 1.0), _times_sin(scaled_cosh, z))


@jax.custom_jvp
def _cosh(z: Array) -> Array:
    return lax.complex(scaled_cosh(z.real, jnp.cos(z.imag), 1.0), _times_sin(scaled_sinh, z))


define_partials(sinh, lambda y, z: (_cosh(z),))
define_partials(_cosh, lambda y, z: (sinh(z),))


@jax.custom_jvp
def asinh(z: Array) -> Array:
    """The principal branch, cut along the imaginary axis beyond ±i."""
    return jnp.arcsinh(z)


@jax.custom_jvp
def _asinh_slope(z: Array) -> Array:
    """`1 / sqrt(1 + z²)` as two roots, so that `z²` neither overflows nor cancels near ±i."""
    a, b = z.real, jnp.abs(z.imag)
    above = 1 / (jnp.sqrt(lax.complex(1 - b, a)) * jnp.sqrt(lax.complex(1 + b, -a)))
    # By symmetry below the real axis, so that on the cut it is the side that the value is from.
    return jnp.where(z.imag < 0, jnp.conj(above), above)


define_partials(asinh, lambda y, z: (_asinh_slope(z),))
define_partials(_asinh_slope, lambda y, z: (-(z * y) * y * y,))


def _tanh_terms(z: Array) -> tuple[Array, Array, Array]:
    """`tanh(a)`, `sech²(a)` and `|cosh(z) / cosh(a)|²` at `z = a + ib`; none can overflow."""
    level, fade = hyperbolic.tanh(z.real), hyperbolic.sech_squared(z.real)
    return level, fade, level * level + jnp.cos(z.imag) ** 2 * fade


@jax.custom_jvp
def tanh(z: Array) -> Array:
    """`sinh(z) / cosh(z)`; a complex division would leave noise in the smaller component."""
    level, fade, norm = _tanh_terms(z)
    return lax.complex(level / norm, jnp.sin(z.imag) * jnp.cos(z.imag) * fade / norm)


@jax.custom_jvp
def _sech_squared(z: Array) -> Array:
    level, fade, norm = _tanh_terms(z)
    return fade * lax.complex(jnp.cos(z.imag) / norm, -level * jnp.sin(z.imag) / norm) ** 2


define_partials(tanh, lambda y, z: (_sech_squared(z),))
define_partials(_sech_squared, lambda y, z: (-2 * y * tanh(z),))
