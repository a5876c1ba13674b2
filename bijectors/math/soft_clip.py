"""A clip with rounded corners, and its inverse, with all their digits for any interval."""

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.math.elementary import divide, expm1, log1p
from bijectors.math.logistic import log1mexp, sigmoid, softplus
from bijectors.math.rules import define_partials


def _rise(t: Array) -> Array:
    return -expm1(-t)


@jax.custom_jvp
def _over_expm1(t: Array) -> Array:
    """`1 / (exp(t) - 1)` for positive `t`, without overflow."""
    return divide(jnp.exp(-t), _rise(t))


define_partials(_over_expm1, lambda r, t: (-r * (1 + r),))


@jax.custom_jvp
def _sigmoid_difference(p: Array, q: Array) -> Array:
    """`sigmoid(p) - sigmoid(q)` as a product, since both may be near a half."""
    size = sigmoid(jnp.maximum(p, q)) * sigmoid(-jnp.minimum(p, q)) * _rise(jnp.abs(p - q))
    return jnp.where(p < q, -size, size)


define_partials(
    _sigmoid_difference, lambda y, p, q: (sigmoid(p) * sigmoid(-p), -sigmoid(q) * sigmoid(-q))
)


@jax.custom_jvp
def clip_softly(x: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """`low + softplus(x - low) - softplus(x - high)`, and the log of its slope."""
    clipped = jnp.minimum(jnp.maximum(x, low), high)
    lean = (high - clipped) - (clipped - low)
    # What the two corners add to the hard clip would cancel in a narrow interval, so join them.
    corners = jnp.exp(-jnp.abs(x - low)), jnp.exp(-jnp.abs(x - high))
    gap = log1p(jnp.maximum(*corners) * _rise(jnp.abs(lean)) / (1 + jnp.minimum(*corners)))
    log_slope = log1mexp(low - high) - softplus(low - x) - softplus(x - high)
    return clipped + jnp.where(lean < 0, -gap, gap), log_slope


def _clip_partials(_: object, x: Array, low: Array, high: Array) -> list[tuple[Array, ...]]:
    under, over, narrow = sigmoid(low - x), sigmoid(x - high), _over_expm1(high - low)
    slope = sigmoid(x - low) * sigmoid(high - x) * _rise(high - low)
    bend = _sigmoid_difference(low - x, x - high)
    return [(slope, under, over), (bend, -under - narrow, over + narrow)]


@jax.custom_jvp
def unclip(y: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The inverse of `clip_softly`, and the log of its slope."""
    below, above = log1mexp(low - y), log1mexp(y - high)
    # In a narrow interval both logarithms are large, and their difference would cancel.
    shift = jnp.where(high - low < 1, jnp.log(_rise(y - low) / _rise(high - y)), below - above)
    return y + shift, log1mexp(low - high) - below - above


@jax.custom_jvp
def _pull(near: Array, far: Array) -> Array:
    """`_over_expm1(near) - _over_expm1(near + far)`, which would cancel for a small `far`."""
    return _over_expm1(near) * divide(_rise(far), _rise(near + far))


def _pull_partials(pull: Array, near: Array, far: Array) -> tuple[Array, Array]:
    whole = _over_expm1(near + far)
    return -pull * (1 + _over_expm1(near) + whole), whole * (1 + whole)


def _unclip_partials(_: object, y: Array, low: Array, high: Array) -> list[tuple[Array, ...]]:
    below, above = y - low, high - y
    a, b = _over_expm1(below), _over_expm1(above)
    return [(1 + a + b, -a, -b), (b - a, _pull(below, above), -_pull(above, below))]


define_partials(clip_softly, _clip_partials, spread=True)
define_partials(_pull, _pull_partials)
define_partials(unclip, _unclip_partials, spread=True)
