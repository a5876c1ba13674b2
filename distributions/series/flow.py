"""A ready-made flow over time series."""

import importlib
from collections.abc import Sequence
from typing import Any, Self, cast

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
from bijectors.arrays import as_real, is_traced
from bijectors.core import Call, require
from bijectors.core.arguments import check_key, check_size
from bijectors.core.fields import recorded
from bijectors.core.module import replace_unchecked, unchecked
from bijectors.kernels.products import row
from bijectors.parameters import is_silent
from distributions.columns import as_array, pandas_index
from distributions.composite.transformed import Transformed
from distributions.distribution import as_shape
from distributions.families.normal import StandardNormal
from distributions.series.dates import Step, Timeline, by_step, check_step
from distributions.series.forecasts import check_future, draw_paths, quantiles_of
from distributions.series.scores import score_steps, score_whole
from distributions.series.task import Series, as_panel, is_panel, task_for
from distributions.stats.summary import DataSummary
from distributions.trainable import Prior

_LAGS = 25  # Two years of months or a day of hours, and one more for a trend.


class TimeSeriesFlow(Transformed):
    """`p(y) = ∏ p(y[t] | y[:t])`, with each factor set by a linear path and a network.

    Standard normal noise goes through `Recurrent`, then through a triangular scale and a shift
    that `fit` sets from the data. The linear path is a Kalman filter that follows each series'
    level, trend, seasons and scale, and the network models what it leaves. A series has shape
    `(time, features)` and any length, or is a dated pandas table. NaN and absent dates are gaps.
    A condition has one row of covariates for each step.

    Args:
        key: The random key for the weights.
        features: The size of one step.
        length: The number of steps that `sample` draws. Change it with `replace(length=...)`.
        transformer: An elementwise bijector onto the reals. The default is `SinhArcsinh` and then
            `Affine`, so that the network sets skewness, tailweight, location and scale.
        cell: `"rnn_tanh"`, `"rnn_relu"`, `"gru"`, `"lstm"` or `"milstm"`.
        hidden_size: The size of the network's state.
        condition_features: The number of covariates at each step, if there are any.
        lags: The highest order of the linear path's autoregression; 25 by default. Seasons are
            found whatever it is. With 0 there is only the network.

    Attributes:
        date_step: If the model was fitted to dates, the unit and the size of their step.
        date_zone: If several steps make a day, the time zone whose clock they follow.

    Examples:
        >>> import jax
        >>> key = jax.random.key(0)
        >>> flow = TimeSeriesFlow(key, 1)
        >>> flow.step_log_prob([[0.0], [1.0]]).tolist()
        [-0.91894, -1.41894]
    """

    base: StandardNormal
    bijector: Sequential
    date_step: Step | None = recorded(init=False)
    date_zone: str | None = recorded(init=False)

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        length: int = 100,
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
        """The highest order of the linear path's autoregression."""
        path = self._recurrent.linear_path
        return 0 if path is None else path.lags

    def replace(self, **fields: Any) -> Self:
        """A copy with the given fields, or its `length`, changed."""
        if "length" in fields:
            fields["base"] = _noise(fields.pop("length"), self.features)
        return super().replace(**fields)

    def log_prob(self, value: Any, *, condition: Any = None) -> Array:
        """The log-density of the values that are not gaps, or NaN if there are none."""
        flow, series, given, _ = self._read(value, condition)
        return score_whole(flow, series, given)

    def step_log_prob(self, series: Any, *, condition: Any = None) -> Array:
        """`log p(y[t] | y[:t])` for each row, with shape `(..., time)`. It sums to `log_prob`.

        A gap scores 0. An infinite value scores `-inf`, from its step on.
        """
        flow, known, given, timeline = self._read(series, condition)
        return score_steps(flow, known, given, timeline)

    def predict(
        self,
        key: Array,
        history: Any,
        steps: int,
        *,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        condition: Any = None,
    ) -> Any:
        """Quantiles of each of the steps that follow `history`, from 4,000 paths.

        Those of whole or rounded values are rounded too.

        Args:
            key: The random key for the paths.
            history: What `fit` takes: a pandas Series or DataFrame, or an array.
            steps: How far to continue.
            quantiles: Levels between 0 and 1.
            condition: The covariates of the history and of the future.

        Returns:
            For a pandas Series, a DataFrame with the future dates as its index and a column for
            each quantile. For a DataFrame, one with a column for each `(column, quantile)`. For
            anything else, an array of shape `(quantiles, ..., steps, features)`.
        """
        check_key("predict", key)
        check_size("TimeSeriesFlow.predict", "steps", steps)
        levels = np.atleast_1d(np.asarray(quantiles, float))
        if levels.ndim != 1 or not len(levels) or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"predict: quantiles must be between 0 and 1, got {quantiles!r}.")
        flow, known, given, timeline = self._read(history, condition, steps)
        ahead = np.arange(steps) if timeline is None else timeline.ahead
        found = quantiles_of(flow, key, known, given, int(ahead.max()) + 1, levels)[..., ahead, :]
        if pandas_index(history) is None:
            return found
        pd, start = importlib.import_module("pandas"), known.shape[-2]
        index = timeline.future if timeline else pd.RangeIndex(start, start + steps)
        columns = pd.Index(levels)
        if not isinstance(history, pd.Series):
            names = history if is_panel(self, history) else self.data_columns or history
            columns = pd.MultiIndex.from_product([list(names), levels])
        table = np.moveaxis(found, (-2, 0), (0, -1)).reshape(steps, -1)
        return pd.DataFrame(table, index, columns)

    def forecast(
        self,
        key: Array,
        history: Any,
        steps: int,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Any = None,
    ) -> Array:
        """Draw the steps that follow `history`, which is read once for all the paths.

        Args:
            key: The random key for the paths.
            history: Known series of shape `(..., time, features)`, or a pandas table.
            steps: How far to continue. Under `jit` it is static, as is `sample_shape`.
            sample_shape: How many paths to draw for each history.
            condition: The covariates of the history and then of the future: `time + steps` rows,
                or a table that has their dates.

        Returns:
            The new steps alone, with shape `(*sample_shape, ..., steps, features)`.
        """
        if is_traced(steps):
            raise TypeError("steps must be static under jit: use static_argnums, or close over it.")
        (steps,) = as_shape([steps], "steps")
        flow, known, given, timeline = self._read(history, condition, steps)
        if timeline is not None:
            steps = len(timeline.dates) - len(timeline.sources)
        paths = draw_paths(flow, key, known, given, steps, as_shape(sample_shape))
        return paths if timeline is None else paths[..., timeline.ahead, :]

    def _read(
        self, series: Any, condition: Any, ahead: int | None = None
    ) -> tuple[Self, Array, Array | None, Timeline | None]:
        """`_arguments` for anything that `fit` takes, and its dates with `ahead` more."""
        series, condition, timeline = by_step(
            series, condition, self.date_step, self.date_zone, ahead or 0
        )
        if is_panel(self, series):
            series, condition = as_panel(self, series, condition)

        def with_columns(name: str, table: Any, width: int | None) -> Any:
            if table is None:
                return None
            array = as_real(as_array(self, f"{name}_columns", table, ()), name)
            return array[:, None] if width == np.ndim(array) == 1 else array

        series = with_columns("data", series, self.features)
        condition = with_columns("condition", condition, self._recurrent.condition_features)
        if ahead is not None and min(np.ndim(series), np.ndim(condition)) > 1:
            check_future(condition, series.shape[-2], ahead, timeline)
        return *self._arguments(series, condition), timeline

    def _standardized(self, series: Array, seen: Array | None) -> tuple[Array, Array]:
        """The series in the network's units, and each step's log-det over what was seen."""
        _, mixing, units = cast(Any, self.bijector.bijectors)
        log_dets = -jnp.log(jnp.abs(units.scale * jnp.diagonal(mixing.matrix)))
        log_dets = row(log_dets, series) + jnp.zeros_like(series)
        if seen is not None:
            series = jnp.where(seen, series, row(units.shift, series))
            log_dets = jnp.where(seen, log_dets, 0)
        return self._units._apply(series, Call(True)).value, log_dets.sum(-1)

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
        check_step(self.date_step, self.date_zone)
        super()._validate()

    @property
    def _units(self) -> Sequential:
        """The map from the network's units to the data's, for one step."""
        return unchecked(Sequential, {"bijectors": self.bijector.bijectors[1:]})

    def _task(self) -> Series:
        return task_for(self._recurrent.linear_path)

    def _start(self, summary: DataSummary) -> Self:
        path: Any = self._recurrent.linear_path
        frozen = summary.within("bijector.bijectors.0.linear_path.").frozen
        if not self.lags or (frozen and not np.any(path.weights)):
            return super()._start(summary)
        if frozen or not is_silent(self) or np.isinf(summary.data).any():
            return self  # A path that stays needs the shift and the scale that it has.
        layers = self._task().started(self, summary.within("bijector."))
        return replace_unchecked(self, bijector=layers)

    def _prior(self) -> dict[str, Prior]:
        priors = self._task().prior(self._recurrent)
        return {f"bijector.bijectors.0.{path}": x for path, x in priors.items()}


def _noise(length: int, features: int) -> StandardNormal:
    check_size("TimeSeriesFlow", "length", length)
    return StandardNormal((length, features))
