"""Whether held-out data falls where a model says that it will, as often as it says."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from scipy.stats import binom

from bijectors.core.arguments import check_size
from distributions.data.arrays import column_names, read_array, shaped
from distributions.data.cells import Name
from distributions.data.frames import UserTable, as_names
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.plot.canvas import label, subplots
from distributions.table.density import TableDensity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 2000
_MOST_COLUMNS = 16
_VALUES_AT_ONCE = 2**16
_LEVELS = np.linspace(0, 1, 51)


def calibration(
    model: Any,
    data: Any,
    *,
    condition: Any = None,
    columns: Name | Sequence[Name] | None = None,
    draws: int = 100,
    key: jax.Array | None = None,
    axes: Any = None,
) -> np.ndarray:
    """Draw each value's rank among the model's draws for its row, and the intervals' coverage.

    Talts et al., "Validating Bayesian Inference Algorithms with Simulation-Based Calibration"
    (2018). A calibrated model has flat histograms and follows the diagonal, within the grey 99%
    bands. A U, or a curve under the diagonal, means that it is too sure of itself. The curve
    "joint" is for the regions of highest density, and so also checks how features go together.

    Args:
        model: A `Distribution`, or a `TableDensity`, which predicts each column from the others.
        data: Rows that the model was not fitted to. Up to 2,000 are used, chosen at random.
        condition: One for each row. A table density takes its `given` columns from `data` by
            default.
        columns: Up to 16 names or positions. The default is all that hold numbers.
        draws: The number of draws for each row.
        key: For the draws. The default is fixed.
        axes: Two axes, for the ranks and the coverage, which are returned.
    """
    check_size("calibration", "draws", draws)
    if not isinstance(model, Distribution | TableDensity):
        raise TypeError("calibration takes a Distribution or a TableDensity, and then the data.")
    key = jax.random.key(0) if key is None else key
    find: Any = _table_ranks if isinstance(model, TableDensity) else _distribution_ranks
    ranks, joint = find(model, data, condition, columns, draws, key)
    axes = subplots(1, 2, figsize=(8, 3.6)) if axes is None else np.asarray(axes).ravel()
    if len(axes) != 2:
        raise ValueError(f"calibration: axes must be two axes, got {len(axes)}.")
    _histograms(axes[0], ranks)
    _coverage(axes[1], ranks, joint)
    return axes


Ranks = tuple[dict[str, np.ndarray], np.ndarray | None]


def _distribution_ranks(
    model: Distribution, data: Any, condition: Any, columns: Any, draws: int, key: jax.Array
) -> Ranks:
    """Each column's ranks, and those of the rows' log-densities if there are several features."""
    if model.batch_shape:
        raise ValueError(f"calibration: the model is a batch of shape {model.batch_shape}.")
    values = read_array(data, "data")
    row, given = model._fit_row_shapes(values.shape)
    values, size = shaped(values, row, "data"), math.prod(row)
    names = column_names(data) or list(range(size))
    chosen = _chosen(names, columns)
    if (condition is None) != (given is None):
        raise ValueError(f"calibration: the model takes {'a' if given else 'no'} condition.")
    known = np.isfinite(values).all(tuple(range(1, values.ndim)))
    if given is not None:
        condition = shaped(read_array(condition, "condition"), given, "condition", len(values))
        known &= np.isfinite(condition).all(tuple(range(1, condition.ndim)))
    rows = _some(np.flatnonzero(known))
    length, each, joint = min(max(_VALUES_AT_ONCE // (draws * size), 1), len(rows)), [], []
    # The last part is filled with rows again, so that all parts share one compiled program.
    for i, part in enumerate(np.resize(rows, (-(-len(rows) // length), length))):
        seen = None if condition is None else condition[part]
        shape = (draws, length) if seen is None else (draws,)
        drawn, scores = model.sample_and_log_prob(jax.random.fold_in(key, i), shape, condition=seen)
        each.append(
            _ranks(np.reshape(drawn, (draws, length, size)), values[part].reshape(-1, size), i)
        )
        if size > 1:
            own = np.asarray(model.log_prob(values[part], condition=seen))
            joint.append(_ranks(-np.asarray(scores), -own, i))
    table = np.concatenate(each)[: len(rows)]
    ranks = {_label(name): table[:, names.index(name)] for name in chosen}
    return ranks, np.concatenate(joint)[: len(rows)] if joint else None


def _table_ranks(
    model: TableDensity, data: Any, condition: Any, columns: Any, draws: int, key: jax.Array
) -> Ranks:
    frame = UserTable(data)
    frame.label(model._order, model.columns)
    cells = frame.read([name for name in frame.names if name in model._order])
    if condition is not None:
        given = UserTable(condition)
        given.label(model.given)
        cells |= given.read(model.given)
    names = [name for name in model.columns if name in cells and cells[name].numeric]
    if len({len(column.values) for column in cells.values()}) != 1:
        raise ValueError("calibration: data and condition must have the same number of rows.")
    rows = _some(np.arange(len(next(iter(cells.values())).values)))
    table = {name: _with_gaps(column.take(rows)) for name, column in cells.items()}
    ranks = {}
    for i, name in enumerate(_chosen(names, columns)):
        drawn = model.predict(table, name).sample(jax.random.fold_in(key, i), draws)
        column = cells[name].take(rows)
        if (known := ~column.missing).any():
            ranks[_label(name)] = _ranks(drawn[known].T, column.values[known], i)
    if not ranks:
        raise ValueError("calibration: the data has no numbers that the model predicts.")
    return ranks, None


def _with_gaps(cells: Any) -> np.ndarray:
    return (
        np.where(cells.missing, np.array(None), cells.values)
        if cells.missing.any()
        else cells.values
    )


def _chosen(names: list[Name], columns: Any) -> list[Name]:
    chosen = names if columns is None else as_names(columns)
    if unknown := [name for name in chosen if name not in names]:
        raise ValueError(f"calibration: choose among {listing(names)}, not {listing(unknown)}.")
    if len(chosen) > _MOST_COLUMNS:
        raise ValueError(f"calibration: choose up to 16 of {listing(names)} with columns=.")
    return chosen


def _some(rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        raise ValueError("calibration: no row has finite values, so there is nothing to draw.")
    return np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]


def _label(name: Name) -> str:
    return name if isinstance(name, str) else f"x[{name}]"


def _ranks(drawn: np.ndarray, values: np.ndarray, seed: int) -> np.ndarray:
    """Ranks along the first axis, spread over their ties: uniform on (0, 1) if all is well."""
    below, ties = (drawn < values).sum(0), (drawn == values).sum(0)
    within = np.random.default_rng(seed).uniform(size=below.shape)
    return (below + within * (ties + 1)) / (len(drawn) + 1)


def _band(ranks: dict[str, np.ndarray], share: Any) -> list[Any]:
    """Between what shares of the rows a calibrated model stays, 99 times in 100."""
    count = min(map(len, ranks.values()))
    return [binom.ppf(level, count, share) / count for level in (0.005, 0.995)]


def _histograms(ax: Axes, ranks: dict[str, np.ndarray]) -> None:
    bins = int(np.clip(min(map(len, ranks.values())) // 50, 4, 20))
    ax.axhspan(*(bins * share for share in _band(ranks, 1 / bins)), color="0.9")
    for values in ranks.values():
        ax.stairs(*np.histogram(values, bins, (0, 1), density=True), baseline=None)
    ax.set(xlim=(0, 1), ylim=(0, max(2, ax.get_ylim()[1])))
    label(ax, "rank among the draws", "density")


def _coverage(ax: Axes, ranks: dict[str, np.ndarray], joint: np.ndarray | None) -> None:
    ax.fill_between(_LEVELS, *_band(ranks, _LEVELS), color="0.9")
    # The smallest region that holds a row has this probability.
    curves: list[Any] = [(name, np.abs(2 * values - 1), None) for name, values in ranks.items()]
    curves += [] if joint is None else [("joint", joint, "black")]
    lines = [
        ax.plot(_LEVELS, (needed[:, None] <= _LEVELS).mean(0), color=color, label=name)[0]
        for name, needed, color in curves
    ]
    for text in ax.legend(lines, [name for name, *_ in curves], frameon=False).get_texts():
        text.set(parse_math=False, usetex=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    label(ax, "probability of the central interval", "share of the rows inside")
