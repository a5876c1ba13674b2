"""The matrix products of conditioners, and their precision."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.kernels.platforms import by_platform

_MOST_UNROLLED = 8  # Inputs of a product that a CPU does elementwise.


def conditioner_precision() -> str:
    """The user's `jax.default_matmul_precision`, and otherwise the highest.

    An inverse has to see the numbers that the forward pass saw, and an accelerator's own default
    keeps three digits of them.
    """
    return jax.config.jax_default_matmul_precision or "highest"  # type: ignore[attr-defined]


def column(vector: Array | np.ndarray, like: Array) -> Any:
    """`vector` with an axis of length 1 for each batch axis of `like`."""
    return vector.reshape(vector.shape + (1,) * (like.ndim - 1))


def row(vector: Array | np.ndarray, like: Array) -> Any:
    """`vector` with leading axes of length 1, up to the rank of `like`."""
    return vector.reshape((1,) * (like.ndim - vector.ndim) + vector.shape)


def matmul(weight: Array, x: Array) -> Array:
    """`weight` applied along the first axis of `x`."""
    if x.size == len(x):
        return by_platform(weight, x, cpu=cpu_matmul, accelerator=plain_matmul)
    return (_narrow_matmul if _is_narrow(x) else plain_matmul)(weight, x)


def plain_matmul(weight: Array, x: Array) -> Array:
    """`matmul` as one product."""
    return jnp.tensordot(weight, x, 1, precision=conditioner_precision())


def cpu_matmul(weight: Array, x: Array) -> Array:
    """`matmul` for code that has chosen its platform already."""
    return (_narrow_cpu_matmul if _is_narrow(x) else _cpu_product)(weight, x)


def _cpu_product(weight: Array, x: Array) -> Array:
    # A CPU's default is full precision. Asked for "highest", it sums a vector's terms one by one.
    return jnp.tensordot(weight, x, 1, precision="default")


def _is_narrow(x: Array) -> bool:
    return 0 < len(x) <= _MOST_UNROLLED


def _outer_products(weight: Array, x: Array) -> Array:
    """`matmul` as elementwise operations, which fuse with the activation that follows."""
    terms = (column(weight[:, k], x) * x[k : k + 1] for k in range(len(x)))
    return functools.reduce(operator.add, terms)


def _with_plain_derivatives(product: Callable[[Array, Array], Array]) -> jax.custom_jvp:
    wrapped = jax.custom_jvp(product)
    wrapped.defjvps(
        lambda d_weight, _, weight, x: plain_matmul(d_weight, x),
        lambda d_x, _, weight, x: plain_matmul(weight, d_x),
    )
    return wrapped


_narrow_cpu_matmul = _with_plain_derivatives(_outer_products)
_narrow_matmul = _with_plain_derivatives(
    lambda weight, x: by_platform(weight, x, cpu=_outer_products, accelerator=plain_matmul)
)
