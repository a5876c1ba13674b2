"""What the ready-made flows put around their layers: an embedding, a last scale and a support."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bijectors import (
    Affine,
    Bijector,
    EmbedCondition,
    Exp,
    RationalQuadraticSpline,
    Sequential,
    SinhArcsinh,
    TriangularLinear,
    biject_to,
)
from bijectors.arrays import Shape, is_traced, namespace
from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.core.arguments import check_size
from bijectors.elementwise.probit_box import ProbitBox
from bijectors.networks.embeddings import MLP, Flatten
from bijectors.networks.foreign import as_module, output_length
from bijectors.neural.embed import checked_shape
from bijectors.supports import OntoInterval
from distributions.flows.link import Link
from distributions.flows.spread import Spread
from distributions.flows.tails import Tails
from distributions.flows.trend import Trend


class Conditioning(NamedTuple):
    """How a flow reads its condition.

    Attributes:
        features: The length of the vector that the layers are given, if any.
        embedding: The network that makes that vector, if it is not the condition itself.
        shape: The shape of the condition that the embedding takes.
    """

    features: int | None
    embedding: Any = None
    shape: Shape = ()

    @classmethod
    def of(
        cls, owner: str, features: int | None, embedding: Any, shape: int | Sequence[int] | None
    ) -> "Conditioning":
        """From the arguments `condition_features`, `embedding` and `condition_shape`."""
        if features is not None:
            check_size(owner, "condition_features", features)
        if shape is None and embedding is None:
            return cls(features)
        if shape is None:
            shape = features or (embedding.in_features if isinstance(embedding, MLP) else None)
        if shape is None:
            raise ValueError(
                f"{owner}: an embedding needs condition_shape=, that of one condition."
            )
        shape = checked_shape(owner, shape)
        if embedding is None and len(shape) == 1 and features in (None, shape[0]):
            return cls(shape[0])
        network = Flatten() if embedding is None else as_module(owner, "embedding", embedding)
        length = output_length(owner, "embedding", network, shape)
        if features not in (None, length) and (features,) != shape:
            raise ValueError(
                f"{owner}: condition_features={features} fits neither condition_shape={shape} nor "
                f"the {length} numbers that it is embedded in. Leave it out."
            )
        return cls(length, network, shape)

    def around(self, layers: Bijector) -> Bijector:
        """The layers behind the embedding, if there is one."""
        return layers if self.embedding is None else EmbedCondition(layers, *self[1:])

    def trend(self, features: int) -> list[Trend]:
        """A linear shift by the condition, if that is a plain vector."""
        plain = self.embedding is None
        return [Trend.zero(features, self.features)] if plain and self.features else []

    def tails(self, features: int, support: Constraint | None) -> list[Bijector]:
        """The map of the tails and, beside a trend, a scale that follows the condition."""
        spreads = [Spread.even(features, x.condition_shape[0]) for x in self.trend(features)]
        return [Tails.identity(features, _open_sides(support, features)), *spreads]

    def linked(self, onto: list[Bijector], features: int) -> list[Bijector]:
        """The map onto a support, as one that `fit` may straighten if it is elementwise."""
        has_trend = bool(self.trend(features))
        elementwise = (ProbitBox, Exp, OntoInterval)
        return [
            Link.of(x, features, has_trend=has_trend) if isinstance(x, elementwise) else x
            for x in onto
        ]


def default_transformer() -> Sequential:
    """A spline for the modes, and then maps that can move, narrow and reshape its tails."""
    return Sequential([RationalQuadraticSpline.identity(), SinhArcsinh(), Affine()])


def linear_ending(features: int) -> list[Bijector]:
    """The maps that `fit` starts from the data's mean and covariance."""
    return [TriangularLinear(np.eye(features)), Affine(np.zeros(features), np.ones(features))]


def onto_support(
    owner: str, support: Constraint | None, features: int
) -> tuple[list[Bijector], int]:
    """The map from the reals onto `support`, if one is needed, and the length of its input."""
    check_size(owner, "features", features)
    if support is not None and not isinstance(support, Constraint):
        raise TypeError(
            f"{owner}: support must be a constraint, such as constraints.interval(low, high), "
            f"got {support!r}."
        )
    if support is None or is_real(support):
        return [], features
    if isinstance(support, Interval):
        shapes = [np.shape(bound) for bound in (support.low, support.high)]
        if any(shape not in ((), (1,), (features,)) for shape in shapes):
            raise ValueError(
                f"{owner}: the bounds of support have shapes {shapes}. Give one number for all "
                f"features, or one for each of the {features}."
            )
    onto = _onto_interval(support) if isinstance(support, Interval) else biject_to(support)
    inner = onto.inverse_event_shape((features,) * max(onto.event_ndims_out, 1))
    if len(inner) != 1 or not inner[0]:
        raise ValueError(f"{owner}: {support!r} leaves no vector of {features} features to model.")
    return [onto], inner[0]


def _open_sides(support: Constraint | None, features: int) -> tuple[int, ...]:
    """For each feature, 1 or -1 if only its upper or its lower end is infinite, and otherwise 0."""
    if not isinstance(support, Interval) or is_traced(support):
        return ()
    sides = 1 * np.isinf(support.high) - np.isinf(support.low)
    return tuple(np.broadcast_to(sides, features).tolist()) if sides.any() else ()


def _onto_interval(support: Interval) -> Bijector:
    """Unlike `biject_to`, never with a shift among its steps, which `fit` would move."""
    low, high = support.low, support.high
    if not is_traced(support) and np.isfinite(low).all() and np.isfinite(high).all():
        closed = bool(np.any(support.low_closed)), bool(np.any(support.high_closed))
        return ProbitBox(low, high, closed)
    if not is_traced(support) and np.all(low == 0) and np.all(high == np.inf):
        return Exp()
    has_low, has_high, where = low > -np.inf, high < np.inf, namespace(low, high).where
    return OntoInterval(
        where(has_low, low, 0.0), where(has_high, high, 0.0), 1.0 * has_low, 1.0 * has_high
    )
