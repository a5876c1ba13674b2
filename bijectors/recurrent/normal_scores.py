"""A fixed map that makes the values of a series with a point mass about standard normal."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import is_traced
from bijectors.core import Module, Param, param

KNOTS = 34


class NormalScores(Module):
    """For each feature, straight lines through `(values[k], scores[k])`. The outer ones go on.

    Attributes:
        values: Shape `(features, knots)`, increasing along each row. So is `scores`.
    """

    values: Param = param(trainable=False)
    scores: Param = param(trainable=False)

    @classmethod
    def identity(cls, features: int) -> "NormalScores":
        """Scores that are the values. A knot at 0 keeps the digits of small ones."""
        knots = np.tile((np.arange(KNOTS) - KNOTS // 2) / 4, (features, 1))
        return cls(knots, knots)

    def to_scores(self, y: Array) -> tuple[Array, Array]:
        """The scores of steps, and the log-det of each number."""
        return _interpolate(y, self.values, self.scores)

    def to_values(self, z: Array) -> tuple[Array, Array]:
        """The inverse of `to_scores`."""
        return _interpolate(z, self.scores, self.values)

    def _validate(self) -> None:
        shape = self.values.shape
        if len(shape) != 2 or shape[1] < 2 or self.scores.shape != shape:
            raise ValueError("NormalScores: values and scores need one shape, (features, knots).")
        if not is_traced(self) and not (np.diff([self.values, self.scores]) > 0).all():
            raise ValueError("NormalScores: values and scores must increase.")


def _interpolate(x: Array, knots: Array, heights: Array) -> tuple[Array, Array]:
    knots, heights = (part.reshape((1,) * (x.ndim - 1) + part.shape) for part in (knots, heights))
    segment = (x[..., None] >= knots[..., 1:-1]).sum(-1, keepdims=True)
    chosen = segment == np.arange(knots.shape[-1] - 1).reshape((1,) * x.ndim + (-1,))
    parts = knots[..., :-1], heights[..., :-1], jnp.diff(heights) / jnp.diff(knots)
    left, height, slope = (jnp.where(chosen, part, 0).sum(-1) for part in parts)
    return height + slope * (x - left), jnp.log(slope)
