"""Forecasts of 24 steps by `TimeSeriesFlow`, beside statsmodels' AR(13).

Both are fitted once to the first 80% of a series, and forecast from every later origin. The flow's
forecast is the median of its paths. The series are those that statsmodels ships.
"""

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from statsmodels import datasets
from statsmodels.tsa.ar_model import AutoReg

from benchmarks.harness import print_machine, print_table
from distributions import TimeSeriesFlow, fit

HORIZON, HISTORY = 24, 150


def load_series():
    return {
        "co2": datasets.co2.load_pandas().data.co2.resample("MS").mean().interpolate().to_numpy(),
        "sunspots": datasets.sunspots.load_pandas().data.SUNACTIVITY.to_numpy(),
        "elnino": datasets.elnino.load_pandas().data.iloc[:, 1:].to_numpy().ravel(),
        "log real GDP": np.log(datasets.macrodata.load_pandas().data.realgdp.to_numpy()),
    }


def origins(series, split):
    """The steps before and after each origin."""
    windows = sliding_window_view(series[split - HISTORY :], HISTORY + HORIZON)
    return windows[:, :HISTORY], windows[:, HISTORY:]


def forecast_scores(flow, series, split, paths=1000):
    """The RMSE of the median, and the share of points in the 90% band."""
    histories, futures = origins(series, split)
    drawn = np.asarray(flow.forecast(jax.random.key(0), histories[..., None], HORIZON, paths))
    low, median, high = np.quantile(drawn[..., 0], [0.05, 0.5, 0.95], axis=0)
    return np.sqrt(np.mean((median - futures) ** 2)), np.mean((low <= futures) & (futures <= high))


def autoregression_error(series, split):
    constant, *weights = AutoReg(series[:split], 13).fit().params
    paths, futures = origins(series, split)
    for _ in range(HORIZON):
        paths = np.column_stack([paths, constant + paths[:, :-14:-1] @ weights])
    return np.sqrt(np.mean((paths[:, HISTORY:] - futures) ** 2))


def main():
    print_machine()
    rows = []
    for name, series in load_series().items():
        split, scores = int(0.8 * len(series)), []
        for key in map(jax.random.key, range(5)):
            flow = fit(key, TimeSeriesFlow(key, 1, length=HORIZON), series[:split], progress=False)
            scores.append(forecast_scores(flow.model, series, split))
        (best, least), (worst, most) = np.min(scores, 0), np.max(scores, 0)
        baseline = f"{autoregression_error(series, split):.3g}"
        rows.append((name, baseline, f"{best:.3g} to {worst:.3g}", f"{least:.0%} to {most:.0%}"))
    print_table(("series", "RMSE of AR(13)", "of the flow, five keys", "in its 90% band"), rows)


if __name__ == "__main__":
    main()
