"""A user's own network, from any library whose models are pytrees, as a conditioner."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import is_traced
from bijectors.core import Module, Param, param, require, static
from bijectors.kernels.perceptron import bound_input
from bijectors.kernels.products import column, conditioner_precision

_GATE_RATE = 10.0  # At Adam's usual step of 1e-3, the gate opens in 100 steps and not 1,000.


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Array | np.ndarray)


def _fingerprint(leaf: Any) -> Any:
    """A leaf in a form that `==` compares as a whole."""
    if not _is_array(leaf):
        return leaf
    is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    with jax.ensure_compile_time_eval():
        data = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
    return str(leaf.dtype), leaf.shape, data.tobytes()


class Skeleton:
    """All of a network but its float arrays, which it knows by their dotted paths."""

    def __init__(self, structure: Any, paths: list[str], others: dict[str, Any]) -> None:
        self.structure, self.paths, self.others = structure, paths, others
        self._key = (paths, structure, [_fingerprint(leaf) for leaf in others.values()])

    def fill(self, weights: dict[str, Array]) -> Any:
        """The network with these float arrays."""
        leaves = self.others | weights
        return jax.tree.unflatten(self.structure, [leaves[path] for path in self.paths])

    def __hash__(self) -> int:
        return len(self.paths)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Skeleton) and self._key == other._key)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{self.structure.node_data()[0].__name__}>" if self.structure.node_data() else "<>"


def _partition(network: Any) -> tuple[dict[str, Any], Skeleton]:
    entries, structure = jax.tree.flatten_with_path(network)
    paths, weights, others = [], {}, {}
    for keys, leaf in entries:
        paths.append(path := jax.tree_util.keystr(keys, simple=True, separator="."))
        if _is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating):
            weights[path] = leaf
        elif is_traced(leaf):
            raise TypeError(
                f"Coupling: the conditioner's {path} is not a float array, so it is held "
                "static, but it is traced. Build the layer outside jit and vmap."
            )
        else:
            others[path] = leaf
    return weights, Skeleton(structure, paths, others)


class UserNetwork(Module):
    """A network from one vector to one vector, times a gate that starts at 0.

    The gate makes a fresh layer the identity, however the network was initialised.
    """

    weights: Any  # The network itself if it is a `Module`, and otherwise its float arrays by path.
    gate: Param = param()
    skeleton: Skeleton | None = static()
    n_in: int = static()

    def __init__(self, key: Array, make: Callable[..., Any], n_in: int, n_out: int) -> None:
        network = make(key, n_in, n_out)
        weights, skeleton = (network, None) if isinstance(network, Module) else _partition(network)
        self.weights = weights
        self.gate = np.zeros(n_out)
        self.skeleton = skeleton
        self.n_in = n_in

    @property
    def network(self) -> Any:
        """The user's network, with its present weights."""
        return self.weights if self.skeleton is None else self.skeleton.fill(self.weights)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of inputs and of outputs."""
        return self.n_in, self.gate.shape[-1]

    @property
    def is_fresh(self) -> bool:
        """Whether the outputs still ignore the inputs."""
        return not np.asarray(self.gate).any()

    def _one(self, vector: Array) -> Array:
        # Rebuilt for each call, as Flax NNX lets a module change only in the trace that made it.
        with jax.default_matmul_precision(conditioner_precision()):
            return self.network(vector)

    def __call__(self, x: Array) -> Array:
        """The outputs for inputs along the first axis of `x`."""
        apply: Callable[[Array], Array] = self._one
        for _ in x.shape[1:]:
            apply = jax.vmap(apply, -1, -1)
        return _GATE_RATE * column(self.gate, x) * apply(bound_input(x)).astype(x.dtype)

    def _validate(self) -> None:
        if self.skeleton is not None:
            require(self, "skeleton", self.skeleton, Skeleton)
        if not callable(self.network):
            raise TypeError(
                "Coupling: conditioner(key, n_in, n_out) must return a network that can be "
                f"called, got a {type(self.network).__name__}."
            )
        output = jax.eval_shape(self._one, jax.ShapeDtypeStruct((self.n_in,), self.gate.dtype))
        if getattr(output, "shape", None) != self.gate.shape:
            raise ValueError(
                f"Coupling: the conditioner must map a vector of {self.n_in} numbers to one of "
                f"{len(self.gate)}, but it returned {output}."
            )
