"""Forecasts of 24 steps by `TimeSeriesFlow`, beside statsmodels' AR(13) and SARIMAX.

Each is fitted once to the first 80% of a series, and forecasts from every later origin. The flow's
forecast is the median of its paths. The series are those that statsmodels ships, and simulated
sales with promotions, for which SARIMAX is given the true form of the model.
"""

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from statsmodels import datasets
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.statespace.sarimax import SARIMAX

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


def promotions(days=913):
    """Sales with a weekly season, AR(1) noise and 30 more on promotion days, and those days."""
    rng = np.random.default_rng(22)
    promotion = 1.0 * (rng.random(days) < 0.1)
    noise = signal.lfilter([2.5], [1, -0.7], rng.normal(size=days))
    return 100 + np.resize([0, 2, 4, 6, 12, 20, -10], days) + 30 * promotion + noise, promotion


def origins(series, split):
    """The steps before and after each origin."""
    windows = sliding_window_view(series[split - HISTORY :], HISTORY + HORIZON)
    return windows[:, :HISTORY], windows[:, HISTORY:]


def scores_of(low, median, high, futures):
    """The RMSE of the median, and the share of points in the band."""
    return np.sqrt(np.mean((median - futures) ** 2)), np.mean((low <= futures) & (futures <= high))


def forecast_scores(flow, series, split, paths=1000, covariate=None):
    histories, futures = origins(series, split)
    condition = None if covariate is None else np.hstack(origins(covariate, split))[..., None]
    key = jax.random.key(0)
    drawn = flow.forecast(key, histories[..., None], HORIZON, paths, condition=condition)
    return scores_of(*np.quantile(np.asarray(drawn)[..., 0], [0.05, 0.5, 0.95], axis=0), futures)


def sarimax_scores(series, split, covariate):
    given = np.column_stack([covariate, np.eye(7)[np.arange(len(series)) % 7]])
    fitted = SARIMAX(series[:split], given[:split], order=(1, 0, 0)).fit(disp=False, maxiter=500)
    whole, found = fitted.apply(series, given), []
    for origin in range(split, len(series) - HORIZON + 1):
        ahead = whole.get_prediction(origin, origin + HORIZON - 1, dynamic=True)
        low, high = ahead.conf_int(alpha=0.1).T
        found.append([low, ahead.predicted_mean, high])
    return scores_of(*np.swapaxes(found, 0, 1), origins(series, split)[1])


def autoregression_error(series, split):
    constant, *weights = AutoReg(series[:split], 13).fit().params
    paths, futures = origins(series, split)
    for _ in range(HORIZON):
        paths = np.column_stack([paths, constant + paths[:, :-14:-1] @ weights])
    return np.sqrt(np.mean((paths[:, HISTORY:] - futures) ** 2))


def flow_cells(series, split, covariate=None):
    """The range of each score over five keys."""
    scores, given = [], None if covariate is None else covariate[:split]
    for key in map(jax.random.key, range(5)):
        flow = TimeSeriesFlow(key, 1, condition_features=None if given is None else 1)
        flow = fit(key, flow, series[:split], condition=given, progress=False).model
        scores.append(forecast_scores(flow, series, split, covariate=covariate))
    (best, least), (worst, most) = np.min(scores, 0), np.max(scores, 0)
    return f"{best:.3g} to {worst:.3g}", f"{least:.0%} to {most:.0%}"


def main():
    print_machine()
    rows = []
    for name, series in load_series().items():
        split = int(0.8 * len(series))
        baseline = f"AR(13): {autoregression_error(series, split):.3g}"
        rows.append((name, baseline, *flow_cells(series, split)))
    sales, promotion = promotions()
    split = int(0.8 * len(sales))
    error, held = sarimax_scores(sales, split, promotion)
    baseline = f"SARIMAX: {error:.3g}, with {held:.0%} in its band"
    rows.append(("promotions", baseline, *flow_cells(sales, split, promotion)))
    print_table(("series", "RMSE of a baseline", "of the flow, five keys", "in its 90% band"), rows)


if __name__ == "__main__":
    main()
