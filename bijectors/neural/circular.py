"""Maps of the circle, for angles in radians."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.constraints import Constraint
from bijectors.constraints.derived import Image
from bijectors.core import Bijector, Composite, Param, param
from bijectors.core.arguments import check_size
from bijectors.core.module import children_of, members
from bijectors.kernels.modulation import soft_clip
from bijectors.math.angles import TURN, within_turn, wrap

angles = constraints.interval(-math.pi, math.pi, closed=(True, False))
_LOG_LIMIT = 3.0  # Of the factor by which a network moves a width, a height or a slope.


class Circular(Bijector):
    """A map of [-π, π) onto itself that is smooth where the two ends meet."""

    domain = angles
    codomain = angles


def is_circular(bijector: Any) -> bool:
    """Whether a bijector is made of maps of the circle alone."""
    if not isinstance(bijector, Composite):
        return isinstance(bijector, Circular)
    parts = list(members(children_of(bijector)))
    return bool(parts) and all(map(is_circular, parts))


def on_circle(x: Array) -> Array:
    """The cosine and then the sine of each angle along the first axis: what networks see."""
    return jnp.stack([jnp.cos(x), jnp.sin(x)], 1).reshape(2 * len(x), *x.shape[1:]) * math.sqrt(2)


class CircularShift(Circular):
    """`y = x + shift`, less the whole turns that bring it back to [-π, π): a rotation.

    Examples:
        >>> float(CircularShift(1.0).forward(3.0))
        -2.283185
    """

    shift: Param = param(default=0.0)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return wrap(x + self.shift), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return wrap(y - self.shift), 0.0

    def _increasing(self, condition: Array | None) -> Any:
        raise NotImplementedError("CircularShift is not monotone, so it has no cdf or quantile.")

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        if region.covers(angles) or angles.covers(region, slack=True) is False:
            return super()._transport(region, inverse=inverse, check=check)
        if region.covers(angles, slack=True):  # Short of the circle by rounding alone.
            return angles.over_events(region.event_ndims)
        return Image(region, self, inverse=inverse)  # An arc may come out in two pieces.


class CircularSpline(Circular):
    """A ratio of quadratics on each of K arcs of the circle, from [-π, π) onto itself.

    Rezende et al., "Normalizing Flows on Tori and Spheres" (2020). The point ±π stays where it is.
    It lies in the middle of the first bin and not on a knot, so a density has neither a jump nor a
    kink there. Both directions are closed forms, accurate to a few `eps * π`.

    Attributes:
        widths: The K widths along the last axis, in any unit: they are scaled to fill the circle.
        heights: The K heights, likewise.
        slopes: The derivative at the knot where each of the K bins starts.

    Examples:
        >>> spline = CircularSpline([1.0, 1.0], [3.0, 1.0], [1.0, 1.0])
        >>> float(spline.forward(math.pi / 2))
        0.785398
    """

    widths: Param = param(constraints.positive, event_ndims=1)
    heights: Param = param(constraints.positive, event_ndims=1)
    slopes: Param = param(constraints.positive, event_ndims=1)

    @classmethod
    def identity(cls, bins: int = 8) -> Self:
        """The spline with equal bins that is `y = x`: the usual transformer for angles."""
        check_size(cls.__name__, "bins", bins)
        return cls(np.ones(bins), np.ones(bins), np.ones(bins))

    def _validate(self) -> None:
        widths, heights, slopes = (p.shape[-1] for p in (self.widths, self.heights, self.slopes))
        if not widths == heights == slopes > 0:
            raise ValueError(
                "CircularSpline: K bins take K widths, K heights and K slopes, "
                f"got {widths}, {heights} and {slopes}."
            )
        super()._validate()

    def _rows(self, ndims: int) -> list[Array]:
        """The parameters, with the bins along the first of `1 + ndims` axes."""
        fields = self.widths, self.heights, self.slopes
        return [jnp.moveaxis(jax.lax.broadcast_to_rank(p, ndims + 1), -1, 0) for p in fields]

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return _spline(x, *self._rows(x.ndim), inverse=False)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return _spline(y, *self._rows(y.ndim), inverse=True)

    def _modulated(self, outputs: Array, x: Array, inverse: bool) -> tuple[Array, Array]:
        factors = jnp.split(jnp.exp(soft_clip(outputs, _LOG_LIMIT)), 3)
        return _spline(x, *map(jnp.multiply, self._rows(x.ndim), factors), inverse=inverse)

    def _increasing(self, condition: Array | None) -> bool:
        return True


class _Side(NamedTuple):
    """The bins along the x or the y axis."""

    sizes: Array
    seam: Array  # How far into the first bin ±π lies.


def _arcs(sizes: Array, least: Any) -> Array:
    sizes = jnp.maximum(sizes / jax.lax.stop_gradient(sizes.max(0, keepdims=True)), least)
    return sizes * (TURN / sizes.sum(0, keepdims=True))


def _spline(
    value: Array, widths: Array, heights: Array, slopes: Array, *, inverse: bool
) -> tuple[Array, Array]:
    """In a bin, `t` and `u` are the shares of its width below and above the point, and `a` and `b`
    the slopes at its knots over its mean slope.
    """
    least = 8 * jnp.finfo(value.dtype).eps
    widths, heights = _arcs(widths, least), _arcs(heights, least)
    left = jnp.clip(slopes, least, 1 / least)
    right = jnp.concatenate([left[1:], left[:1]])
    w, h = widths[0], heights[0]
    x = _Side(widths, w / 2)
    y = _Side(heights, h * (h + left[0] * w) / (2 * h + (left[0] + right[0]) * w))
    source, target = (y, x) if inverse else (x, y)

    along = value + math.pi + source.seam
    laps = jnp.where(along >= TURN, TURN, jnp.zeros_like(along))
    along -= laps
    index = np.arange(len(widths)).reshape(-1, *(1,) * value.ndim)
    ends = jnp.cumsum(jax.lax.stop_gradient(source.sizes), 0)
    number = (along[None] >= ends[:-1]).sum(0, keepdims=True, dtype=np.int32)

    def pick(rows: Array) -> Array:
        return jnp.where(index == number, rows, 0).sum(0)

    def start(side: _Side) -> Array:
        return jnp.where(index < number, side.sizes, 0).sum(0)

    mean_slope = pick(heights) / pick(widths)
    a, b = pick(left) / mean_slope, pick(right) / mean_slope
    t = (along - start(source)) / pick(source.sizes)
    t += jax.lax.stop_gradient(jnp.clip(t, 0, 1) - t)
    u = 1 - t
    if inverse:  # The quadratic in t / u has a sum of squares for its discriminant.
        q = a * u - b * t
        root = jnp.where(q < 0, -q, q) + jnp.sqrt(q * q + 4 * t * u)
        t, u = jnp.where(q < 0, root, 2 * t), jnp.where(q < 0, 2 * u, root)
        t, u = t / (t + u), u / (t + u)
    below = t * (t + a * u)
    whole = below + u * (u + b * t)
    log_slope = jnp.log(mean_slope * (b * t * t + 2 * t * u + a * u * u) / (whole * whole))
    along = start(target) + pick(target.sizes) * (t if inverse else below / whole)
    return within_turn(along - target.seam + laps - math.pi), -log_slope if inverse else log_slope
