"""The layer that sets a model's location and scale: the one way to put a model on its data.

A model is cut just after that layer, into an inner distribution and an outer bijector. Training
sees the layer in the coordinates of a fixed `Frame`, which standardises the data or whitens the
target. Every trained number is then of order 1, and the frame is folded back in at the end.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors import Bijector, Module, Sequential
from bijectors.arrays import Shape
from bijectors.constraints.base import is_real
from bijectors.core.module import unchecked
from bijectors.parameters import parameters, values_of, with_values
from distributions.composite.stages import before, location_scales_of, mixing_matrix, without_stages
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.stats.summary import DataSummary, Rule
from distributions.trainable import LocationScale, Trainable, at_its_widest


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a model computes `loc + scale * (matrix @ z)`.

    Attributes:
        shape: The shape of one `z`.
        cut: How many of the model's stages belong to the inner distribution; `None` for all.
        pairs: The paths of its locations and scales: one of each, unless it is a mixture.
        matrix: The path of a triangular scale, or of such a matrix just before the scale.
        frozen: The paths that must not change.
    """

    shape: Shape
    cut: int | None = None
    pairs: tuple[LocationScale, ...] = ()
    matrix: str | None = None
    frozen: frozenset[str] = frozenset()

    @property
    def loc(self) -> str | None:
        """The path of the first location."""
        return self.pairs[0].location if self.pairs else None

    @property
    def scale(self) -> str | None:
        """The path of the first scale, unless that is the matrix."""
        return self.pairs[0].scale if self.pairs and not self.pairs[0].triangular else None

    def outer(self, model: Trainable) -> dict[str, Any]:
        """The bijectors after the layer, by the prefixes of their paths."""
        return {} if self.cut is None else dict(model._stages()[self.cut :])

    def split(self, model: Any) -> tuple[Distribution, Bijector]:
        """The inner distribution and the outer bijector."""
        return (model, Sequential([])) if self.cut is None else _split(model, self.cut)

    def pulled_back(self, model: Trainable, summary: DataSummary) -> np.ndarray:
        """What the layer has to put out for the model to give this data."""
        for step in reversed(self.outer(model).values()):
            summary = dataclasses.replace(summary, data=before(step, summary, model.batch_shape))
        return summary.data

    def frame_of(self, model: Trainable, summary: DataSummary, rule: Rule) -> Frame:
        """The location and the spread of the layer's outputs, as far as it can take them up."""
        values, shapes = values_of(model), [summary.data.shape[1:]]
        for location, scale, triangular, bounds, _ in self.pairs:
            shapes += [values[path].shape for path in (location, *bounds) if path]
            shapes += [values[scale].shape[: -1 if triangular else None]] if scale else []
        trailing = zip(*(shape[::-1] for shape in shapes), strict=False)
        center = np.zeros(tuple(min(sizes) for sizes in trailing)[::-1])
        spread, summary = np.ones_like(center), dataclasses.replace(summary.tamed(), rule=rule)
        # With a bound of its own, centring would cost the digits next to it.
        unbounded = is_real(at_its_widest(without_stages(model, self.outer(model))).support)
        if all(pair.location and (unbounded or pair.bounds) for pair in self.pairs):
            center = summary.location(center)
        if all(pair.scale for pair in self.pairs):
            spread = summary.spread(center, center.shape)
            # A median is one row's value, which a result must not keep.
            step = 2.0 ** np.floor(np.log2(spread) - 8)
            center = np.round(center / step) * step
        return Frame(center, spread)

    def scaling(self, frame: Frame) -> dict[str, tuple[Any, Any]]:
        """The factor and the shift by which a diagonal frame is folded into each parameter."""
        found: dict[str, tuple[Any, Any]] = {}
        for location, scale, triangular, bounds, slopes in self.pairs:
            found |= dict.fromkeys(slopes, (np.expand_dims(frame.scale, (-2, -1)), 0.0))
            found |= {path: (frame.scale, frame.loc) for path in (location, *bounds) if path}
            if scale:
                found[scale] = (frame.scale[..., None] if triangular else frame.scale, 0.0)
        return found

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


def placements(model: Trainable) -> Iterator[Placement]:
    """The model's shifts and scales from the outermost in, whatever bijectors follow them."""
    stages, shape = model._stages(), model.event_shape
    for cut in range(len(stages), 0, -1):
        prefix, stage = stages[cut - 1]
        if pairs := tuple(pair.within(prefix) for pair in location_scales_of(stage)):
            at, linear = stages[max(cut - 2, 0)]
            matrix = (
                pairs[0].scale if pairs[0].triangular else (x := mixing_matrix(linear)) and at + x
            )
            yield Placement(shape, cut, pairs, matrix)
        if isinstance(stage, Bijector) and len(shape) >= stage.event_ndims_out:
            shape = stage.inverse_event_shape(shape)


def data_placement(
    model: Trainable, frozen: Collection[str], *, merged: bool
) -> tuple[Placement | None, set[str]]:
    """The outermost shift and scale that is not frozen, or else the outermost.

    If `merged`, it gives way to one that comes straight before it. Its paths are then returned as
    redundant: steps that suit the one would not suit the other.
    """

    def paths(placement: Placement) -> set[str]:
        return {path for pair in placement.pairs for path in pair[:2] if path}

    found = list(placements(model))
    if not found:
        return None, set()
    chosen, *inner = [x for x in found if not paths(x) <= {*frozen}] or found[:1]
    redundant: set[str] = set()
    while merged and inner and inner[0].cut == (chosen.cut or 0) - 1:
        redundant, chosen = redundant | paths(chosen), inner.pop(0)
    return chosen, redundant


def find_placement(model: Distribution, frozen: Collection[str] = ()) -> Placement:
    """The outermost shift and scale that has a number for each coordinate and acts on the reals."""
    shapes = {path: jnp.shape(value) for path, value, _ in parameters(model)}
    for placement in placements(model):
        (location, scale, triangular, *_), *others = placement.pairs
        if others or not (location and scale) or {location, scale} <= {*frozen}:
            continue
        shape, matrix = placement.shape, placement.matrix
        fitting = shapes[location] == shape and shapes[scale] == shape * (1 + triangular)
        # A mixture's components have a location each, and it has none of its own.
        own = LocationScale.of(model._stages()[(placement.cut or 0) - 1][1])
        if not (own and fitting and is_real(placement.split(model)[0].support)):
            continue
        if not triangular and (
            {matrix, scale} & {*frozen} or shapes.get(matrix or "") != shape * 2
        ):
            matrix = None
        return dataclasses.replace(placement, matrix=matrix, frozen=frozenset(frozen))
    return Placement(model.event_shape)


def _split(model: Distribution, cut: int) -> tuple[Distribution, Bijector]:
    base, *members = (stage for _, stage in model._stages())
    inner, after = _in_sequence(members[: cut - 1]), _in_sequence(members[cut - 1 :])
    return unchecked(Transformed, {"base": base, "bijector": inner}), after


def _in_sequence(bijectors: Iterable[Module]) -> Sequential:
    return unchecked(Sequential, {"bijectors": tuple(bijectors)})


def _signs(scale: np.ndarray) -> np.ndarray:
    return np.sign(scale if scale.ndim == 1 else np.diag(scale))
