"""An elementwise bijector as a template, whose parameters a network offsets element by element."""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape, is_traced
from bijectors.composite import Inverse, Sequential
from bijectors.constraints.base import is_real
from bijectors.core import Bijector, Call
from bijectors.elementwise import Affine
from bijectors.neural.networks import soft_clip
from bijectors.neural.rational_quadratic import rational_quadratic
from bijectors.neural.spline import RationalQuadraticSpline
from bijectors.parameters import parameters, to_raw, unconstrain

# How far a network may move an unconstrained parameter, by field name. The tighter limits are for
# parameters that end up in an exponent, where a few stacked layers would overflow.
_LIMITS = {"shift": 30.0, "loc": 30.0, "skewness": 2.0, "tailweight": 1.0}
_DEFAULT_LIMIT = 4.0
_SPLINE_FACTOR = 32.0  # The most that a width, a height or a slope is multiplied or divided by.


def check_template(owner: str, template: Any) -> None:
    """Raise unless `template` is one elementwise bijector from the reals onto the reals."""
    if not isinstance(template, Bijector):
        raise TypeError(
            f"{owner}: transformer must be a bijector, such as Affine(), got {template!r}."
        )
    start = f"{owner}: the transformer {type(template).__name__}"
    if template._ranks(False) != (0, 0):
        raise ValueError(f"{start} must be elementwise, but it acts on whole vectors or matrices.")
    if template.condition_shape is not None:
        raise ValueError(f"{start} must take no condition. Pass condition_features= to the layer.")
    if template.batch_shape:
        raise ValueError(
            f"{start} has batch shape {template.batch_shape}. Give it the parameters of one "
            "element; the network varies them by feature."
        )
    if not is_traced(template):
        with jax.ensure_compile_time_eval():
            domain, codomain = template.domain, template.codomain
        if not (is_real(domain) and is_real(codomain)):
            raise ValueError(
                f"{start} must map the reals onto the reals, but it maps {domain!r} onto "
                f"{codomain!r}. Put it after the layer, in a Sequential."
            )


def _raw_shapes(template: Bijector) -> dict[str, Shape]:
    shapes = {}
    for path, value, spec in parameters(template):
        if spec.trainable:
            raw = functools.partial(to_raw, constraint=spec.constraint)
            shapes[path] = jnp.shape(value)
            if spec.constraint.event_ndims:
                shapes[path] = jax.eval_shape(raw, value).shape
    return shapes


def parameter_paths(template: Bijector) -> tuple[str, ...]:
    """The dotted path of the field that each network output offsets."""
    shapes = _raw_shapes(template)
    return tuple(path for path, shape in shapes.items() for _ in range(math.prod(shape)))


def count_parameters(template: Bijector) -> int:
    """How many network outputs one transformed number needs."""
    return len(parameter_paths(template))


def transform(
    template: Bijector, outputs: Array, x: Array, *, inverse: bool = False
) -> tuple[Array, Array]:
    """The template at `x`, with its parameters moved by `outputs`, and each element's log-det.

    `outputs` has shape `(count_parameters(template), *x.shape)` and may hold any numbers, as they
    are bounded here. Zeros leave the template as it is.
    """
    if type(template) is RationalQuadraticSpline:
        sizes = _rescale(template._sizes(x.ndim), outputs)
        return rational_quadratic(x, sizes, template.bound, inverse)
    if type(template) is Affine:
        return _affine(template, outputs, x, inverse)
    if type(template) is Inverse:
        return transform(template.bijector, outputs, x, inverse=not inverse)
    if type(template) is Sequential and template.bijectors:
        parts = _split(outputs, [count_parameters(member) for member in template.bijectors])
        steps, total = list(zip(template.bijectors, parts, strict=True)), jnp.zeros_like(x)
        for member, part in steps[::-1] if inverse else steps:
            x, log_det = transform(member, part, x, inverse=inverse)
            total += log_det
        return x, total
    value, log_det, inside = offset(template, outputs)._apply(x, Call(inverse))
    return value if inside is None else jnp.where(inside, value, jnp.nan), log_det


def offset(template: Bijector, outputs: Array) -> Bijector:
    """The batch of bijectors that bounded `outputs` make of any template."""
    raw, build = unconstrain(template)
    parts = _split(outputs, [value.size for value in raw.values()])
    for (path, value), part in zip(raw.items(), parts, strict=True):
        part = soft_clip(part, _LIMITS.get(path.rpartition(".")[2], _DEFAULT_LIMIT))
        raw[path] = value + jnp.moveaxis(part, 0, -1).reshape(outputs.shape[1:] + value.shape)
    return build(raw)


def _split(outputs: Array, counts: list[int]) -> list[Array]:
    return jnp.split(outputs, list(itertools.accumulate(counts[:-1]))) if counts else []


@functools.partial(jax.checkpoint, static_argnums=3, prevent_cse=False)
def _affine(template: Affine, outputs: Array, x: Array, inverse: bool) -> tuple[Array, Array]:
    """The result of `offset`, without taking the logarithm of an exponential."""
    shift, log_factor = (part.squeeze(0) for part in jnp.split(outputs, 2))
    shift = template.shift + soft_clip(shift, _LIMITS["shift"])
    log_factor = soft_clip(log_factor, _DEFAULT_LIMIT)
    log_det = jnp.log(jnp.abs(template.scale)) + log_factor
    if inverse:
        return (x - shift) * jnp.exp(-log_factor) * (1 / template.scale), -log_det
    return shift + x * jnp.exp(log_factor) * template.scale, log_det


@jax.custom_jvp
def _rescale(sizes: Array, outputs: Array) -> Array:
    """`sizes` times a factor that follows `exp(outputs)` near 0 and levels off on both sides.

    With `g = s + s² / 2` for `s = |outputs|`, the factor or its reciprocal is
    `(1 + g) / (1 + g / 32)`, which is cheaper than an exponential.
    """
    s = jnp.minimum(jnp.abs(outputs), 1e6)
    g = s + s * s / 2
    more, less = 1 + g, 1 + g * (1 / _SPLINE_FACTOR)
    return sizes * jnp.where(outputs < 0, less, more) / jnp.where(outputs < 0, more, less)


# The derivative follows from the result, so a backward pass stores nothing else.
@functools.partial(jax.checkpoint, prevent_cse=False)
def _rescale_tangent(sizes: Array, result: Array, d_sizes: Array, d_outputs: Array) -> Array:
    least, factor = 1 / _SPLINE_FACTOR, result * (1 / sizes)
    gone = jnp.where(factor < 1, 1 - factor, factor - 1)
    left = jnp.maximum(jnp.where(factor < 1, factor - least, 1 - factor * least), 1e-12)
    rate = left * jnp.sqrt(left * (left + 2 * gone)) / (factor * (1 - least))
    return result * (d_sizes / sizes + rate * d_outputs)


@_rescale.defjvp
def _rescale_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = _rescale(*primals)
    return result, _rescale_tangent(primals[0], result, *tangents)
