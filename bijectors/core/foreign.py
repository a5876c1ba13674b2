"""Pytrees from other libraries, taken apart into what can be trained and what cannot."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import is_traced
from bijectors.core.module import Module


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Array | np.ndarray | np.generic)


def is_float_array(leaf: Any) -> bool:
    """Whether `leaf` is an array that has gradients."""
    return _is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _fingerprint(leaf: Any) -> Any:
    """A leaf in a form that `==` compares as a whole."""
    if not _is_array(leaf):
        return leaf
    is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    with jax.ensure_compile_time_eval():
        data = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
    return str(leaf.dtype), leaf.shape, data.tobytes()


class Skeleton:
    """All of a pytree but some of its parts, which it knows by their dotted paths."""

    def __init__(self, structure: Any, paths: list[str], others: dict[str, Any]) -> None:
        self.structure, self.paths, self.others = structure, paths, others
        self._key = (paths, structure, [_fingerprint(leaf) for leaf in others.values()])

    def fill(self, parts: Mapping[str, Any]) -> Any:
        """The pytree with these parts."""
        leaves = {**self.others, **parts}
        return jax.tree.unflatten(self.structure, [leaves[path] for path in self.paths])

    @property
    def holds_network(self) -> bool:
        """Whether an Equinox or Flax module is in the pytree."""
        nodes = [self.structure]
        for node in nodes:
            nodes += node.children()
        return any(_is_network(data[0]) for node in nodes if (data := node.node_data()))

    def __hash__(self) -> int:
        return len(self.paths)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Skeleton) and self._key == other._key)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{self.structure.node_data()[0].__name__}>" if self.structure.node_data() else "<>"


def _is_network(kind: type) -> bool:
    return any(cls.__module__.partition(".")[0] in ("equinox", "flax") for cls in kind.__mro__)


def partition(tree: Any) -> tuple[OrderedDict[str, Any], Skeleton]:
    """The modules, the floats and whatever is traced, by path, and the rest of `tree`.

    In an Equinox or Flax network a Python float is a setting, such as a rate of dropout.
    """
    outermost = jax.tree.leaves_with_path(tree, lambda node: _is_network(type(node)))
    networks = [keys for keys, node in outermost if _is_network(type(node))]
    entries, structure = jax.tree.flatten_with_path(tree, lambda node: isinstance(node, Module))
    paths, parts, others = [], OrderedDict(), {}
    for keys, leaf in entries:
        paths.append(path := jax.tree_util.keystr(keys, simple=True, separator="."))
        number = type(leaf) is float and not any(keys[: len(n)] == n for n in networks)
        if number or isinstance(leaf, Module) or is_float_array(leaf) or is_traced(leaf):
            parts[path] = leaf
        else:
            others[path] = leaf
    return parts, Skeleton(structure, paths, others)
