"""Fit a sinh-arcsinh normal to twenty years of S&P 500 returns, sample it, and plot it.

The prices come with the `arch` package (Kevin Sheppard; from Yahoo! Finance).
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
from arch.data import sp500

from distributions import Normal, SinhArcsinhNormal, fit

returns = 100 * np.log(sp500.load()["Adj Close"]).diff().dropna()
fit_key, sample_key = jax.random.split(jax.random.key(0))

results = {
    "sinh-arcsinh": fit(fit_key, SinhArcsinhNormal(), returns),
    "normal": fit(fit_key, Normal(), returns),
}
errors = [result.standard_errors() for result in results.values()]
models = [result.model for result in results.values()]

print(f"{len(returns):,} daily returns of the S&P 500, in percent\n")
print(f"{'':14}" + "".join(f"{name:>20}" for name in results))
for field in errors[0]:
    cells = [
        f"{getattr(model, field):.4f} ± {error[field]:.4f}" if field in error else ""
        for model, error in zip(models, errors, strict=True)
    ]
    print(f"{field:14}" + "".join(f"{cell:>20}" for cell in cells))
totals = [model.log_prob(returns.to_numpy()).sum() for model in models]
print("log-likelihood" + "".join(f"{total:>20.2f}" for total in totals))

draw = jax.jit(lambda model, key: model.sample(key, 1_000_000))
samples = [np.asarray(draw(model, sample_key)) for model in models]
print(f"{'1% worst day':14}" + "".join(f"{np.quantile(x, 0.01):>20.2f}" for x in samples))
print(
    f"\nThat row is from a million samples of each. In the data it is {returns.quantile(0.01):.2f}."
)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for ax, limit, bins, title in zip(
    axes, (4, 12), (80, 72), ("The centre", "The tails"), strict=True
):
    edges, grid = np.linspace(-limit, limit, bins + 1), np.linspace(-limit, limit, 801)
    density = np.histogram(returns, edges)[0] / (len(returns) * np.diff(edges))
    ax.stairs(density, edges, fill=True, color="0.82", label="S&P 500, 1999–2018")
    for name, model in zip(results, models, strict=True):
        ax.plot(grid, model.prob(grid), label=name)
    ax.set(title=title, xlabel="daily return (%)", xlim=(-limit, limit))
    ax.spines[["top", "right"]].set_visible(False)
axes[0].set(ylabel="density")
axes[0].legend(frameon=False, loc="upper left", fontsize="small")
axes[1].set(yscale="log", ylim=(1e-4, 1))
figure.savefig("quickstart.png", dpi=120)
print("Saved quickstart.png")
