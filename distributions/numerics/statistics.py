"""The moments, entropy and mode of a distribution of one number, from its density."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import epsilon, scaled_exp
from bijectors.math.roots import solve, value_and_slope
from bijectors.math.undefined import nan_where
from distributions.numerics.expectation import Point, expectations
from distributions.numerics.line import Axis, Line


def statistic(name: str, line_of: Callable[[Any], Line], arguments: Any) -> Array:
    """The mean, variance, stddev, entropy or mode of `line_of(arguments)`."""
    if name == "mode":
        with jax.debug_nans(False):  # The search goes on until formulas fail.
            return _mode(line_of(arguments), line_of(jax.lax.stop_gradient(arguments)))
    integrand = _INTEGRANDS[name]
    value, log, median = expectations(lambda given: (line_of(given), integrand), arguments)
    if name in ("mean", "entropy"):
        first = scaled(value[0], log[0])
        return median + first if name == "mean" else first
    # The mean is within one deviation of the median, so this loses a bit at most.
    exists = jnp.isfinite(value).all(0)
    first, second = jnp.where(exists, value[0], 0), jnp.where(exists, value[1], 1)
    stddev = scaled(jnp.sqrt(second - scaled(first, log[0] - log[1] / 2) ** 2), log[1] / 2)
    stddev = nan_where(jnp.isnan(value).any(0), jnp.where(exists, stddev, jnp.inf))
    return stddev if name == "stddev" else stddev**2


def scaled(value: Array, log: Array) -> Array:
    """`value * exp(log)`, where `value` may be 0 or infinite."""
    ordinary = jnp.isfinite(value) & (log < 2 * math.log(jnp.finfo(log.dtype).max))
    product = scaled_exp(jnp.where(ordinary, log, 0), jnp.where(ordinary, value, 1), 1.0)
    infinite = jnp.where(value > 0, jnp.inf, jnp.where(value < 0, -jnp.inf, value))
    return jnp.where(ordinary, product, infinite)


def _deviation(point: Point) -> tuple[Array, Array]:
    """`y - median` as a value and a log."""
    deviation = point.y - point.median
    huge, least = jnp.isinf(deviation), math.sqrt(jnp.finfo(deviation.dtype).tiny)
    size = jax.lax.stop_gradient(jnp.where(huge, 1, jnp.maximum(jnp.abs(deviation), least)))
    value = jnp.where(huge, jnp.sign(deviation), deviation / size)
    return value, jnp.where(huge, point.log_size, jnp.log(size))


def _two_moments(point: Point) -> list[tuple[Array, Array]]:
    value, log = _deviation(point)
    return [(value, log), (value**2, 2 * log)]


_INTEGRANDS: dict[str, Any] = {
    "mean": lambda point: [_deviation(point)],
    "variance": _two_moments,
    "stddev": _two_moments,
    "entropy": lambda point: [(-point.log_prob, 0.0)],
}


def _height(line: Line, x: Array) -> Array:
    return line.log_density(x) - line.push(x)[1]


def _mode(line: Line, fixed: Line) -> Array:
    """The highest point of a fine grid, moved to where the density's slope changes sign."""
    landmarks = fixed.landmarks()
    axis = Axis.of(fixed, landmarks[:3])
    probes = axis.probes(256)
    grid = axis.place(probes.reshape(-1, *axis.median.shape))[0]
    inner = jnp.clip(landmarks, grid[-2], grid[-1])
    grid = jnp.sort(jnp.concatenate([grid, inner]), axis=0)
    heights = _height(fixed, grid)
    heights = jnp.where(jnp.isnan(heights), -jnp.inf, heights)
    top = heights.max(0)
    best = jnp.take_along_axis(grid, heights.argmax(0)[None], 0)[0]
    before = jnp.where(grid < best, grid, grid[0]).max(0)
    after = jnp.where(grid > best, grid, grid[-1]).min(0)

    def slope(x: Array) -> Array:
        return value_and_slope(lambda x: _height(line, x), x)[1]

    x = solve(slope, jnp.zeros_like(best), before, after, best, False, clamp=True)
    x = jnp.where(jnp.isnan(x), best, x)
    # A density that is highest at the end of the grid is highest at the bound.
    level = jnp.where(jnp.isfinite(top), top - 4 * epsilon(x) * (1 + jnp.abs(top)), top)
    x = jnp.where(heights[0] >= level, line.low, jnp.where(heights[-1] >= level, line.high, x))
    return nan_where(top == -jnp.inf, line.push(x)[0])
