"""The layer that sets a model's location and scale: the one way to put a model on its data.

A model is cut just after that layer, into an inner distribution and an outer bijector. Training
sees the layer in the coordinates of a fixed map that standardises the data (`Units`) or whitens
the target (a `Gaussian` frame). Every trained number is then of order 1, and the map is folded
back in at the end.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from bijectors import Bijector, Module, Sequential
from bijectors.arrays import Shape
from bijectors.constraints.base import is_real
from bijectors.core.module import unchecked
from bijectors.parameters import parameters, values_of, with_values
from distributions.composite.stages import location_scales_of, mixing_matrix, without_stages
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.trainable import LocationScale, Trainable

T = TypeVar("T", bound=Trainable)


class Layer(NamedTuple):
    """A stage of a model that takes up a shift and a scale.

    Attributes:
        cut: How many stages there are up to and including this one.
        pairs: The paths of its locations and scales: one of each, unless it is a mixture.
        matrix: The path of a triangular matrix that comes just before it.
        outer: The bijectors after it, by the prefixes of their paths.
    """

    cut: int
    pairs: tuple[LocationScale, ...]
    matrix: str | None
    outer: dict[str, Any]

    @property
    def outer_bijector(self) -> Bijector:
        """The outer bijectors as one."""
        return _in_sequence(self.outer.values())

    def without_outer(self, model: T) -> T:
        """`model` with the identity in place of each outer bijector, so that its paths stay."""
        return without_stages(model, "", self.outer)


def layers(model: Trainable) -> Iterator[Layer]:
    """The model's shifts and scales from the outermost in, whatever bijectors follow them."""
    stages = model._stages()
    for cut in range(len(stages), 0, -1):
        prefix, stage = stages[cut - 1]
        if pairs := tuple(pair.within(prefix) for pair in location_scales_of(stage)):
            before, linear = stages[max(cut - 2, 0)]
            matrix = mixing_matrix(linear)
            yield Layer(cut, pairs, matrix and before + matrix, dict(stages[cut:]))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a model computes `loc + scale * (matrix @ z)`.

    Attributes:
        shape: The shape of one `z`.
        cut: How many of the model's stages belong to the inner distribution; `None` for all.
        loc: The dotted path of that field, if the model has it. So are `scale` and `matrix`.
        frozen: The paths that must not change.
    """

    shape: Shape
    cut: int | None = None
    loc: str | None = None
    scale: str | None = None
    matrix: str | None = None
    frozen: frozenset[str] = frozenset()

    def split(self, model: Distribution) -> tuple[Distribution, Bijector]:
        """The inner distribution and the outer bijector."""
        return (model, Sequential([])) if self.cut is None else _split(model, self.cut)

    def read(self, model: Distribution) -> Frame:
        """The map that the layer computes."""
        values, size = values_of(model), math.prod(self.shape)
        loc = values[self.loc].ravel() if self.loc else np.zeros(size)
        scale = values[self.scale].ravel() if self.scale else np.ones(size)
        if self.matrix:
            scale = scale[:, None] * np.tril(values[self.matrix])
        return Frame(loc, scale)

    def reset(self, model: Distribution) -> Distribution:
        """The model with the layer at the identity."""
        size = math.prod(self.shape)
        return self._write(
            model, np.zeros(size), np.ones(size), np.eye(size) if self.matrix else None
        )

    def restrict(self, given: Frame, frame: Frame) -> Frame:
        """`frame` with the frozen fields of `given`, and the signs of its scale."""
        loc = given.loc if self.loc in self.frozen else frame.loc
        if self.frozen & {self.scale, self.matrix}:
            return Frame(loc, given.scale)
        return Frame(loc, frame.scale * _signs(frame.scale) * _signs(given.scale))

    def fold(self, model: Distribution, frame: Frame) -> Distribution:
        """The model with `frame` applied after the layer."""
        own = self.read(model)
        loc = frame.push(own.loc)
        if not self.matrix:
            return self._write(model, loc, frame.scale * own.scale, None)
        matrix = np.tril(frame.scale @ own.scale)
        scale = _signs(matrix) * np.linalg.norm(matrix, axis=1) if self.scale else np.ones_like(loc)
        return self._write(model, loc, scale, matrix / scale[:, None])

    def _write(self, model: Distribution, loc: Any, scale: Any, matrix: Any) -> Distribution:
        loc, scale = loc.reshape(self.shape), scale.reshape(self.shape)
        values = {self.loc: loc, self.scale: scale, self.matrix: matrix}
        return with_values(model, {path: value for path, value in values.items() if path})


def find_placement(model: Distribution, frozen: Collection[str] = ()) -> Placement:
    """The outermost shift and scale that has a number for each coordinate and acts on the reals."""
    shapes = {path: jnp.shape(value) for path, value, _ in parameters(model)}
    for layer in layers(model):
        location, scale, triangular = layer.pairs[0]
        paths = {"loc": location, "matrix" if triangular else "scale": scale}
        if len(layer.pairs) > 1 or not (location and scale) or {location, scale} <= {*frozen}:
            continue
        inner, outer = _split(model, layer.cut)
        shape = outer.inverse_event_shape(model.event_shape)
        fitting = shapes[location] == shape and shapes[scale] == shape * (1 + triangular)
        # A mixture's components have a location each, and it has none of its own.
        own = LocationScale.of(model._stages()[layer.cut - 1][1])
        if not (own and fitting and is_real(inner.support)):
            continue
        free = layer.matrix not in frozen and scale not in frozen
        if layer.matrix and free and shapes[layer.matrix] == shape * 2:
            paths["matrix"] = layer.matrix
        return Placement(shape, layer.cut, **paths, frozen=frozenset(frozen))
    return Placement(model.event_shape)


def _split(model: Distribution, cut: int) -> tuple[Distribution, Bijector]:
    base, *members = (stage for _, stage in model._stages())
    before, after = _in_sequence(members[: cut - 1]), _in_sequence(members[cut - 1 :])
    return unchecked(Transformed, {"base": base, "bijector": before}), after


def _in_sequence(bijectors: Iterable[Module]) -> Sequential:
    return unchecked(Sequential, {"bijectors": tuple(bijectors)})


def _signs(scale: np.ndarray) -> np.ndarray:
    return np.sign(scale if scale.ndim == 1 else np.diag(scale))
