"""The parts of a flow over vectors that hold angles, alone or among real features."""

import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import Shape, check_event_shape
from bijectors.constraints.base import Constraint, Interval, real
from bijectors.core import Bijector, Call, Composite, Mapped, Param, param, require, static
from bijectors.kernels.products import row
from bijectors.math.angles import within_turn, wrap
from bijectors.neural.base import NetworkBijector
from bijectors.neural.conditions import ConditionUnits
from bijectors.parameters import with_values

_WIDEST = 0.7  # In radians. A wider normal would show its kink, half a turn from its centre.


def angles_among_reals(is_angle: Sequence[bool]) -> Constraint:
    """Vectors with an angle in [-π, π) wherever `is_angle` is true."""
    if all(is_angle):
        return Interval(-math.pi, math.pi, True, False).over_events(1)
    high = np.where(is_angle, math.pi, math.inf)
    return Interval(-high, high, np.array(is_angle), False).over_events(1)


def check_flags(owner: object, is_angle: Any) -> None:
    """Raise unless a field holds one boolean for each feature, and one of them is true."""
    if not (isinstance(is_angle, tuple) and {*map(type, is_angle)} == {bool} and any(is_angle)):
        raise ValueError(f"{type(owner).__name__}: is_angle must hold booleans, got {is_angle!r}.")


class CylinderLayer(NetworkBijector):
    """On `[*angles, *reals]`: a layer of the angles given the reals, and then the reverse.

    The inner layers' conditions end in this layer's own. Each may be inside an `Inverse`.
    """

    of_angles: Bijector
    of_reals: Bijector
    condition_units: ConditionUnits | None
    sizes: tuple[int, int] = static()

    event_ndims_in = 1

    @property
    def domain(self) -> Constraint:
        return angles_among_reals([True] * self.sizes[0] + [False] * self.sizes[1])

    @property
    def codomain(self) -> Constraint:
        return self.domain

    @property
    def _event_shape(self) -> Shape:
        return (sum(self.sizes),)

    def _validate(self) -> None:
        super()._validate()
        (angles, reals), own = self.sizes, self.condition_features or 0
        for name, size, seen in [("of_angles", angles, reals), ("of_reals", reals, 2 * angles)]:
            require(self, name, layer := getattr(self, name), Bijector)
            if (layer.forward_event_shape((size,)), layer.condition_shape) != (
                (size,),
                (seen + own,),
            ):
                raise ValueError(f"CylinderLayer: {name} does not fit the sizes {self.sizes}.")

    def _both(self, x: Array, condition: Array | None, inverse: bool) -> tuple[Array, Array]:
        context, (angles, reals) = self._context(condition, x), jnp.split(x, self.sizes[:1], -1)

        def apply(layer: Bijector, x: Array, *seen: Array) -> tuple[Array, Array]:
            return layer._apply(x, Call(inverse, jnp.concatenate([*seen, *context], -1)))[:2]

        if inverse:
            reals, first = apply(self.of_reals, reals, jnp.cos(angles), jnp.sin(angles))
        angles, log_det = apply(self.of_angles, angles, reals)
        if not inverse:
            reals, first = apply(self.of_reals, reals, jnp.cos(angles), jnp.sin(angles))
        return jnp.concatenate([angles, reals], -1), log_det + first

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._both(x, condition, False)

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        return self._both(y, condition, True)


class Periodic(Composite):
    """`bijector` on a vector's angles and then its reals. `inverse` takes angles of any turn.

    So a density behind it is the same a whole turn on, and integrates to 1 over one turn.
    """

    bijector: Bijector
    is_angle: tuple[bool, ...] = static()

    _passes_condition = True
    event_ndims_in = 1
    codomain = real.over_events(1)

    @property
    def domain(self) -> Constraint:
        return angles_among_reals(self.is_angle)

    @property
    def batch_shape(self) -> Shape:
        return self.bijector.batch_shape

    @property
    def condition_shape(self) -> Shape | None:
        return self.bijector.condition_shape

    @property
    def _event_shape(self) -> Shape:
        return (len(self.is_angle),)

    def _validate(self) -> None:
        require(self, "bijector", self.bijector, Bijector)
        check_flags(self, self.is_angle)
        check_event_shape(
            self, self.bijector.forward_event_shape(self._event_shape), self._event_shape
        )

    def _map(self, x: Array, call: Call) -> Mapped:
        is_angle = np.array(self.is_angle)
        if call.inverse:
            x = jnp.where(row(is_angle, x), wrap(x), x)
        order = np.argsort(~is_angle, kind="stable")
        result = self.bijector._apply(x[..., order], call)
        return result._replace(value=result.value[..., np.argsort(order)])

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        if not inverse and region.covers(self.domain, slack=True) is not False:
            Bijector._transport(self, region, inverse=False, check=check)
            return self.codomain.over_events(region.event_ndims)
        return Bijector._transport(self, region, inverse=inverse, check=check)


class UnitsOfReals(Bijector):
    """`y = center + spread * x` for the features that are not angles.

    An angle with a `concentration` above 0 goes from uniform to a normal of that inverse standard
    deviation about its `center`, cut off half a turn away. Circular splines alone would leave some
    mass all around the circle.

    `fit` sets all three from the data, and they have no gradient: a step that suits one number in
    the data's own units would not suit another.
    """

    center: Param = param()
    spread: Param = param(constraints.positive)
    is_angle: tuple[bool, ...] = static()
    concentration: Array | None = None

    event_ndims_in = 1

    @property
    def _event_shape(self) -> Shape:
        return (len(self.is_angle),)

    def _validate(self) -> None:
        check_flags(self, self.is_angle)
        if {jnp.shape(leaf) for leaf in jax.tree.leaves(self)} != {self._event_shape}:
            raise ValueError("UnitsOfReals: center and spread need one number for each feature.")

    def _start(self, summary: Any) -> Self:
        tame, shape = summary.tamed(), self._event_shape
        center = tame.location(np.zeros(shape))
        spread = tame.spread(center, shape)
        direction = np.angle(summary.mean(np.exp(1j * summary.data), shape))
        turns = np.angle(np.exp(1j * (summary.data - direction)))
        # Wide enough to hold every row well inside, where the layers can shape the density.
        width = np.maximum(np.sqrt(summary.mean(turns**2, shape)), np.abs(turns).max(0) / 3.5)
        narrow = self.is_angle & (width > 0) & (width < _WIDEST) & summary.flexible
        narrow &= self.concentration is not None
        values = {
            "center": np.where(self.is_angle, narrow * direction, center),
            "spread": np.where(self.is_angle, 1.0, spread),
            "concentration": np.where(narrow, 1 / width, 0.0),
        }
        return with_values(self, values)

    def _map_features(self, x: Array, inverse: bool) -> tuple[Array, Array]:
        fields = self.center, self.spread, self.concentration
        center, spread, concentration = jax.tree.map(
            lambda p: row(p, x), jax.lax.stop_gradient(fields)
        )
        is_angle = row(np.array(self.is_angle), x)
        shift, scale = jnp.where(is_angle, 0, center), jnp.where(is_angle, 1, spread)
        y = (x - shift) / scale if inverse else shift + scale * x
        log_det = jnp.log(scale) + jnp.zeros_like(x)
        if concentration is not None:
            narrow = is_angle & (concentration > 0)
            k, angle = jnp.where(narrow, concentration, 1), jnp.where(narrow, x, 0)
            turned, log_slope = _concentrated(angle, center, k, inverse)
            y, log_det = jnp.where(narrow, turned, y), jnp.where(narrow, log_slope, log_det)
        return y, log_det.sum(-1) * (-1 if inverse else 1)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return self._map_features(x, False)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return self._map_features(y, True)


def _concentrated(x: Array, center: Array, k: Array, inverse: bool) -> tuple[Array, Array]:
    """The quantile function of a truncated normal, or its inverse, and the former's log-slope."""
    mass = jax.lax.erf(k * (math.pi / math.sqrt(2)))
    if inverse:
        t = wrap(x - center) * k / math.sqrt(2)
        result = within_turn(jax.lax.erf(t) * (math.pi / mass))
    else:
        most = 1 - jnp.finfo(x.dtype).epsneg
        t = jax.lax.erf_inv(jnp.clip(wrap(x) * (mass / math.pi), -most, most))
        result = wrap(center + t * math.sqrt(2) / k)
    return result, t * t + jnp.log(mass / k) - math.log(2 * math.pi) / 2
