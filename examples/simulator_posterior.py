"""Learn the posterior of a simulator's parameters from simulations alone, and check it.

A population grows by the Ricker map, and is counted with noise. Its likelihood has no formula.
Writes simulator_posterior.png. `--quick` trains briefly.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import distributions as dist
from bijectors import constraints, networks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick
rng = np.random.default_rng(0)
low, high, years = np.array([1.0, 0.05]), np.array([4.0, 0.6]), 40


def simulate(theta):
    """The log of each year's count, for rows of a growth rate and a noise level."""
    size, counts = np.ones(len(theta)), []
    for _ in range(years):
        size = size * np.exp(theta[:, 0] - size + theta[:, 1] * rng.normal(size=len(theta)))
        counts.append(rng.poisson(10 * size))
    return np.log1p(np.stack(counts, 1))[..., None]


keys = jax.random.split(jax.random.key(0), 4)
flow = dist.coupling_flow(
    keys[0],
    2,
    layers=2,
    support=constraints.interval(low, high),
    embedding=networks.SeriesEncoder(keys[1], 1, 8, hidden=(16, 16)),
    condition_shape=(years, 1),
)
theta = rng.uniform(low, high, (10_000, 2))
result = dist.fit(keys[2], flow, theta, condition=simulate(theta), steps=50 if quick else None)

truth = np.array([3.0, 0.3])
draws = result.model.sample(keys[3], 3000, condition=simulate(truth[None])[0])
print(f"truth {truth}, posterior mean {np.mean(draws, 0)}, standard deviation {np.std(draws, 0)}")

figure, axes = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
axes[0].scatter(*draws.T, s=2, alpha=0.3, label="posterior")
axes[0].scatter(*truth, color="black", marker="+", s=90, label="truth")
axes[0].set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="growth", ylabel="noise")
axes[0].legend(frameon=False)
held_out = pd.DataFrame(rng.uniform(low, high, (1000, 2)), columns=["growth", "noise"])
dist.plot.calibration(result.model, held_out, condition=simulate(held_out.values), axes=axes[1:])
figure.savefig("simulator_posterior.png", dpi=90)
