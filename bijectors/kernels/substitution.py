"""The sequential direction of an autoregressive layer, for the work of about one network pass.

A unit of degree j is final once features 0 to j - 1 are known. So step j computes the units of
degree j and the parameters of feature j, and nothing else. As in a blocked triangular solve, steps
are grouped: one large product brings in all earlier groups, and a step reads only its own group.

Degrees differ in their numbers of units, but a loop needs one shape, so each group and each step
takes a window of fixed size. A unit that a window covers too early gets a wrong value, which the
mask hides until the unit's own step replaces it. One that is covered again gets the same value.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.kernels.masked import MaskedNetwork, Transform
from bijectors.kernels.perceptron import bound_input
from bijectors.kernels.platforms import by_platform
from bijectors.kernels.products import column, cpu_matmul, plain_matmul


class _Plan(NamedTuple):
    """How a platform groups the steps."""

    steps_per_group: int
    steps_per_turn: int  # Of the loop.
    product: Callable[[Array, Array], Array]


_CPU = _Plan(8, 1, cpu_matmul)  # A group's units stay in the cache.
# An accelerator pays for each launch, so most flows are one group, and so one loop of one product
# for each layer. The limit is for gradients, which keep a group's units at each of its steps.
_ACCELERATOR = _Plan(128, 4, plain_matmul)


class _Windows(NamedTuple):
    """Which of a layer's units each group and each step covers."""

    group_starts: np.ndarray
    group_size: int
    step_starts: np.ndarray  # Within the group's window.
    step_size: int


def _windows(degrees: np.ndarray, schedule: np.ndarray) -> _Windows:
    """Windows over sorted `degrees`, in which step s of group g covers degree `schedule[g, s]`."""
    starts, ends = np.searchsorted(degrees, schedule), np.searchsorted(degrees, schedule + 1)
    group_size, step_size = (ends[:, -1] - starts[:, 0]).max(), (ends - starts).max()
    group_starts = np.minimum(starts[:, 0], len(degrees) - group_size)
    step_starts = np.minimum(starts - group_starts[:, None], group_size - step_size)
    return _Windows(group_starts, int(group_size), step_starts, int(step_size))


def _get(array: Array, start: Array, size: int, axis: int = 0) -> Array:
    return jax.lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)


def _put(rows: Array, block: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(rows, block, start, 0, allow_negative_indices=False)


def in_turn(
    network: MaskedNetwork, transform: Transform, x: Array, context: list[Array]
) -> tuple[Array, Array]:
    """The `y` with `y[j] = transform(network(context, y)[j], x[j])`, and each element's log-det."""
    transform = jax.jit(transform, inline=True)  # Traced once for both platforms.
    run = functools.partial(_substitute, network, transform)
    return by_platform(
        x,
        context,
        cpu=functools.partial(run, _CPU),
        accelerator=functools.partial(run, _ACCELERATOR),
    )


def _substitute(
    network: MaskedNetwork, transform: Transform, plan: _Plan, x: Array, context: list[Array]
) -> tuple[Array, Array]:
    layers, activation = network
    features, batch, product = len(x), x.shape[1:], plan.product
    groups = math.ceil(features / plan.steps_per_group)
    steps = math.ceil(features / groups)
    # The last group goes back over a few features if the groups do not come out even.
    firsts = np.minimum(steps * np.arange(groups), features - steps)
    schedule = firsts[:, None] + np.arange(steps)
    windows = [_windows(layers[0].input_degrees, schedule + 1)]  # Step j finds input j + 1.
    windows += [_windows(layer.degrees, schedule) for layer in layers]
    weights = [layer.weight for layer in layers]

    def step(units: list[Array], inputs: Any) -> tuple[list[Array], tuple[Array, Array]]:
        starts, hidden, weight, outputs, x = inputs
        units = list(units)
        for depth, (block, earlier) in enumerate(hidden, 1):
            rows = starts[depth], windows[depth].step_size
            total = _get(earlier, *rows) + product(_get(block, *rows), units[depth - 1])
            units[depth] = _put(units[depth], activation(total), starts[depth])
        y, log_det = transform(outputs + product(weight, units[-1]), x)
        units[0] = _put(units[0], bound_input(y)[None], starts[0])
        return units, (y, log_det)

    def group(known: list[Array], inputs: Any) -> tuple[list[Array], tuple[Array, Array]]:
        starts, step_starts, x = inputs
        units, parts = [], []
        for depth, layer in enumerate(layers):
            source, rows = windows[depth], (starts[depth + 1], windows[depth + 1].group_size)
            weight = _get(weights[depth], *rows)
            earlier = column(_get(layer.bias, *rows), x)
            if source.group_starts.any():
                before = jnp.arange(weight.shape[1]) < starts[depth]
                earlier += product(jnp.where(before, weight, 0), known[depth])
            parts.append((_get(weight, starts[depth], source.group_size, 1), earlier))
            units.append(_get(known[depth], starts[depth], source.group_size))
        *hidden, last = parts
        by_step = [part.reshape(steps, len(part) // steps, *part.shape[1:]) for part in last]
        units, results = jax.lax.scan(
            lambda units, now: step(units, (now[0], hidden, *now[1:])),
            units,
            (step_starts, *by_step, x),
            unroll=plan.steps_per_turn,
        )
        return [_put(known[i], new, starts[i]) for i, new in enumerate(units)], results

    zero = jnp.zeros_like(x[0])  # Sharded as the batch is.
    known = [jnp.concatenate([*map(bound_input, context), jnp.zeros_like(x)])]
    known += [jnp.broadcast_to(zero, (len(layer.bias), *batch)) for layer in layers[:-1]]
    starts = np.stack([window.group_starts for window in windows], -1)
    step_starts = np.stack([window.step_starts for window in windows], -1)
    if groups == 1:
        return group(known, (starts[0], step_starts[0], x))[1]
    whole = (groups - 1) * steps
    grouped = jnp.concatenate([x[:whole], x[-steps:]]).reshape(groups, steps, *batch)
    y, log_det = (
        jnp.concatenate([rows[:-1].reshape(whole, *batch)[: firsts[-1]], rows[-1]])
        for rows in jax.lax.scan(group, known, (starts, step_starts, grouped))[1]
    )
    return y, log_det
