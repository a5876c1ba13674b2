"""Plots that hold a model against its data."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from distributions.data.cells import Name
from distributions.data.censored import Censored
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.plot.canvas import DATA, MODEL, label, subplots
from distributions.plot.censored import bounds_of, estimated, histogram, known_quantiles
from distributions.plot.comparison import Comparison
from distributions.plot.covariates import qq_of_scores
from distributions.plot.discrete import bars, jittered, mark_axis
from distributions.stats.grids import rounding_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 2000
_MAX_CORNER = 16


def density(
    model: Any,
    data: Any = None,
    *,
    columns: Name | Sequence[Name] | None = None,
    condition: Any = None,
    key: jax.Array | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a density over the data: a curve or bars for one column, contours for two.

    The contours enclose 25, 50, 75 and 95% of the mass. If the model has other columns
    than those drawn, the marginal density is estimated from 20,000 draws.

    Args:
        model: A `Distribution` over a number or a vector, or a `TableDensity`.
        data: An array, a table or `Censored`, whose bars are a Kaplan-Meier or Turnbull estimate.
        columns: One or two names or positions; needed if the model has more than two.
        condition: The model's `condition`, or a table density's `given`. With several rows the
            picture averages over them. A table density takes them from `data` by default.
        key: For the draws. The default is fixed.
        ax: The axes to draw on; a new figure by default.
        **style: Passed to Matplotlib for the curve or the contours, such as `label="normal"`.
    """
    condition = _by_row(model, condition)
    if isinstance(data, Censored):
        return _censored_density(_of_one_number(model, condition, key), data, ax, style)
    view = Comparison(model, data, columns, condition, key)
    if len(view.names) not in (1, 2):
        raise ValueError(f"Choose one or two of {listing(view.names)} with columns=.")
    ax = subplots() if ax is None else ax
    if len(view.names) == 1 and view.is_discrete(view.names[0]):
        return bars(ax, view, style)
    (_curve if len(view.names) == 1 else _contours)(ax, view, style)
    for axis, name in zip([ax.xaxis, ax.yaxis], view.names, strict=False):
        mark_axis(axis, view, name)
    return ax


def qq(
    model: Any,
    data: Any,
    *,
    column: Name | None = None,
    condition: Any = None,
    by: Name | Sequence[Name] | None = None,
    ranges: int | Sequence[float] | None = None,
    key: jax.Array | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the data's quantiles against the model's. A good fit follows the diagonal.

    The model's quantiles are exact if it has a `quantile` method, and come from 20,000 draws
    otherwise. The arguments are those of `density`, with one `column`.

    With `by` or `ranges`, a conditional model is checked within ranges of a covariate, in which
    each row's z-score under its own condition is drawn against a standard normal. `by` is the name
    or the position of the covariate, if the condition has several, or a list of them to cross.
    `ranges` is their edges, or a number of ranges with equal counts: 4 by default. Groups are also
    cut into ranges of the covariate along which they fit worst, unless `ranges=1`, and only the ten
    worst sets are drawn.

    The quantiles of `Censored` data are a Kaplan-Meier or Turnbull estimate. With a condition for
    each row, they are those of its z-scores.
    """
    condition = _by_row(model, condition)
    view = _of_one_number(model, condition, key) if isinstance(data, Censored) else None
    if by is not None or ranges is not None or (view and not view.exact):
        values = data if column is None or view else data[column]
        return qq_of_scores(model, values, condition, by, ranges, ax, style)
    if view:
        return _censored_qq(view, data, ax, style)
    view = Comparison(model, data, column, condition, key)
    if len(view.names) != 1 or view.data is None:
        raise ValueError(f"Pass data, and choose one of {listing(view.names)} with column=.")
    observed = np.sort(view.data[:, 0])
    levels = (np.arange(len(observed)) + 0.5) / len(observed)
    expected = None
    if isinstance(model, Distribution) and not model.event_shape and condition is None:
        with suppress(NotImplementedError):
            expected = np.asarray(model.quantile(levels))
    if expected is None:
        expected = np.quantile(view.draws[:, 0], levels)
    return _quantile_pairs(ax, expected, observed, view.labels[0], style)


def _quantile_pairs(
    ax: Axes | None, expected: np.ndarray, observed: np.ndarray, name: str, style: dict[str, Any]
) -> Axes:
    if not len(observed):
        raise ValueError("The data tells no quantile, so there is nothing to draw.")
    ax = subplots() if ax is None else ax
    ends = [min(expected[0], observed[0]), max(expected[-1], observed[-1])]
    ax.plot(expected, observed, **{"linestyle": "", "marker": ".", **style})
    ax.plot(ends, ends, color="0.5", linewidth=1, zorder=1)
    label(ax, f"{name}: model", f"{name}: data")
    if "label" in style:
        ax.legend(frameon=False)
    return ax


def corner(
    model: Any,
    data: Any,
    *,
    columns: Sequence[Name] | None = None,
    condition: Any = None,
    key: jax.Array | None = None,
    axes: Any = None,
) -> np.ndarray:
    """Draw the data against samples, for each column and each pair of up to 16 columns.

    The arguments are those of `density`, but `model` may also be a table of samples, and `axes`
    is a square array of axes, which is returned.
    """
    view = Comparison(model, data, columns, condition, key)
    size = len(view.names)
    if not 0 < size <= _MAX_CORNER or view.data is None:
        raise ValueError(f"Pass data, and choose 1 to {_MAX_CORNER} columns with columns=.")
    if axes is None:
        axes = subplots(size, size, figsize=(1.5 * size + 1.5,) * 2, squeeze=False)
    axes = np.atleast_2d(axes)
    if axes.shape != (size, size):
        raise ValueError(f"axes must have shape {(size, size)}, got {axes.shape}.")
    edges = [_bins(x, _limits(x, y)) for x, y in zip(view.data.T, view.draws.T, strict=True)]
    for i, name in enumerate(view.names):
        if name in view.levels:
            edges[i] = np.arange(len(view.levels[name]) + 1) - 0.5
    count = min(len(view.data), len(view.draws), _MAX_POINTS)
    for (i, j), ax in np.ndenumerate(axes):
        if j > i:
            ax.set_axis_off()
            continue
        if i == j:
            handles = [
                ax.stairs(*_histogram(view.data[:, i], edges[i]), fill=True, **_BARS),
                ax.stairs(*_histogram(view.draws[:, i], edges[i]), label="samples", **_LINE),
            ]
            ax.set_yticks([])
        else:
            for rows, color in [(view.draws, MODEL), (view.data, DATA)]:
                _scatter(ax, jittered(_thin(rows, count), view)[:, [j, i]], color)
            ax.set_ylim(edges[i][0], edges[i][-1])
            ax.locator_params(axis="y", nbins=4)
            mark_axis(ax.yaxis, view, view.names[i])
        ax.set_xlim(edges[j][0], edges[j][-1])
        ax.locator_params(axis="x", nbins=4)
        mark_axis(ax.xaxis, view, view.names[j], rotation=45)
        bottom, left = i == size - 1, j == 0 < i
        ax.tick_params(labelbottom=bottom, labelleft=left)
        label(ax, view.labels[j] if bottom else None, view.labels[i] if left else None)
    axes[0, -1].legend(handles=handles, frameon=False, loc="center" if size > 1 else "best")
    return axes


_BARS: dict[str, Any] = {"color": DATA, "alpha": 0.4, "label": "data"}
_LINE: dict[str, Any] = {"color": MODEL, "linewidth": 1.5}


def _by_row(model: Any, condition: Any) -> Any:
    """As in `fit`, a single covariate needs no axis of its own."""
    single = isinstance(model, Distribution) and model.condition_shape == (1,)
    plain = isinstance(condition, np.ndarray | jax.Array | list) and np.ndim(condition) == 1
    return np.asarray(condition)[:, None] if single and plain and len(condition) > 1 else condition


def _of_one_number(model: Any, condition: Any, key: jax.Array | None) -> Comparison:
    if not isinstance(model, Distribution) or model.event_shape not in [(), (1,)]:
        raise TypeError("Censored data is drawn against a distribution of one number.")
    return Comparison(model, None, None, condition, key)


def _censored_qq(view: Comparison, data: Censored, ax: Axes | None, style: Any) -> Axes:
    observed, levels = known_quantiles(found := estimated(bounds_of(data)))
    before = float(view.model.cdf(found.entry, condition=view.condition))
    expected = view.model.quantile(before + (1 - before) * levels, condition=view.condition)
    return _quantile_pairs(ax, np.ravel(expected), observed, view.labels[0], style)


def _censored_density(view: Comparison, data: Censored, ax: Axes | None, style: Any) -> Axes:
    found = estimated(bounds := bounds_of(data))
    heights, edges = histogram(found, bounds)
    # The estimate knows nothing of the values below its entry, so the model's share stands in.
    share = np.mean(view.model.sf(found.entry, condition=view.condition))
    ax = subplots() if ax is None else ax
    ax.stairs(share * heights, edges, fill=True, **_BARS)
    low, high = _limits(view.draws[:, 0])
    reach = np.ptp(edges) / 2
    limits = np.clip([low, high], edges[[0, -1]] - [reach, 0], edges[[0, -1]] + [0, reach])
    _model_curve(ax, view, (limits[0], limits[1]), style)
    return ax


def _curve(ax: Axes, view: Comparison, style: dict[str, Any]) -> None:
    x = (view.draws if view.data is None else view.data)[:, 0]
    limits = _limits(x)
    if view.data is not None:
        ax.stairs(*_histogram(x, _bins(x, limits)), fill=True, **_BARS)
    _model_curve(ax, view, limits, style)


def _model_curve(ax: Axes, view: Comparison, limits: tuple[float, float], style: Any) -> None:
    if view.exact:
        grid = np.linspace(*limits, 512)
        height = view.prob(grid[:, None])
    else:
        height, edges = _histogram(view.draws[:, 0], _bins(view.draws[:, 0], limits))
        grid = (edges[:-1] + edges[1:]) / 2
    # Each further model on the same axes takes the next colour.
    ax.plot(grid, height, **{"color": f"C{len(ax.lines) + 1}", "label": "model", **style})
    label(ax, view.labels[0], "density")
    ax.legend(frameon=False)


def _contours(ax: Axes, view: Comparison, style: dict[str, Any]) -> None:
    points = view.draws if view.data is None else view.data
    limits = [_limits(x) for x in jittered(points, view).T]
    grids = [np.linspace(*ends, 128) for ends in limits]
    if view.exact:
        mesh = np.stack(np.meshgrid(*grids), axis=-1)
        height = view.prob(mesh.reshape(-1, 2)).reshape(mesh.shape[:2])
    else:
        # A Gaussian kernel estimate, which factors over the two axes.
        across, up = (
            np.exp(-0.5 * ((grid[:, None] - x) / (2.5 * (grid[1] - grid[0]))) ** 2)
            for grid, x in zip(grids, jittered(view.draws, view).T, strict=True)
        )
        height = up @ across.T
    if view.data is not None:
        _scatter(ax, jittered(_thin(view.data, _MAX_POINTS), view), DATA)
    if (levels := view.levels_holding(masses := np.array([0.95, 0.75, 0.5, 0.25]))) is None:
        ordered = np.sort(height, axis=None)
        levels = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() * (1 - masses))]
    color = style.pop("color", MODEL)
    if "label" in style:  # Contours have no legend entry of their own.
        ax.plot([], color=color, label=style.pop("label"))
        ax.legend(frameon=False)
    ax.contour(*grids, height, **{"levels": np.unique(levels), "colors": color, **style})
    label(ax, *view.labels)


def _limits(x: np.ndarray, draws: np.ndarray | None = None) -> tuple[float, float]:
    """A range that holds the data and most draws, but is not stretched by far outliers."""
    first, last = np.quantile(x, [0.01, 0.99], method="nearest")
    reach = (last - first) or np.ptp(x)
    near = x[(x >= first - reach) & (x <= last + reach)]
    if draws is not None:
        near = np.append(near, np.quantile(draws, [0.01, 0.99]))
    margin = 0.08 * np.ptp(near) or 0.5
    return near.min() - margin, near.max() + margin


def _bins(x: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Edges that give each bin as many of a rounded column's values, or the bars would beat."""
    low, high = limits
    width = (high - low) / np.clip(3 * len(x) ** (1 / 3), 10, 80)
    if step := rounding_step(x, high - low):
        width = step * max(round(width / step), 1)
        edge = np.quantile(x, 0.5, method="nearest") - step / 2
        low = edge - width * np.ceil((edge - low) / width)
    return low + width * np.arange(np.ceil((high - low) / width) + 1)


def _histogram(x: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Heights on the scale of a density, with the rows that are out of view counted."""
    return np.histogram(x, edges)[0] / (len(x) * np.diff(edges)), edges


def _thin(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.random.default_rng(0).choice(len(rows), min(count, len(rows)), replace=False)]


def _scatter(ax: Axes, points: np.ndarray, color: str) -> None:
    size = 7 if len(points) < 600 else 3
    ax.scatter(points[:, 0], points[:, 1], s=size, color=color, alpha=0.6, linewidths=0)
