"""Regression with sinh-arcsinh errors under NUTS: a stock index's return on the day before's.

The errors' skewness and tail weight are latent variables. The prices are the S&P 500's, from
Yahoo! Finance, as shipped with Kevin Sheppard's `arch` package.
"""

import sys

import arch.data.sp500
import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import print_summary
from numpyro.infer import MCMC, NUTS

from distributions import Normal, SinhArcsinhNormal
from distributions.numpyro import to_distribution

days, draws = (500, 200) if "--quick" in sys.argv else (5000, 1000)
prices = arch.data.sp500.load()["Adj Close"].to_numpy()
returns = 100 * np.diff(np.log(prices))[-days:]
yesterday, today = returns[:-1], returns[1:]


def model(x, y=None):
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 1.0))
    slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
    scale = numpyro.sample("scale", dist.HalfNormal(2.0))
    skewness = numpyro.sample("skewness", dist.Normal(0.0, 1.0))
    tailweight = numpyro.sample("tailweight", dist.LogNormal(0.0, 0.5))
    errors = SinhArcsinhNormal(intercept + slope * x, scale, skewness, tailweight)
    with numpyro.plate("days", len(x)):
        numpyro.sample("y", to_distribution(errors), obs=y)


@jax.jit
def sample(key):
    kernel = NUTS(model, dense_mass=True)
    mcmc = MCMC(kernel, num_warmup=draws, num_samples=draws, progress_bar=False)
    mcmc.run(key, yesterday, today)
    return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"].sum()


samples, divergences = jax.device_get(sample(jax.random.key(0)))
print_summary(samples, group_by_chain=False)
print("divergences:", divergences)

fit = {name: values.mean() for name, values in samples.items()}
residuals = today - fit["intercept"] - fit["slope"] * yesterday
grid = np.linspace(residuals.min(), residuals.max(), 400)
errors = SinhArcsinhNormal(0.0, fit["scale"], fit["skewness"], fit["tailweight"])

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.hist(residuals, bins=80, density=True, color="0.8", label="residuals")
axes.plot(grid, errors.prob(grid), label="sinh-arcsinh")
axes.plot(grid, Normal(residuals.mean(), residuals.std()).prob(grid), "--", label="normal")
axes.set(xlabel="residual daily return (%)", ylabel="density", yscale="log", ylim=(1e-4, 2))
axes.legend()
figure.savefig("sinh_arcsinh_regression.png")
