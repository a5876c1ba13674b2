"""A model's trainable parameters as unconstrained arrays, for optimisers and samplers."""

import dataclasses
import fnmatch
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import compute_dtype
from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.core import Module
from bijectors.core.fields import ParamSpec
from bijectors.core.foreign import Skeleton, is_float_array, partition
from bijectors.core.module import all_modules
from bijectors.supports import biject_to

M = TypeVar("M")


def parameters(tree: Any, prefix: str = "") -> Iterator[tuple[str, Array, ParamSpec]]:
    """The dotted path, the value and the declaration of every leaf, in JAX's order."""
    if isinstance(tree, Module):
        for name in tree._dynamic:
            if name in tree._params:
                yield prefix + name, getattr(tree, name), tree._params[name]
            else:
                yield from parameters(getattr(tree, name), f"{prefix}{name}.")
        return
    for keys, leaf in jax.tree.leaves_with_path(tree, lambda node: isinstance(node, Module)):
        path = prefix + "".join(f"{jax.tree_util.keystr((key,), simple=True)}." for key in keys)
        if isinstance(leaf, Module):
            yield from parameters(leaf, path)
        else:
            yield path[:-1], leaf, ParamSpec(trainable=type(leaf) is float or is_float_array(leaf))


def values_of(model: Any) -> dict[str, np.ndarray]:
    """Every parameter by its path, on the host in float64."""
    return {path: np.asarray(value, np.float64) for path, value, _ in parameters(model)}


def with_values(model: M, values: Mapping[str, Any]) -> M:
    """`model` with some parameters replaced, unchecked, each in its old shape, dtype and place."""

    def like(old: Any, new: Any) -> Any:
        with np.errstate(over="ignore"):
            new = np.broadcast_to(new, old.shape).astype(old.dtype)
        return new if isinstance(old, np.ndarray) else jax.device_put(new)

    leaves = [like(x, values[path]) if path in values else x for path, x, _ in parameters(model)]
    return jax.tree.unflatten(jax.tree.structure(model), leaves)


def readout_paths(model: Module) -> list[str]:
    """The paths of the readouts of all the networks in a model."""
    return [prefix + path for prefix, module in all_modules(model) for path in module._readouts()]


def is_silent(model: Module) -> bool:
    """Whether no network in the model has learned anything: their outputs are all still 0."""
    readouts = {*readout_paths(model)}
    return not any(np.asarray(x).any() for path, x, _ in parameters(model) if path in readouts)


def free_paths(model: Any, freeze: str | Iterable[str] = ()) -> tuple[str, ...]:
    """The paths of the parameters that may be trained and are not frozen."""
    frozen = frozen_paths(model, freeze)
    return tuple(p for p, _, spec in parameters(model) if spec.trainable and p not in frozen)


def frozen_paths(model: Any, freeze: str | Iterable[str]) -> set[str]:
    """The leaves that the globs in `freeze` name, directly or through a field that holds them."""
    paths = [path for path, _, _ in parameters(model)]
    frozen = set()
    for glob in [freeze] if isinstance(freeze, str) else freeze:
        matches = {
            path
            for path in paths
            if fnmatch.fnmatchcase(path, glob) or fnmatch.fnmatchcase(path, f"{glob}.*")
        }
        if not matches:
            listed = ", ".join(paths[:12]) + (", ..." if len(paths) > 12 else "")
            raise ValueError(f"freeze: {glob!r} matches no parameter. The paths are: {listed}.")
        frozen |= matches
    return frozen


def to_raw(value: Array, constraint: Constraint) -> Array:
    """A parameter in unconstrained form, in at least float32."""
    value = jnp.asarray(value, compute_dtype(jnp.result_type(value)))
    if is_real(constraint):
        return value
    if signed := constraint._split_signs(value):
        return to_raw(signed[0] * value, signed[1])
    raw = biject_to(constraint).inverse(value)
    if isinstance(constraint, Interval):
        # A value on a closed bound starts just inside it, where it still has a gradient.
        return jnp.where(jnp.isinf(raw), jnp.copysign(_JUST_INSIDE, raw), raw)
    return raw


_JUST_INSIDE = 15.0


def from_raw(raw: Array, constraint: Constraint, original: Array) -> Array:
    """The inverse of `to_raw`. Signs that training has to keep come from `original`."""
    if is_real(constraint):
        return raw
    if signed := constraint._split_signs(original):
        return signed[0] * from_raw(raw, signed[1], original)
    return biject_to(constraint).forward(raw)


def unconstrain(
    model: M, *, freeze: str | Iterable[str] = ()
) -> tuple[dict[str, Array], Callable[[Mapping[str, Array]], M]]:
    """Split a model into arrays that may take any value, and a function that rebuilds it.

    Args:
        model: A module, or any pytree that holds some, such as an Equinox or Flax NNX model. Its
            float arrays are trained too, and its integers, keys and functions are not.
        freeze: Globs over dotted field paths, such as `"bijector.bijectors.0.*"`. What they match
            is left out of `raw`, so that not even weight decay moves it.

    Returns:
        `raw`, keyed by field path, and `build`, for which `build(raw)` is the model. `build` is a
        pytree, so it can be an argument of a jitted function.

    Examples:
        >>> from bijectors import Affine
        >>> raw, build = unconstrain(Affine(shift=3.0, scale=-1.0), freeze="shift")
        >>> list(raw), build(raw)
        (['scale'], Affine(shift=3.0, scale=-1.0))
    """
    if not isinstance(model, Module):
        parts, skeleton = partition(model)
        return _raw(parts, freeze), jax.tree_util.Partial(_Builder(skeleton), parts)
    return _raw(model, freeze), builder(model)


def builder(model: M) -> Callable[[Mapping[str, Array]], M]:
    """The `build` of `unconstrain` alone, for a model whose leaves are all arrays."""
    return jax.tree_util.Partial(_build, model)


def _raw(model: Any, freeze: str | Iterable[str]) -> dict[str, Array]:
    free = free_paths(model, freeze)
    return {path: to_raw(x, spec.constraint) for path, x, spec in parameters(model) if path in free}


@dataclasses.dataclass(frozen=True)
class _Builder:
    """Builds a pytree's parts and puts them back. Equal ones share compiled code."""

    skeleton: Skeleton

    def __call__(self, parts: Any, raw: Mapping[str, Array]) -> Any:
        return self.skeleton.fill(_build(parts, raw))


def _build(model: M, raw: Mapping[str, Array]) -> M:
    entries = list(parameters(model))
    if unknown := set(raw) - {path for path, _, _ in entries}:
        raise ValueError(f"build: the model has no parameters named {sorted(unknown)}.")
    leaves = [
        _like(from_raw(raw[path], spec.constraint, value), value) if path in raw else value
        for path, value, spec in entries
    ]
    return jax.tree.unflatten(jax.tree.structure(model), leaves)


def _like(value: Array, original: Array) -> Array:
    """`value`, narrowed again if the parameter was in half precision."""
    dtype = jnp.result_type(original)
    return jnp.asarray(value, None if dtype == compute_dtype(dtype) else dtype)
