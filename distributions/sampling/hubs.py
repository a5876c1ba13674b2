"""A flow layer for posteriors, whose cost is linear in the dimension."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Bijector, Param, param
from bijectors.kernels.triangular import invert_lower

_matmul = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)
_LOG_LIMIT, _FEATURE_LIMIT = 25.0, 10.0


class HubLayer(Bijector):
    """A few coordinates, the hubs, set the location and the scale of all the others.

    The hubs `h` are autoregressive. With `f` the features of `h`, the other coordinates are

        y = h @ slopes + exp(f @ outer) * mix(exp(f @ inner) * x + f @ shift),

    where `mix` scales along the columns of `basis`. The features are `h` itself, a constant, and
    bounded hidden units. So far from the draws that it learned from, the layer is a non-centred
    parameterisation, which stays right all the way down a funnel.

    Attributes:
        skewness: With `tailweight`, that of a sinh-arcsinh map of each input, applied first.
        hubs: The positions of the `m` hubs, in their order.
        cholesky: The hubs' own linear map, applied last.
        spread: Divides the hubs to make them features.
        hidden: The weights of the hidden units, with the bias in the last row.
        offsets: From the hubs to the locations of later hubs.
        hub_weights: From the features to each hub's log scale and shift.
        slopes: From the hubs to the others' locations.
        outer: From the features to the log scales after `mix`. So `inner` and `shift`, before it.
        basis: Orthonormal columns, or zero ones, with zeros in the hubs' rows.
        stretches: The factor along each column.
    """

    skewness: Param = param(event_ndims=1)
    tailweight: Param = param(constraints.positive, event_ndims=1)
    hubs: Param = param(event_ndims=1, trainable=False)
    cholesky: Param = param(event_ndims=2, trainable=False)
    spread: Param = param(constraints.positive, event_ndims=1, trainable=False)
    hidden: Param = param(event_ndims=2)
    offsets: Param = param(event_ndims=2)
    hub_weights: Param = param(event_ndims=3)
    slopes: Param = param(event_ndims=2)
    outer: Param = param(event_ndims=2)
    inner: Param = param(event_ndims=2)
    shift: Param = param(event_ndims=2)
    basis: Param = param(event_ndims=2, trainable=False)
    stretches: Param = param(constraints.positive, event_ndims=1)

    event_ndims_in = 1
    _is_network = True

    @property
    def _event_shape(self) -> Shape:
        return self.basis.shape[-2:-1]

    @property
    def _all_hubs(self) -> bool:
        return self.hubs.shape[-1:] == self._event_shape

    def _masked(self) -> tuple[Array, Array, Array]:
        """`hidden`, `offsets` and `hub_weights`, such that a hub sees only those before it."""
        count, width = self.hubs.shape[-1], self.hidden.shape[-1]
        # The first hubs matter most, so more of the units are theirs alone.
        degrees = 1 + ((count - self._all_hubs) * (np.arange(width) / width) ** 1.5).astype(int)
        inputs = np.append(np.arange(count) + 1, 0)
        seen = np.concatenate([inputs, degrees])[:, None] <= np.arange(count)
        hidden = self.hidden * (inputs[:, None] <= degrees)
        return hidden, self.offsets * seen[:count], self.hub_weights * seen[None]

    def _features(self, hubs: Array, hidden: Array) -> Array:
        standard = jnp.clip(hubs / self.spread[None], -_FEATURE_LIMIT, _FEATURE_LIMIT)
        inputs = jnp.concatenate([standard, jnp.ones_like(hubs[:, :1])], -1)
        return jnp.concatenate([inputs, jnp.tanh(_matmul(inputs, hidden))], -1)

    def _selector(self) -> tuple[Array, Array]:
        """The matrix that picks the hubs, and a row that is 1 for the other coordinates."""
        chosen = self.hubs[:, None] == jnp.arange(self._event_shape[0])[None]
        return chosen.astype(self.hubs.dtype), 1 - chosen.sum(0, self.hubs.dtype, keepdims=True)

    def _controls(self, features: Array, others: Array) -> tuple[Array, Array, Array, Array]:
        """The two log scales and the shift of the other coordinates, and the log-det of those."""
        inner = jnp.pad(self.inner, ((self.hubs.shape[-1], 0), (0, 0)))  # It stays bounded.
        weights = jnp.concatenate([self.outer, inner, self.shift], -1)
        outer, inner, shift = jnp.split(_matmul(features, weights), 3, -1)
        outer, inner = _bounded(outer) * others, _bounded(inner) * others
        used = jnp.square(self.basis).sum(0)
        return outer, inner, shift, (outer + inner).sum(-1) + (used * jnp.log(self.stretches)).sum()

    def _mix(self, x: Array, stretches: Array) -> Array:
        return x + _matmul(_matmul(x, self.basis) * (stretches - 1)[None], self.basis.T)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        rows, (pick, others) = x.reshape(-1, x.shape[-1]), self._selector()
        rows, bend = _sinh_arcsinh(rows, self.skewness * self.tailweight, self.tailweight)
        (hidden, offsets, weights), noise = self._masked(), _matmul(rows, pick.T)

        def next_hub(hubs: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            own, linear, noise, place = inputs
            log_scale, shift = _matmul(own, self._features(hubs, hidden).T)
            value = _matmul(hubs, linear) + jnp.exp(log_scale := _bounded(log_scale)) * (
                noise + shift
            )
            return hubs + value[:, None] * place[None], log_scale

        steps = jnp.moveaxis(weights, -1, 0), offsets.T, noise.T, jnp.eye(len(pick), dtype=x.dtype)
        hubs, log_scales = jax.lax.scan(next_hub, jnp.zeros_like(noise), steps)
        y = _matmul(_matmul(hubs, self.cholesky.T), pick)
        log_det = bend + log_scales.sum(0) + jnp.log(jnp.diag(self.cholesky)).sum()
        if not self._all_hubs:
            outer, inner, shift, rest = self._controls(self._features(hubs, hidden), others)
            mixed = jnp.exp(outer) * self._mix(jnp.exp(inner) * rows + shift, self.stretches)
            y, log_det = y + others * (_matmul(hubs, self.slopes) + mixed), log_det + rest
        return y.reshape(x.shape), log_det.reshape(x.shape[:-1])

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        rows, (pick, others) = y.reshape(-1, y.shape[-1]), self._selector()
        hubs = _matmul(_matmul(rows, pick.T), invert_lower(self.cholesky).T)
        hidden, offsets, weights = self._masked()
        features = self._features(hubs, hidden)
        log_scale, shift = (_matmul(features, part) for part in weights)
        offset = _matmul(hubs, offsets)
        x = _matmul((hubs - offset) * jnp.exp(-(log_scale := _bounded(log_scale))) - shift, pick)
        log_det = log_scale.sum(-1) + jnp.log(jnp.diag(self.cholesky)).sum()
        if not self._all_hubs:
            outer, inner, shift, rest = self._controls(features, others)
            mixed = (rows - _matmul(hubs, self.slopes)) * jnp.exp(-outer)
            x += others * (self._mix(mixed, 1 / self.stretches) - shift) * jnp.exp(-inner)
            log_det += rest
        x, bend = _sinh_arcsinh(x, -self.skewness, 1 / self.tailweight)
        return x.reshape(y.shape), (bend - log_det).reshape(y.shape[:-1])


def _sinh_arcsinh(x: Array, shift: Array, factor: Array) -> tuple[Array, Array]:
    """`sinh(shift + factor * asinh(x))` for rows, and the log-det.

    Training takes its third derivatives, and those of `SinhArcsinh` double the compilation.
    """
    root = jnp.sqrt(1 + x * x)
    size = jnp.where(x < 0, 1 / (root - jnp.minimum(x, 0)), root + x)
    grown = jnp.exp(shift[None] + factor[None] * jnp.log(size))
    log_det = jnp.log((grown + 1 / grown) / (2 * root)).sum(-1) + jnp.log(factor).sum()
    return (grown - 1 / grown) / 2, log_det


def _bounded(log_scale: Array) -> Array:
    return jnp.clip(log_scale, -_LOG_LIMIT, _LOG_LIMIT)
