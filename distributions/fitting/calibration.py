"""Whether data falls where a model says that it will, as often as it says."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import stats

from bijectors.core.arguments import check_key, check_size
from bijectors.core.module import all_modules
from bijectors.math.angles import TURN
from bijectors.neural.cylinder import Periodic
from distributions.columns import as_array, names_of, require_pairing
from distributions.data.arrays import column_names, read_array, shaped
from distributions.data.censored import Censored
from distributions.distribution import Distribution
from distributions.numerics.compiling import quick_jit
from distributions.task import Task
from distributions.trainable import all_parts

_VALUES_AT_ONCE = 2**16
# A warning needs a fault that is both large and unlikely to be chance.
_CHANCE, _GROSS_DISTANCE = 1e-3, 0.15


@dataclass(frozen=True, eq=False)
class Calibration:
    """Where each value lies among the model's draws for its row (Talts et al., 2018).

    Attributes:
        ranks: For each row and column, a rank that is uniform on (0, 1) if the model is right. It
            is NaN where a value is missing. A scalar event has no axis for the columns.
        columns: Their names or positions.
        joint: If a row has several numbers, the mass of the smallest region that holds each row.
    """

    ranks: np.ndarray = field(repr=False)
    columns: Sequence[Any]
    joint: np.ndarray | None = field(default=None, repr=False)

    def coverage(self, level: float, column: Any = None) -> float:
        """The share of the values in their central intervals of this probability.

        By default the values of all the columns are pooled.
        """
        if not 0 <= level <= 1:
            raise ValueError(f"coverage: level must be from 0 to 1, got {level!r}.")
        if column is not None and column not in self.columns:
            raise ValueError(f"coverage: the columns are {list(self.columns)}, not {column!r}.")
        each = self.by_column()
        ranks = np.concatenate(list(each.values())) if column is None else each[column]
        return float(np.mean(np.abs(2 * ranks - 1) <= level))

    @property
    def p_value(self) -> float:
        """The chance of ranks this far from uniform if the model is right.

        It is the least of Kolmogorov-Smirnov tests of each column's ranks, of their distances from
        the middle, and of `joint`, times the number of those tests.
        """
        tests = self._tests()
        return min(len(tests) * min(p for _, _, p in tests), 1.0)

    def by_column(self) -> dict[Any, np.ndarray]:
        """The ranks of each column that has any, without its gaps."""
        table = self.ranks.reshape(len(self.ranks), len(self.columns))
        pairs = zip(self.columns, table.T, strict=True)
        return {name: x[~np.isnan(x)] for name, x in pairs if not np.isnan(x).all()}

    def gross_misfit(self) -> list[str]:
        """A warning, if the model is far off in a column beyond doubt."""
        tests = replace(self, joint=None)._tests()
        gross = [t for t in tests if t[1] > _GROSS_DISTANCE and t[2] < _CHANCE / len(tests)]
        if not gross:
            return []
        name, distance, _ = max(gross, key=lambda test: test[1])
        fault = (
            f"of the values of column {name!r}, {self.coverage(0.5, name):.0%} are in its 50% "
            f"interval, {self.coverage(0.9, name):.0%} in its 90% one and "
            f"{np.mean(self.by_column()[name] > 0.5):.0%} above its median"
        )
        return [
            f"the model is badly calibrated on the held-out rows, with probabilities off by "
            f"{distance:.2f}: {fault}. Give it more rows or a more flexible model."
        ]

    def _tests(self) -> list[tuple[Any, float, float]]:
        """The column, or None for the whole row; the distance from uniform; and the p-value."""
        sets = [(k, x) for k, r in self.by_column().items() for x in (r, np.abs(2 * r - 1))]
        if self.joint is not None:
            sets.append((None, self.joint[~np.isnan(self.joint)]))
        found = []
        for name, ranks in sets:
            steps = np.arange(len(ranks) + 1) / len(ranks)
            ranks = np.sort(ranks)
            distance = max((steps[1:] - ranks).max(), (ranks - steps[:-1]).max())
            found.append((name, distance, 2 * float(stats.ksone.sf(distance, len(ranks)))))
        return found

    def __repr__(self) -> str:
        return (
            f"Calibration(rows={len(self.ranks)}, coverage(0.9)={self.coverage(0.9):.3f}, "
            f"p_value={self.p_value:.3g})"
        )


def calibration(
    key: Array, model: Any, data: Any, *, condition: Any = None, draws: int = 100
) -> Calibration:
    """Rank each value of the data among the model's draws for its row.

    Args:
        key: A random key for the draws.
        model: A `Distribution`, or a `TableDensity`, which predicts each column from the others.
        data: Rows that the model was not fitted to. A missing value gets no rank.
        condition: One for each row. A table density takes its `given` columns from `data` by
            default.
        draws: The number of draws for each row.

    Examples:
        >>> from distributions import Normal
        >>> x = Normal(0.0, 2.0).sample(jax.random.key(0), 2000)
        >>> too_sure = calibration(jax.random.key(1), Normal(), x)
        >>> too_sure.coverage(0.9), too_sure.p_value < 1e-6
        (0.6, True)
    """
    check_key("calibration", key)
    check_size("calibration", "draws", draws)
    if isinstance(data, Censored):
        raise TypeError("calibration ranks exact values, and takes no Censored data.")
    return ranks_of(model, key, data, condition, draws)


@functools.singledispatch
def ranks_of(model: Any, key: Array, data: Any, condition: Any, draws: int) -> Calibration:
    """`calibration` for each kind of model."""
    raise TypeError("calibration takes a key, a Distribution or a TableDensity, and then the data.")


@ranks_of.register
def _(model: Distribution, key: Array, data: Any, condition: Any, draws: int) -> Calibration:
    if model.batch_shape:
        raise ValueError(f"calibration: the model is a batch of shape {model.batch_shape}.")
    if (condition is None) != (model.condition_shape is None):
        raise ValueError(
            f"calibration: the model takes {'a' if condition is None else 'no'} condition."
        )
    require_pairing({"data": data, "condition": condition})
    names: Any = column_names(data)
    names = names and (names_of(model, "data_columns") or names)
    values = read_array(as_array(model, "data_columns", data, model.event_shape), "data")
    row, given = Task().row_shapes(model, values.shape)
    values, size = shaped(values, row, "data"), math.prod(row)
    if row != model.event_shape:
        raise ValueError(f"calibration: the model draws rows of shape {model.event_shape}.")
    known = np.isfinite(values).reshape(len(values), -1).all(1)
    if isinstance(given, tuple):
        condition = read_array(as_array(model, "condition_columns", condition, given), "condition")
        model, condition = model._read_condition(shaped(condition, given, "condition", len(values)))
        condition = np.asarray(condition)
    values = np.asarray(model._arguments(on_one_turn(model, values), None)[1])

    ranks, rows = np.full((len(values), size + 1), np.nan), np.flatnonzero(known)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    length = 2 ** int(math.log2(min(max(_VALUES_AT_ONCE // (draws * size), 1), 128)))
    # The last part is filled with rows again, so that all parts share one compiled program.
    for i, part in enumerate(np.resize(rows, (-(-len(rows) // length), length))):
        seen = None if condition is None else condition[part]
        drawn, own = jax.device_get(_draw_and_score(model, key, i, values[part], seen, draws))
        ranks[part] = np.where(np.isnan(own[:, -1:]), np.nan, ranks_among(drawn, own, rng))
    if np.isnan(ranks).all():
        raise ValueError("calibration: no row has finite values, so there is nothing to rank.")
    columns = names if names and len(names) == size else range(size)
    return Calibration(
        ranks[:, :-1].reshape(-1, *row), tuple(columns), ranks[:, -1] if size > 1 else None
    )


def on_one_turn(model: Distribution, values: np.ndarray) -> np.ndarray:
    """The values with their angles in [-π, π), as those of draws are."""
    return np.where(_angles(model), (values + math.pi) % TURN - math.pi, values)


def _angles(model: Distribution) -> np.ndarray:
    """Which numbers of an event are the same a whole turn on. Draws of those lie in [-π, π]."""
    for _, module in all_modules(model):
        if isinstance(module, Periodic) and module._event_shape == model.event_shape:
            return np.array(module.is_angle)
    return np.array(any(getattr(part, "_circular", False) for _, part in all_parts(model)))


@functools.partial(quick_jit, static_argnums=5)
def _draw_and_score(
    model: Distribution, key: Array, part: int, values: Array, condition: Any, draws: int
) -> tuple[Array, Array]:
    """Draws for each row, and the rows, as vectors that end in minus their log-density."""
    shape = (draws, len(values)) if condition is None else (draws,)
    drawn, scores = model.sample_and_log_prob(
        jax.random.fold_in(key, part), shape, condition=condition
    )
    own = model.log_prob(values, condition=condition)

    def joined(x: Array, log_prob: Array) -> Array:
        return jax.numpy.concatenate([x.reshape(*log_prob.shape, -1), -log_prob[..., None]], -1)

    return joined(drawn, scores), joined(values, own)


def ranks_among(drawn: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ranks along the first axis, spread over their ties: uniform on (0, 1) if all is well."""
    below, ties = (drawn < values).sum(0), (drawn == values).sum(0)
    return (below + rng.uniform(size=below.shape) * (ties + 1)) / (len(drawn) + 1)
