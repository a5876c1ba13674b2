"""A growth chart for each sex, from one model that is built straight from a table.

The heights are simulated: the boys' spurt comes two years after the girls', and is larger.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

from distributions import Conditional, SinhArcsinhNormal, fit, plot

rng = np.random.default_rng(0)
age, boy = rng.uniform(2, 18, 2000), rng.random(2000) < 0.5
median = 75 + 75 * (1 - np.exp(-age / 7)) + (20 + 13 * boy) * expit(age - 11.5 - 2 * boy)
table = pd.DataFrame({"age": age, "sex": np.where(boy, "boy", "girl")})
table["height"] = median * rng.lognormal(0, 0.04, 2000)

key = jax.random.key(0)
model = Conditional(key, SinhArcsinhNormal(), table[["age", "sex"]])
result = fit(key, model, table["height"], condition=table)
print(result.summary())

ages, levels = np.arange(4, 18, 2), np.array([0.03, 0.5, 0.97])
heights = result.model.quantile(levels[:, None], condition={"age": ages, "sex": "girl"})
print(f"\nGirls' centiles by age:\n{pd.DataFrame(heights.T, ages, levels, float).round(1)}")

table["z"] = norm.ppf(result.model.cdf(table["height"], condition=table))
print(f"\nChildren who are unusual for their age and sex:\n{table[table['z'].abs() > 3].round(1)}")

figure, (*charts, check) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
for sex, ax in zip(("girl", "boy"), charts, strict=True):
    options = {"levels": levels, "at": {"sex": sex}, "band": 0.95}
    plot.centiles(result, table["height"], condition=table, ax=ax, **options)
    ax.set(title=f"{sex}s", ylabel="height (cm)", ylim=(80, 200))
plot.qq(result.model, table["height"], condition=table, by="sex", ax=check)
figure.savefig("centile_chart.png")
