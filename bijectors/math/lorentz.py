"""The geometry of the hyperboloid `-x₀² + x₁² + ... + xₙ² = -1`, time first.

A point's space coordinates fix its time coordinate, so the helpers take those alone.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Numbers, as_float, compute_dtype, same_rank
from bijectors.math.radial import cosh_of_root, log_sinhc_of_root, sinhc_of_root, squared_acosh1p


def squared_norm(x: Array) -> Array:
    """The squared Euclidean length of each vector, on an axis of length 1."""
    return jnp.sum(x * x, axis=-1, keepdims=True)


def time_of(space: Array) -> Array:
    """`sqrt(1 + |space|²)` on an axis of length 1, scaled so that no square overflows."""
    huge = jnp.abs(space).sum(-1, keepdims=True) > jnp.finfo(space.dtype).max ** 0.4
    # A power of two, so that scaling rounds nothing.
    one = space.dtype.type(1)
    scale = jnp.where(huge, one * 2.0 ** (3 * jnp.finfo(space.dtype).maxexp // 4), one)
    return scale * jnp.sqrt(jnp.where(huge, 0 * one, one) + squared_norm(space / scale))


def lift(space: Array) -> Array:
    """The point of the hyperboloid with the given space coordinates."""
    return jnp.concatenate([time_of(space), space], axis=-1)


def cosh_distance_m1(a: Array, b: Array) -> Array:
    """`cosh(distance) - 1` between two points, from their images in the Poincaré ball.

    The textbook `a₀ b₀ - a·b - 1` cancels for points that are close, or both far out.
    """
    a, b = same_rank(a, b)
    a_scale, b_scale = 1 + time_of(a), 1 + time_of(b)
    gap = a / a_scale - b / b_scale
    # A fused multiply-add leaves a rounding error where the points are the same.
    gap -= jax.lax.stop_gradient(jnp.where((a == b).all(-1, keepdims=True), gap, 0))
    return a_scale * (b_scale * (0.5 * squared_norm(gap)))


def translate(by: Array, space: Array) -> Array:
    """Apply the Lorentz boost that takes (1, 0, ..., 0) to the point `by`. `-by` undoes it."""
    by, space = same_rank(by, space)
    moved_time = 1 + cosh_distance_m1(-by, space)
    return space + by / (1 + time_of(by)) * (time_of(space) + moved_time)


def exp_map(x: Numbers, v: Numbers) -> Array:
    """`cosh(|v|) x + sinh(|v|) v / |v|`: the end of the geodesic from `x` with velocity `v`.

    `x` is on the hyperboloid, `v` is tangent to it there, and `|v|` is the Minkowski norm. Both
    have their n + 1 coordinates on the last axis. Derivatives of every order hold at `v = 0`.

    Examples:
        >>> exp_map([1.0, 0.0, 0.0], [0.0, 1.0, 0.0]).tolist()
        [1.54308, 1.17520, 0.0]
    """
    return _evaluate(_exp_map, as_float(x, "exp_map: x"), as_float(v, "exp_map: v"))


def log_map(x: Numbers, y: Numbers) -> Array:
    """`d (y - cosh(d) x) / sinh(d)` at distance `d`: the `v` for which `exp_map(x, v) = y`.

    Both points are on the hyperboloid. Derivatives of every order hold at `y = x`.

    Examples:
        >>> log_map([1.0, 0.0, 0.0], [1.25, 0.0, 0.75]).tolist()
        [0.000000, 0.0, 0.69315]
    """
    return _evaluate(_log_map, as_float(x, "log_map: x"), as_float(y, "log_map: y"))


@jax.custom_jvp
def _refined(value: Array, better: Array) -> Array:
    """`better`, a more accurate copy of `value`, with the derivatives of `value`."""
    return better


@_refined.defjvp
def _refined_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    return _refined(*primals), tangents[0]


def _exp_map(x: Array, v: Array) -> Array:
    (x0, xs), (v0, vs) = (jnp.split(a, [1], axis=-1) for a in (x, v))
    slack, products = 32 * jnp.finfo(x.dtype).eps, xs / x0 * vs
    tangent = abs(products.sum(-1, keepdims=True) - v0) <= slack * abs(vs).sum(-1, keepdims=True)
    exact = tangent & (abs(time_of(xs) - x0) <= slack * x0)
    # The Minkowski norm cancels as x₀². Where only rounding keeps v from being tangent, it is
    # the Euclidean norm of v carried to (1, 0, ..., 0), and the result is put on the manifold.
    s = squared_norm(vs) - v0 * v0
    s = _refined(s, jnp.where(exact, squared_norm(vs - xs * (v0 / (1 + x0))), s))
    y = cosh_of_root(s) * x + sinhc_of_root(s) * v
    return _refined(y, jnp.where(exact & (s > 0), lift(y[..., 1:]), y))


def _log_map(x: Array, y: Array) -> Array:
    q = cosh_distance_m1(x[..., 1:], y[..., 1:])
    shrink = jnp.exp(-log_sinhc_of_root(squared_acosh1p(q)))
    space = shrink * (y - x)[..., 1:] - (shrink * q) * x[..., 1:]
    # Tangency fixes the time coordinate, where y₀ - x₀ - q x₀ would cancel.
    time = jnp.sum(x[..., 1:] / x[..., :1] * space, axis=-1, keepdims=True)
    return jnp.concatenate([time, space], axis=-1)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _evaluate(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    if a.shape[-1:] != b.shape[-1:] or a.shape[-1:] < (2,):
        raise ValueError(
            f"{function.__name__[1:]}: both arguments need the same n + 1 >= 2 coordinates on "
            f"their last axis, got shapes {a.shape} and {b.shape}."
        )
    dtype, (a, b) = jnp.result_type(a, b), same_rank(a, b)
    return function(a.astype(compute_dtype(dtype)), b.astype(compute_dtype(dtype))).astype(dtype)
