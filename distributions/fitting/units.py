"""Standard units for the data, when a model ends in a shift and a scale that can absorb them.

The data is centred and scaled on the host in float64, and the model is trained in those units.
So 1e9 ± 1 keeps its digits, and no optimiser sees how large the data's own units are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from bijectors import Affine, Bijector, Identity, Sequential
from bijectors.arrays import Shape
from bijectors.constraints.base import is_real
from distributions.composite.independent import Independent
from distributions.composite.transformed import Transformed
from distributions.data.summary import DataSummary
from distributions.distribution import Distribution
from distributions.families.location_scale import Symmetric
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.families.sinh_arcsinh import SinhArcsinhNormal
from distributions.fitting.fields import values_of


class LocationScale(NamedTuple):
    """The paths of a shift, and of the scale or the triangular matrix that goes with it."""

    location: str
    scale: str
    triangular: bool = False

    def within(self, prefix: str) -> "LocationScale":
        """The same parameters, seen from a model that holds this one at `prefix`."""
        return self._replace(location=f"{prefix}.{self.location}", scale=f"{prefix}.{self.scale}")


@singledispatch
def location_scales(model: Distribution) -> list[LocationScale]:
    """The parameters that, and that alone, change when the data is shifted and scaled."""
    return []


@location_scales.register(Symmetric)
@location_scales.register(SinhArcsinhNormal)
def _family(model: Distribution) -> list[LocationScale]:
    return [LocationScale("loc", "scale")]


@location_scales.register
def _multivariate_normal(model: MultivariateNormal) -> list[LocationScale]:
    return [LocationScale("loc", "scale_tril", triangular=True)]


@location_scales.register
def _independent(model: Independent) -> list[LocationScale]:
    return [pair.within("base") for pair in location_scales(model.base)]


@location_scales.register
def _transformed(model: Transformed) -> list[LocationScale]:
    steps = list(chain(model.bijector, "bijector"))
    if not steps:
        return [pair.within("base") for pair in location_scales(model.base)]
    path, last = steps[-1]
    return [LocationScale("shift", "scale").within(path)] if isinstance(last, Affine) else []


def chain(bijector: Bijector, path: str) -> Iterator[tuple[str, Bijector]]:
    """The steps of nested `Sequential`s, from the base's side, each with its path."""
    if isinstance(bijector, Sequential):
        for position, member in enumerate(bijector.bijectors):
            yield from chain(member, f"{path}.bijectors.{position}")
    elif not isinstance(bijector, Identity):
        yield path, bijector


@dataclass(frozen=True)
class Units:
    """`standard = (data - center) / scale`, and the parameters that absorb the change."""

    center: np.ndarray
    scale: np.ndarray
    pairs: tuple[LocationScale, ...] = ()

    @classmethod
    def of(cls, model: Distribution, sample: DataSummary) -> "Units":
        """The data's location and spread, or no change for a model that cannot absorb them."""
        if not (pairs := tuple(location_scales(model))):
            return cls(np.zeros(()), np.ones(()))
        values = values_of(model)
        shapes = [sample.data.shape[1:]]
        for location, scale, triangular in pairs:
            shapes += [values[location].shape, values[scale].shape[: -1 if triangular else None]]
        center = np.zeros(_common(shapes))
        if is_real(model.support):  # Otherwise centring would cost the digits next to a bound.
            center = sample.location(center)
        return cls(center, sample.spread(center, center.shape), pairs)

    def standardise(self, data: np.ndarray) -> np.ndarray:
        """Data in standard units."""
        return np.subtract(data, self.center, dtype=np.float64) / self.scale if self.pairs else data

    def log_det(self, shape: Shape) -> float:
        """What the loss of an observation of this shape gains in the data's own units."""
        return float(np.broadcast_to(np.log(self.scale), shape).sum())

    def to_standard(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Parameters for the data, as parameters for the standardised data."""
        return {path: (x - self._shift(path)) / self.factor(path) for path, x in values.items()}

    def to_data(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inverse of `to_standard`."""
        return {path: x * self.factor(path) + self._shift(path) for path, x in values.items()}

    def factor(self, path: str) -> np.ndarray | float:
        """One standard unit of a parameter, in the data's units."""
        for location, scale, triangular in self.pairs:
            if path in (location, scale):
                return self.scale[..., None] if triangular and path == scale else self.scale
        return 1.0

    def _shift(self, path: str) -> np.ndarray | float:
        return self.center if any(path == pair.location for pair in self.pairs) else 0.0


def _common(shapes: list[Shape]) -> Shape:
    """The largest shape that broadcasts to each of `shapes`."""
    trailing = zip(*(shape[::-1] for shape in shapes), strict=False)
    return tuple(min(sizes) for sizes in trailing)[::-1]
