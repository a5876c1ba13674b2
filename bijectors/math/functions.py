"""The public scalar functions: any dtype in, accurate values and derivatives out."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, is_traced
from bijectors.math import complex_plane, exponential_linear, hyperbolic

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805

Kernel = Callable[..., Array]


def _apply(name: str, real: Kernel, complex_: Kernel | None, *arguments: Numbers) -> Array:
    return _compute(name, real, complex_, *map(jnp.asarray, arguments))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _compute(
    name: str, real: Kernel, complex_: Kernel | None, x: Array, *parameters: Array
) -> Array:
    """Compute in at least float32, and return in the dtype of `x` (a float, for integers)."""
    dtype = jnp.result_type(x, float)
    working = jnp.promote_types(dtype, jnp.float32)
    kernel = complex_ if jnp.iscomplexobj(x) else real
    if kernel is None:
        raise TypeError(f"{name} takes real input, got {dtype}.")
    return kernel(*(jnp.asarray(a, working) for a in (x, *parameters))).astype(dtype)


def _positive(name: str, field: str, value: Numbers) -> Numbers:
    if not is_traced(value):
        numbers = np.asarray(value)
        if np.iscomplexobj(numbers) or not np.all((numbers > 0) & (numbers < np.inf)):
            raise ValueError(f"{name}: {field} must be positive, got {value}.")
    return value


def sinh(x: Numbers) -> Array:
    """`sinh(x) = (exp(x) - exp(-x)) / 2`, for real or complex `x`.

    Examples:
        >>> from bijectors import math
        >>> float(math.sinh(1.0))
        1.175201
    """
    return _apply("sinh", hyperbolic.sinh, complex_plane.sinh, x)


def asinh(x: Numbers) -> Array:
    """`asinh(x) = log(x + sqrt(1 + x²))`, for real or complex `x`.

    The derivative stays right where `x²` overflows.

    Examples:
        >>> import jax
        >>> from bijectors import math
        >>> print(f"{jax.grad(math.asinh)(1e20):.3g}")
        1e-20
    """
    return _apply("asinh", hyperbolic.asinh, complex_plane.asinh, x)


def tanh(x: Numbers) -> Array:
    """`tanh(x) = sinh(x) / cosh(x)`, for real or complex `x`.

    The derivative stays right where the value has rounded to ±1.

    Examples:
        >>> import jax
        >>> from bijectors import math
        >>> print(f"{jax.grad(math.tanh)(20.0):.4g}")
        1.699e-17
    """
    return _apply("tanh", hyperbolic.tanh, complex_plane.tanh, x)


def atanh(x: Numbers) -> Array:
    """`atanh(x) = log((1 + x) / (1 - x)) / 2`; infinite at ±1 and NaN beyond.

    Examples:
        >>> from bijectors import math
        >>> float(math.atanh(0.5))
        0.549306
    """
    return _apply("atanh", hyperbolic.atanh, None, x)


def log_cosh(x: Numbers) -> Array:
    """`log(cosh(x))`, which is `x² / 2` near 0 and `|x| - log 2` far from it.

    Examples:
        >>> from bijectors import math
        >>> float(math.log_cosh(1000.0))
        999.307
    """
    return _apply("log_cosh", hyperbolic.log_cosh, None, x)


def elu(x: Numbers, alpha: Numbers = 1.0) -> Array:
    """`x` for `x >= 0`, and `alpha * (exp(x) - 1)` below.

    From Clevert, Unterthiner and Hochreiter (2016). At 0 the derivative is the right-hand one.

    Args:
        x: Real input.
        alpha: Positive; it broadcasts against `x` and can be differentiated.

    Examples:
        >>> from bijectors import math
        >>> float(math.elu(-2.0, alpha=2.0))
        -1.729329
    """
    return _apply("elu", exponential_linear.selu, None, x, _positive("elu", "alpha", alpha), 1.0)


def selu(x: Numbers, alpha: Numbers = SELU_ALPHA, scale: Numbers = SELU_SCALE) -> Array:
    """`scale * elu(x, alpha)`.

    From Klambauer, Unterthiner, Mayr and Hochreiter (2017). With the default constants, a
    standard normal input gives an output of mean 0 and variance 1.

    Args:
        x: Real input.
        alpha: Positive; it broadcasts against `x` and can be differentiated.
        scale: Likewise.

    Examples:
        >>> from bijectors import math
        >>> float(math.selu(-1.0, alpha=1.0, scale=2.0))
        -1.264241
    """
    alpha, scale = _positive("selu", "alpha", alpha), _positive("selu", "scale", scale)
    return _apply("selu", exponential_linear.selu, None, x, alpha, scale)
