"""Plots of a conditional distribution of one number, along a covariate."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, ndtri_exp

from distributions.columns import as_array, covariates_of, names_of, require_pairing
from distributions.data.arrays import column_names, read_array
from distributions.data.cells import Name
from distributions.data.censored import Censored, indexed
from distributions.data.wording import listing
from distributions.distribution import Distribution
from distributions.fitting.result import FitResult
from distributions.plot.canvas import DATA, MODEL, label, subplots
from distributions.plot.censored import bounds_of, estimated, known_quantiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 200
_MAX_ROWS = 5000
_FEW_VALUES = 10
_RANGES, _MOST_SETS = 4, 10


class _Observed(NamedTuple):
    """The complete rows, and the names of the data and of the condition's columns.

    Attributes:
        bounds: For censored data, as `bounds_of` has them. Its `values` are the exact ones, or NaN.
        factors: The model's columns of levels, by position.
    """

    values: np.ndarray
    bounds: np.ndarray | None
    condition: np.ndarray
    name: Name
    features: list[Name]
    factors: dict[int, Any]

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
        require_pairing({"data": indexed(data), "condition": condition})
        known, covariates = names_of(model, "condition_columns"), covariates_of(model)
        if covariates or (known and column_names(condition)):
            rows = np.asarray(as_array(model, "condition_columns", condition, shape or ()), float)
            condition = dict(zip(known or (), np.atleast_2d(rows.T), strict=True))
        bounds = bounds_of(data) if isinstance(data, Censored) else None
        values = (
            read_array(data, "data")
            if bounds is None
            else np.where(bounds[0] == bounds[1], bounds[0], np.nan)
        )
        rows = read_array(condition, "condition")
        rows = rows[:, None] if rows.ndim == 1 else rows
        if values.shape[1:] not in [(), (1,)] or rows.shape != values.shape[:1] + (shape or ()):
            raise ValueError(
                f"{owner} needs one value and one condition of shape {shape} for each row, got "
                f"the shapes {values.shape} and {np.shape(condition)}."
            )
        values, rows = values.ravel().astype(float), rows.astype(float)
        complete = (np.isfinite(values) | (bounds is not None)) & np.isfinite(rows).all(1)
        if not complete.any():
            raise ValueError(f"{owner}: no row is complete, so there is nothing to draw.")
        (name,), features = (
            _names(indexed(data)) or ["x"],
            _names(condition) or [*range(rows.shape[1])],
        )
        factors = {factor.column: factor for factor in covariates.factors} if covariates else {}
        bounds = None if bounds is None else bounds[:, complete]
        return cls(values[complete], bounds, rows[complete], name, features, factors)

    def position(self, feature: Name | None, argument: str) -> int:
        """Which column of the condition is meant by a name or a position."""
        numeric = [i for i in range(len(self.features)) if i not in self.factors]
        if feature is None and 1 in (len(self.features), len(numeric)):
            return numeric[0] if numeric else 0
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
    model: Distribution | FitResult[Any],
    data: Any,
    *,
    condition: Any,
    levels: Sequence[float] = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97),
    against: Name | None = None,
    at: Mapping[Name, Any] | None = None,
    band: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a model's quantiles along a covariate, over the data: a growth chart.

    Args:
        model: A conditional distribution of one number, or the `FitResult` of one.
        data: One value for each row. Of `Censored` data, the exact values are drawn.
        condition: One condition for each row.
        levels: The probability below each curve.
        against: The name or the position of the covariate, if the condition has several numbers.
        at: Values for the other covariates. By default a number is at its median, and a factor at
            its commonest level. Only the rows that match are drawn, for a factor and for a number
            with ten different values or fewer. The title names these values.
        band: With a `FitResult`, the level of a confidence band for each curve, such as 0.95.
        ax: The axes to draw on; a new figure by default.
        **style: Passed to Matplotlib for the curves, such as `color`.
    """
    result, model = (model, model.model) if isinstance(model, FitResult) else (None, model)
    if band is not None and result is None:
        raise TypeError("centiles: band= needs the result of fit, in the place of its model.")
    seen, levels = _Observed.of("centiles", model, data, condition), np.ravel(levels).tolist()
    if not levels or not all(0 < level < 1 for level in levels):
        raise ValueError(f"levels must be between 0 and 1, as 0.97 is, got {levels!r}.")
    across = seen.position(against, "against")
    if across in seen.factors:
        raise ValueError(
            f"against must be a column of numbers, but {seen.title(across)!r} has levels."
        )
    held = np.quantile(seen.condition, 0.5, axis=0, method="lower")
    for position in seen.factors:
        codes, counts = np.unique(seen.condition[:, position], return_counts=True)
        held[position] = codes[counts.argmax()]
    for feature, value in (at or {}).items():
        if (position := seen.position(feature, "Each key of at")) in seen.factors:
            value = covariates_of(model).encode(seen.features[position], value)
        held[position] = value
    x, matching, words = seen.condition[:, across], np.ones(len(seen.values), bool), []
    for position in (i for i in range(len(held)) if i != across):
        column, factor = seen.condition[:, position], seen.factors.get(position)
        if factor or len(np.unique(column)) <= _FEW_VALUES:
            matching &= column == held[position] if factor else np.isclose(column, held[position])
        value = factor.level(held[position]) if factor else f"{held[position]:.6g}"
        words.append(f"{seen.title(position)} = {value}")

    # Evenly spaced points, and more of them where the rows crowd.
    shares = np.linspace(0, 1, _POINTS)
    own = x[matching] if len(np.unique(x[matching])) > 1 else x
    grid = np.sort(np.append(own.min() + shares * np.ptp(own), np.quantile(own, shares)))
    asked = np.where(np.arange(len(held)) == across, grid[:, None], held)

    def curves_of(model: Any) -> Any:
        return model.quantile(np.c_[levels], condition=asked).reshape(len(levels), -1)

    curves = np.asarray(curves_of(model))
    bands = result.interval(curves_of, band)[1:] if result and band is not None else None

    ax = subplots() if ax is None else ax
    rows = np.random.default_rng(0).permutation(
        np.flatnonzero(matching & np.isfinite(seen.values))
    )[:_MAX_ROWS]
    size = 7 if len(rows) < 600 else 3
    ax.scatter(x[rows], seen.values[rows], s=size, color=DATA, alpha=0.5, linewidths=0)
    name = style.pop("label", None)
    for i, (level, curve) in enumerate(zip(levels, curves, strict=True)):
        (line,) = ax.plot(grid, curve, **{"color": MODEL, "linewidth": 1 + (level == 0.5), **style})
        if bands:
            ax.fill_between(grid, bands[0][i], bands[1][i], color=line.get_color(), alpha=0.2, lw=0)
        beside: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": 8}
        ax.annotate(f"{100 * level:g}", (grid[-1], curve[-1]), (3, 0), **beside)
    if name is not None:
        line.set_label(name)
        ax.legend(frameon=False)
    if words and not ax.get_title():
        ax.set_title(", ".join(words), fontsize="medium", parse_math=False, usetex=False, wrap=True)
    label(ax, seen.title(across), seen.name)
    return ax


def qq_of_scores(
    model: Any, data: Any, condition: Any, by: Any, ranges: Any, ax: Axes | None, style: Any
) -> Axes:
    """The rows' z-scores against a standard normal's quantiles, for each set of rows."""
    seen = _Observed.of("qq with ranges", model, data, condition)
    scores = _scores(model, seen, seen.values if seen.bounds is None else seen.bounds)
    title, sets = None, [(style.get("label"), np.ones(len(seen.values), bool))]
    if by is not None or ranges is not None:
        chosen = [seen.position(x, "by") for x in (by if isinstance(by, list | tuple) else [by])]
        title, sets = _sets(seen, chosen, _RANGES if ranges is None else ranges, scores)
    ax = subplots() if ax is None else ax
    for words, rows in sets:
        own = {"linestyle": "", "marker": ".", **style, "label": words}
        ax.plot(*_against_normal(scores[..., rows]), **own)
    ax.axline((0, 0), slope=1, color="0.5", linewidth=1, zorder=1)
    label(ax, "standard normal", f"{seen.name}: z-score")
    if sets[0][0] is not None:
        legend = ax.legend(
            ax.lines[-len(sets) - 1 : -1],
            [x for x, _ in sets],
            frameon=False,
            title=title,
            fontsize="small",
        )
        for text in (legend.get_title(), *legend.get_texts()):
            text.set(parse_math=False, usetex=False)
    return ax


def _scores(model: Any, seen: _Observed, values: np.ndarray) -> np.ndarray:
    """Each value's z-score under its row's condition. Rows run along the last axis."""
    events, tails = values.reshape(*values.shape, *model.event_shape), (model.log_cdf, model.log_sf)
    below, above = (np.asarray(tail(events, condition=seen.condition), float) for tail in tails)
    return np.where(below < above, ndtri_exp(below), -ndtri_exp(above))


def _against_normal(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal's quantiles and those of z-scores, or of their bounds."""
    if scores.ndim == 1:
        return ndtri((np.arange(len(scores)) + 0.5) / len(scores)), np.sort(scores)
    if (scores[1] == np.inf).all():
        return np.zeros(0), np.zeros(0)
    values, levels = known_quantiles(found := estimated(scores))
    return -ndtri(ndtr(-found.entry) * (1 - levels)), values


def _misfit(scores: np.ndarray) -> float:
    """How far a set's points lie from the diagonal. Chance gives about as much at any size."""
    expected, observed = _against_normal(scores)
    return float(np.sum(np.exp(-(expected**2) / 2) * np.clip(observed - expected, -5, 5) ** 2))


def _sets(
    seen: _Observed, chosen: list[int], ranges: Any, scores: np.ndarray
) -> tuple[str, list[tuple[Any, np.ndarray]]]:
    """A title, and the name and the rows of each set to draw.

    A group as a whole can look right while it is too high at one age and too low at another. So
    groups are also cut along the other covariate that shows the most misfit.
    """

    def crossed(positions: list[int]) -> list[tuple[str, np.ndarray]]:
        cells = itertools.product(*(_ranges(seen, x, ranges) for x in positions))
        found = [(", ".join(x for x, _ in cell), np.all([x for _, x in cell], 0)) for cell in cells]
        return [pair for pair in found if pair[1].any()]

    def excess(positions: list[int]) -> float:
        return float(np.mean([_misfit(scores[..., rows]) for _, rows in crossed(positions)]))

    others = [i for i in range(len(seen.features)) if not _is_group(seen, i, _RANGES)]
    counted = isinstance(ranges, int | np.integer)
    if (
        counted
        and ranges > 1
        and others
        and len(chosen) == 1
        and _is_group(seen, chosen[0], _RANGES)
    ):
        chosen = max(([*chosen, other] for other in others), key=excess)
    title, sets = ", ".join(map(seen.title, chosen)), crossed(chosen)
    if len(sets) > _MOST_SETS and any(_is_group(seen, x, _RANGES) for x in chosen):
        worst = np.argsort([-_misfit(scores[..., rows]) for _, rows in sets])[:_MOST_SETS]
        return f"{title}: the worst {_MOST_SETS} of {len(sets)}", [sets[i] for i in np.sort(worst)]
    return title, sets


def _is_group(seen: _Observed, position: int, most: int) -> bool:
    return position in seen.factors or len(np.unique(seen.condition[:, position])) <= most


def _ranges(seen: _Observed, position: int, ranges: Any) -> list[tuple[str, np.ndarray]]:
    """The name and the rows of each level or range of a covariate that has any."""
    x = seen.condition[:, position]
    if factor := seen.factors.get(position):
        pairs = zip(factor.levels, factor.codes, strict=True)
        return [(str(level), x == code) for level, code in pairs]
    if isinstance(ranges, int | np.integer) and ranges > 0:
        if _is_group(seen, position, max(int(ranges), 2)):
            return [(f"{value:g}", x == value) for value in np.unique(x)]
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
