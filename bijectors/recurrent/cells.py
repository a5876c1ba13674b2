"""Recurrent cells, each split into a product with the input and a step that needs the state.

Weights have one row per gate unit, with the gates stacked in PyTorch's order.
"""

import abc
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bijectors.core import Module, param
from bijectors.kernels.initial_weights import split_key, symmetric_uniform
from bijectors.kernels.products import conditioner_precision, row

State = tuple[Array, ...]  # The first member is the cell's output.
Gates = list[Array]  # One array for each gate.

# Gates start out keeping their state for between one and this many steps, so that gradients
# reach slow effects from the first update (Tallec and Ollivier, 2018).
_LONGEST_MEMORY = 50.0


def _product(x: Array, weight: Array) -> Array:
    return jnp.einsum("...i,oi->...o", x, weight, precision=conditioner_precision())


def _memory_logits(hidden_size: int) -> np.ndarray:
    # NumPy would round these otherwise, and a checkpoint knows its model by the initial weights.
    with jax.core.eval_context():
        return np.asarray(_log_spaced(1.0, _LONGEST_MEMORY, hidden_size))


@functools.partial(jax.jit, static_argnums=2)
def _log_spaced(first: float, last: float, count: int) -> Array:
    return jnp.log(jnp.geomspace(first, last, count))


class Cell(Module):
    """The weights that all cells share: `W x` reads the input and `U h` the last output."""

    gates: ClassVar[int] = 1
    state_parts: ClassVar[int] = 1

    input_weight: Array = param(event_ndims=2)
    hidden_weight: Array = param(event_ndims=2)
    bias: Array = param(event_ndims=1)

    def __init__(self, key: Array, input_size: int, hidden_size: int) -> None:
        units = self.gates * hidden_size

        def draw(key: Array, fan_in: int) -> Array:
            return symmetric_uniform(key, (units, fan_in), (2 * fan_in) ** -0.5)

        input_key, hidden_key = split_key(key, 2)
        self.input_weight = draw(input_key, input_size)
        self.hidden_weight = draw(hidden_key, hidden_size)
        for name, vector in self._initial_vectors(hidden_size).items():
            setattr(self, name, vector)

    def _initial_vectors(self, hidden_size: int) -> dict[str, np.ndarray]:
        return {"bias": np.zeros(hidden_size)}

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        units = self.gates * self.hidden_size
        return {
            "input_weight": (units, self.input_size),
            "hidden_weight": (units, self.hidden_size),
            "bias": (units,),
        }

    def _validate(self) -> None:
        for name, shape in self._shapes().items():
            if (found := getattr(self, name).shape) != shape:
                raise ValueError(
                    f"{type(self).__name__}: {name} must have shape {shape}, got {found}."
                )

    @property
    def input_size(self) -> int:
        return self.input_weight.shape[-1]

    @property
    def hidden_size(self) -> int:
        return self.hidden_weight.shape[-1]

    def initial_state(self, like: Array) -> State:
        """Zeros, with the batch shape, dtype and sharding of the vectors `like`."""
        zero = jnp.zeros_like(like.sum(-1, keepdims=True))
        return (zero + row(jnp.zeros(self.hidden_size, like.dtype), zero),) * self.state_parts

    def _by_gate(self, units: Array) -> Gates:
        return jnp.split(units, self.gates, axis=-1)

    def _recur(self, h: Array) -> Gates:
        return self._by_gate(_product(h, self.hidden_weight))

    def project(self, inputs: Array) -> Gates:
        """The part of a step that does not depend on the state, for any number of steps."""
        # Split here: XLA does not vectorise a step that takes slices of a scan's own slice.
        return self._by_gate(_product(inputs, self.input_weight) + row(self.bias, inputs))

    @abc.abstractmethod
    def step(self, state: State, projected: Gates) -> State:
        """The state after one input, given as `project(input)`."""

    def run(self, state: State, inputs: Array, idle: Array | None = None) -> tuple[State, Array]:
        """The last state and every output, for inputs with time on the first axis.

        The state is left as it is at the steps that `idle` flags.
        """

        def advance(state: State, now: Any) -> tuple[State, Array]:
            projected, idle = now
            new = self.step(state, projected)
            if idle is not None:
                new = jax.tree.map(lambda old, x: jnp.where(idle, old, x), state, new)
            return new, new[0]

        return lax.scan(advance, state, (self.project(inputs), idle))


class TanhCell(Cell):
    """`h' = tanh(W x + U h + b)` (Elman, 1990)."""

    def step(self, state: State, projected: Gates) -> State:
        return (jnp.tanh(projected[0] + self._recur(state[0])[0]),)


class ReLUCell(Cell):
    """`h' = max(0, W x + U h + b)`."""

    def step(self, state: State, projected: Gates) -> State:
        return (jax.nn.relu(projected[0] + self._recur(state[0])[0]),)


class GRUCell(Cell):
    """`h' = z h + (1 - z) tanh(W x + b + r (U h + candidate_bias))` (Cho et al., 2014).

    The gates are reset `r`, update `z` and candidate.
    """

    gates: ClassVar[int] = 3

    candidate_bias: Array = param(event_ndims=1)

    def _initial_vectors(self, hidden_size: int) -> dict[str, np.ndarray]:
        zeros = np.zeros(hidden_size)
        bias = np.concatenate([zeros, _memory_logits(hidden_size), zeros])
        return {"bias": bias, "candidate_bias": zeros}

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return super()._shapes() | {"candidate_bias": (self.hidden_size,)}

    def step(self, state: State, projected: Gates) -> State:
        (h,) = state
        x_reset, x_update, x_new = projected
        h_reset, h_update, h_new = self._recur(h)
        reset, update = jax.nn.sigmoid(x_reset + h_reset), jax.nn.sigmoid(x_update + h_update)
        new = jnp.tanh(x_new + reset * (h_new + row(self.candidate_bias, h)))
        return (new + update * (h - new),)


class LSTMCell(Cell):
    """`c' = f c + i g` and `h' = o tanh(c')` (Hochreiter and Schmidhuber, 1997).

    The gates are input `i`, forget `f`, cell `g` and output `o`, each from `W x + U h + b`.
    """

    gates: ClassVar[int] = 4
    state_parts: ClassVar[int] = 2

    def _initial_vectors(self, hidden_size: int) -> dict[str, np.ndarray]:
        logits = _memory_logits(hidden_size)
        return {"bias": np.concatenate([-logits, logits, np.zeros(2 * hidden_size)])}

    def _integrate(self, projected: Gates, recurrent: Gates) -> Gates:
        return [wx + uh for wx, uh in zip(projected, recurrent, strict=True)]

    def step(self, state: State, projected: Gates) -> State:
        h, c = state
        i, f, g, o = self._integrate(projected, self._recur(h))
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c


class MILSTMCell(LSTMCell):
    """An LSTM with gates `alpha Wx Uh + beta_i Wx + beta_h Uh + bias` (Wu et al., 2016)."""

    alpha: Array = param(event_ndims=1)
    beta_i: Array = param(event_ndims=1)
    beta_h: Array = param(event_ndims=1)

    def _initial_vectors(self, hidden_size: int) -> dict[str, np.ndarray]:
        gains = {name: np.ones(4 * hidden_size) for name in ("alpha", "beta_i", "beta_h")}
        return super()._initial_vectors(hidden_size) | gains

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        gains = dict.fromkeys(("alpha", "beta_i", "beta_h"), (4 * self.hidden_size,))
        return super()._shapes() | gains

    def project(self, inputs: Array) -> Gates:
        return self._by_gate(_product(inputs, self.input_weight))

    def _integrate(self, projected: Gates, recurrent: Gates) -> Gates:
        gains = self.alpha, self.beta_i, self.beta_h, self.bias
        vectors = [self._by_gate(row(vector, recurrent[0])) for vector in gains]
        return [
            (alpha * wx + beta_h) * uh + beta_i * wx + bias
            for wx, uh, alpha, beta_i, beta_h, bias in zip(
                projected, recurrent, *vectors, strict=True
            )
        ]


CELLS: dict[str, type[Cell]] = {
    "rnn_tanh": TanhCell,
    "rnn_relu": ReLUCell,
    "gru": GRUCell,
    "lstm": LSTMCell,
    "milstm": MILSTMCell,
}
