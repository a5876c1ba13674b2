"""A ready-made flow over time series."""

import functools
from collections.abc import Sequence
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import (
    Affine,
    Bijector,
    Recurrent,
    Sequential,
    SinhArcsinh,
    TriangularLinear,
)
from bijectors.arrays import Numbers, Shape, is_traced
from bijectors.core import Call, require
from bijectors.core.arguments import check_size
from bijectors.core.module import replace_unchecked, unchecked
from bijectors.math import gaussian
from bijectors.parameters import is_silent
from distributions.composite.transformed import Transformed
from distributions.distribution import _prepared, as_shape
from distributions.families.normal import StandardNormal
from distributions.series.start import started
from distributions.series.task import Series, prior_of
from distributions.stats.summary import DataSummary
from distributions.task import Task
from distributions.trainable import Prior

_LAGS = 25  # Two years of months or a day of hours, and one more for a trend.


class TimeSeriesFlow(Transformed):
    """`p(y) = ∏ p(y[t] | y[:t])`, with each factor set by a linear path and a network.

    Standard normal noise goes through `Recurrent`, then through a triangular scale and a shift
    that `fit` sets from the data. The linear path starts from least squares and follows trends,
    random walks and seasons, and the network models what it leaves. A series has shape
    `(time, features)` and any length, and a condition has one row of covariates for each step.

    Args:
        key: The random key for the weights.
        features: The size of one step.
        length: The number of steps that `sample` draws. Change it with `replace(length=...)`.
        transformer: An elementwise bijector onto the reals. The default is `SinhArcsinh` and then
            `Affine`, so that the network sets skewness, tailweight, location and scale.
        cell: `"rnn_tanh"`, `"rnn_relu"`, `"gru"`, `"lstm"` or `"milstm"`.
        hidden_size: The size of the network's state.
        condition_features: The number of covariates at each step, if there are any.
        lags: The most past steps that the linear path may use; 25 by default. It must exceed the
            length of a season. With 0 there is only the network.

    Examples:
        >>> key = jax.random.key(0)
        >>> flow = TimeSeriesFlow(key, 1, length=100)
        >>> flow.step_log_prob([[0.0], [1.0]]).tolist()
        [-0.91894, -1.41894]
    """

    base: StandardNormal
    bijector: Sequential

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        length: int,
        transformer: Bijector | None = None,
        cell: str = "gru",
        hidden_size: int = 32,
        condition_features: int | None = None,
        lags: int | None = None,
    ) -> None:
        if transformer is None:
            transformer = Sequential([SinhArcsinh(), Affine()])
        recurrent = Recurrent(
            key,
            features,
            transformer=transformer,
            cell=cell,
            hidden_size=hidden_size,
            condition_features=condition_features,
            lags=_LAGS if lags is None else lags,
        )
        shift = Affine(np.zeros(features), np.ones(features))
        self.base = _noise(length, features)
        self.bijector = Sequential([recurrent, TriangularLinear(np.eye(features)), shift])

    @property
    def length(self) -> int:
        """The number of steps that `sample` draws."""
        return self.base.event_shape[0]

    @property
    def features(self) -> int:
        """The size of one step."""
        return self.base.event_shape[1]

    @property
    def lags(self) -> int:
        """The most past steps that the linear path may use."""
        path = self._recurrent.linear_path
        return 0 if path is None else path.lags

    def replace(self, **fields: Any) -> Self:
        """A copy with the given fields, or its `length`, changed."""
        if "length" in fields:
            fields["base"] = _noise(fields.pop("length"), self.features)
        return super().replace(**fields)

    def step_log_prob(self, series: Numbers, *, condition: Numbers | None = None) -> Array:
        """`log p(y[t] | y[:t])` for each step, with shape `(..., time)`. It sums to `log_prob`.

        An infinite value scores `-inf`, and a NaN gives NaN, from its step on.
        """
        return _score_steps(*self._arguments(series, condition))

    def forecast(
        self,
        key: Array,
        history: Numbers,
        steps: int,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> Array:
        """Draw the steps that follow `history`, which is read once for all the paths.

        Args:
            key: The random key for the paths.
            history: Known series of shape `(..., time, features)`.
            steps: How far to continue. Under `jit` it is static, as is `sample_shape`.
            sample_shape: How many paths to draw for each history.
            condition: The covariates of the history and then of the future: `time + steps` rows.

        Returns:
            The new steps alone, with shape `(*sample_shape, ..., steps, features)`.
        """
        if is_traced(steps):
            raise TypeError("steps must be static under jit: use static_argnums, or close over it.")
        (steps,) = as_shape([steps], "steps")
        flow, known, given = self._arguments(history, condition)
        return _forecast(flow, key, known, given, steps, as_shape(sample_shape))

    @property
    def _recurrent(self) -> Recurrent:
        return cast(Recurrent, self.bijector.bijectors[0])

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        return None, self.features

    def _validate(self) -> None:
        require(self, "base", self.base, StandardNormal)
        require(self, "bijector", self.bijector, Sequential)
        kinds = [type(member) for member in self.bijector.bijectors]
        if kinds != [Recurrent, TriangularLinear, Affine] or len(self.base.event_shape) != 2:
            raise ValueError(
                "TimeSeriesFlow: expected noise of shape (length, features), then Recurrent, "
                "TriangularLinear and Affine. Use Transformed for any other model."
            )
        if any(
            member.batch_shape not in ((), (self.features,)) for member in self._units.bijectors
        ):
            raise ValueError("TimeSeriesFlow: all steps must share one shift and one scale.")
        super()._validate()

    @property
    def _units(self) -> Sequential:
        """The map from the network's units to the data's, for one step."""
        return unchecked(Sequential, {"bijectors": self.bijector.bijectors[1:]})

    def _task(self) -> Task:
        return Series()

    def _start(self, summary: DataSummary) -> Self:
        if not self.lags:
            return super()._start(summary)
        if not (is_silent(self) and np.isfinite(summary.data).all()):
            return self  # A path that stays needs the shift and the scale that it has.
        return replace_unchecked(self, bijector=started(self.bijector, summary.within("bijector.")))

    def _prior(self) -> dict[str, Prior]:
        return {f"bijector.bijectors.0.{path}": x for path, x in prior_of(self._recurrent).items()}


def _noise(length: int, features: int) -> StandardNormal:
    check_size("TimeSeriesFlow", "length", length)
    return StandardNormal((length, features))


@functools.partial(jax.jit, inline=True)
def _score_steps(flow: TimeSeriesFlow, series: Array, condition: Array | None) -> Array:
    prepared, series, condition = _prepared(flow, series, condition)
    flow = cast(TimeSeriesFlow, prepared)
    finite = jnp.isfinite(series)
    y, units_log_det, _ = flow._units._apply(jnp.where(finite, series, 0), Call(True))
    x, log_det, _ = flow._recurrent._observe(y, condition)
    base = gaussian.log_density(x).sum(-1)
    possible = ~_from_first(~finite.all(-1)) & (base != -jnp.inf)
    score = jnp.where(possible, base + log_det + units_log_det, -jnp.inf)
    undefined = jnp.isnan(series).any(-1)
    if condition is not None:
        undefined |= jnp.isnan(condition).any(-1)
    return jnp.where(_from_first(undefined), jnp.nan, score)


def _from_first(flags: Array) -> Array:
    """True from the first flagged step on."""
    steps = jnp.arange(flags.shape[-1])
    return steps >= jnp.where(flags, steps, len(steps)).min(-1, keepdims=True, initial=len(steps))


@functools.partial(jax.jit, static_argnums=(4, 5), inline=True)
def _forecast(
    flow: TimeSeriesFlow,
    key: Array,
    history: Array,
    condition: Array | None,
    steps: int,
    sample_shape: Shape,
) -> Array:
    prepared, series, condition = _prepared(flow, history, condition)
    flow = cast(TimeSeriesFlow, prepared)
    *batch, known, features = series.shape
    past = future = None
    if condition is not None:
        if condition.shape[-2] != known + steps:
            raise ValueError(
                f"TimeSeriesFlow.forecast: condition needs a row for each of the {known} steps of "
                f"history and the {steps} to come, {known + steps} in all, got "
                f"{condition.shape[-2]}."
            )
        past, future = condition[..., :known, :], condition[..., known:, :]
    standard = flow._units._apply(series, Call(True)).value
    memory = flow._recurrent._observe(standard, past)[2]
    noise = jax.random.normal(key, (*sample_shape, *batch, steps, features), series.dtype)
    noise += jnp.zeros_like(series.sum(-2, keepdims=True))  # Shards the paths as the history is.
    paths = flow._units._apply(flow._recurrent._generate(memory, noise, future)[0], Call(False))
    return paths.value.astype(history.dtype)
