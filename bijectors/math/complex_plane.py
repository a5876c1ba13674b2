"""`sinh`, `asinh` and `tanh` of complex arrays.

Each rule is the holomorphic derivative, from which JAX derives its own gradient convention.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bijectors.math.elementary import side
from bijectors.math.hyperbolic import scaled_cosh, scaled_sinh
from bijectors.math.rules import define_partials


@jax.custom_jvp
def sinh(z: Array) -> Array:
    """`sinh(a + ib) = sinh(a) cos(b) + i cosh(a) sin(b)`."""
    a, b = z.real, z.imag
    return lax.complex(scaled_sinh(a, jnp.cos(b), 1.0), scaled_cosh(a, jnp.sin(b), 1.0))


@jax.custom_jvp
def _cosh(z: Array) -> Array:
    a, b = z.real, z.imag
    return lax.complex(scaled_cosh(a, jnp.cos(b), 1.0), scaled_sinh(a, jnp.sin(b), 1.0))


define_partials(sinh, lambda y, z: (_cosh(z),))
define_partials(_cosh, lambda y, z: (sinh(z),))


@jax.custom_jvp
def asinh(z: Array) -> Array:
    """The principal branch, cut along the imaginary axis beyond ±i."""
    return jnp.arcsinh(z)


@jax.custom_jvp
def _asinh_slope(z: Array) -> Array:
    """`1 / sqrt(1 + z²)` as two roots, so that `z²` neither overflows nor cancels near ±i."""
    a, b = z.real, z.imag
    return 1 / (jnp.sqrt(lax.complex(1 - b, a)) * jnp.sqrt(lax.complex(1 + b, -a)))


define_partials(asinh, lambda y, z: (_asinh_slope(z),))
define_partials(_asinh_slope, lambda y, z: (-(z * y) * y * y,))


@jax.custom_jvp
def tanh(z: Array) -> Array:
    """`sinh(z) / cosh(z)`, which is ±1 to every digit long before either overflows."""
    z = lax.complex(jnp.clip(z.real, -40, 40), z.imag)
    return sinh(z) / _cosh(z)


@jax.custom_jvp
def _sech_squared(z: Array) -> Array:
    q = jnp.exp(-2 * side(z.real) * z)
    return 4 * q / ((1 + q) * (1 + q))


define_partials(tanh, lambda y, z: (_sech_squared(z),))
define_partials(_sech_squared, lambda y, z: (-2 * y * tanh(z),))
