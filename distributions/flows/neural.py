"""Stacks of coupling or autoregressive layers on a base distribution."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

from jax import Array

from bijectors import (
    Bijector,
    Coupling,
    Inverse,
    MaskedAutoregressive,
    Sequential,
)
from bijectors.constraints.base import Constraint, is_real
from bijectors.core.arguments import check_key, check_size
from bijectors.neural.template import check_template
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.families import StandardNormal
from distributions.flows.parts import Conditioning, default_transformer, linear_ending, onto_support
from distributions.flows.periodic import AnglesAndNormals, angle_flags, periodic_steps
from distributions.flows.stack import Stack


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
    support: Constraint | None = None,
    periodic: Sequence[int] = (),
    embedding: Any = None,
    condition_shape: int | Sequence[int] | None = None,
    conditioner: Callable[[Array, int, int], Any] | None = None,
) -> Transformed:
    """A flow of `Coupling` layers, whose `log_prob` and `sample` are equally fast.

    Each pair of layers transforms every feature, and the next pair splits the features
    another way. The flow ends in maps of the tails, the covariance and the units, which `fit`
    starts from the data. A fresh flow has the density of its base.

    Args:
        key: A random key for the networks' weights.
        features: The length of the vectors.
        layers: The number of neural layers.
        transformer: The elementwise bijector that each layer's network controls. The default is
            a spline, then `SinhArcsinh` and then `Affine`.
        hidden: The widths of each network's hidden layers.
        activation: The name of the networks' activation, as for `Coupling`.
        condition_features: The length of the condition, if there is one.
        base: A distribution over vectors of `features` numbers. The default is standard normal.
        support: A constraint that the data meets, such as `constraints.interval(low, high)`.
        periodic: The positions of the features that are angles, in radians. The density is the
            same a whole turn on, and samples lie in [-π, π). They get a `CircularSpline`: the
            `transformer`, if it is one.
        embedding: A network from one condition to one vector, which is trained with the flow.
        condition_shape: The shape of one condition. Without an embedding, it is flattened.
        conditioner: `make(key, n_in, n_out)` for your own network in each layer, as for `Coupling`.

    Examples:
        >>> import jax
        >>> flow = coupling_flow(jax.random.key(0), 2, layers=2, hidden=(8,))
        >>> float(flow.log_prob([0.0, 0.0]))
        -1.8379
    """
    name, make = (
        "coupling_flow",
        functools.partial(Coupling, hidden=hidden, activation=activation, conditioner=conditioner),
    )
    conditioning = Conditioning.of(name, condition_features, embedding, condition_shape)
    stack = Stack(name, key, layers, make, conditioning.features, shuffle=True)
    return _flow(stack, features, transformer, base, support, periodic, conditioning)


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
    support: Constraint | None = None,
    periodic: Sequence[int] = (),
    embedding: Any = None,
    condition_shape: int | Sequence[int] | None = None,
) -> Transformed:
    """A flow of `MaskedAutoregressive` layers, with the features reversed between them.

    The flow ends in maps of the tails, the covariance and the units, which `fit` starts from the
    data. A fresh flow has the density of its base.

    Args:
        key: A random key for the networks' weights.
        features: The length of the vectors.
        layers: The number of neural layers.
        transformer: The elementwise bijector that each layer's network controls. The default is
            a spline, then `SinhArcsinh` and then `Affine`.
        hidden: The widths of each network's hidden layers.
        activation: The name of the networks' activation, as for `MaskedAutoregressive`.
        condition_features: The length of the condition, if there is one.
        base: A distribution over vectors of `features` numbers. The default is standard normal.
        fast: The method that takes all features in parallel; the other takes them in turn.
            `"log_prob"` suits fitting to data. `"sample"` is the inverse autoregressive flow of
            Kingma et al. (2016), and suits variational inference.
        support: A constraint that the data meets, such as `constraints.interval(low, high)`.
        periodic: The positions of the features that are angles, in radians. The density is the
            same a whole turn on, and samples lie in [-π, π). They get a `CircularSpline`: the
            `transformer`, if it is one.
        embedding: A network from one condition to one vector, which is trained with the flow.
        condition_shape: The shape of one condition. Without an embedding, it is flattened.

    Examples:
        >>> import jax
        >>> flow = autoregressive_flow(jax.random.key(0), 3, hidden=(8,), fast="sample")
        >>> flow.sample(jax.random.key(1), 10).shape
        (10, 3)
    """
    if fast not in ("log_prob", "sample"):
        raise ValueError(f'autoregressive_flow: fast must be "log_prob" or "sample", got {fast!r}.')

    def make(
        key: Array, features: int, transformer: Bijector, condition_features: int | None
    ) -> Bijector:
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
    conditioning = Conditioning.of(name, condition_features, embedding, condition_shape)
    stack = Stack(name, key, layers, make, conditioning.features, shuffle=False)
    return _flow(stack, features, transformer, base, support, periodic, conditioning)


def _inverted(transformer: Bijector) -> Bijector:
    check_template("autoregressive_flow", transformer, intervals=True)
    return Inverse(transformer)


def _flow(
    stack: Stack,
    features: int,
    transformer: Bijector | None,
    base: Distribution | None,
    support: Constraint | None,
    periodic: Sequence[int],
    conditioning: Conditioning,
) -> Transformed:
    check_key(stack.owner, stack.key)
    check_size(stack.owner, "features", features)
    check_size(stack.owner, "layers", stack.depth)
    if any(is_angle := angle_flags(stack.owner, periodic, features)):
        layers, *ending = periodic_steps(stack, is_angle, transformer, support)
        base = AnglesAndNormals(is_angle) if base is None else base
        return Transformed(base, Sequential([conditioning.around(layers), *ending]))
    onto, size = onto_support(stack.owner, support, features)
    transformer = default_transformer() if transformer is None else transformer
    layers = stack.of(size, transformer)
    # A shift or a scale would take the layers of an interval off it.
    ending = [*linear_ending(size), *conditioning.trend(size)] * is_real(layers.layers.domain)
    if base is None:  # A base of the user's own has the tails that they want.
        base = StandardNormal((size,))
        ending = ending and conditioning.tails(size, support) + ending
    ending += conditioning.linked(onto, size)
    return Transformed(base, Sequential([conditioning.around(layers), *ending]))
