"""The planar layer."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Param, param
from bijectors.kernels.products import column
from bijectors.math.newton import invert_increasing
from bijectors.networks.layers import uniform_arrays
from bijectors.neural.base import OffsetByCondition

_MOST_SQUEEZE = 0.999  # The slope across the plane stays above 1 minus this.


class Planar(OffsetByCondition):
    """`y = x + u tanh(w · x + b)`, which stretches or squeezes space across one plane.

    Rezende and Mohamed, "Variational Inference with Normalizing Flows" (2015). `forward`, and so
    `sample`, is the fast direction. `inverse` takes a few Newton steps in one number. A fresh layer
    is the identity, and a useful flow has a `Scan` of many.

    Args:
        key: A random key for the plane.
        features: The length of the vectors.
        condition_features: The length of the condition, if there is one. A network of it then
            offsets all three parameters.

    Attributes:
        direction: `u`. Where `w · u` is negative, its part along `w` is shortened to keep that
            product above -1, and so the map invertible.
        normal: `w`.
        bias: `b`.

    Examples:
        >>> import jax
        >>> layer = Planar(jax.random.key(0), 1).replace(direction=[2.0], normal=[1.0], bias=0.0)
        >>> float(layer.forward([0.5])[0])
        1.424234
    """

    direction: Param = param()
    normal: Param = param()
    bias: Param = param()

    def __init__(self, key: Array, features: int, *, condition_features: int | None = None) -> None:
        self._set_up(key, features, condition_features)
        normal, self.bias = uniform_arrays(key, [(self.features,), ()])
        self.normal = normal * math.sqrt(3 / features)
        self.direction = np.zeros(features)
        self._add_conditioner(key)

    @property
    def _offset_sizes(self) -> list[int]:
        return [self.features, self.features, 1]

    def _validate(self) -> None:
        super()._validate()
        shapes = self.direction.shape, self.normal.shape, self.bias.shape
        if shapes != (self._event_shape, self._event_shape, ()):
            raise ValueError(
                f"Planar: direction and normal must have shape {self._event_shape} and bias must "
                f"be one number, got the shapes {shapes}."
            )

    def _parts(self, x: Array, condition: Array | None) -> tuple[Array, Array, Array]:
        """`u` along the last axis, `w · u`, and `w · x + b`."""
        u, w, b = self._offsets(condition, x)
        x = jnp.moveaxis(x, -1, 0)
        u, w = u + column(self.direction, x), w + column(self.normal, x)
        product = (u * w).sum(0)
        negative = jnp.where(product < 0, product, 0)
        raised = _MOST_SQUEEZE * jnp.expm1(negative / _MOST_SQUEEZE)
        u += w * ((raised - negative) / jnp.where(product < 0, (w * w).sum(0), 1))[None]
        across = (w * jnp.clip(x, -1e30, 1e30)).sum(0) + self.bias + b[0]
        return jnp.moveaxis(u, 0, -1), jnp.where(product < 0, raised, product), across

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        u, stretch, across = self._parts(x, condition)
        return x + u * jnp.tanh(across)[..., None], jnp.log(_across(across, stretch)[1])

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        u, stretch, target = self._parts(y, condition)
        low, high = target - jnp.abs(stretch), target + jnp.abs(stretch)
        start = jnp.clip(target / (1 + stretch), low, high)
        across = invert_increasing(_across, target, stretch, low, high, start)
        return y - u * jnp.tanh(across)[..., None], -jnp.log(_across(across, stretch)[1])


def _across(s: Array, stretch: Any) -> tuple[Array, Array]:
    """What the layer does to `s = w · x + b`, and the slope of that, which is its determinant."""
    bend = jnp.tanh(s)
    return s + stretch * bend, 1 + stretch * (1 - bend) * (1 + bend)
