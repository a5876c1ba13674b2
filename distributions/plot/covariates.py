"""Plots of a conditional distribution of one number, along a covariate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri, ndtri_exp

from distributions.columns import as_array, names_of
from distributions.data.arrays import column_names, read_array
from distributions.data.cells import Name
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.plot.canvas import DATA, MODEL, label, subplots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 200
_MAX_ROWS = 5000
_FEW_VALUES = 10


class _Observed(NamedTuple):
    """The complete rows, and the names of the data and of the condition's columns."""

    values: np.ndarray
    condition: np.ndarray
    name: Name
    features: list[Name]

    @classmethod
    def of(cls, owner: str, model: Any, data: Any, condition: Any) -> _Observed:
        shape = model.condition_shape if isinstance(model, Distribution) else None
        if len(shape or ()) != 1 or model.batch_shape or model.event_shape not in [(), (1,)]:
            raise TypeError(
                f"{owner} takes one conditional distribution of one number, such as a Conditional. "
                "For a TableDensity, see plot.bands and plot.calibration."
            )
        if condition is None:
            raise ValueError(f"{owner} needs condition=, with one for each row.")
        if (known := names_of(model, "condition_columns")) and column_names(condition):
            rows = np.asarray(as_array(model, "condition_columns", condition, shape or ()), float)
            condition = dict(zip(known, rows.T, strict=True))
        values, rows = read_array(data, "data"), read_array(condition, "condition")
        rows = rows[:, None] if rows.ndim == 1 else rows
        if values.shape[1:] not in [(), (1,)] or rows.shape != values.shape[:1] + (shape or ()):
            raise ValueError(
                f"{owner} needs one value and one condition of shape {shape} for each row, got "
                f"the shapes {values.shape} and {np.shape(condition)}."
            )
        values, rows = values.ravel().astype(float), rows.astype(float)
        if not (complete := np.isfinite(values) & np.isfinite(rows).all(1)).any():
            raise ValueError(f"{owner}: no row is complete, so there is nothing to draw.")
        (name,), features = _names(data) or ["x"], _names(condition) or [*range(rows.shape[1])]
        return cls(values[complete], rows[complete], name, features)

    def position(self, feature: Name | None, argument: str) -> int:
        """Which column of the condition is meant by a name or a position."""
        if feature is None and len(self.features) == 1:
            return 0
        for known in (self.features, [*range(len(self.features))]):
            if feature is not None and feature in known:
                return known.index(feature)
        raise ValueError(f"{argument} must be one of {listing(self.features)}, got {feature!r}.")

    def title(self, position: int) -> str:
        """What an axis or a legend calls that column."""
        if isinstance(name := self.features[position], str):
            return name
        return "condition" if len(self.features) == 1 else f"condition[{name}]"


def centiles(
    model: Distribution,
    data: Any,
    *,
    condition: Any,
    levels: Sequence[float] = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97),
    against: Name | None = None,
    at: Mapping[Name, float] | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a model's quantiles along a covariate, over the data: a growth chart.

    Args:
        model: A conditional distribution of one number.
        data: One value for each row.
        condition: One condition for each row.
        levels: The probability below each curve.
        against: The name or the position of the covariate, if the condition has several.
        at: Values for the other covariates, which are at their medians by default. Where one has
            ten different values or fewer, only the rows that match it are drawn.
        ax: The axes to draw on; a new figure by default.
        **style: Passed to Matplotlib for the curves, such as `color`.
    """
    seen, levels = _Observed.of("centiles", model, data, condition), np.ravel(levels).tolist()
    if not levels or not all(0 < level < 1 for level in levels):
        raise ValueError(f"levels must be between 0 and 1, as 0.97 is, got {levels!r}.")
    across = seen.position(against, "against")
    held = np.quantile(seen.condition, 0.5, axis=0, method="lower")
    for feature, value in (at or {}).items():
        held[seen.position(feature, "Each key of at")] = value
    x, shown = seen.condition[:, across], np.ones(len(seen.values), bool)
    for position, column in enumerate(seen.condition.T):
        if position != across and len(np.unique(column)) <= _FEW_VALUES:
            shown &= np.isclose(column, held[position])

    # Evenly spaced points, and more of them where the rows crowd.
    shares = np.linspace(0, 1, _POINTS)
    grid = np.sort(np.append(x.min() + shares * np.ptp(x), np.quantile(x, shares)))
    asked = np.where(np.arange(len(held)) == across, grid[:, None], held)
    curves = np.reshape(model.quantile(np.c_[levels], condition=asked), (len(levels), -1))

    ax = subplots() if ax is None else ax
    rows = np.random.default_rng(0).permutation(np.flatnonzero(shown))[:_MAX_ROWS]
    size = 7 if len(rows) < 600 else 3
    ax.scatter(x[rows], seen.values[rows], s=size, color=DATA, alpha=0.5, linewidths=0)
    name = style.pop("label", None)
    for level, curve in zip(levels, curves, strict=True):
        (line,) = ax.plot(grid, curve, **{"color": MODEL, "linewidth": 1 + (level == 0.5), **style})
        beside: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": 8}
        ax.annotate(f"{100 * level:g}", (grid[-1], curve[-1]), (3, 0), **beside)
    if name is not None:
        line.set_label(name)
        ax.legend(frameon=False)
    label(ax, seen.title(across), seen.name)
    return ax


def qq_within_ranges(
    model: Any, data: Any, condition: Any, by: Any, ranges: Any, ax: Axes | None, style: Any
) -> Axes:
    """The rows' z-scores against a standard normal's quantiles, for each range of a covariate."""
    seen = _Observed.of("qq with ranges", model, data, condition)
    position = seen.position(by, "by")
    x, title = seen.condition[:, position], seen.title(position)
    events, tails = seen.values.reshape(-1, *model.event_shape), (model.log_cdf, model.log_sf)
    below, above = (np.asarray(tail(events, condition=seen.condition)) for tail in tails)
    scores = np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
    ax = subplots() if ax is None else ax
    for words, chosen in _ranges(x, 4 if ranges is None else ranges):
        expected = ndtri((np.arange(chosen.sum()) + 0.5) / chosen.sum())
        own = {"linestyle": "", "marker": ".", **style, "label": words}
        ax.plot(expected, np.sort(scores[chosen]), **own)
    ax.axline((0, 0), slope=1, color="0.5", linewidth=1, zorder=1)
    label(ax, "standard normal", f"{seen.name}: z-score")
    ax.legend(frameon=False, title=title).get_title().set(parse_math=False, usetex=False)
    return ax


def _ranges(x: np.ndarray, ranges: Any) -> list[tuple[str, np.ndarray]]:
    """The name and the rows of each range that has any."""
    if isinstance(ranges, int | np.integer) and ranges > 0:
        if len(values := np.unique(x)) <= ranges:
            return [(f"{value:g}", x == value) for value in values]
        edges = np.unique(np.quantile(x, np.linspace(0, 1, ranges + 1)))
    elif (edges := np.asarray(ranges, float)).ndim != 1 or not (np.diff(edges) > 0).all():
        raise ValueError(f"ranges must be a positive count or increasing edges, got {ranges!r}.")
    place = np.searchsorted(edges, x, "right") - (x == edges[-1:])
    found = [(f"{edges[i - 1]:.4g} to {edges[i]:.4g}", place == i) for i in range(1, len(edges))]
    if not (found := [pair for pair in found if pair[1].any()]):
        raise ValueError(f"No row lies between the edges {ranges!r}: nothing to draw.")
    return found


def _names(value: Any) -> list[Name] | None:
    name = getattr(value, "name", None)
    return column_names(value) or ([name] if isinstance(name, str) and name else None)
