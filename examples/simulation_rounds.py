"""Focus a second round of simulations on one observation, without bias.

A quantity decays, and is measured five times with noise. A grid gives the exact posterior.
Writes simulation_rounds.png. `--quick` trains briefly.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np

import distributions as dist
from bijectors import constraints

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
rng, keys = np.random.default_rng(options.seed), jax.random.split(jax.random.key(options.seed), 4)
low, high, times, noise = np.array([0.0, 0.0]), np.array([50.0, 3.0]), np.arange(5) / 2, 0.1


def curve(theta):
    """For rows of an amount and a rate."""
    return theta[:, :1] * np.exp(-theta[:, 1:] * times)


def simulate(theta):
    """The solver fails, and gives NaN, if the first fall is too steep."""
    x = curve(theta) + noise * rng.normal(size=(len(theta), len(times)))
    return np.where(theta.prod(1, keepdims=True) > 120, np.nan, x)


def learn(key, theta):
    x = simulate(theta)
    worked = np.isfinite(x).all(1)  # The observation is no failure, so failures say nothing of it.
    flow = dist.coupling_flow(key, 2, condition_features=5, support=constraints.interval(low, high))
    steps = 100 if options.quick else None
    return dist.fit(key, flow, theta[worked], condition=x[worked], steps=steps).model


observed = simulate(np.array([[8.0, 1.2]]))[0]
first = learn(keys[0], rng.uniform(low, high, (3000, 2)))

# The prior itself, cut to a region that holds nearly all of the posterior (Deistler et al., 2022).
level = dist.density_level(keys[1], first, 0.9999, condition=observed)
kept = np.empty((0, 2))
while len(kept) < 3000:
    theta = rng.uniform(low, high, (100_000, 2))
    kept = np.concatenate([kept, theta[first.log_prob(theta, condition=observed) >= level]])
second = learn(keys[2], kept[:3000])

grid = np.stack(np.meshgrid(np.linspace(7, 9, 200), np.linspace(1, 1.4, 200)), -1).reshape(-1, 2)
weights = np.exp(-0.5 * np.square((curve(grid) - observed) / noise).sum(1))
exact = grid[rng.choice(len(grid), 10_000, p=weights / weights.sum())]
draws = {
    "first round": first.sample(keys[3], 10_000, condition=observed),
    "second round": second.sample(keys[3], 10_000, condition=observed),
    "exact": exact,
}

figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharex=True, sharey=True, layout="constrained")
for ax, (name, each) in zip(axes, draws.items(), strict=True):
    print(name, "has the means {:.3f} and {:.3f},".format(*np.mean(each, 0)), end=" ")
    print("and the standard deviations {:.4f} and {:.4f}".format(*np.std(each, 0)))
    ax.scatter(*each[:2000].T, s=2, alpha=0.3)
    ax.set(title=name, xlabel="amount")
axes[0].set(ylabel="rate")
figure.savefig("simulation_rounds.png", dpi=90)
