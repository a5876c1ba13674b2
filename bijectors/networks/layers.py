"""Stacks of dense layers, which the embeddings and the vector fields are made of."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Module, require
from bijectors.core.arguments import check_size
from bijectors.kernels.initial_weights import symmetric_uniform
from bijectors.networks.dense import Dense


def widths_of(owner: str, hidden: Any) -> tuple[int, ...]:
    """The `hidden` argument of a constructor, checked."""
    if not isinstance(hidden, Iterable):
        raise TypeError(f"{owner}: hidden must list the widths, as in (64, 64), got {hidden!r}.")
    widths = tuple(hidden)
    for width in widths:
        check_size(owner, "each hidden width", width)
    return tuple(map(int, widths))


def uniform_arrays(key: Array, shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    """Arrays that are uniform on ±1, drawn on the host if the key is known."""
    ends = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    pool = symmetric_uniform(key, (ends[-1],), 1.0)
    spans = zip(itertools.pairwise(ends), shapes, strict=True)
    return [pool[start:end].reshape(shape) for (start, end), shape in spans]


def random_layers(key: Array, sizes: Iterable[tuple[int, int]], gain: float = 2.0) -> list[Dense]:
    """A layer for each `(inputs, outputs)`, with weights up to `gain / √inputs`.

    The default keeps the size of a signal through a few layers and their activations.
    """
    layers = []
    for values in uniform_arrays(key, [(n_out, n_in + 1) for n_in, n_out in sizes]):
        limit = 1 / math.sqrt(max(values.shape[1] - 1, 1))
        fields = {"weight": gain * limit * values[:, 1:], "bias": limit * values[:, 0]}
        layers.append(Dense._from_fields(fields))
    return layers


def zero_layer(n_in: int, n_out: int) -> Dense:
    """A last layer, which makes a network's outputs start at 0."""
    return Dense._from_fields({"weight": np.zeros((n_out, n_in)), "bias": np.zeros(n_out)})


def through(layers: Sequence[Dense], activation: Callable[[Array], Array], x: Array) -> Array:
    """Each layer in turn along the last axis, with the activation between them."""
    for layer in layers[:-1]:
        x = activation(layer(x))
    return layers[-1](x)


def sizes_of(owner: Module, name: str) -> list[tuple[int, int]]:
    """The `(inputs, outputs)` of each dense layer in a field, which must hold at least one."""
    require(owner, name, layers := getattr(owner, name), tuple)
    for layer in layers or [None]:
        require(owner, f"each of {name}", layer, Dense)
    return [layer.weight.shape[:-3:-1] for layer in layers]


def check_follow(owner: Module, outputs: Iterable[int], inputs: Iterable[int]) -> None:
    """Raise unless the layers take as many numbers as they are given."""
    if (given := list(outputs)) != (taken := list(inputs)):
        raise ValueError(
            f"{type(owner).__name__}: its layers take {taken} numbers, but would be given {given}."
        )


def tempered(x: Array, reach: float = 3.0) -> Array:
    """Close to `x` within `reach`, and logarithmic beyond, so that outliers stay apart and tame."""
    return reach * jnp.arcsinh(jnp.clip(x, -1e15, 1e15) * (1 / reach))
