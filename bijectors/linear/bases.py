"""Fixed changes of basis that keep volumes, and so have a log-det of 0."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, check_event_shape, reshape_event
from bijectors.core import Bijector

_LONGEST_BY_MATRIX = 256  # Up to here a product is faster than an FFT.


class Cumsum(Bijector):
    """`y[k] = x[0] + ... + x[k]`, along a last axis of any length: steps to a random walk.

    Examples:
        >>> Cumsum().forward([1.0, 2.0, 3.0]).tolist()
        [1.0, 3.0, 6.0]
    """

    event_ndims_in = 1

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return jnp.cumsum(x, -1), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return jnp.concatenate([y[..., :1], y[..., 1:] - y[..., :-1]], -1), 0.0


class DCT(Bijector):
    """`y[k] = c[k] Σ_j x[j] cos(π k (j + ½) / n)`, along a last axis of any length `n`.

    The orthonormal discrete cosine transform of type II, with `c[0] = √(1 / n)` and otherwise
    `c[k] = √(2 / n)`. It all but decorrelates a smooth series.

    Examples:
        >>> float(DCT().forward([1.0, 1.0, 1.0, 1.0])[0])
        2.000
    """

    event_ndims_in = 1

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        n = x.shape[-1]
        if n <= _LONGEST_BY_MATRIX:
            return _times(x, _cosines(n).T), 0.0
        spectrum = jnp.fft.fft(jnp.concatenate([x, jnp.zeros_like(x)], -1))[..., :n]
        return _turned(spectrum, n).real, 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        n = y.shape[-1]
        if n <= _LONGEST_BY_MATRIX:
            return _times(y, _cosines(n)), 0.0
        turned = _turned(jax.lax.complex(y, jnp.zeros_like(y)), n)
        return jnp.fft.fft(jnp.concatenate([turned, jnp.zeros_like(turned)], -1))[..., :n].real, 0.0


def _norms(n: int) -> np.ndarray:
    return np.sqrt(np.where(np.arange(n) == 0, 1, 2) / max(n, 1))


def _cosines(n: int) -> np.ndarray:
    k = np.arange(n)
    return _norms(n)[:, None] * np.cos(np.pi * np.outer(k, k + 0.5) / max(n, 1))


def _times(x: Array, matrix: np.ndarray) -> Array:
    return jnp.tensordot(x, matrix.astype(x.dtype), 1, precision=jax.lax.Precision.HIGHEST)


def _turned(spectrum: Array, n: int) -> Array:
    """Each frequency normalised, and delayed by the half sample that makes its wave a cosine."""
    factors = _norms(n) * np.exp(-0.5j * np.pi * np.arange(n) / n)
    return spectrum * jax.lax.broadcast_to_rank(factors.astype(spectrum.dtype), spectrum.ndim)


class Haar(Bijector):
    """Each 2 × 2 block `[[a, b], [c, d]]` of an image to one pixel with four times the channels.

    The orthonormal Haar wavelet takes `(H, W, C)` to `(H / 2, W / 2, 4 C)`. The new channels come
    in four groups of `C`: half of `a + b + c + d`, `a - b + c - d`, `a + b - c - d` and
    `a - b - c + d`.

    Examples:
        >>> Haar().forward([[[1.0], [2.0]], [[3.0], [4.0]]]).tolist()
        [[[5.0, -1.0, -2.0, 0.0]]]
    """

    event_ndims_in = 3

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,) * 3)
        *batch, height, width, channels = shape
        if height % 2 or width % 2:
            raise ValueError(
                f"Haar: an image of shape (height, width, channels) needs an even height and "
                f"width, got {tuple(shape[-3:])}."
            )
        return (*batch, height // 2, width // 2, 4 * channels)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, (None,) * 3)
        *batch, height, width, channels = shape
        if channels % 4:
            raise ValueError(
                f"Haar: the inverse needs a multiple of 4 channels, got shape {tuple(shape[-3:])}."
            )
        return (*batch, 2 * height, 2 * width, channels // 4)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        height, width, channels = x.shape[-3:]
        blocks = reshape_event(x, 3, (height // 2, 2, width // 2, 2, channels))
        corners = [blocks[..., i, :, j, :] for i in (0, 1) for j in (0, 1)]
        return jnp.concatenate(_butterfly(*corners), -1), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        a, b, c, d = _butterfly(*jnp.split(y, 4, -1))
        blocks = jnp.stack([jnp.stack([a, b], -2), jnp.stack([c, d], -2)], -4)
        return reshape_event(blocks, 5, self.inverse_event_shape(y.shape[-3:])), 0.0


def _butterfly(*corners: Array) -> list[Array]:
    """The 4 × 4 Hadamard matrix over 2, which is its own inverse."""
    a, b, c, d = (corner / 2 for corner in corners)
    return [(a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)]
