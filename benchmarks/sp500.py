"""One-step-ahead log-likelihood of S&P 500 returns: `TimeSeriesFlow` beside GARCH models.

Run `python -m benchmarks.sp500`. Every model is fitted to the first 80% of the days, and scored on
the rest with its parameters fixed. The prices are from Yahoo! Finance, as shipped in Kevin
Sheppard's `arch` package; `--series` takes its NASDAQ or its oil prices instead.
"""

import argparse
import importlib
import time

import jax
import numpy as np
from arch import arch_model

from benchmarks.harness import print_machine, print_table
from distributions import TimeSeriesFlow, fit

COLUMNS = {"sp500": "Adj Close", "nasdaq": "Adj Close", "wti": "DCOILWTICO"}
BASELINES = {
    "GARCH(1,1)-normal": {"dist": "normal"},
    "GARCH(1,1)-t": {"dist": "t"},
    "GJR-GARCH skew-t": {"dist": "skewt", "o": 1},
}


def garch_scores(returns, split, options):
    model = arch_model(returns, **options)
    parameters = model.fit(last_obs=split, disp="off").params
    fixed = arch_model(returns, **options).fix(parameters)
    shape = parameters.to_numpy()[len(parameters) - model.distribution.num_params :]
    variance = fixed.conditional_volatility**2
    return model.distribution.loglikelihood(shape, fixed.resid, variance, individual=True)


def flow_scores(returns, split, seed):
    model_key, fit_key = jax.random.split(jax.random.key(seed))
    flow = TimeSeriesFlow(model_key, 1)
    flow = fit(fit_key, flow, returns[:split, None], progress=False).model
    return np.asarray(flow.step_log_prob(returns[:, None]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", choices=COLUMNS, default="sp500")
    series = parser.parse_args().series
    prices = importlib.import_module(f"arch.data.{series}").load()[COLUMNS[series]].dropna()
    returns = 100 * np.diff(np.log(prices.to_numpy()))
    split = round(0.8 * len(returns))
    jobs = {name: (garch_scores, options) for name, options in BASELINES.items()}
    jobs |= {f"TimeSeriesFlow, seed {seed}": (flow_scores, seed) for seed in range(3)}
    print_machine()
    print(f"{series}: {split:,} days to fit and {len(returns) - split:,} to score\n")
    rows, scores = [], []
    for name, (score, setting) in jobs.items():
        start = time.perf_counter()
        scores.append(score(returns, split, setting)[split:].mean())
        rows.append([name, f"{scores[-1]:.4f}", f"{time.perf_counter() - start:.1f}"])
    rows.append(["TimeSeriesFlow, median", f"{np.median(scores[-3:]):.4f}", ""])
    print_table(["model", "log-likelihood a day", "seconds"], rows)
