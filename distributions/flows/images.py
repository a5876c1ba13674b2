"""The multiscale flow over images of integer pixels."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import (
    Affine,
    Bijector,
    Blockwise,
    Coupling,
    Identity,
    Inverse,
    LULinear,
    Permute,
    Scan,
    Sequential,
)
from bijectors.arrays import Numbers, Shape, as_real
from bijectors.core import require
from bijectors.core.arguments import check_key, check_size
from bijectors.elementwise.pixels import PixelSigmoid
from bijectors.kernels.initial_weights import split_key
from bijectors.linear.squeeze import Squeeze
from bijectors.networks.residual import ResidualConditioner
from distributions.composite.transformed import Transformed
from distributions.families import StandardNormal
from distributions.flows.parts import Conditioning, default_transformer
from distributions.schedule import Adam, Schedule
from distributions.stats.rows import Rows, equal_batches
from distributions.task import Task

_SMALLEST_SIDE = 4
_IMAGES_AT_ONCE = 256


def image_flow(
    key: Array,
    shape: Sequence[int],
    *,
    levels: int = 256,
    condition_features: int | None = None,
    scales: int = 3,
    layers: int = 2,
    width: int = 32,
    blocks: int = 2,
    transformer: Bijector | None = None,
    embedding: Any = None,
    condition_shape: int | Sequence[int] | None = None,
) -> "ImageFlow":
    """A multiscale flow whose draws lie in `[0, levels)`, so that flooring one gives an image.

    Dinh et al., "Density estimation using Real NVP" (2017), with the invertible 1 × 1 convolutions
    of Kingma and Dhariwal, "Glow" (2018). At each scale, blocks of 2 × 2 pixels become channels,
    coupling layers transform those, and half of them go on to the next scale.

    Args:
        key: A random key for the networks' weights.
        shape: `(height, width, channels)`.
        levels: The number of values that a pixel can have.
        condition_features: The length of the condition, if there is one.
        scales: The most times that the image is halved, which ends at an odd side or under 4.
        layers: The pairs of coupling layers at each scale.
        width: The channels of each network at the first scale. They grow by half at each other.
        blocks: The residual blocks of each network.
        transformer: The elementwise bijector that each layer's network controls.
        embedding: A network from one condition to one vector, which is trained with the flow.
        condition_shape: The shape of one condition. Without an embedding, it is flattened.

    Examples:
        >>> flow = image_flow(jax.random.key(0), (4, 4, 1), levels=16, layers=1, width=4)
        >>> flow.sample(jax.random.key(1), 5).astype(int).shape
        (5, 4, 4, 1)
    """
    check_key(name := "image_flow", key)
    if not np.iterable(shape) or len(shape := tuple(shape)) != 3:
        raise ValueError(f"{name}: shape must be (height, width, channels), got {shape!r}.")
    sizes = {"levels": levels, "scales": scales, "layers": layers, "width": width, "blocks": blocks}
    for argument, size in [*sizes.items(), *(("each length in shape", n) for n in shape)]:
        check_size(name, argument, size)
    conditioning = Conditioning.of(name, condition_features, embedding, condition_shape)
    event = tuple(map(int, shape))
    template = default_transformer() if transformer is None else transformer
    keys = iter(split_key(key, 2 * layers * scales))

    def pair(shape: Shape, mask: str, width: int) -> list[Bijector]:
        def network(key: Array, n_in: int, n_out: int) -> ResidualConditioner:
            return ResidualConditioner(key, n_in, width, blocks, n_out)

        options = {"transformer": template, "condition_features": conditioning.features}
        masks = mask, f"~{mask}"
        return [Coupling(next(keys), shape, mask=m, conditioner=network, **options) for m in masks]  # type: ignore[arg-type]

    def scale(shape: Shape, left: int, width: int) -> Bijector:
        """The layers of this scale and of all the coarser ones, which keep the shape."""
        height, across, channels = inner = Squeeze().forward_event_shape(shape)
        # Dealing the channels out gives each pair of layers other halves.
        deal = Permute(
            np.arange(channels).reshape(-1, 2).T.ravel() if channels > 4 else [0, 2, 3, 1]
        )
        mixing = [LULinear.identity(channels), deal]
        steps = [Sequential([*pair(inner, "channels", width), *mixing]) for _ in range(layers)]
        half, coarser = (height, across, channels // 2), []
        if left > 1 and _halves(half):
            rest = scale(half, left - 1, width * 3 // 2)
            coarser = [Blockwise([rest, Identity()], [channels // 2] * 2)]
        return Sequential([Squeeze(), *coarser, Scan(steps), Inverse(Squeeze())])

    if _halves(event):
        network = scale(event, scales, width)
    else:
        network = Scan(
            [Sequential(pair(event, "checkerboard", width)) for _ in range(layers * scales)]
        )
    units = Affine(np.zeros(event), np.ones(event))
    steps = [conditioning.around(network), units, PixelSigmoid(int(levels))]
    return ImageFlow(StandardNormal(event), Sequential(steps))


def _halves(shape: Shape) -> bool:
    return all(side % 2 == 0 and side >= _SMALLEST_SIDE for side in shape[:2])


class ImageFlow(Transformed):
    """A density over `[0, levels)` for each pixel, which `fit` trains on images of integers."""

    @property
    def levels(self) -> int:
        """The number of values that a pixel can have."""
        return self._stages()[-1][1].levels  # type: ignore[attr-defined]

    def bits_per_dim(
        self, key: Array, images: Numbers, *, condition: Numbers | None = None
    ) -> Array:
        """For each integer image, minus the log-density of a point of its cell, in bits a pixel.

        Its mean is an upper bound on the bits needed to code such images (Theis et al., 2016).
        """
        check_key("bits_per_dim", key)
        images, shape = np.asarray(images), self.event_shape
        if images.shape[-3:] != shape and (*images.shape[-2:], 1) == shape:
            images = images[..., None]
        if images.shape[-3:] != shape:
            raise ValueError(
                f"bits_per_dim: images must end in the shape {shape}, got {images.shape}."
            )
        model, given = self._read_condition(condition)
        batch, own = images.shape[:-3], self.condition_shape or ()
        if given is not None and given.ndim > len(own):
            batch = np.broadcast_shapes(batch, given.shape[: given.ndim - len(own)])
            given = jnp.broadcast_to(given, batch + own).reshape(-1, *own)
        images = np.broadcast_to(images, batch + shape).reshape(-1, *shape)
        bits, count = [], min(len(images), _IMAGES_AT_ONCE) or 1
        for i, rows in enumerate(equal_batches(np.arange(len(images)), count)):
            pixels = as_real(images[rows], "images")
            if ((pixels != np.floor(pixels)) | (pixels < 0) | (pixels >= self.levels)).any():
                raise ValueError(
                    f"bits_per_dim: images must hold integers from 0 to {self.levels - 1}."
                )
            seen = given if given is None or given.ndim == len(own) else given[rows]
            bits.append(_bits(model, jax.random.fold_in(key, i), pixels, seen))
        return jnp.concatenate([jnp.zeros(0), *bits])[: len(images)].reshape(batch)

    def _validate(self) -> None:
        super()._validate()
        require(self, "the last step", self._stages()[-1][1], PixelSigmoid)

    def _task(self) -> Task:
        return Pixels()


@jax.jit
def _bits(flow: ImageFlow, key: Array, pixels: Array, condition: Array | None) -> Array:
    spread = pixels + jax.random.uniform(key, pixels.shape, pixels.dtype)
    log_prob = flow.log_prob(jnp.minimum(spread, jnp.nextafter(pixels + 1, 0)), condition=condition)
    return -log_prob / (math.log(2) * math.prod(flow.event_shape))


class Pixels(Task):
    """The likelihood of integer images, each dequantised afresh in every batch."""

    def cells(self, sample: Rows, precision: float) -> np.ndarray | None:
        if (sample.data == np.floor(sample.data)).all():
            return np.array([0.0, 0.0, 1.0]).reshape(3, 1, 1)
        if sample.data.max() <= 1:
            raise ValueError(
                "fit: an image_flow takes integer pixels from 0 to levels - 1, but these are "
                "fractions of 1. Multiply them by levels - 1 and round."
            )
        return None

    def schedule(self, shape: Shape) -> Schedule:
        """Small batches, and a tolerance in proportion to the pixels."""
        return Schedule(
            Adam(3e-3, clip=100.0),
            steps=50_000,
            steps_per_round=100,
            patience=5,
            tolerance=4e-3 * math.prod(shape[1:]),
            cuts=2,
            average=0.99,
            batch_size=32,
            validation_fraction=min(0.1, 512 / shape[0]),
        )
