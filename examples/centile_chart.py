"""A centile chart with z-scores: what households spend on food, given their income.

The location, the scale, the skew and the tails all follow income. The data is Ernst Engel's, of
235 Belgian households in 1857, as published by Koenker and Bassett (1982) and shipped with
statsmodels.
"""

import jax
import matplotlib.pyplot as plt
from scipy.stats import norm
from statsmodels.datasets import engel

from distributions import Conditional, SinhArcsinhNormal, fit, plot

table = engel.load_pandas().data
food, income = table["foodexp"], table[["income"]]

key = jax.random.key(0)
result = fit(key, Conditional(key, SinhArcsinhNormal(), 1), food, condition=income)
model = result.model
print(result.summary())

table["z"] = norm.ppf(model.cdf(food, condition=income))
unusual = table[table["z"].abs() > 2.3]
print(f"\nHouseholds that are unusual for their income:\n{unusual.round(1)}")

figure, (chart, check) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.centiles(model, food, condition=income, ax=chart)
arrow = {"arrowstyle": "-", "linewidth": 0.5}
for _, (x, y, z) in unusual.iterrows():
    chart.annotate(
        f"z = {z:.1f}", (x, y), (x, y + 100 * z * abs(z) ** 0.5), ha="center", arrowprops=arrow
    )
chart.set(xlabel="income (francs)", ylabel="spent on food (francs)")
plot.qq(model, food, condition=income, ranges=3, ax=check)
figure.savefig("centile_chart.png")
