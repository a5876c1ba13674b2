"""Pixels regrouped as channels."""

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import reshape_event
from bijectors.linear.bases import Haar


class Squeeze(Haar):
    """`Haar` without its sums: a block `[[a, b], [c, d]]` becomes the channels `a, d, b, c`.

    Each half of them is a checkerboard, and every number stays one pixel's.
    """

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        height, width, channels = x.shape[-3:]
        blocks = reshape_event(x, 3, (height // 2, 2, width // 2, 2, channels))
        corners = [blocks[..., i, :, j, :] for i, j in ((0, 0), (1, 1), (0, 1), (1, 0))]
        return jnp.concatenate(corners, -1), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        a, d, b, c = jnp.split(y, 4, -1)
        blocks = jnp.stack([jnp.stack([a, b], -2), jnp.stack([c, d], -2)], -4)
        return reshape_event(blocks, 5, self.inverse_event_shape(y.shape[-3:])), 0.0
