"""An elementwise bijector as a template, whose parameters a network offsets element by element.

A transformer has its say through `Bijector._offset_limits`, `_modulated` and `_stages`.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, is_traced
from bijectors.constraints.base import Constraint, is_real
from bijectors.core import Bijector, Call, Module
from bijectors.core.fields import Role
from bijectors.kernels.modulation import DEFAULT_LIMIT, LOCATION_LIMIT, soft_clip
from bijectors.math.undefined import nan_where
from bijectors.neural.circular import is_circular
from bijectors.parameters import parameters, to_raw, unconstrain

_ROLE_LIMITS: dict[Role | None, float] = {"location": LOCATION_LIMIT, "scale": DEFAULT_LIMIT}
# For a field that declares no role and no limit. Saved models' densities depend on these.
_LIMITS_BY_NAME = {"shift": 30.0, "loc": 30.0, "skewness": 2.0, "tailweight": 1.0}


def check_template(owner: str, template: Any, *, intervals: bool = False) -> None:
    """Raise unless `template` is one elementwise bijector of the reals, or else of an interval."""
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
    if is_traced(template):
        return
    with jax.ensure_compile_time_eval():
        domain, codomain = template.domain, template.codomain
        if is_real(domain) and is_real(codomain):
            return
        if not (intervals and _alike(domain, codomain)):
            raise ValueError(
                f"{start} must map the reals onto the reals"
                f"{', or an interval onto itself' * intervals}, but it maps {domain!r} onto "
                f"{codomain!r}. Put it after the layer, in a Sequential."
            )
        if is_circular(template):
            return  # Known without running anything.
        moved = offset(template, jnp.asarray(np.linspace(0.3, 0.7, count_parameters(template))))
        if not (_alike(domain, moved.domain) and _alike(domain, moved.codomain)):
            raise ValueError(
                f"{start} must keep its interval {domain!r} whatever its parameters are, but they "
                "move a bound."
            )


def _alike(a: Constraint, b: Constraint) -> bool:
    return bool(a.covers(b, slack=True) and b.covers(a, slack=True))


def _raw_shapes(template: Bijector) -> dict[str, Shape]:
    shapes = {}
    for path, value, spec in parameters(template):
        if spec.trainable:
            raw = functools.partial(to_raw, constraint=spec.constraint)
            shapes[path] = jnp.shape(value)
            if spec.constraint.event_ndims:  # A simplex, say, has fewer free numbers.
                shapes[path] = jax.eval_shape(raw, value).shape
    return shapes


def parameter_paths(template: Bijector) -> tuple[str, ...]:
    """The dotted path of the field that each network output offsets."""
    shapes = _raw_shapes(template)
    return tuple(path for path, shape in shapes.items() for _ in range(math.prod(shape)))


def parameter_roles(template: Bijector) -> tuple[Role | None, ...]:
    """The declared role of the field that each network output offsets."""
    roles = {path: spec.role for path, _, spec in parameters(template)}
    return tuple(roles[path] for path in parameter_paths(template))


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
    if modulated := _own_method(template, "_modulated"):
        return modulated(outputs, x, inverse)
    if stages := _own_method(template, "_stages"):
        return _in_stages(stages(), outputs, x, inverse)
    value, log_det, inside = offset(template, outputs)._apply(x, Call(inverse))
    return value if inside is None else nan_where(~inside, value), log_det


def _own_method(template: Bijector, name: str) -> Callable[..., Any] | None:
    """A method that the template's very class wrote. A subclass may be another map altogether."""
    return getattr(template, name) if name in vars(type(template)) else None


def _in_stages(
    stages: list[tuple[Bijector, bool]], outputs: Array, x: Array, inverse: bool
) -> tuple[Array, Array]:
    parts = _split(outputs, [count_parameters(member) for member, _ in stages])
    steps, total = list(zip(stages, parts, strict=True)), jnp.zeros_like(x)
    for (member, backwards), part in steps[::-1] if inverse else steps:
        x, log_det = transform(member, part, x, inverse=inverse != backwards)
        total += log_det
    return x, total


def offset(template: Bijector, outputs: Array) -> Bijector:
    """The batch of bijectors that bounded `outputs` make of any template."""
    raw, build = unconstrain(template)
    paths = [path for path, _, _ in parameters(template)]
    limits, batch = dict(zip(paths, _declared_limits(template), strict=True)), outputs.shape[1:]
    parts = _split(outputs, [value.size for value in raw.values()])
    for (path, value), part in zip(raw.items(), parts, strict=True):
        undeclared = _LIMITS_BY_NAME.get(path.rpartition(".")[2], DEFAULT_LIMIT)
        part = soft_clip(part, limits[path] or undeclared)
        step = jnp.moveaxis(part, 0, -1).reshape(batch + value.shape)
        raw[path] = jnp.expand_dims(value, range(len(batch))) + step
    return build(raw)


def _declared_limits(tree: Any) -> Iterator[float | None]:
    """For each leaf, the limit that its bijector or its role sets, if either does."""
    for node in jax.tree.leaves(tree, lambda node: isinstance(node, Module)):
        if not isinstance(node, Module):
            yield None
            continue
        own = node._offset_limits() if isinstance(node, Bijector) else {}
        for name in node._dynamic:
            if name in node._params:
                yield own.get(name, _ROLE_LIMITS.get(node._params[name].role))
            else:
                yield from _declared_limits(getattr(node, name))


def _split(outputs: Array, counts: list[int]) -> list[Array]:
    return jnp.split(outputs, list(itertools.accumulate(counts[:-1]))) if counts else []
