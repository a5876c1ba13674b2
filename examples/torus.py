"""Fit a density of two angles, with a band that winds around the torus and a mode on the seam.

Writes torus.png. `--quick` trains briefly.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import vonmises

import distributions as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick
rng = np.random.default_rng(0)


def simulate(n):
    first = rng.vonmises(0.0, 0.5, n)
    band = np.column_stack([first, rng.vonmises(first, 12.0)])
    return np.where(rng.random((n, 1)) < 0.7, band, rng.vonmises([np.pi, 0.0], 8.0, (n, 2)))


def true_density(points):
    first, second = np.moveaxis(points, -1, 0)
    band = vonmises(0.5).pdf(first) * vonmises(12.0).pdf(second - first)
    return 0.7 * band + 0.3 * vonmises(8.0, np.pi).pdf(first) * vonmises(8.0).pdf(second)


init_key, fit_key = jax.random.split(jax.random.key(0))
flow = dist.coupling_flow(init_key, 2, periodic=(0, 1))
flow = dist.fit(fit_key, flow, simulate(10_000), steps=30 if quick else None).model

ticks = np.linspace(-np.pi, np.pi, 150)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
truth, fitted = true_density(grid), np.asarray(flow.prob(grid))
divergence = np.average(np.log(truth / fitted), weights=truth)
print(f"Kullback-Leibler divergence from the truth: {divergence:.3f}")

figure, axes = plt.subplots(1, 2, figsize=(7, 3.6), sharey=True, layout="constrained")
for ax, title, density in zip(axes, ("true", "fitted"), (truth, fitted), strict=True):
    ax.pcolormesh(ticks, ticks, density, cmap="Blues", vmax=truth.max())
    ax.set(title=f"{title} density", aspect="equal", xlabel="first angle")
axes[0].set_ylabel("second angle")
figure.savefig("torus.png", dpi=90)
