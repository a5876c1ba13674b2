"""The layer that sets a model's location and scale, and how to train relative to it.

A model is cut just after that layer, into an inner distribution and an outer bijector. Training
sees the layer as the identity, followed by a fixed Gaussian map (the frame) that whitens the
target. Every trained number is then of order 1, and the frame is folded back in at the end.
"""

import dataclasses
import math
from collections.abc import Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors import Affine, Bijector, Sequential, TriangularLinear, internal
from bijectors.arrays import Shape
from bijectors.constraints.base import is_real
from distributions.composite.independent import Independent
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.fitting.fields import values_of, with_values
from distributions.fitting.units import LocationScale, chain, location_scales
from distributions.variational.gaussian import Gaussian


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a model computes `loc + scale * (matrix @ z)`.

    Attributes:
        shape: The shape of one `z`.
        cut: How many of the model's parts belong to the inner distribution; `None` for all.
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

    def read(self, model: Distribution) -> Gaussian:
        """The map that the layer computes."""
        values, size = values_of(model), math.prod(self.shape)
        loc = values[self.loc].ravel() if self.loc else np.zeros(size)
        scale = values[self.scale].ravel() if self.scale else np.ones(size)
        if self.matrix:
            scale = scale[:, None] * np.tril(values[self.matrix])
        return Gaussian(loc, scale)

    def reset(self, model: Distribution) -> Distribution:
        """The model with the layer at the identity."""
        size = math.prod(self.shape)
        return self._write(
            model, np.zeros(size), np.ones(size), np.eye(size) if self.matrix else None
        )

    def restrict(self, given: Gaussian, frame: Gaussian) -> Gaussian:
        """`frame` with the frozen fields of `given`, and the signs of its scale."""
        loc = given.loc if self.loc in self.frozen else frame.loc
        if self.frozen & {self.scale, self.matrix}:
            return Gaussian(loc, given.scale)
        return Gaussian(loc, frame.scale * _signs(frame.scale) * _signs(given.scale))

    def fold(self, model: Distribution, frame: Gaussian) -> Distribution:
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
    parts = list(_parts(model))
    for cut in range(len(parts), 0, -1):
        path, part = parts[cut - 1]
        fields = _fields(part)
        if not fields or all(path + name in frozen for name in fields.values()):
            continue
        inner, outer = _split(model, cut)
        shape = outer.inverse_event_shape(model.event_shape)
        shapes = {"loc": shape, "scale": shape, "matrix": shape * 2}
        if not is_real(inner.support) or any(
            getattr(part, name).shape != shapes[role] for role, name in fields.items()
        ):
            continue
        paths = {role: path + name for role, name in fields.items()}
        if cut > 1 and isinstance(linear := parts[cut - 2][1], TriangularLinear):
            matrix = parts[cut - 2][0] + "matrix"
            free = matrix not in frozen and paths["scale"] not in frozen
            if free and jnp.shape(linear.matrix) == shapes["matrix"]:
                paths["matrix"] = matrix
        return Placement(shape, cut, **paths, frozen=frozenset(frozen))
    return Placement(model.event_shape)


def _fields(part: Distribution | Bijector) -> dict[str, str]:
    """The names of a part's own location and scale, by their roles."""
    if isinstance(part, Affine):
        return {"loc": "shift", "scale": "scale"}
    match location_scales(part) if isinstance(part, Distribution) else []:
        case [LocationScale(loc, scale, triangular)] if "." not in loc:
            return {"loc": loc, "matrix" if triangular else "scale": scale}
    return {}


def _parts(model: Distribution, path: str = "") -> Iterator[tuple[str, Any]]:
    """The innermost distribution, and then each bijector in turn, with their paths."""
    if not isinstance(model, Independent | Transformed):
        yield path, model
        return
    yield from _parts(model.base, path + "base.")
    if isinstance(model, Transformed):
        yield from ((f"{name}.", step) for name, step in chain(model.bijector, path + "bijector"))


def _split(model: Distribution, cut: int) -> tuple[Distribution, Bijector]:
    base, *members = (part for _, part in _parts(model))
    before, after = (
        internal.unchecked(Sequential, {"bijectors": tuple(group)})
        for group in (members[: cut - 1], members[cut - 1 :])
    )
    return internal.unchecked(Transformed, {"base": base, "bijector": before}), after


def _signs(scale: np.ndarray) -> np.ndarray:
    return np.sign(scale if scale.ndim == 1 else np.diag(scale))
