"""A distribution cut to an interval."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, broadcast_batches, compute_dtype, is_traced, select
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Param, param, require
from bijectors.core.module import unchecked
from bijectors.math.elementary import epsilon
from bijectors.math.gamma import refined
from bijectors.math.logistic import log1mexp
from bijectors.math.quadrature import gauss_legendre
from distributions.composite.mixture import Mixture
from distributions.composite.stages import final_location_scales
from distributions.distribution import Distribution, full_batch_shape
from distributions.trainable import LocationScale


class _Bound(Constraint):
    """Numbers and the two infinities."""

    def _holds(self, x: Any) -> Any:
        return abs(x) <= math.inf

    def _describe(self) -> str:
        return "a number or an infinity"


class Truncated(Distribution):
    """`p(x) = base.prob(x) / P(low <= X <= high)` between the bounds, for a scalar `base`.

    The base needs a `cdf`. Its tails are used as logarithms, so the bounds may lie far out in one.
    Fitting does not move them.

    Examples:
        >>> from distributions import Normal
        >>> float(Truncated(Normal(), 6.0, 8.0).quantile(0.5))
        6.11156
    """

    base: Distribution
    low: Param = param(_Bound(), default=-math.inf, trainable=False)
    high: Param = param(_Bound(), default=math.inf, trainable=False)

    _passes_condition = True

    @property
    def batch_shape(self) -> Shape:
        own = jnp.shape(self.low), jnp.shape(self.high)
        return broadcast_batches(self, self.base.batch_shape, *own)

    @property
    def condition_shape(self) -> Shape | None:
        return self.base.condition_shape

    @property
    def dtype(self) -> np.dtype:
        return jnp.result_type(self.base.dtype, self.low, self.high)

    @property
    def support(self) -> Interval:
        outer, support = self.base._bounds, self.base.support
        ends = support if isinstance(support, Interval) else outer
        low, high = (x if is_traced(x) else np.asarray(x) for x in (self.low, self.high))
        cuts_low, cuts_high = low > outer.low, high < outer.high
        return Interval(
            select(cuts_low, low, outer.low),
            select(cuts_high, high, outer.high),
            select(cuts_low, True, ends.low_closed),
            select(cuts_high, True, ends.high_closed),
        )

    @property
    def _condition_ndims(self) -> int:
        return self.base._condition_ndims

    def _validate(self) -> None:
        require(self, "base", self.base, Distribution)
        if self.base.event_shape:
            raise ValueError(
                f"Truncated: base must have scalar events, got {self.base.event_shape}. Truncate "
                "each coordinate and then use Independent, or Reshape an event of one number to ()."
            )
        _ = self.batch_shape
        if not is_traced(self.low, self.high) and not np.all(np.less(self.low, self.high)):
            raise ValueError(
                f"Truncated: low must be less than high, got {self.low} and {self.high}."
            )
        with jax.ensure_compile_time_eval():
            support = self.support
            if not is_traced(support) and not np.all(np.less(support.low, support.high)):
                raise ValueError(
                    f"Truncated: the base has no mass between {self.low} and {self.high}, as its "
                    f"support is {self.base.support!r}."
                )

    def _ends(self, dtype: DTypeLike, condition: Array | None) -> tuple[Array, Array]:
        zeros, support = jnp.zeros(full_batch_shape(self, condition), dtype), self.support
        return zeros + support.low, zeros + support.high

    def _log_total(self, dtype: DTypeLike, condition: Array | None) -> Array:
        return log_mass_between(self.base, *self._ends(dtype, condition), condition)

    def _log_prob(self, value: Array, condition: Array | None) -> Array:
        log_total = self._log_total(value.dtype, condition)
        return self.base._guarded_log_prob(value, condition) - log_total

    def _log_tail(self, value: Array, upper: Any, condition: Array | None) -> Array:
        low, high = (end + jnp.zeros_like(value) for end in self._ends(value.dtype, condition))
        starts, stops = jnp.stack([low, value]), jnp.stack([value, high])
        below, above = log_mass_between(self.base, starts, stops, condition)
        own, rest = jnp.where(upper, above, below), jnp.where(upper, below, above)
        # own / (own + rest), which has its digits near 1 too. A gap in the base can empty either.
        return -jax.nn.softplus(rest - own)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        p = jax.random.uniform(key, shape, dtype, minval=jnp.finfo(dtype).epsneg)
        ends = jnp.stack(self._ends(dtype, condition))
        below, above = (self.base._guarded_tail(ends, up, False, condition) for up in (False, True))
        # The base's own quantile is far quicker than a search, where its levels have the digits.
        level = jnp.minimum(below[1], above[0])
        mass = jnp.where(below[1] < above[0], below[1] - below[0], above[0] - above[1])
        direct = ((mass > level / 64) & (mass > jnp.finfo(dtype).tiny / epsilon(p))).all()

        def through_base() -> Array:
            lower, upper = below[0] + p * mass, above[1] + (1 - p) * mass
            return self.base._quantile(jnp.minimum(lower, upper), upper < lower, condition)

        x = jax.lax.cond(direct, through_base, lambda: self._quantile(p, False, condition))
        support, (low, high) = self.support, jax.lax.stop_gradient(ends)
        least = jnp.finfo(dtype).tiny  # Rounding must not put a draw beyond a bound, or on one
        low = jnp.where(support.low_closed, low, jnp.nextafter(low, high) + least)  # that is open.
        high = jnp.where(support.high_closed, high, jnp.nextafter(high, low) - least)
        return refined(x, jnp.clip(x, low, high))

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        x, (low, high) = self.base._typical(shape, dtype, condition), self._ends(dtype, condition)
        inside = (x > low) & (x < high)
        return jnp.where(inside, x, super()._typical(shape, dtype, condition))

    def _landmarks(self, shape: Shape, dtype: DTypeLike, condition: Array | None) -> Array:
        peaks = self.base._landmarks(shape, dtype, condition)[3:]
        return jnp.concatenate([super()._landmarks(shape, dtype, condition), peaks])

    def _statistic(self, name: str, condition: Array | None) -> Any:
        """A mixture's moments are summed: one quadrature cannot resolve a far, narrow component."""
        mixture = self.base
        if not isinstance(mixture, Mixture) or name in ("entropy", "mode"):
            return self._numerical(name, condition)
        dtype = compute_dtype(self.dtype)
        low, high = (mixture._copies(end, 0) for end in self._ends(dtype, condition))

        def moments(part: Distribution, _: Any, given: Any, low: Array, high: Array) -> Any:
            log_mass = log_mass_between(part, low, high, given)
            # Nothing is cut from a component that lies wholly inside, and none outside counts.
            ends = (part._guarded_tail(*end, False, given) for end in ((low, False), (high, True)))
            whole = (sum(ends) == 0) | (log_mass == -jnp.inf)
            bounds = {
                "low": jnp.where(whole, -jnp.inf, low),
                "high": jnp.where(whole, jnp.inf, high),
            }
            cut = unchecked(Truncated, {"base": part, **bounds})
            names = ("mean",) if name == "mean" else ("mean", "variance")
            return log_mass, *(
                jnp.where(whole, part._statistic(x, given), cut._statistic(x, given)) for x in names
            )

        log_mass, *each = mixture._each(moments, low.ndim - 1, condition, low, high)
        weights = jax.nn.softmax(jnp.log(mixture.weights) + log_mass, -1)
        means, *variances = (jnp.where(weights > 0, x, 0) for x in each)
        mean = (weights * means).sum(-1)
        if name == "mean":
            return mean
        variance = (weights * (variances[0] + (means - mean[..., None]) ** 2)).sum(-1)
        return variance if name == "variance" else jnp.sqrt(variance)

    def _location_scales(self) -> list[LocationScale]:
        pairs = [pair.within("base.") for pair in final_location_scales(self.base)]
        return [pair._replace(bounds=(*pair.bounds, "low", "high")) for pair in pairs]


def log_mass_between(dist: Distribution, low: Array, high: Array, condition: Array | None) -> Array:
    """`log P(low < X < high)` for bounds of the full batch shape, however far out or close."""
    ends = jnp.stack([low, high])
    upper = jax.lax.stop_gradient(dist._guarded_tail(low, False, False, condition)) > 0.5
    sides = jnp.broadcast_to(upper, ends.shape)
    rough = jax.lax.stop_gradient(dist._guarded_tail(ends, sides, True, condition))
    # An end too far out to cut anything goes to infinity, where its derivatives cannot overflow.
    idle = (rough == 0) | (rough < rough.max(0) - 750)
    far = jnp.where(
        idle & (rough[0] != rough[1]),
        np.array([-np.inf, np.inf], ends.dtype).reshape(2, *[1] * low.ndim),
        ends,
    )
    tails = dist._guarded_tail(far, sides, True, condition)
    larger, smaller = jnp.where(upper, tails[0], tails[1]), jnp.where(upper, tails[1], tails[0])
    empty = ~(smaller < larger)
    gap = jnp.where(empty, -1, smaller) - jnp.where(empty, 0, larger)
    difference = jnp.where(empty, -jnp.inf, larger + log1mexp(gap))

    # Close bounds have tails that all but cancel. Then the density is nearly flat between them.
    close = (empty | (gap > -0.05)) & jnp.isfinite(ends).all(0) & (low < high)
    safe = jax.lax.stop_gradient(dist._typical(low.shape, low.dtype, condition))
    start, stop = jnp.where(close, ends, safe)
    rule = gauss_legendre(low.dtype.itemsize)
    nodes, weights = (a.astype(low.dtype).reshape(-1, *[1] * low.ndim) for a in rule)
    heights = dist._guarded_log_prob(start + nodes * (stop - start), condition)
    top = jax.lax.stop_gradient(heights.max(0))
    top = jnp.where(jnp.isfinite(top), top, 0)
    flat = close & (heights.min(0) > top - 0.2 - 8 * epsilon(low) * jnp.abs(top))
    mean = (weights * jnp.exp(jnp.where(flat, heights - top, 0))).sum(0)
    integral = top + jnp.log(mean) + jnp.log(jnp.where(flat, stop - start, 1))
    return jnp.where(flat, integral, difference)
