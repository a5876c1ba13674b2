"""Stacks of coupling or autoregressive layers on a base distribution."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import jax
import numpy as np
from jax import Array

from bijectors import (
    Affine,
    Bijector,
    Coupling,
    Inverse,
    MaskedAutoregressive,
    Permute,
    RationalQuadraticSpline,
    Scan,
    Sequential,
    TriangularLinear,
)
from bijectors.core.arguments import check_key, check_size
from bijectors.neural.template import check_template
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.families import StandardNormal


def coupling_flow(
    key: Array,
    features: int,
    *,
    layers: int = 5,
    transformer: Bijector | None = None,
    hidden: Sequence[int] = (64, 64),
    activation: str = "gelu",
    condition_features: int | None = None,
    base: Distribution | None = None,
) -> Transformed:
    """A flow of `Coupling` layers, whose `log_prob` and `sample` are equally fast.

    Each pair of layers transforms every feature, and the next pair splits the features
    another way. The flow ends in a `TriangularLinear` and an `Affine`, which `fit` starts from the
    data, so the data may be in any units. A fresh flow has the density of its base.

    Args:
        key: A random key for the networks' weights.
        features: The length of the vectors.
        layers: The number of neural layers.
        transformer: The elementwise bijector that each layer's network controls. The default is
            `RationalQuadraticSpline.identity()`.
        hidden: The widths of each network's hidden layers.
        activation: The name of the networks' activation, as for `Coupling`.
        condition_features: The length of the condition, if there is one.
        base: A distribution over vectors of `features` numbers. The default is standard normal.

    Examples:
        >>> flow = coupling_flow(jax.random.key(0), 2, layers=2, hidden=(8,))
        >>> float(flow.log_prob([0.0, 0.0]))
        -1.8379
    """
    make = functools.partial(
        Coupling, hidden=hidden, activation=activation, condition_features=condition_features
    )
    return _flow("coupling_flow", key, features, layers, transformer, base, make, shuffle=True)


def autoregressive_flow(
    key: Array,
    features: int,
    *,
    layers: int = 5,
    transformer: Bijector | None = None,
    hidden: Sequence[int] = (64, 64),
    activation: str = "gelu",
    condition_features: int | None = None,
    base: Distribution | None = None,
    fast: Literal["log_prob", "sample"] = "log_prob",
) -> Transformed:
    """A flow of `MaskedAutoregressive` layers, with the features reversed between them.

    The flow ends in a `TriangularLinear` and an `Affine`, which `fit` starts from the data, so the
    data may be in any units. A fresh flow has the density of its base.

    Args:
        key: A random key for the networks' weights.
        features: The length of the vectors.
        layers: The number of neural layers.
        transformer: The elementwise bijector that each layer's network controls. The default is
            `RationalQuadraticSpline.identity()`.
        hidden: The widths of each network's hidden layers.
        activation: The name of the networks' activation, as for `MaskedAutoregressive`.
        condition_features: The length of the condition, if there is one.
        base: A distribution over vectors of `features` numbers. The default is standard normal.
        fast: The method that takes all features in parallel; the other takes them in turn.
            `"log_prob"` suits fitting to data. `"sample"` is the inverse autoregressive flow of
            Kingma et al. (2016), and suits variational inference.

    Examples:
        >>> flow = autoregressive_flow(jax.random.key(0), 3, hidden=(8,), fast="sample")
        >>> flow.sample(jax.random.key(1), 10).shape
        (10, 3)
    """
    if fast not in ("log_prob", "sample"):
        raise ValueError(f'autoregressive_flow: fast must be "log_prob" or "sample", got {fast!r}.')

    def make(key: Array, features: int, transformer: Bijector) -> Bijector:
        layer = MaskedAutoregressive(
            key,
            features,
            # Inverted twice, so that the transformer still points from the base to the data.
            transformer=transformer if fast == "log_prob" else _inverted(transformer),
            hidden=hidden,
            activation=activation,
            condition_features=condition_features,
        )
        return layer if fast == "log_prob" else Inverse(layer)

    name = "autoregressive_flow"
    return _flow(name, key, features, layers, transformer, base, make, shuffle=False)


def _inverted(transformer: Bijector) -> Bijector:
    check_template("autoregressive_flow", transformer)
    return Inverse(transformer)


def _flow(
    name: str,
    key: Array,
    features: int,
    depth: int,
    transformer: Bijector | None,
    base: Distribution | None,
    make: Callable[..., Bijector],
    *,
    shuffle: bool,
) -> Transformed:
    check_key(name, key)
    check_size(name, "features", features)
    check_size(name, "layers", depth)
    transformer = RationalQuadraticSpline.identity() if transformer is None else transformer
    permutations = _permutations(features, depth, shuffle)
    layers = [
        Sequential([make(layer_key, features, transformer=transformer), Permute(permutation)])
        for layer_key, permutation in zip(jax.random.split(key, depth), permutations, strict=True)
    ]
    ending = TriangularLinear(np.eye(features)), Affine(np.zeros(features), np.ones(features))
    base = StandardNormal((features,)) if base is None else base
    return Transformed(base, Sequential([Scan(layers), *ending]))


def _permutations(features: int, depth: int, shuffle: bool) -> list[np.ndarray]:
    """The permutation after each layer. Together they leave the features in their first order."""
    orders = [np.arange(features)]
    for layer in range(1, depth):
        order = orders[-1][::-1]
        if shuffle and layer % 2 == 0:
            # Dealing into two piles parts any two features within log2(features) deals.
            order = np.concatenate([order[::2], order[1::2]])
        orders.append(order)
    after = [*orders[1:], orders[0]]
    return [np.argsort(order)[wanted] for order, wanted in zip(orders, after, strict=True)]
