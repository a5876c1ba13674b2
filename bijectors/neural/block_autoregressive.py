"""The block neural autoregressive layer.

Arrays have the features on the first axis, each feature's units on the second, and then the batch.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Module, Param, param, require
from bijectors.kernels.modulation import DEFAULT_LIMIT, soft_clip
from bijectors.kernels.products import conditioner_precision, matmul
from bijectors.math.newton import invert_increasing
from bijectors.networks.layers import uniform_arrays, widths_of
from bijectors.neural.base import OffsetByCondition

_FARTHEST = 1e15  # Every unit is saturated long before, and sums of such inputs stay finite.


class BlockDense(Module):
    """A dense layer in which a feature's units see those of that feature and of earlier ones.

    Attributes:
        own: `(features, outputs, inputs)`. Weights within a feature are the absolute values.
        earlier: `(features, outputs, features, inputs)`. Only the lower triangle counts.
        bias: `(features, outputs)`.
    """

    own: Param = param()
    earlier: Param = param()
    bias: Param = param()

    @property
    def blocks(self) -> Array:
        """The weights within each feature. Unlike `abs`, this has a gradient at 0."""
        return jnp.where(self.own < 0, -self.own, self.own)

    @property
    def matrix(self) -> Array:
        """All weights, as `(features, outputs, features * inputs)`."""
        order = np.arange(len(self.own))
        gap = (order[:, None] - order)[:, None, :, None]
        weights = jnp.where(gap > 0, self.earlier, jnp.where(gap == 0, self.blocks[:, :, None], 0))
        return weights.reshape(*self.bias.shape, -1)

    def _validate(self) -> None:
        shape = self.earlier.shape
        if len(shape) != 4 or (shape[2], self.bias.shape, self.own.shape) != (
            shape[0],
            shape[:2],
            shape[:2] + shape[3:],
        ):
            raise ValueError("BlockDense: the shapes of own, earlier and bias do not agree.")


class BlockAutoregressive(OffsetByCondition):
    """`x = slope * y + network(y)`, where output `i` rises with `y[i]` and sees only `y[:i + 1]`.

    De Cao et al., "Block Neural Autoregressive Flow" (2019). The network is one of `tanh` units,
    so its densities are smooth, and the line beside it makes the map reach all the reals. As in
    `MaskedAutoregressive`, `inverse`, and so `log_prob`, is the fast direction: one pass.
    `forward` finds the features in turn, by a few Newton steps in each one's own units. `Inverse`
    of this layer has the fast `sample`. A fresh layer is the identity.

    Args:
        key: A random key for the network's weights.
        features: The length of the vectors.
        hidden: The number of units for each feature, in each hidden layer.
        condition_features: The length of the condition, if there is one. A network of it then
            offsets the biases and the slopes.

    Examples:
        >>> BlockAutoregressive(jax.random.key(0), 2).inverse([1.0, 2.0]).tolist()
        [1.0, 2.0]
    """

    layers: tuple[BlockDense, ...]
    slope: Param = param(constraints.positive)

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        hidden: Sequence[int] = (8,),
        condition_features: int | None = None,
    ) -> None:
        self._set_up(key, features, condition_features)
        if not (widths := widths_of("BlockAutoregressive", hidden)):
            raise ValueError("BlockAutoregressive: hidden must list at least one width.")
        n, layers = self.features, []
        sizes = list(itertools.pairwise([1, *widths]))
        draws = uniform_arrays(key, [(n, b, n + 1, a) for a, b in sizes])
        for (n_in, n_out), values in zip(sizes, draws, strict=True):
            own = (2 + values[:, :, n]) / n_in
            # Each feature's units start out bending at places that cover a standard normal.
            bias = own.sum(-1) * (np.arange(n_out) + 0.5 - n_out / 2)[None] * (3 / n_out)
            bias = bias if n_in == 1 else bias / 2
            layers.append(BlockDense(own, values[:, :, :n] / math.sqrt(n * n_in), bias))
        last = (n, 1, widths[-1]), (n, 1, n, widths[-1]), (n, 1)
        self.layers = (*layers, BlockDense(*map(np.zeros, last)))
        self.slope = np.ones(n)
        self._add_conditioner(key)

    @property
    def _offset_sizes(self) -> list[int]:
        return [self.features, *(math.prod(layer.bias.shape[-2:]) for layer in self.layers)]

    def _readouts(self) -> list[str]:
        return [f"layers.{len(self.layers) - 1}.{name}" for name in ("own", "earlier", "bias")]

    def _validate(self) -> None:
        require(self, "layers", self.layers, tuple)
        for layer in self.layers:
            require(self, "each of layers", layer, BlockDense)
        super()._validate()
        shapes = [layer.own.shape for layer in self.layers]
        widths = [1, *(shape[1] for shape in shapes[:-1]), 1]
        expected = [(self.features, b, a) for a, b in itertools.pairwise(widths)]
        if len(shapes) < 2 or shapes != expected or self.slope.shape != self._event_shape:
            raise ValueError(
                f"BlockAutoregressive: blocks of shapes {shapes} and a slope of shape "
                f"{self.slope.shape} do not make a network of {self.features} features."
            )

    def _slope_and_biases(self, x: Array, condition: Array | None) -> tuple[Array, list[Array]]:
        log_factor, *offsets = self._offsets(condition, x)
        batch = range(1 - x.ndim, 0)
        biases = [
            jnp.expand_dims(layer.bias, batch) + part.reshape(layer.bias.shape + part.shape[1:])
            for layer, part in zip(self.layers, offsets, strict=True)
        ]
        factor = jnp.exp(soft_clip(log_factor, DEFAULT_LIMIT))
        return jnp.expand_dims(self.slope, batch) * factor, biases

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        slope, biases = self._slope_and_biases(y, condition)
        y = jnp.moveaxis(y, -1, 0)
        h, rise = _bounded(y)[:, None], jnp.ones_like(y)[:, None]
        for position, (layer, bias) in enumerate(zip(self.layers, biases, strict=True)):
            if position:
                h, rise = _activated(h, rise)
            h = _dense(layer.matrix, h) + bias
            rise = _within_features(layer.blocks, rise, 1)
        return jnp.moveaxis(slope * y + h[:, 0], 0, -1), jnp.log(slope + rise[:, 0]).sum(0)

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        slope, biases = self._slope_and_biases(x, condition)
        x = jnp.moveaxis(x, -1, 0)

        def find(known: list[Array], entry: Any) -> tuple[list[Array], tuple[Array, Array]]:
            i, target, slope, blocks, matrices, biases = entry
            # The units of this feature and of later ones are still 0.
            offsets = [
                _dense(matrix[None], units)[0] + bias
                for matrix, units, bias in zip(matrices, known, biases, strict=True)
            ]
            own = slope, blocks, offsets
            middle, reach = (target - offsets[-1][0]) / slope, blocks[-1].sum() / slope
            low, high = middle - reach, middle + reach
            y = invert_increasing(_curve, target, own, low, high, jnp.clip(target, low, high))
            units, _, rise = _one_feature(y, own)
            known = [
                jax.lax.dynamic_update_index_in_dim(whole, part, i, 0)
                for whole, part in zip(known, units, strict=True)
            ]
            return known, (y, -jnp.log(rise))

        zeros = jnp.zeros_like(x)[:, None]
        start = [jnp.concatenate([zeros] * layer.own.shape[-1], 1) for layer in self.layers]
        weights = [layer.blocks for layer in self.layers], [layer.matrix for layer in self.layers]
        entries = np.arange(self.features, dtype=np.int32), x, slope, *weights, biases
        y, log_det = jax.lax.scan(find, start, entries)[1]
        return jnp.moveaxis(y, 0, -1), log_det.sum(0)


def _bounded(y: Array) -> Array:
    return jnp.clip(y, -_FARTHEST, _FARTHEST)


def _activated(h: Array, rise: Array) -> tuple[Array, Array]:
    h = jnp.tanh(h)
    return h, rise * (1 - h) * (1 + h)


def _dense(matrix: Array, units: Array) -> Array:
    flat = units.reshape(matrix.shape[-1], *units.shape[2:])
    result = matmul(matrix.reshape(-1, len(flat)), flat)
    return result.reshape(matrix.shape[:2] + flat.shape[1:])


def _within_features(blocks: Array, units: Array, axis: int) -> Array:
    """Each block times its own units, which lie along `axis`."""
    if 1 in blocks.shape[-2:]:  # A product of this shape is faster elementwise.
        weights = jnp.expand_dims(blocks, range(axis + 1 - units.ndim, 0))
        return (weights * jnp.expand_dims(units, axis)).sum(axis + 1)
    lead = "f" * axis
    pattern = f"{lead}oi,{lead}i...->{lead}o..."
    return jnp.einsum(pattern, blocks, units, precision=conditioner_precision())


def _one_feature(y: Array, own: Any) -> tuple[list[Array], Array, Array]:
    """What each layer sees of one feature, that feature's output, and its slope."""
    slope, blocks, offsets = own
    h, rise, seen = _bounded(y)[None], jnp.ones_like(y)[None], []
    for position, (block, offset) in enumerate(zip(blocks, offsets, strict=True)):
        if position:
            h, rise = _activated(h, rise)
        seen.append(h)
        h, rise = _within_features(block, h, 0) + offset, _within_features(block, rise, 0)
    return seen, slope * y + h[0], slope + rise[0]


def _curve(y: Array, own: Any) -> tuple[Array, Array]:
    return _one_feature(y, own)[1:]
