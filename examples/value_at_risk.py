"""Forecast S&P 500 returns, and check the value at risk on days that the fit never saw.

The prices are from Yahoo! Finance, as shipped in Kevin Sheppard's `arch` package.
Writes value_at_risk.png.
"""

import argparse

import arch.data.sp500
import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from distributions import TimeSeriesFlow, fit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly, and draw fewer paths")
quick = parser.parse_args().quick

prices = arch.data.sp500.load()["Adj Close"]
dates, returns = prices.index[1:], 100 * np.diff(np.log(prices.to_numpy()))[:, None]
split, horizon, draws = 4024, 60, 200 if quick else 2000
model_key, fit_key, forecast_key = jax.random.split(jax.random.key(0), 3)

flow = TimeSeriesFlow(model_key, 1)
flow = fit(fit_key, flow, returns[:split], steps=200 if quick else None, progress=False).model
print(f"Held-out log-likelihood: {flow.step_log_prob(returns)[split:].mean():.4f} a day")

figure, (fan, risk) = plt.subplots(2, figsize=(9, 6.5), layout="constrained")

# The fan: paths of the index that start a week after the sell-off of August 2015.
today = dates.searchsorted("2015-09-01")
paths = np.asarray(flow.forecast(forecast_key, returns[:today], horizon, 2 * draws))[..., 0]
levels = prices.iloc[today] * np.exp(paths.cumsum(-1) / 100)
for share, shade in ((0.98, "#deebf7"), (0.9, "#9ecae1"), (0.5, "#4292c6")):
    band = np.quantile(levels, [(1 - share) / 2, (1 + share) / 2], axis=0)
    fan.fill_between(dates[today : today + horizon], *band, color=shade, label=f"{share:.0%}")
fan.plot(prices.iloc[today - 90 : today + horizon + 1], color="black", label="S&P 500")
fan.set(title=f"A {horizon}-day forecast", ylabel="index")
fan.legend(loc="lower left")

# Value at risk: a quantile of each day's forecast, made from the 250 days before it.
held_out = returns[split:, 0]
recent = np.stack([returns[day - 250 : day] for day in range(split, len(returns))])
tomorrow = np.asarray(flow.forecast(forecast_key, recent, 1, draws))[..., 0, 0]
risk.plot(dates[split:], held_out, color="0.65", linewidth=0.6)
for level, color in ((0.05, "tab:blue"), (0.01, "tab:red")):
    bound = np.quantile(tomorrow, level, axis=0)
    breached = held_out < bound
    test = stats.binomtest(int(breached.sum()), len(breached), level)
    label = f"{level:.0%} value at risk: exceeded on {breached.mean():.1%} of days"
    print(f"{label} ({breached.sum()} of {len(breached)}, binomial p = {test.pvalue:.2f})")
    risk.plot(dates[split:], bound, color=color, linewidth=0.8, label=label)
    risk.scatter(dates[split:][breached], held_out[breached], s=9, color=color, zorder=3)
risk.set(title="One-day value at risk on held-out days", ylabel="return (%)")
risk.legend(loc="upper center")
figure.savefig("value_at_risk.png", dpi=90)
