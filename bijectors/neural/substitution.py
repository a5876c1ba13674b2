"""The sequential direction of an autoregressive layer, for the work of about one network pass.

A unit of degree j is final once features 0 to j - 1 are known. So step j computes the units of
degree j and the parameters of feature j, and nothing else. As in a blocked triangular solve, steps
are grouped: one large product brings in all earlier groups, and a step reads only its own group.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Bijector
from bijectors.neural.masked import MaskedDense
from bijectors.neural.networks import ACTIVATIONS, bound_input, column, matmul
from bijectors.neural.template import transform

_STEPS_PER_GROUP = 8


def _slots(degrees: np.ndarray, steps: int) -> np.ndarray:
    """A table whose row j lists the units of degree j, padded with an index past the last."""
    counts = np.bincount(degrees, minlength=steps)
    table = np.full((steps, counts.max()), len(degrees))
    table[np.arange(table.shape[1]) < counts[:, None]] = np.argsort(degrees, kind="stable")
    return table


def _take(array: Array, indices: np.ndarray, axis: int) -> Array:
    return jnp.take(array, indices, axis, mode="fill", fill_value=0)


def _put(rows: Array, block: Array, position: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(rows, block, position * len(block), 0)


def substitute(
    layers: Sequence[MaskedDense],
    activation: str,
    template: Bijector,
    x: Array,
    context: list[Array],
) -> tuple[Array, Array]:
    """The `y` with `y[j] = template(x[j]; network(context, y)[j])`, and each element's log-det.

    Args:
        layers: The network's layers.
        activation: The name of the function between layers.
        template: The transformer.
        x: The input, with features on the first axis.
        context: The network's inputs before the features, if there are any.
    """
    features, batch = len(x), x.shape[1:]
    groups = math.ceil(features / _STEPS_PER_GROUP)
    steps = math.ceil(features / groups)

    def zeros(rows: int) -> Array:
        return jnp.broadcast_to(jnp.zeros_like(x[0]), (rows, *batch))  # Sharded as the batch is.

    # Arrange every weight as (group, step, unit of that step, unit of the layer before).
    sources = _slots(np.arange(features), groups * steps)
    weights, own_weights, biases = [], [], []
    for layer in layers:
        slots = _slots(layer.degrees, groups * steps)
        rows = slots.reshape(groups, steps, slots.shape[1])
        weight = _take(layer.weight, rows, 0)
        if not weights:
            context_weights, weight = jnp.split(weight, [weight.shape[-1] - features], -1)
        weights.append(_take(weight, sources.ravel(), -1))
        blocks = jnp.split(weights[-1], groups, -1)
        own_weights.append(jnp.stack([block[group] for group, block in enumerate(blocks)]))
        biases.append(_take(layer.bias, rows, 0))
        sources = slots

    def step(units: list[Array], inputs: Any) -> tuple[list[Array], tuple[Array, Array]]:
        position, weights, starts, x = inputs
        units = list(units)
        for depth, (weight, start) in enumerate(zip(weights, starts, strict=True)):
            outputs = start + matmul(weight, units[depth])
            if depth + 1 < len(units):
                block = ACTIVATIONS[activation](outputs)
                units[depth + 1] = _put(units[depth + 1], block, position)
        y, log_det = transform(template, outputs, x)
        units[0] = _put(units[0], bound_input(y)[None], position)
        return units, (y, log_det)

    def group(known: list[Array], inputs: Any) -> tuple[list[Array], tuple[Array, Array]]:
        position, weights, own_weights, biases, context_weights, x = inputs
        starts = [column(bias, x) for bias in biases]
        if groups > 1:
            starts = [s + matmul(w, h) for s, w, h in zip(starts, weights, known, strict=True)]
        starts[0] += sum(matmul(context_weights, condition) for condition in context)
        units = [zeros(weight.shape[-1]) for weight in own_weights]
        units, results = jax.lax.scan(step, units, (jnp.arange(steps), own_weights, starts, x))
        return [_put(h, new, position) for h, new in zip(known, units, strict=True)], results

    padded = jnp.concatenate([x, zeros(groups * steps - features)]).reshape(groups, steps, *batch)
    inputs = jnp.arange(groups), weights, own_weights, biases, context_weights, padded
    _, results = jax.lax.scan(group, [zeros(weight.shape[-1]) for weight in weights], inputs)
    y, log_det = (result.reshape(groups * steps, *batch)[:features] for result in results)
    return y, log_det
