"""Whether held-out data falls where a model says that it will, as often as it says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from scipy.stats import binom

from distributions.data.cells import Name
from distributions.data.frames import as_names
from distributions.data.wording import listing
from distributions.fitting.calibration import calibration as ranked
from distributions.plot.canvas import label, subplots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 16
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
        data: Rows that the model was not fitted to.
        condition: One for each row. A table density takes its `given` columns from `data` by
            default.
        columns: Up to 16 names or positions. The default is all that hold numbers.
        draws: The number of draws for each row.
        key: For the draws. The default is fixed.
        axes: Two axes, for the ranks and the coverage, which are returned.
    """
    key = jax.random.key(0) if key is None else key
    found = ranked(key, model, data, condition=condition, draws=draws)
    each, joint = found.by_column(), found.joint
    ranks = {_label(name): each[name] for name in _chosen(list(each), columns)}
    joint = None if joint is None else joint[~np.isnan(joint)]
    axes = subplots(1, 2, figsize=(8, 3.6)) if axes is None else np.asarray(axes).ravel()
    if len(axes) != 2:
        raise ValueError(f"calibration: axes must be two axes, got {len(axes)}.")
    _histograms(axes[0], ranks)
    _coverage(axes[1], ranks, joint)
    return axes


def _chosen(names: list[Name], columns: Any) -> list[Name]:
    chosen = names if columns is None else as_names(columns)
    if unknown := [name for name in chosen if name not in names]:
        raise ValueError(f"calibration: choose among {listing(names)}, not {listing(unknown)}.")
    if len(chosen) > _MOST_COLUMNS:
        raise ValueError(f"calibration: choose up to 16 of {listing(names)} with columns=.")
    return chosen


def _label(name: Name) -> str:
    return name if isinstance(name, str) else f"x[{name}]"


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
