"""What a fresh `TimeSeriesFlow` took from its data before training."""

from typing import Any

import numpy as np

from bijectors import Sequential
from bijectors.core.module import replace_unchecked, unchecked
from bijectors.parameters import values_of, with_values
from bijectors.recurrent.normal_scores import NormalScores
from distributions.saving.legacy.series_2 import ties
from distributions.saving.legacy.series_2.least_squares import least_squares
from distributions.saving.legacy.series_2.path import Autoregression
from distributions.stats.summary import DataSummary

# The validation part of a short series is too short to stop the network from learning its noise.
_AMPLE_STEPS, _MOST_STIFFNESS = 4000, 25


def started(layers: Sequential, summary: DataSummary) -> Sequential:
    """The flow's layers with their shift, their scale and their linear path set."""
    recurrent: Any
    recurrent, mixing, units = layers.bijectors
    frozen, old = summary.within("bijectors.2.").frozen, values_of(units)
    shift = old["shift"] if "shift" in frozen else summary.location(old["shift"])
    scale = old["scale"] if "scale" in frozen else summary.spread(shift, old["scale"].shape)
    units = with_values(units, {"shift": shift, "scale": scale})
    if "correction" not in summary.within("bijectors.0.linear_path.").frozen:
        unmix = np.linalg.inv(np.tril(values_of(mixing)["matrix"]))
        series = ((summary.data - shift) / scale @ unmix.T).reshape(-1, *summary.data.shape[-2:])
        covariates = series[..., :0]
        if summary.condition is not None:
            standard = recurrent.condition_units.on_host(summary.condition)
            covariates = standard.reshape(*series.shape[:2], -1)
        weights = np.broadcast_to(summary.weights.reshape(len(series), -1), series.shape[:2])
        path = _fitted_path(recurrent.linear_path, series, covariates, weights)
        recurrent = replace_unchecked(recurrent, linear_path=path)
    return replace_unchecked(layers, bijectors=(recurrent, mixing, units))


def _fitted_path(
    path: Autoregression, series: np.ndarray, covariates: np.ndarray, weights: np.ndarray
) -> Autoregression:
    features, observed = np.moveaxis(series, -1, 0), weights > 0
    grid = np.array([ties.cell_width(feature, observed) for feature in features])
    series = series + grid * np.random.default_rng(0).uniform(-0.5, 0.5, series.shape)
    lumpy = [j for j, x in enumerate(features) if ties.has_point_mass(x[observed])]
    path = replace_unchecked(path, scores=path.scores and NormalScores.identity(len(features)))
    if lumpy and path.scores is not None:
        pairs = (ties.knots(x[observed], width) for x, width in zip(features, grid, strict=True))
        values, scores = (np.array(part) for part in zip(*pairs, strict=True))
        for j in lumpy:
            series[..., j] = np.interp(series[..., j], values[j], scores[j])
        path = replace_unchecked(
            path, scores=unchecked(NormalScores, {"values": values, "scores": scores})
        )
    fixed = {"grid": grid, "stiffness": np.clip(_AMPLE_STEPS / observed.sum(), 1, _MOST_STIFFNESS)}
    return with_values(path, least_squares(series, covariates, weights, path.lags) | fixed)
