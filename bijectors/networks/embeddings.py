"""Networks that sum up a vector, a set, a series or an image in one vector."""

import abc
import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, as_float, cast, compute_dtype
from bijectors.core import Module, require, static
from bijectors.core.arguments import check_key, check_size
from bijectors.kernels.initial_weights import split_key
from bijectors.kernels.products import row
from bijectors.networks.activations import ACTIVATIONS, check_activation
from bijectors.networks.convolution import patches, with_positions
from bijectors.networks.dense import Dense
from bijectors.networks.layers import (
    check_follow,
    random_layers,
    sizes_of,
    tempered,
    through,
    widths_of,
)


class Network(Module):
    """A network that takes any leading batch axes, and follows the dtype of its input."""

    _is_network = True
    _axes: ClassVar[tuple[str, ...]] = ()  # What the axes of one input are, but for the last.

    @property
    @abc.abstractmethod
    def in_features(self) -> int:
        """The length of the input's last axis."""

    @property
    @abc.abstractmethod
    def out_features(self) -> int:
        """The length of the output."""

    @abc.abstractmethod
    def _encode(self, x: Array) -> Array: ...

    def __call__(self, x: Numbers) -> Array:
        x, ndims = as_float(x), len(self._axes) + 1
        if x.ndim < ndims or x.shape[-1] != self.in_features or 0 in x.shape[-ndims:]:
            wanted = ", ".join([*self._axes, str(self.in_features)]) + "," * (ndims == 1)
            raise ValueError(
                f"{type(self).__name__}: expected a shape that ends in ({wanted}), got {x.shape}."
            )
        return _evaluate(self, x)

    def _checked(self, key: Array, hidden: Sequence[int], **sizes: int) -> tuple[int, ...]:
        """Check a constructor's arguments, and return the hidden widths."""
        check_key(name := type(self).__name__, key)
        for argument, size in sizes.items():
            check_size(name, argument, size)
        if not (widths := widths_of(name, hidden)) and self._axes:
            raise ValueError(f"{name}: hidden must list at least one width.")
        return widths


@functools.partial(jax.jit, inline=True)
def _evaluate(network: Network, x: Array) -> Array:
    network, wide = cast((network, x), compute_dtype(x.dtype))
    return network._encode(wide).astype(x.dtype)


class MLP(Network):
    """A multilayer perceptron, from `(in_features,)` to `(out_features,)`.

    Args:
        key: A random key for the weights.
        in_features: The length of the input.
        out_features: The length of the output.
        hidden: The widths of the hidden layers.
        activation: `"gelu"`, `"relu"`, `"leaky_relu"`, `"silu"`, `"elu"`, `"softplus"` or `"tanh"`.

    Examples:
        >>> MLP(jax.random.key(0), 3, 2, hidden=(4,))([1.0, 2.0, 3.0]).shape
        (2,)
    """

    layers: tuple[Dense, ...]
    activation: str = static()

    def __init__(
        self,
        key: Array,
        in_features: int,
        out_features: int,
        *,
        hidden: Sequence[int] = (64, 64),
        activation: str = "gelu",
    ) -> None:
        widths = self._checked(key, hidden, in_features=in_features, out_features=out_features)
        sizes = itertools.pairwise([in_features, *widths, out_features])
        self.layers = tuple(random_layers(key, sizes))
        self.activation = activation

    @property
    def in_features(self) -> int:
        return self.layers[0].weight.shape[-1]

    @property
    def out_features(self) -> int:
        return self.layers[-1].weight.shape[-2]

    def _encode(self, x: Array) -> Array:
        return through(self.layers, ACTIVATIONS[self.activation], x)

    def _validate(self) -> None:
        check_activation("MLP", self.activation)
        inputs, outputs = zip(*sizes_of(self, "layers"), strict=True)
        check_follow(self, outputs[:-1], inputs[1:])


class Encoder(Network):
    """Layers that work on each part of the input, means over the parts, and an `MLP` on those."""

    layers: tuple[Dense, ...]
    head: MLP

    @abc.abstractmethod
    def _sizes(self, n_in: int, widths: Sequence[int]) -> tuple[list[tuple[int, int]], int]:
        """The inputs and outputs of each of `layers`, and the inputs of `head`."""

    @property
    def out_features(self) -> int:
        return self.head.out_features

    def _build(self, key: Array, n_in: int, widths: Sequence[int], n_out: int) -> None:
        keys, (sizes, pooled) = split_key(key, 2), self._sizes(n_in, widths)
        self.layers = tuple(random_layers(keys[0], sizes))
        self.head = MLP(keys[1], pooled, n_out, hidden=(max(64, *widths),))

    def _validate(self) -> None:
        require(self, "head", self.head, MLP)
        inputs, widths = zip(*sizes_of(self, "layers"), strict=True)
        sizes, pooled = self._sizes(self.in_features, widths)
        check_follow(self, [*(n for n, _ in sizes), pooled], [*inputs, self.head.in_features])


class ItemEncoder(Encoder):
    """An encoder of rows, of which one that is all NaN is absent.

    Attributes:
        by_count: What the log of the number of rows adds to the inputs of `head`.
    """

    by_count: Array | None

    _takes_gaps = True

    def _build(self, key: Array, n_in: int, widths: Sequence[int], n_out: int) -> None:
        super()._build(key, n_in, widths, n_out)
        self.by_count = np.zeros(self.head.in_features)  # type: ignore[assignment]

    def _validate(self) -> None:
        super()._validate()
        if self.by_count is not None and jnp.shape(self.by_count) != (self.head.in_features,):
            raise ValueError(f"{type(self).__name__}: by_count does not fit the head.")

    def _summed_up(self, pooled: list[Array], present: Array) -> Array:
        summary = jnp.concatenate(pooled, -1)
        if self.by_count is not None:
            count = jnp.maximum(present.sum(-2), 0.5).astype(summary.dtype)
            summary += row(self.by_count, summary) * jnp.log(count / 10)
        return self.head._encode(summary)


def _mean(x: Array, present: Array) -> Array:
    """The mean of the rows that are present, or 0."""
    count = jnp.maximum(present.sum(-2), 1).astype(x.dtype)
    return jnp.where(present, x, 0).sum(-2) / count


def _own_units(x: Array) -> tuple[Array, Array, Array]:
    """The rows as they are and in units of their own mean and spread; those; and which are there.

    A network would need much data to learn these, and more if the spread varies over decades.
    """
    present = ~jnp.isnan(x).all(-1, keepdims=True)
    x = jnp.clip(jnp.where(present, x, 0), -1e15, 1e15)
    mean = _mean(x, present)
    deviations = jnp.where(present, x - mean[..., None, :], 0)
    spread = jnp.sqrt(_mean(jnp.square(deviations), present) + 1e-10)
    moments = jnp.concatenate([tempered(mean), jnp.log(spread) / 2, tempered(spread)], -1)
    return jnp.concatenate([tempered(x), deviations / spread[..., None, :]], -1), moments, present


def _pairs(features: int) -> list[tuple[int, int]]:
    """The features whose correlations a set's summary holds: none, if they would swamp it."""
    return list(itertools.combinations(range(features), 2)) if features <= 6 else []


class SetEncoder(ItemEncoder):
    """`head(mean_i f(x[i]))`, from `(items, in_features)` in any order to `(out_features,)`.

    Zaheer et al., "Deep Sets" (2017), for independent observations of one thing. `f` sees each
    item both as it is and in units of the set's own mean and spread, and `head` sees those two
    and, for up to 6 features, their correlations, and the number of items. An item that is all
    NaN is absent, so sets of different sizes can be padded.

    Args:
        key: A random key for the weights.
        in_features: The length of one item.
        out_features: The length of the output.
        hidden: The widths of the layers of `f`.

    Examples:
        >>> encoder = SetEncoder(jax.random.key(0), 1, 2, hidden=(4,))
        >>> bool(jnp.allclose(encoder([[1.0], [5.0]]), encoder([[5.0], [1.0]])))
        True
    """

    _axes = ("items",)

    def __init__(
        self, key: Array, in_features: int, out_features: int, *, hidden: Sequence[int] = (64, 64)
    ) -> None:
        widths = self._checked(key, hidden, in_features=in_features, out_features=out_features)
        self._build(key, in_features, widths, out_features)

    @property
    def in_features(self) -> int:
        return self.layers[0].weight.shape[-1] // 2

    def _sizes(self, n_in: int, widths: Sequence[int]) -> tuple[list[tuple[int, int]], int]:
        return list(itertools.pairwise([2 * n_in, *widths])), widths[-1] + 3 * n_in + len(
            _pairs(n_in)
        )

    def _encode(self, x: Array) -> Array:
        both, moments, present = _own_units(x)
        items, relative = through(self.layers, jax.nn.gelu, both), both[..., x.shape[-1] :]
        products = [relative[..., i, None] * relative[..., j, None] for i, j in _pairs(x.shape[-1])]
        correlations = [jnp.arctanh(0.999 * _mean(product, present)) for product in products]
        return self._summed_up(
            [_mean(jax.nn.gelu(items), present), moments, *correlations], present
        )


class SeriesEncoder(ItemEncoder):
    """Convolutions along time, from `(time, in_features)` to `(out_features,)`.

    Each layer after the first halves the length, so later ones see slower changes, and an `MLP`
    takes the mean over time of every layer. The first sees each step's place in the series, and
    the step both as it is and in units of the series' own mean and spread. A step that is all NaN
    is absent, so series of different lengths can be padded at their ends.

    Args:
        key: A random key for the weights.
        in_features: The length of one step.
        out_features: The length of the output.
        hidden: The channels of each layer. `n` layers relate steps up to `2ⁿ` apart.

    Examples:
        >>> SeriesEncoder(jax.random.key(0), 1, 2, hidden=(4,))(jnp.ones((30, 1))).shape
        (2,)
    """

    _axes = ("time",)

    def __init__(
        self,
        key: Array,
        in_features: int,
        out_features: int,
        *,
        hidden: Sequence[int] = (32, 32, 32, 32),
    ) -> None:
        widths = self._checked(key, hidden, in_features=in_features, out_features=out_features)
        self._build(key, in_features, widths, out_features)

    @property
    def in_features(self) -> int:
        return self.layers[0].weight.shape[-1] // 6

    def _sizes(self, n_in: int, widths: Sequence[int]) -> tuple[list[tuple[int, int]], int]:
        pairs = itertools.pairwise([2 * n_in + 1, *widths])
        return [(3 * a, b) for a, b in pairs], sum(widths) + 3 * n_in

    def _encode(self, x: Array) -> Array:
        both, moments, present = _own_units(x)
        steps = jnp.arange(x.shape[-2], dtype=x.dtype).reshape(*[1] * (x.ndim - 2), -1, 1)
        last = jnp.maximum(jnp.where(present, steps, 0).max(-2, keepdims=True), 1)
        h, seen, means = jnp.concatenate([both, 2 * steps / last - 1], -1), present, []
        for position, layer in enumerate(self.layers):
            stride = 2 if position else 1
            h = jax.nn.gelu(layer(patches(jnp.where(seen, h, 0), 1, stride)))
            seen = seen[..., ::stride, :]
            means.append(_mean(h, seen))
        return self._summed_up([*means, moments], present)


class ConvNet(Encoder):
    """3 × 3 convolutions, from `(height, width, in_channels)` to `(out_channels,)`.

    Each layer after the first halves the image, and an `MLP` takes the mean of every layer. The
    first also sees each pixel's place, so the result can say where things are.

    Args:
        key: A random key for the weights.
        in_channels: The channels of the image.
        out_channels: The length of the output.
        hidden: The channels of each layer.

    Examples:
        >>> ConvNet(jax.random.key(0), 1, 2, hidden=(4,))(jnp.ones((8, 8, 1))).shape
        (2,)
    """

    _axes = ("height", "width")

    def __init__(
        self,
        key: Array,
        in_channels: int,
        out_channels: int,
        *,
        hidden: Sequence[int] = (16, 32, 64),
    ) -> None:
        widths = self._checked(key, hidden, in_channels=in_channels, out_channels=out_channels)
        self._build(key, in_channels, widths, out_channels)

    @property
    def in_features(self) -> int:
        return self.layers[0].weight.shape[-1] // 9 - 2

    def _sizes(self, n_in: int, widths: Sequence[int]) -> tuple[list[tuple[int, int]], int]:
        return [(9 * a, b) for a, b in itertools.pairwise([n_in + 2, *widths])], sum(widths)

    def _encode(self, x: Array) -> Array:
        x, means = with_positions(tempered(x), 2), []
        for position, layer in enumerate(self.layers):
            x = jax.nn.gelu(layer(patches(x, 2, 2 if position else 1)))
            means.append(x.mean((-3, -2)))
        return self.head._encode(jnp.concatenate(means, -1))


class Flatten(Module):
    """One condition of any shape as a vector: the embedding of a flow that is given none."""

    def __call__(self, x: Array) -> Array:
        return x.ravel()
