"""The continuous-time layer."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import (
    Numbers,
    as_float,
    broadcast_batches,
    broadcast_to,
    cast,
    check_event_shape,
    compute_dtype,
)
from bijectors.core import static
from bijectors.core.arguments import check_size
from bijectors.core.conditions import checked_condition, condition_batch_shape, read_condition
from bijectors.kernels.products import row
from bijectors.networks.foreign import as_module, for_each, output_length
from bijectors.networks.layers import widths_of
from bijectors.networks.velocity import VelocityField
from bijectors.neural.base import VectorMap

# The classical Runge-Kutta rule: where in a step each stage looks, and its weight.
_STAGES = np.array([[0.0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1.0, 1 / 6]])


class ODE(VectorMap):
    """`y = z(1)`, where `z(0) = x` and `dz/dt = velocity(t, z, condition)`.

    Chen et al., "Neural Ordinary Differential Equations" (2018). The log-det is the integral of
    the exact trace of the velocity's Jacobian, which costs about `features` more passes of the
    network. Both directions take `steps` equal steps of the classical Runge-Kutta rule, with four
    passes each. They are therefore inverses only up to that rule's error, which falls 16-fold when
    `steps` doubles. Gradients are those of the steps taken. A fresh layer is the identity.

    Args:
        key: A random key for the network's weights.
        features: The length of the vectors.
        hidden: The widths of the network's hidden layers.
        condition_features: The length of the condition, if there is one.
        steps: The number of steps. `replace(steps=...)` changes it after training.
        network: Your own velocity, in place of the one that `hidden` describes: a `Module`, an
            Equinox or NNX network or a function, from the vector `[*z, t, *condition]` to one of
            `features` numbers. It is used as it is, so the layer need not start as the identity.

    Examples:
        >>> growth = ODE(jax.random.key(0), 1, network=lambda inputs: inputs[:1])
        >>> [float(result.sum()) for result in growth.forward_and_log_det([1.0])]
        [2.71828, 1.0000]
    """

    network: Any
    steps: int = static()

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        hidden: Sequence[int] = (128, 128, 128),
        condition_features: int | None = None,
        steps: int = 32,
        network: Any = None,
    ) -> None:
        self._set_up(key, features, condition_features)
        if network is None:
            widths = widths_of("ODE", hidden)
            self.network = VelocityField(key, self.features, widths, self.condition_features or 0)
        else:
            self.network = as_module("ODE", "network", network)
        self.steps = steps

    def velocity(self, t: Numbers, x: Numbers, *, condition: Numbers | None = None) -> Array:
        """`dz/dt` at the points `x`. The times `t`, from 0 to 1, broadcast against their batch."""
        layer, given = read_condition(self, condition)
        return _velocity(layer, as_float(t, "t"), as_float(x), given)

    def _validate(self) -> None:
        super()._validate()
        check_size("ODE", "steps", self.steps)
        conditions = self.condition_features or 0
        if isinstance(self.network, VelocityField):
            got = self.network.layers[-1].bias.shape[-1], self.network.condition_features
        else:
            n_in = self.features + 1 + conditions
            got = output_length("ODE", "network", self.network, (n_in,)), conditions
        if got != (self.features, conditions):
            raise ValueError(
                f"ODE: the network must give {self.features} numbers and take a condition of "
                f"{conditions}, but it gives {got[0]} and takes one of {got[1]}."
            )

    def _field(self, t: Array, x: Array, context: list[Array]) -> Array:
        t = row(t[..., None], x) + jnp.zeros_like(x[..., :1])
        if isinstance(self.network, VelocityField):
            return self.network(t, x, context)
        return for_each(self.network, jnp.concatenate([x, t, *context], -1), 1)

    def _solve(self, x: Array, condition: Array | None, backwards: bool) -> tuple[Array, Array]:
        context, size = self._context(condition, x), (-1 if backwards else 1) / self.steps

        # A backward pass keeps the point of each stage, and runs the network again.
        @functools.partial(jax.checkpoint, prevent_cse=False)
        def stage(state: tuple[Array, ...], entry: Array) -> tuple[tuple[Array, ...], None]:
            (start, end, slope, log_det), (t, reach, weight) = state, entry
            start = jnp.where(reach == 0, end, start)
            field = functools.partial(self._field, t, context=context)
            slope, trace = _with_trace(field, start + reach * slope)
            return (start, end + weight * slope, slope, log_det + weight * trace), None

        # All stages are turns of one loop, so the network is compiled once.
        stages = np.tile(_STAGES, (self.steps, 1)) * size
        times = backwards + np.repeat(np.arange(self.steps), len(_STAGES)) * size + stages[:, 0]
        zero = jnp.zeros_like(x)
        table = np.column_stack([times, stages]).astype(x.dtype)
        _, y, _, log_det = jax.lax.scan(stage, (x, x, zero, zero.sum(-1)), table)[0]
        return y, log_det

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._solve(x, condition, False)

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._solve(y, condition, True)


def _with_trace(field: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    """A vector field and its divergence, by one forward derivative along each axis."""
    value, derivative = jax.linearize(field, x)

    def along(axis: Array) -> Array:
        direction = row(axis, x) + jnp.zeros_like(x)
        return (derivative(direction) * direction).sum(-1)

    return value, jax.vmap(along)(jnp.eye(x.shape[-1], dtype=x.dtype)).sum(0)


@functools.partial(jax.jit, inline=True)
def _velocity(layer: ODE, t: Array, x: Array, condition: Array | None) -> Array:
    dtype = compute_dtype(x.dtype)
    check_event_shape(layer, x.shape, layer._event_shape)
    condition = checked_condition(layer, condition, dtype)
    batch = broadcast_batches(layer, t.shape, x.shape[:-1], condition_batch_shape(layer, condition))
    layer, t, points = cast((layer, t, broadcast_to(x, batch + x.shape[-1:])), dtype)
    return layer._field(t, points, layer._context(condition, points)).astype(x.dtype)
