"""Discrete columns, level by level."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from distributions.data.cells import Name
from distributions.data.wording import listing
from distributions.plot.canvas import DATA, MODEL, label, subplots
from distributions.plot.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 50
_MOST_TICKS = 12


def levels(
    model: Any,
    data: Any = None,
    *,
    column: Name | None = None,
    condition: Any = None,
    key: jax.Array | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw each level's share of the data beside its share of 20,000 draws.

    Of more than 50 levels, the commonest are shown. The arguments are those of `density`, with
    one `column`, and `model` may also be a table of samples.
    """
    view = Comparison(model, data, column, condition, key)
    if len(view.names) != 1:
        raise ValueError(f"Choose one of {listing(view.names)} with column=.")
    return bars(subplots() if ax is None else ax, view, style)


def bars(ax: Axes, view: Comparison, style: dict[str, Any]) -> Axes:
    """The picture of `levels`."""
    groups = [(view.draws[:, 0], {"color": MODEL, "label": "model", **style})]
    if view.data is not None:
        groups.insert(0, (view.data[:, 0], {"color": DATA, "label": "data"}))
    values = np.unique(np.concatenate([x for x, _ in groups]))
    shares = np.array(
        [np.bincount(np.searchsorted(values, x), minlength=len(values)) / len(x) for x, _ in groups]
    )
    shown = np.sort(np.argsort(-shares.sum(0), kind="stable")[:_MOST_BARS])
    places, width = np.arange(len(shown)), 0.8 / len(groups)
    for i, (_, options) in enumerate(groups):
        ax.bar(places - 0.4 + (i + 0.5) * width, shares[i, shown], width, **options)
    name = view.names[0]
    if name in view.levels:
        names = [str(view.levels[name][int(x)]) for x in values[shown]]
    elif name in view.dates:
        names = np.datetime_as_string(
            np.rint(values[shown] * 86_400).astype("M8[s]"), "auto"
        ).tolist()
    else:
        names = [f"{x:.6g}" for x in values[shown]]
    _ticks(ax.xaxis, places, names, rotation=90 if sum(map(len, names)) > 40 else 0)
    label(ax, view.labels[0], "share of rows")
    ax.legend(frameon=False)
    return ax


def mark_axis(axis: Any, view: Comparison, name: Name, rotation: float = 0) -> None:
    """Name the levels, or write the dates, on the axis of a column that has them."""
    if name in view.levels and len(view.levels[name]) <= _MOST_TICKS:
        _ticks(axis, np.arange(len(view.levels[name])), list(map(str, view.levels[name])), rotation)
    elif name in view.dates:
        from matplotlib import dates

        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def jittered(rows: np.ndarray, view: Comparison) -> np.ndarray:
    """Rows with their labels spread out, so that points do not hide each other."""
    is_label = [name in view.levels for name in view.names]
    return rows + is_label * np.random.default_rng(0).uniform(-0.3, 0.3, rows.shape)


def _ticks(axis: Any, places: np.ndarray, names: list[str], rotation: float) -> None:
    axis.set_ticks(places, names, rotation=rotation, parse_math=False, usetex=False)
