"""Parameters as one vector, for optimisers that treat every number alike.

XLA compiles each step of an optimiser again for each array, which takes as long as the gradient.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors.arrays import Shape, is_traced
from distributions.training.devices import Devices, to_host


@dataclass(frozen=True)
class Packing:
    """The layout of a pytree in a vector. With no `structure`, the pytree is left as it is."""

    structure: Any = None
    shapes: tuple[Shape, ...] = ()

    @classmethod
    def of(cls, tree: Any) -> "Packing":
        """The packing of arrays that share a dtype."""
        leaves, structure = jax.tree.flatten(tree)
        if len(leaves) < 2 or len({leaf.dtype for leaf in leaves}) > 1:
            return cls()
        return cls(structure, tuple(leaf.shape for leaf in leaves))

    def pack(self, tree: Any) -> Any:
        """The vector: traced if the pytree is, and otherwise on the host."""
        if self.structure is None:
            return tree
        if is_traced(tree):
            return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(to_host(tree))])

    def unpack(self, vector: Any) -> Any:
        """The pytree: traced if the vector is, and otherwise on the host."""
        if self.structure is None:
            return vector
        sizes = list(map(math.prod, self.shapes))
        if isinstance(vector, jax.core.Tracer):
            parts: Any = jax.lax.split(vector, sizes)
        else:
            parts = np.split(to_host(vector), np.cumsum(sizes)[:-1])
        shaped = (part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True))
        return jax.tree.unflatten(self.structure, shaped)

    def unpack_all(self, state: Any) -> Any:
        """`state` with each of its vectors unpacked, as files hold it."""
        return jax.tree.map(lambda x: self.unpack(x) if x.ndim == 1 else x, state)

    def pack_all(self, like: Any, unpacked: Any, devices: Devices) -> Any:
        """The inverse of `unpack_all(like)`, on the devices."""
        if self.structure is None:
            return unpacked
        packed = jax.tree.map(lambda x, new: self.pack(new) if x.ndim == 1 else new, like, unpacked)
        return devices.replicate(packed)


@dataclass(frozen=True)
class OfVector:
    """A function of parameters, as one of their vector. Equal ones share compiled code."""

    function: Callable[..., Any]
    packing: Packing

    def __call__(self, vector: Any, *arguments: Any) -> Any:
        return self.function(self.packing.unpack(vector), *arguments)
