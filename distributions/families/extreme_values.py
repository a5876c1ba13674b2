"""The limit laws of block maxima and of excesses over a threshold."""

import math
from collections.abc import Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from scipy.special import zeta

from bijectors import constraints
from bijectors.arrays import Shape, is_traced, same_rank, select
from bijectors.constraints.base import Interval
from bijectors.core import Param, param
from bijectors.core.module import unchecked
from bijectors.math.elementary import divide, log1p, power_series, scaled_exp
from bijectors.math.powers import deformed, undeformed
from bijectors.parameters import values_of, with_values
from distributions.families.exponential import Exponential
from distributions.families.finite_bounds import with_limit_at
from distributions.families.gumbel import Gumbel
from distributions.families.warped import Warped
from distributions.stats.summary import DataSummary


class ExtremeValue(Warped):
    """`x = loc + scale * (exp(shape * z) - 1) / shape`, which is `loc + scale * z` at shape 0."""

    loc: Param = param(default=0.0, role="location")
    scale: Param = param(constraints.positive, default=1.0, role="scale")
    shape: Param = param(default=0.0)

    def _end(self, sign: int) -> Any:
        """The bound that a shape of this sign sets, and otherwise the infinity on that side."""
        fields = self.loc, self.scale, self.shape
        loc, scale, shape = same_rank(*(x if is_traced(x) else np.asarray(x) for x in fields))
        bounded = sign * shape > 0
        with np.errstate(over="ignore"):
            return select(bounded, loc - scale / select(bounded, shape, 1.0), -sign * math.inf)

    def _warp(self, z: Array) -> tuple[Array, Array]:
        x = self.loc + deformed(z, self.shape, self.scale)
        return x, jnp.log(self.scale) + self.shape * z

    def _unwarp(self, x: Array) -> tuple[Array, Array]:
        distance = x - self.loc
        rough = jax.lax.stop_gradient(distance / self.scale)
        # A heavy tail still has mass where the quotient overflows.
        far = jnp.isinf(rough) & (self.shape * distance > 0)
        shape, reach = jnp.where(far, self.shape, 1), jnp.where(far, distance, 1)
        log = jnp.log(jnp.abs(shape)) + jnp.log(jnp.abs(reach)) - jnp.log(self.scale)
        # Rounding can put a point of the support on its bound.
        lost = jnp.isinf(rough) | (self.shape * jnp.where(jnp.isinf(rough), 0, rough) <= -1)
        z = undeformed(divide(jnp.where(lost, 0, distance), self.scale), self.shape)
        z = jnp.where(far, log / shape, z)
        log_det = -jnp.log(self.scale) - self.shape * z
        return jnp.where(lost & ~far, jnp.copysign(jnp.inf, rough), z), log_det

    def _guarded_log_prob(self, value: Array, condition: Array | None) -> Array:
        inside = super()._guarded_log_prob(value, condition)
        return with_limit_at(value == self._end(-1), -self.shape, -jnp.log(self.scale), inside)

    def _variance(self) -> Array:
        return self._stddev() ** 2

    def _widest(self, frozen: Collection[str]) -> dict[str, float]:
        return {"shape": 0.0} | ({} if "loc" in frozen else {"loc": -math.inf})

    def _covering(self, summary: DataSummary, new: dict[str, np.ndarray]) -> Self:
        """The model with these values, and a shape or else a scale at which it has all the data."""
        old = values_of(self)
        for name in {"scale", "shape"} & {*new}:  # They may be shared by a batch of locations.
            new[name] = summary.mean(new[name] + 0 * summary.data, old[name].shape)
        new = old | {name: x for name, x in new.items() if name not in summary.frozen}
        used = np.max(-new["shape"] * (summary.data - new["loc"]) / new["scale"])
        excess = max(used / 0.9, 1.0)
        if "shape" in summary.frozen:
            return with_values(self, new | {"scale": new["scale"] * excess})
        return with_values(self, new | {"shape": new["shape"] / excess})


class GeneralizedExtremeValue(ExtremeValue):
    """`P(X <= x) = exp(-(1 + shape * z) ^ (-1 / shape))` with `z = (x - loc) / scale`.

    This is the law of block maxima. `shape` is ξ: above 0 the tail is heavy, below 0 it ends, and
    at 0 this is `Gumbel`. It is SciPy's `genextreme(-shape, loc, scale)`.

    Examples:
        >>> float(GeneralizedExtremeValue(30.0, 5.0, 0.1).quantile(0.99))  # The 100-year level.
        59.205
    """

    @property
    def support(self) -> Interval:
        return Interval(self._end(1), self._end(-1))

    def _standard(self) -> Gumbel:
        return unchecked(Gumbel, {"loc": 0.0, "scale": 1.0})

    def _mean(self) -> Array:
        shape = jnp.where(self.shape < 1, self.shape, 0)
        mean = self.loc + deformed(_log_gamma_ratio(shape), shape, self.scale)
        return jnp.where(self.shape < 1, mean, jnp.inf)

    def _stddev(self) -> Array:
        shape = jnp.where(self.shape < 0.5, self.shape, 0)
        # (log Γ(1 - 2ξ) - 2 log Γ(1 - ξ)) / ξ², whose first-order terms cancel.
        near, ratio = jnp.abs(shape) < 0.2, _log_gamma_ratio(shape)
        series = power_series(jnp.where(near, shape, 0), _gap_coefficient, 0.2)
        gap = 2 * (_log_gamma_ratio(2 * shape) - ratio) / jnp.where(near, 1, shape)
        spread = jnp.sqrt(deformed(jnp.where(near, series, gap), shape**2, 1.0))
        return jnp.where(
            self.shape < 0.5, scaled_exp(shape * ratio, self.scale * spread, 1.0), jnp.inf
        )

    def _entropy(self) -> Array:
        return jnp.log(self.scale) + np.euler_gamma * (1 + self.shape) + 1

    def _mode(self) -> Array:
        peaked = self.shape > -1
        peak = self._warp(-log1p(jnp.where(peaked, self.shape, 0)))[0]
        return jnp.where(peaked, peak, self._end(-1))

    def _start(self, summary: DataSummary) -> Self:
        """Through three quantiles that are evenly spaced in `z`. Moments need not exist."""
        levels = np.exp(-np.exp([1.0, 0.0, -1.0]))
        low, middle, high = (summary.quantile(p, self.loc.shape) for p in levels)
        shape = np.clip(np.nan_to_num(np.log((high - middle) / (middle - low))), -0.5, 3.0)
        scale = np.where(high > low, (high - low) / 2, summary.spread(middle, middle.shape))
        new = {"loc": middle, "scale": scale, "shape": shape * (summary.rule == "median")}
        return self._covering(summary, {} if summary.rule == "keep" else new)


class GeneralizedPareto(ExtremeValue):
    """`P(X > x) = (1 + shape * z) ^ (-1 / shape)` with `z = (x - loc) / scale >= 0`.

    This is the law of the values over a high threshold `loc`. `shape` is ξ: above 0 the tail is
    heavy, below 0 it ends, and at 0 it is exponential. It is SciPy's
    `genpareto(shape, loc, scale)`.

    `fit` puts `loc` at the least value, where the likelihood is highest, and does not train it. For
    a known threshold, pass `freeze="loc"`.

    Examples:
        >>> float(GeneralizedPareto(10.0, 2.0, 0.5).sf(14.0))
        0.25
    """

    loc: Param = param(default=0.0, role="location", trainable=False)

    @property
    def support(self) -> Interval:
        return Interval(self.loc, self._end(-1), low_closed=True)

    def _standard(self) -> Exponential:
        return unchecked(Exponential, {"rate": 1.0})

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        # Next to the threshold the mass below is `z`, which can underflow.
        distance = value - self.loc
        near = (distance / self.scale < jnp.finfo(value.dtype).tiny ** 0.5) & (upper ^ True)
        log_z = jnp.log(jnp.where(near, distance, 1)) - jnp.log(self.scale)
        safe = jnp.where(near, value + self.scale / (2 + 2 * jnp.abs(self.shape)), value)
        return jnp.where(near, log_z, super()._log_tail(safe, upper, None))

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return self._warp(jnp.full(shape, 0.5, dtype))[0]

    def _mean(self) -> Array:
        finite = self.shape < 1
        return jnp.where(
            finite, self.loc + self.scale / jnp.where(finite, 1 - self.shape, 1), jnp.inf
        )

    def _stddev(self) -> Array:
        shape = jnp.where(self.shape < 0.5, self.shape, 0)
        spread = self.scale / ((1 - shape) * jnp.sqrt(1 - 2 * shape))
        return jnp.where(self.shape < 0.5, spread, jnp.inf)

    def _entropy(self) -> Array:
        return jnp.log(self.scale) + self.shape + 1

    def _mode(self) -> Array:
        return jnp.where(self.shape < -1, self._end(-1), self.loc)

    def _start(self, summary: DataSummary) -> Self:
        """Through the median and the upper quartile, as in Pickands (1975)."""
        loc = values_of(self)["loc"]
        if "loc" not in summary.frozen:
            loc = summary.quantile(0.0, loc.shape)
            if summary.partial:  # The other rows may be a little lower.
                loc = loc - 30 * (summary.quantile(0.5, loc.shape) - loc) / len(summary.data)
            rounded = loc.astype(summary.dtype)
            loc = np.where(rounded > loc, np.nextafter(rounded, -np.inf), rounded).astype(float)
        half, quarter = (summary.quantile(p, loc.shape) - loc for p in (0.5, 0.75))
        shape = np.clip(np.nan_to_num(np.log2(quarter / half - 1)), -0.5, 3.0)
        scale = np.where(half > 0, half / math.log(2), summary.spread(loc, loc.shape))
        new = {"scale": scale, "shape": shape * (summary.rule == "median")}
        return self._covering(summary, {"loc": loc} | ({} if summary.rule == "keep" else new))


def _log_gamma_ratio(shape: Array) -> Array:
    """`log Γ(1 - ξ) / ξ` for `ξ < 1`, which is Euler's constant at 0."""
    near = jnp.abs(shape) < 0.4
    series = power_series(jnp.where(near, shape, 0), _ratio_coefficient, 0.4)
    far = jnp.where(near, -1, shape)
    return jnp.where(near, series, jax.lax.lgamma(1 - far) / far)


def _ratio_coefficient(index: int) -> float:
    return float(zeta(index + 1) / (index + 1)) if index else float(np.euler_gamma)


def _gap_coefficient(index: int) -> float:
    return float(zeta(index + 2) * (2.0 ** (index + 2) - 2) / (index + 2))
