"""A network from another library, or a plain function, as a module."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from bijectors.arrays import is_traced
from bijectors.core import Module, require, static
from bijectors.core.foreign import Skeleton, is_float_array, partition
from bijectors.kernels.products import conditioner_precision


class ForeignNetwork(Module):
    """The float arrays of a callable pytree by their paths, with the rest of it held static."""

    weights: Any
    skeleton: Skeleton = static()

    @property
    def network(self) -> Any:
        """The user's network, with its present weights."""
        return self.skeleton.fill(self.weights)

    def __call__(self, x: Array) -> Array:
        # Rebuilt for each call, as Flax NNX lets a module change only in the trace that made it.
        return self.network(x)

    def _validate(self) -> None:
        require(self, "skeleton", self.skeleton, Skeleton)


def as_module(owner: str, name: str, network: Any) -> Any:
    """`network` in a form that a module's field can hold."""
    if isinstance(network, type) or not callable(network):
        raise TypeError(
            f"{owner}: {name} must be a network that can be called, such as "
            f"networks.MLP(key, 3, 8), got {network!r}."
        )
    if isinstance(network, Module):
        return network
    return ForeignNetwork(*split_network(owner, network))


def split_network(owner: str, network: Any) -> tuple[dict[str, Any], Skeleton]:
    """A network's float arrays by path, and all else. A Python float in it is a setting."""
    parts, skeleton = partition(network)
    weights = {k: v for k, v in parts.items() if isinstance(v, Module) or is_float_array(v)}
    others = {path: part for path, part in parts.items() if path not in weights}
    for path, part in others.items():
        if is_traced(part):
            raise TypeError(
                f"{owner}: the network's {path} is not a float array, so it is held static, but "
                "it is traced. Build the layer outside jit and vmap."
            )
    return weights, Skeleton(skeleton.structure, skeleton.paths, skeleton.others | others)


def for_each(network: Callable[[Array], Array], x: Array, ndims: int) -> Array:
    """A network of one input with `ndims` axes, applied along all the leading axes of `x`."""

    def apply(x: Array) -> Array:
        return network(x)  # `vmap` needs a function that it can hash.

    for _ in range(x.ndim - ndims):
        apply = jax.vmap(apply)
    with jax.default_matmul_precision(conditioner_precision()):
        return apply(x).astype(x.dtype)


def output_length(owner: str, name: str, network: Any, shape: tuple[int, ...]) -> int:
    """The length of the vector that a network makes of one input of this shape."""
    dtype = jax.numpy.result_type(float, *jax.tree.leaves(network))
    try:
        output = jax.eval_shape(lambda f, x: f(x), network, jax.ShapeDtypeStruct(shape, dtype))
    except (TypeError, ValueError, AssertionError) as error:
        raise ValueError(
            f"{owner}: {name} cannot take an input of shape {shape}. {error}"
        ) from error
    if len(getattr(output, "shape", ())) != 1:
        raise ValueError(
            f"{owner}: {name} must map an input of shape {shape} to one vector, but it returned "
            f"{output}."
        )
    return output.shape[0]
