"""The arithmetic of the rational-quadratic spline, and its derivative rule.

A spline of K bins is one positive array, `sizes`, whose first axis holds K widths, K heights and
K - 1 inner slopes. Its other axes are those of the points, so vector lanes run over the batch.

Within a bin, let `t` and `v` be the fractions of its width and height that lie below the point,
`u = 1 - t`, and `a` and `b` the slopes at its two knots over its mean slope. Then

    v = t (t + a u) / D,    dv/dt = (b t² + 2 t u + a u²) / D²,    D = t (t + a u) + u (u + b t).

Every term is positive, so nothing cancels.
"""

import functools
import itertools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class _Side(NamedTuple):
    """A bin along the x or the y axis, in the units of `sizes`."""

    start: Array  # From the middle, so that points near 0 keep their digits.
    size: Array
    total: Array


class _Bin(NamedTuple):
    """The bin that holds a point."""

    number: Array
    x: _Side
    y: _Side
    left_slope: Array
    right_slope: Array


class _Point(NamedTuple):
    """All that the derivatives depend on. Widths and heights are shares of their totals."""

    x: Array
    y: Array
    number: Array
    t: Array
    a: Array
    b: Array
    width: Array
    height: Array
    total_width: Array
    total_height: Array


def _add(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _find_bin(share: Array, sizes: Array, inverse: bool) -> _Bin:
    """The bin of a point that is `share` of the interval from its middle.

    Masked sums of single rows compile to vector code, and their derivatives need no scatter.
    """
    bins, rows = (len(sizes) + 1) // 3, list(sizes)
    widths, heights, slopes = rows[:bins], rows[bins : 2 * bins], rows[2 * bins :]
    source = heights if inverse else widths
    # Totals are summed backwards, as XLA would store each partial sum they shared with the knots.
    knots, total = itertools.accumulate(source[:-1]), _add(source[::-1])
    zero, half, one = (jnp.full_like(share, value) for value in (0, 0.5, 1))
    # The first n odd numbers sum to n². XLA computes a root once, but a plain count in each user.
    odd = [
        jnp.where(share * total >= at - total / 2, 2 * k + 1, zero) for k, at in enumerate(knots)
    ]
    number = jax.lax.round(jnp.sqrt(_add([zero, *odd])), jax.lax.RoundingMethod.TO_NEAREST_EVEN)

    chosen = [jax.lax.select(number == k, one, zero) for k in range(bins)]
    signs = [jax.lax.select(number > k, half, -half) for k in range(bins)]

    def pick(options: list[Array]) -> Array:
        return _add(map(operator.mul, options, chosen))

    def side(parts: list[Array]) -> _Side:
        start = _add(map(operator.mul, parts, signs))
        return _Side(start, pick(parts), _add(parts[::-1]))

    return _Bin(number, side(widths), side(heights), pick([one, *slopes]), pick([*slopes, one]))


def _solve(value: Array, sizes: Array, bound: float, inverse: bool) -> tuple[Array, Array, _Point]:
    inside = jnp.abs(value) <= bound
    share = jnp.where(inside, value, 0) * (0.5 / bound)
    number, x, y, left_slope, right_slope = _find_bin(share, sizes, inverse)

    # Here `a` and `b` are multiplied through by `rise`: XLA starts a kernel at each shared divide.
    rise, run = y.size * x.total, x.size * y.total
    a, b = left_slope * run, right_slope * run
    source = y if inverse else x
    t = share * source.total - source.start
    t = jnp.where(t < 0, 0, jnp.where(t > source.size, source.size, t))  # `clip` halves gradients.
    u = source.size - t
    if inverse:
        # The quadratic in t / u has a sum of squares for its discriminant.
        q = a * u - b * t
        root = jnp.where(q < 0, -q, q) + jnp.sqrt(q * q + 4 * rise * rise * t * u)
        t, u = jnp.where(q < 0, root, 2 * rise * t), jnp.where(q < 0, 2 * rise * u, root)
    t = t / (t + u)
    u = 1 - t

    below = t * (rise * t + a * u)
    d = below + u * (rise * u + b * t)
    log_slope = jnp.log((b * t * t + 2 * rise * t * u + a * u * u) * rise * rise / (d * d * run))
    if inverse:
        mapped, log_slope = (x.start + t * x.size) / x.total, -log_slope
    else:
        mapped = (y.start * d + below * y.size) / (y.total * d)
    mapped = jnp.where(inside, mapped * (2 * bound), value)

    ends = (mapped, value) if inverse else (value, mapped)
    shares = x.size / x.total, y.size / y.total
    point = _Point(*ends, number, t, a / rise, b / rise, *shares, x.total, y.total)
    return mapped, jnp.where(inside, log_slope, 0), point


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def rational_quadratic(
    value: Array, sizes: Array, bound: float, inverse: bool
) -> tuple[Array, Array]:
    """The spline or its inverse at `value`, and the log-det of each element."""
    return _solve(value, sizes, bound, inverse)[:2]


def _bin_tangents(number: Array, d_sizes: Array) -> _Bin:
    """The tangent of `_find_bin`, as sums whose transpose is one pass over each kind of size."""
    bins = (len(d_sizes) + 1) // 3
    d_widths, d_heights, d_slopes = jnp.split(d_sizes, [bins, 2 * bins])
    rows = np.arange(bins, dtype=number.dtype).reshape(-1, *(1,) * (d_sizes.ndim - 1))
    offset = rows - number[None]

    def pick(chosen: Array, options: Array) -> Array:
        return jnp.where(chosen, options, 0).sum(0)

    def side(parts: Array) -> _Side:
        total = parts.sum(0)
        return _Side(pick(offset < 0, parts) - total / 2, pick(offset == 0, parts), total)

    slopes = (pick(offset[:-1] == knot, d_slopes) for knot in (-1, 0))
    return _Bin(number, side(d_widths), side(d_heights), *slopes)


# Checkpointed, so that a backward pass stores the point and none of the terms made from it.
@functools.partial(jax.checkpoint, static_argnums=(3, 4), prevent_cse=False)
def _tangents(
    point: _Point, d_value: Array, d_sizes: Array, bound: float, inverse: bool
) -> tuple[Array, Array]:
    t, u, a, b = point.t, 1 - point.t, point.a, point.b
    inside = jnp.abs(point.y if inverse else point.x) <= bound
    d_bin = _bin_tangents(point.number, d_sizes)
    below, above = t * (t + a * u), u * (u + b * t)
    over_d = 1 / (below + above)
    n = b * t * t + 2 * t * u + a * u * u
    v, dv_dt, tu = below * over_d, n * over_d * over_d, t * u * over_d

    def side(at: Array, fraction: Array, share: Array, total: Array, d: _Side) -> tuple[Any, Any]:
        """How a point at a fixed fraction of the bin moves, and the bin's log size with it."""
        d_size, d_total = d.size / (share * total), d.total / total
        drift = 2 * bound * (d.start / total + fraction * share * d_size)
        return drift - jnp.where(inside, at, 0) * d_total, d_size - d_total

    x_drift, d_log_width = side(point.x, t, point.width, point.total_width, d_bin.x)
    y_drift, d_log_height = side(point.y, v, point.height, point.total_height, d_bin.y)
    mean_slope, d_log_mean = point.height / point.width, d_log_height - d_log_width
    d_log_a = d_bin.left_slope / (a * mean_slope) - d_log_mean
    d_log_b = d_bin.right_slope / (b * mean_slope) - d_log_mean
    v_drift = (a * tu * above * over_d) * d_log_a - (b * tu * v) * d_log_b

    width, height = 2 * bound * point.width, 2 * bound * point.height
    if inverse:
        d_t = ((d_value - y_drift) / height - v_drift) / dv_dt
        d_mapped = x_drift + width * d_t
    else:
        d_t = (d_value - x_drift) / width
        d_mapped = y_drift + height * (v_drift + dv_dt * d_t)
    d_log_slope = (
        d_log_mean
        + 2 * (((b - 1) * t + (1 - a) * u) / n - (a + b - 2) * (u - t) * over_d) * d_t
        + a * (u * u / n - 2 * tu) * d_log_a
        + b * (t * t / n - 2 * tu) * d_log_b
    )
    d_log_det = -d_log_slope if inverse else d_log_slope
    return jnp.where(inside, d_mapped, d_value), jnp.where(inside, d_log_det, 0)


@rational_quadratic.defjvp
def _rule(bound: float, inverse: bool, primals: Any, tangents: Any) -> Any:
    mapped, log_det, point = _solve(primals[0], primals[1], bound, inverse)
    return (mapped, log_det), _tangents(point, *tangents, bound, inverse)
