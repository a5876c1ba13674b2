"""The base and the layers of a flow some of whose features are angles."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors import (
    Bijector,
    Blockwise,
    CircularShift,
    CircularSpline,
    Identity,
    Sequential,
)
from bijectors.arrays import Shape
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import static
from bijectors.kernels.initial_weights import split_key
from bijectors.kernels.products import row
from bijectors.math import gaussian
from bijectors.math.angles import TURN, within_turn
from bijectors.neural.circular import is_circular
from bijectors.neural.conditions import ConditionUnits
from bijectors.neural.cylinder import (
    CylinderLayer,
    Periodic,
    UnitsOfReals,
    angles_among_reals,
    check_flags,
)
from distributions.distribution import Distribution
from distributions.flows.parts import default_transformer, linear_ending, onto_support
from distributions.flows.stack import Stack


class AnglesAndNormals(Distribution):
    """Independent features: uniform on [-π, π) where `is_angle`, and standard normal elsewhere."""

    is_angle: tuple[bool, ...] = static()

    @property
    def event_shape(self) -> Shape:
        return (len(self.is_angle),)

    @property
    def support(self) -> Constraint:
        return angles_among_reals(self.is_angle)

    def _validate(self) -> None:
        check_flags(self, self.is_angle)

    def _log_prob(self, value: Array, condition: None) -> Array:
        is_angle = row(np.array(self.is_angle), value)
        return jnp.where(is_angle, -math.log(TURN), gaussian.log_density(value)).sum(-1)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        z = jax.random.normal(key, shape + self.event_shape, dtype)
        angles = within_turn(TURN * gaussian.cdf(z) - math.pi)
        return jnp.where(row(np.array(self.is_angle), z), angles, z)


def angle_flags(owner: str, periodic: Any, features: int) -> tuple[bool, ...]:
    """For each feature, whether the argument `periodic` lists it."""
    positions = list(periodic) if isinstance(periodic, Iterable) else [periodic]
    for position in positions:
        whole = isinstance(position, numbers.Integral) and not isinstance(position, bool)
        if not (whole and -features <= position < features):
            raise ValueError(
                f"{owner}: periodic must list positions from 0 to {features - 1}, as in "
                f"periodic=(0,), got {periodic!r}."
            )
    listed = {position % features for position in positions}
    return tuple(position in listed for position in range(features))


def periodic_steps(
    stack: Stack,
    is_angle: tuple[bool, ...],
    transformer: Bijector | None,
    support: Constraint | None,
) -> list[Bijector]:
    """The neural layers as one bijector, and then the maps of the real features alone."""
    angles, reals = sum(is_angle), len(is_angle) - sum(is_angle)
    circular = transformer if transformer and is_circular(transformer) else None
    if not reals and transformer is not circular:
        raise ValueError(
            f"{stack.owner}: every feature is periodic, so transformer must map the circle onto "
            f"itself, as CircularSpline.identity() does, got {type(transformer).__name__}."
        )
    if transformer is circular:
        transformer = default_transformer()
    # The spline alone would keep ±π in its place, and have to tear a mode that passes there.
    circular = Sequential([circular or CircularSpline.identity(), CircularShift()])
    onto = _onto_support_of_reals(stack.owner, support, is_angle)
    zeros = np.zeros(len(is_angle))
    units = UnitsOfReals(zeros, zeros + 1, is_angle, zeros)  # type: ignore[arg-type]
    if not reals:
        return [Periodic(stack.of(angles, circular), is_angle), units]

    def layer(key: Array) -> Bijector:
        keys, own = split_key(key, 2), stack.condition_features or 0
        return CylinderLayer(
            of_angles=stack.make(
                keys[0], angles, transformer=circular, condition_features=reals + own
            ),
            of_reals=stack.make(
                keys[1], reals, transformer=transformer, condition_features=2 * angles + own
            ),
            condition_units=ConditionUnits.identity(stack.owner, stack.condition_features),
            sizes=(angles, reals),
        )

    layers = stack.joined(map(layer, split_key(stack.key, stack.depth)), angles, reals)
    ending = Blockwise([Identity(), Sequential(linear_ending(reals))], (angles, reals))
    return [Periodic(Sequential([layers, ending]), is_angle), units, *onto]


def _onto_support_of_reals(
    owner: str, support: Constraint | None, is_angle: tuple[bool, ...]
) -> list[Bijector]:
    if not onto_support(owner, support, len(is_angle))[0]:
        return []
    if not isinstance(support, Interval):
        raise ValueError(
            f"{owner}: beside periodic features, support must be an interval or a half-line for "
            f"each of the others, got {support!r}."
        )
    low, high = np.where(is_angle, -np.inf, support.low), np.where(is_angle, np.inf, support.high)
    return onto_support(owner, Interval(low, high), len(is_angle))[0]
