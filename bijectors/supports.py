"""Bijectors from unconstrained reals onto constraints."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import is_traced
from bijectors.composite import Blockwise, Inverse, Sequential
from bijectors.constraints import Constraint, positive
from bijectors.constraints.base import Interval, is_real
from bijectors.constraints.circle import Circle
from bijectors.constraints.derived import Blocks, Image
from bijectors.core import Bijector, Param, param
from bijectors.elementwise import Affine, Exp, Identity, Sigmoid


@functools.singledispatch
def _bijector_onto(constraint: Constraint) -> Bijector:
    raise NotImplementedError(f"biject_to: no bijector maps the reals onto {constraint!r}.")


def biject_to(constraint: Constraint) -> Bijector:
    """A bijector from unconstrained reals onto `constraint`.

    Half-lines are reached by `exp`, and bounded intervals by the logistic sigmoid. `nonzero` has
    two pieces, so it has no such bijector.

    Examples:
        >>> from bijectors import constraints
        >>> float(biject_to(constraints.interval(2.0, 4.0)).forward(0.0))
        3.0
    """
    return _bijector_onto(constraint)


# The file that defines a constraint's bijector registers it: `@register` on a function
# whose argument is annotated with the constraint's class.
register = _bijector_onto.register


class OntoInterval(Bijector):
    """The reals onto an interval of any kind, chosen element by element.

    An infinite bound is stored as 0, with its flag `has_low` or `has_high` at 0 and not 1.
    """

    low: Param = param(trainable=False)
    high: Param = param(trainable=False)
    has_low: Param = param(trainable=False)
    has_high: Param = param(trainable=False)

    @property
    def codomain(self) -> Constraint:
        return Interval(
            jnp.where(self.has_low > 0, self.low, -math.inf),
            jnp.where(self.has_high > 0, self.high, math.inf),
        )

    def _pick(self, x: Array, inverse: bool) -> tuple[Array, Array]:
        has_low, has_high = self.has_low > 0, self.has_high > 0
        both, one = has_low & has_high, has_low ^ has_high
        low, high = jnp.where(both, self.low, 0), jnp.where(both, self.high, 1)
        anchor, sign = jnp.where(has_low, self.low, self.high), jnp.where(has_low, 1, -1)
        # The branches that are not chosen get harmless arguments, or their gradients are NaN.
        if inverse:
            bounded = Sigmoid(low, high).inverse_and_log_det(jnp.where(both, x, 0.5))
            log = jnp.log(jnp.where(one, sign * (x - anchor), 1))
            half_line = sign * log, -log
        else:
            bounded = Sigmoid(low, high).forward_and_log_det(jnp.where(both, x, 0))
            log = jnp.where(one, sign * x, 0)
            half_line = anchor + sign * jnp.exp(log), log
        value = jnp.where(both, bounded[0], jnp.where(one, half_line[0], x))
        return value, jnp.where(both, bounded[1], half_line[1])

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return self._pick(x, False)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return self._pick(y, True)

    def _increasing(self, condition: Array | None) -> bool:
        return True


def _known_finite(bound: Any) -> bool:
    return not is_traced(bound) and bool(np.isfinite(bound).all())


@register
def _onto_interval(constraint: Interval) -> Bijector:
    low, high = constraint.low, constraint.high
    if is_real(constraint):
        return Identity()
    if _known_finite(low) and _known_finite(high):
        return Sigmoid(low, high)
    if constraint._no_high and positive.covers(constraint) and constraint.covers(positive):
        return Exp()
    if constraint._no_high and _known_finite(low):
        return Sequential([Exp(), Affine(shift=low)])
    has_low, has_high = low > -math.inf, high < math.inf
    return OntoInterval(
        jnp.where(has_low, low, 0.0), jnp.where(has_high, high, 0.0), 1.0 * has_low, 1.0 * has_high
    )


@register
def _onto_circle(constraint: Circle) -> Bijector:
    return _onto_interval(constraint.hull())


@register
def _onto_image(constraint: Image) -> Bijector:
    last = Inverse(constraint.bijector) if constraint.inverse else constraint.bijector
    return Sequential([biject_to(constraint.base), last])


@register
def _onto_blocks(constraint: Blocks) -> Bijector:
    members = [biject_to(part) for part in constraint.parts]
    pairs = zip(members, constraint.sizes, strict=True)
    return Blockwise(members, [member.inverse_event_shape((n,))[0] for member, n in pairs])
