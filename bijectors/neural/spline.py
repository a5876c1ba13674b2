"""The monotone rational-quadratic spline."""

import functools
import math
import numbers
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Bijector, Param, param, static
from bijectors.core.arguments import check_size
from bijectors.kernels.modulation import rescale
from bijectors.kernels.spline import rational_quadratic


class RationalQuadraticSpline(Bijector):
    """A ratio of quadratics on each of K bins of `[-bound, bound]`, and `y = x` outside.

    Durkan et al., "Neural Spline Flows" (2019). The slope is 1 at both ends, so the derivative is
    continuous everywhere. Results are accurate to a few `eps * bound` in `x` and `y`. A bin
    under `8 * eps` of the largest is widened to that, and slopes are held between `8 * eps` and
    its reciprocal.

    Attributes:
        widths: The K widths along the last axis, in any unit: they are scaled to fill the interval.
        heights: The K heights, likewise.
        slopes: The derivatives at the K - 1 inner knots.
        bound: Where the identity takes over.

    Examples:
        >>> spline = RationalQuadraticSpline([1.0, 1.0], [1.5, 0.5], [2.0], bound=1.0)
        >>> spline.forward([0.0, 3.0]).tolist()
        [0.500, 3.0]
    """

    widths: Param = param(constraints.positive, event_ndims=1)
    heights: Param = param(constraints.positive, event_ndims=1)
    slopes: Param = param(constraints.positive, event_ndims=1)
    bound: float = static(default=5.0, kw_only=True)

    @classmethod
    def identity(cls, bins: int = 8, *, bound: float = 5.0) -> Self:
        """The spline with equal bins that is `y = x`: the usual transformer of a neural layer."""
        check_size(cls.__name__, "bins", bins)
        return cls(np.ones(bins), np.ones(bins), np.ones(bins - 1), bound=bound)

    def _validate(self) -> None:
        name = type(self).__name__
        if not (isinstance(self.bound, numbers.Real) and 0 < self.bound < math.inf):
            raise ValueError(f"{name}: bound must be a positive number, got {self.bound!r}.")
        widths, heights, slopes = (p.shape[-1] for p in (self.widths, self.heights, self.slopes))
        if not widths == heights == slopes + 1:
            raise ValueError(
                f"{name}: K bins take K widths, K heights and K - 1 inner slopes, "
                f"got {widths}, {heights} and {slopes}."
            )
        super()._validate()

    def _sizes(self, ndims: int) -> Array:
        """The parameters as `rational_quadratic` takes them, with `ndims` axes after the first."""
        batch = (1,) * (ndims - len(self.batch_shape)) + self.batch_shape
        parts = [
            jnp.broadcast_to(part, batch + part.shape[-1:])
            for part in (self.widths, self.heights, self.slopes)
        ]
        return jnp.moveaxis(_in_range(*parts), -1, 0)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return rational_quadratic(x, self._sizes(x.ndim), self.bound, False)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return rational_quadratic(y, self._sizes(y.ndim), self.bound, True)

    def _modulated(self, outputs: Array, x: Array, inverse: bool) -> tuple[Array, Array]:
        return rational_quadratic(x, rescale(self._sizes(x.ndim), outputs), self.bound, inverse)

    def _increasing(self, condition: Array | None) -> bool:
        return True


@functools.partial(jax.checkpoint, prevent_cse=False)
def _in_range(widths: Array, heights: Array, slopes: Array) -> Array:
    """The parameters end to end, scaled and limited so that products of them stay finite."""
    least = 8 * jnp.finfo(widths.dtype).eps
    shares = [p / jax.lax.stop_gradient(p.max(-1, keepdims=True)) for p in (widths, heights)]
    return jnp.clip(jnp.concatenate([*shares, slopes], -1), least, 1 / least)
