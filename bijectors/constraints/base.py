"""The `Constraint` base class, and the interval type behind most scalar constraints."""

from __future__ import annotations

import copy
import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, as_real, is_traced, last_axes, namespace, same_rank, select


class Constraint:
    """A set of arrays: the range of a parameter, a domain or a support.

    Attributes:
        event_ndims: How many trailing axes make one member of the set.
    """

    event_ndims: int = 0
    _name: ClassVar[str] = ""  # Its name in `bijectors.constraints`, if it has one.
    _array_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def contains(self, x: Numbers) -> Array:
        """Whether each event of `x` is in the set."""
        return self._per_event(self._holds(as_real(x)))

    def _holds(self, x: Any) -> Any:
        """Membership at the class's own rank, in NumPy when `x` is a NumPy array."""
        raise NotImplementedError(f"{type(self).__name__} must define contains.")

    def _admits(self, x: Array) -> Array:
        """Like `contains`, with the boundary included: there a bijector returns its limit."""
        return self.contains(x)

    def safe_point(self, x: Array) -> Any:
        """A harmless member of the set that broadcasts against `x`."""
        return x

    def widened(self, x: Array, dtype: Any) -> Array:
        """Half-precision `x` in `dtype`, where members of the set must still be members."""
        return x.astype(dtype)

    def _split_signs(self, x: Array) -> tuple[Array, Constraint] | None:
        """For a set in several pieces: signs that take `x` into one piece, and that piece."""
        return None

    def hull(self) -> Interval:
        """An interval that holds every coordinate of every member."""
        return real

    def covers(self, other: Constraint, *, slack: bool = False) -> bool | None:
        """Whether all of `other` is in this set's closure, or `None` if that is unknown.

        `slack` forgives bounds that were computed and so carry rounding errors.
        """
        if type(other) is type(self) and not self._array_fields:
            return True
        return False if isinstance(other, Interval) else None

    def _describe(self) -> str:
        """The words that complete "must be ..."."""
        return f"in {self!r}"

    def _per_event(self, holds: Any) -> Any:
        extra = self.event_ndims - type(self).event_ndims
        if extra > np.ndim(holds):
            raise ValueError(f"{self!r} needs an array with at least {self.event_ndims} axes.")
        return holds.all(last_axes(extra)) if extra else holds

    def over_events(self, event_ndims: int) -> Self:
        """The same condition, asked of every part of an event with `event_ndims` axes."""
        if event_ndims <= self.event_ndims:
            return self
        lifted = copy.copy(self)
        lifted.event_ndims = event_ndims
        return lifted

    def guard(self, x: Array, *, strict: bool) -> tuple[Array, Array]:
        """`x` with a safe point in place of each event outside the set, and which were inside."""
        inside = jnp.asarray(self.contains(x) if strict else self._admits(x))
        safe = jax.lax.stop_gradient(jnp.asarray(self.safe_point(x), x.dtype))
        return jnp.where(jnp.expand_dims(inside, last_axes(self.event_ndims)), x, safe), inside

    def _flatten(self) -> tuple[list[Any], Any]:
        rest = {name: v for name, v in vars(self).items() if name not in self._array_fields}
        return [getattr(self, name) for name in self._array_fields], tuple(sorted(rest.items()))

    @classmethod
    def _unflatten(cls, rest: Any, arrays: Any) -> Self:
        self = object.__new__(cls)
        vars(self).update(rest, **dict(zip(cls._array_fields, arrays, strict=True)))
        return self

    def _key(self) -> Any:
        leaves, structure = jax.tree.flatten(self)
        return structure, *(
            id(leaf) if is_traced(leaf) else (np.shape(leaf), *np.ravel(leaf).tolist())
            for leaf in leaves
        )

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Constraint) and self._key() == other._key())

    def __hash__(self) -> int:
        return hash((type(self), self.event_ndims))

    def __repr__(self) -> str:
        lifted = self.event_ndims > type(self).event_ndims
        return self._label() + (f"[event_ndims={self.event_ndims}]" if lifted else "")

    def _label(self) -> str:
        return self._name or type(self).__name__


def _settle(value: Any, dtype: type) -> Any:
    """A known value as a Python scalar or a NumPy array, so that `jit` cannot hide it."""
    if is_traced(value):
        return jnp.asarray(value)
    array: np.ndarray = np.asarray(value, dtype)
    return array if array.ndim else array.item()


class Interval(Constraint):
    """The numbers between `low` and `high`, which may be arrays, infinite or traced."""

    _array_fields = ("low", "high", "low_closed", "high_closed")

    def __init__(
        self, low: Any, high: Any, low_closed: Any = False, high_closed: Any = False
    ) -> None:
        self.low, self.high = _settle(low, float), _settle(high, float)
        self.low_closed, self.high_closed = _settle(low_closed, bool), _settle(high_closed, bool)

    @property
    def _no_low(self) -> bool:
        return isinstance(self.low, float) and self.low == -math.inf

    @property
    def _no_high(self) -> bool:
        return isinstance(self.high, float) and self.high == math.inf

    def bounds_for(self, x: Any) -> tuple[Any, Any, Any]:
        """`x` and the bounds in one dtype, so that a bound rounds as the values do."""
        xp = namespace(x, *self._flatten()[0])
        x = xp.asarray(x)
        with np.errstate(over="ignore"):
            x, low, high = same_rank(x, *(xp.asarray(b, x.dtype) for b in (self.low, self.high)))
        return x, low, high

    def _holds(self, x: Any) -> Any:
        x, low, high = self.bounds_for(x)
        if self._no_low and self._no_high:
            return abs(x) < high
        above = select(self.low_closed, x >= low, x > low)
        return above & select(self.high_closed, x <= high, x < high)

    def _admits(self, x: Array) -> Array:
        x, low, high = self.bounds_for(x)
        return self._per_event((x >= low) & (x <= high))

    def safe_point(self, x: Any = None) -> Any:
        xp = namespace(self.low, self.high)
        low, high = same_rank(self.low, self.high)
        has_low, has_high = low > -math.inf, high < math.inf
        low, high = select(has_low, low, 0.0), select(has_high, high, 0.0)
        # The step grows with the bound, because 1e9 + 1 rounds back to 1e9.
        above, below = low + xp.maximum(1, abs(low) / 4), high - xp.maximum(1, abs(high) / 4)
        return select(
            has_low, select(has_high, low / 2 + high / 2, above), select(has_high, below, 0.0)
        )

    def rounded_inside(self, x: np.ndarray, dtype: Any) -> np.ndarray:
        """`x` in a narrower dtype, where a value that was inside does not land on a bound."""
        with np.errstate(over="ignore"):
            narrow = x.astype(dtype)
        if (self._no_low and self._no_high) or is_traced(self):
            return narrow
        try:
            low, high = (np.broadcast_to(b, x.shape).astype(dtype) for b in (self.low, self.high))
        except ValueError:  # One value against a batch of bounds.
            return narrow
        tiny = np.finfo(dtype).tiny  # XLA takes smaller numbers for 0.
        least = np.maximum(np.nextafter(low, high), low + tiny)
        most = np.minimum(np.nextafter(high, low), high - tiny)
        inside = (x > self.low) & (x < self.high) & np.isfinite(narrow)
        return np.where(inside, np.clip(narrow, least, most), narrow)

    def hull(self) -> Interval:
        return self

    def covers(self, other: Constraint, *, slack: bool = False) -> bool | None:
        if self._no_low and self._no_high:
            return True
        hull = other.hull()
        known = [np.abs(b) for b in (hull.low, hull.high) if slack and not is_traced(b)]
        margin = 1e-6 * sum(np.where(np.isfinite(bound), bound, 0) for bound in known)
        verdicts = {
            _at_least(hull.low, self.low, margin),
            _at_least(self.high, hull.high, margin),
        }
        if False in verdicts:
            return False if other is hull or not other._array_fields else None
        return None if None in verdicts else True

    def _describe(self) -> str:
        if not (isinstance(self.low, float) and isinstance(self.high, float)):
            return super()._describe()
        if self._no_low and self._no_high:
            return "finite"
        if self._no_high and self.low == 0:
            return "zero or positive" if self.low_closed else "positive"
        opening, closing = "(["[self.low_closed], ")]"[self.high_closed]
        return f"in {opening}{self.low:g}, {self.high:g}{closing}"

    def _label(self) -> str:
        closed = self.low_closed is not False or self.high_closed is not False
        suffix = f", closed=({self.low_closed}, {self.high_closed})" if closed else ""
        if self._no_low and self._no_high:
            return "real"
        if self._no_high and not closed:
            is_positive = isinstance(self.low, float) and self.low == 0
            return "positive" if is_positive else f"greater_than({self.low})"
        if self._no_low and not closed:
            return f"less_than({self.high})"
        return f"interval({self.low}, {self.high}{suffix})"


def _at_least(a: Any, b: Any, margin: Any) -> bool | None:
    return None if is_traced(a, b) else bool(np.all(np.asarray(a) + margin >= np.asarray(b)))


def is_real(constraint: Constraint) -> bool:
    """Whether `constraint` is known, even under tracing, to hold every real number."""
    return isinstance(constraint, Interval) and constraint._no_low and constraint._no_high


real = Interval(-math.inf, math.inf)
