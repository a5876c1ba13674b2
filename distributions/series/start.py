"""What a fresh `TimeSeriesFlow` takes from its data before training."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bijectors import Sequential
from bijectors.core.module import replace_unchecked
from bijectors.parameters import values_of, with_values
from bijectors.recurrent.kalman import CELL, KalmanFilter
from bijectors.recurrent.normal_scores import KNOTS, NormalScores
from distributions.series.equation import Equation
from distributions.stats.grids import Grid, center_and_scale, find_grid, point_masses
from distributions.stats.summary import DataSummary

# The validation part of a short series is too short to stop the network from learning its noise.
_AMPLE_STEPS, _MOST_STIFFNESS = 3600, 25
_LEAST_POINT_MASS = 0.2
_FINEST = 1e-3  # The narrowest cell, in spreads, which float32 can still divide.


class Feature(NamedTuple):
    """The units of one feature, and its grid in those. The shift is a point of the grid."""

    shift: float
    scale: float
    grid: float
    lumpy: bool


def started(layers: Sequential, summary: DataSummary) -> Sequential:
    """The flow's layers with their shift, their scale and their linear path set."""
    recurrent: Any
    recurrent, mixing, units = layers.bijectors
    series = summary.data.reshape(-1, *summary.data.shape[-2:])
    weights = np.broadcast_to(summary.weights.reshape(len(series), -1), series.shape[:2])
    covariates, known = series[..., :0], weights > 0
    if summary.condition is not None:
        standard = recurrent.condition_units.on_host(summary.condition)
        covariates = standard.reshape(*series.shape[:2], -1)
        known &= ~np.isnan(covariates).any(-1)
    series = np.where(known[..., None], series, np.nan)
    # A series that never moves says nothing of the noise.
    useful = (np.fmax.reduce(series, 1) > np.fmin.reduce(series, 1)).all(-1)
    if not useful.any():
        raise ValueError(
            "fit: no series has two different values of each feature in the steps that are "
            "trained on. Give more data, or pass validation_fraction=0."
        )
    # Nor does one that is much shorter than the others, and barely outlasts the lags.
    sizes = (~np.isnan(series)).sum(1).min(-1)
    useful &= sizes >= min(np.median(sizes[useful]), 3 * max(recurrent.linear_path.lags, 10))
    series, covariates, weights = series[useful], np.nan_to_num(covariates[useful]), weights[useful]

    found = [_units(values) for values in np.moveaxis(series, -1, 0)]
    shift, scale, grid, lumpy = map(np.array, zip(*found, strict=True))
    frozen, old = summary.within("bijectors.2.").frozen, values_of(units)
    new = old | {k: x for k, x in {"shift": shift, "scale": scale}.items() if k not in frozen}
    matrix = np.tril(values_of(mixing)["matrix"])
    series, mixed = (series - new["shift"]) / new["scale"], (matrix != np.eye(len(matrix))).any()
    if mixed:
        series = series @ np.linalg.inv(matrix).T
    if frozen or mixed:  # In the user's units the values are off their grids.
        grid, lumpy = 0 * grid, 0 * lumpy
    path = _fitted(recurrent.linear_path, series, covariates, weights, grid, lumpy)
    recurrent = replace_unchecked(recurrent, linear_path=path)
    return replace_unchecked(layers, bijectors=(recurrent, mixing, with_values(units, new)))


def _units(series: np.ndarray) -> Feature:
    """Centred on the quietest series of a panel, which needs float32's digits most."""
    values = series[~np.isnan(series)]
    lower, center, upper = np.nanquantile(series, [0.25, 0.5, 0.75], axis=1)
    shift = center[np.argmin(np.where(upper > lower, upper - lower, np.inf))]
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    scale = (
        values[(values > 2 * low - high) & (values < 2 * high - low)].std()
        if high > low
        else values.std()
    )
    changes = np.abs(np.diff(series))
    pace = np.quantile(changes[changes > 0], 0.25) if (changes > 0).any() else scale
    narrow = (values.astype(np.float32) == values).all()
    precision = np.finfo(np.float32 if narrow else float).eps
    grid = find_grid(values, min(center_and_scale(values)[1], pace), float(precision))
    grid = grid if grid.step > 10 * _FINEST * pace else Grid()
    levels, counts = np.unique(values, return_counts=True)
    mode = levels[counts.argmax()]
    if counts.max() > _LEAST_POINT_MASS * len(values) and mode in point_masses(
        levels, counts, grid
    ):
        return Feature(mode, scale, grid.step / scale or _FINEST, True)
    # A median is one step's value, which a model must not keep.
    shift = (grid if grid.step else Grid(2.0 ** np.floor(np.log2(pace) - 4))).nearest(shift)
    return Feature(float(shift), scale, grid.step / scale, False)


def _fitted(
    path: KalmanFilter,
    series: np.ndarray,
    covariates: np.ndarray,
    weights: np.ndarray,
    grid: np.ndarray,
    lumpy: np.ndarray,
) -> KalmanFilter:
    features = range(series.shape[-1])
    found = [
        _equation(series[..., j], covariates, weights, grid[j], lumpy[j], path.lags)
        for j in features
    ]
    equations, knots = zip(*found, strict=True)
    deviations = [equation.deviations for equation in equations]
    each = []
    for j, equation in enumerate(equations):
        equation.finish(deviations[:j] + deviations[j + 1 :])
        each.append(fields := equation.fields(path.lags))
        fields["weights"] = np.insert(fields["weights"][1:], j, fields["weights"][0], 0)
    values = {name: np.array([fields[name] for fields in each]) for name in each[0]}
    steps = sum(equation.seen.sum() for equation in equations) / len(equations)
    values |= {
        "correlation": _correlation(equations),
        "grid": grid,
        "stiffness": np.clip(_AMPLE_STEPS / steps, 1, _MOST_STIFFNESS),
        "scores.values": np.array(knots)[:, 0],
        "scores.scores": np.array(knots)[:, 1],
    }
    return with_values(path, values)


def _equation(
    values: np.ndarray,
    covariates: np.ndarray,
    weights: np.ndarray,
    grid: float,
    lumpy: bool,
    lags: int,
) -> tuple[Equation, np.ndarray]:
    """A feature's equation and its knots: those of its normal scores, if they are likelier."""
    values = Grid(grid).nearest(values)
    identity = np.stack([*values_of(NormalScores.identity(1)).values()])[:, 0]
    plain = Equation(values, np.full(values.shape, grid / 12**0.5), covariates, weights, lags)
    if not lumpy or len(np.unique(values[plain.seen])) < 2:
        return plain, identity
    values = np.where(plain.seen, values, np.nan)
    knots = np.stack(normal_scores(values[plain.seen], grid))
    scores = np.interp(values[..., None] + CELL[0] * grid, *knots)
    means = scores @ CELL[1]
    widths = np.sqrt(np.square(scores - means[..., None]) @ CELL[1])
    bent = Equation(means, widths, covariates, weights, lags)
    log_slope = np.nanmean(np.log(np.maximum(widths, 1e-12) / (grid / 12**0.5)))
    likelier = bent.log_likelihood + log_slope > plain.log_likelihood
    return (bent, knots) if likelier else (plain, identity)


def _correlation(equations: tuple[Equation, ...]) -> np.ndarray:
    """The Cholesky factor of the errors' correlations, from the steps that each pair shares."""
    length = min(equation.errors.shape[1] for equation in equations)
    errors = np.array([equation.errors[:, -length:].ravel() for equation in equations])
    squares = np.square(errors) @ (errors != 0).T
    correlations = errors @ errors.T / np.maximum(np.sqrt(squares * squares.T), 1e-300)
    np.fill_diagonal(correlations, 1)
    variances, axes = np.linalg.eigh(correlations)
    floor = 1e-5 + 1e-3 * min(len(errors) / errors.shape[1], 1)
    factor = np.linalg.cholesky(axes * np.maximum(variances, floor) @ axes.T)
    return factor / np.linalg.norm(factor, axis=1, keepdims=True)


def normal_scores(values: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Knots that map these values to standard normal ones, once each is spread over its cell."""
    levels, counts = np.unique(values, return_counts=True)
    shares, mode = np.append(0, counts.cumsum()) / len(values), counts.argmax()
    halves = np.minimum(width, np.diff(levels, prepend=-np.inf, append=np.inf)) / 2
    edges = np.column_stack([levels - halves[:-1], levels + halves[1:]])
    limit = -special.ndtri(0.5 / min(len(values), 2000))
    scores = np.linspace(-limit, limit, KNOTS - 2)
    # Knots at the ends of the fullest cell keep its share exact.
    for end in special.ndtri(shares[mode : mode + 2]):
        if abs(end) < limit:
            scores[np.abs(scores - end).argmin()] = end
    margin = 1e-9  # Keeps those two knots inside the cell, and off the gaps beside it.
    cumulative = np.column_stack([shares[:-1] + margin, shares[1:] - margin])
    cumulative[mode] += -margin * 1.5, margin * 1.5
    inner = np.interp(special.ndtr(scores), cumulative.ravel(), edges.ravel())
    # Values not yet seen lie as far again from that cell, and not beyond it if it is the last.
    low, high = 2 * edges[0, 0] - edges[mode, 0], 2 * edges[-1, 1] - edges[mode, 1]
    found = np.concatenate([[low], inner, [high]])
    least = 2e-6 * (1 + np.abs(found))  # Float32 must keep the knots apart.
    found = np.maximum.accumulate(found - least.cumsum()) + least.cumsum()
    return found, np.concatenate([[-limit - 2], scores, [limit + 2]])
