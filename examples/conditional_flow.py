"""Fit a conditional flow to two arcs that turn with the condition, and plot it beside the truth.

Writes conditional_flow.png. `--quick` trains briefly.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np

import distributions as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick
rng = np.random.default_rng(0)


def simulate(degrees):
    """One point for each angle, on either of two opposite arcs."""
    n = len(degrees)
    angle = np.radians(degrees + 180 * rng.integers(2, size=n) + 25 * rng.normal(size=n))
    radius = 2 + 0.2 * rng.normal(size=n)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)


degrees = rng.uniform(0, 120, size=20_000)
init_key, fit_key = jax.random.split(jax.random.key(0))
flow = dist.coupling_flow(init_key, 2, layers=4, condition_features=1)
result = dist.fit(
    fit_key, flow, simulate(degrees), condition=degrees[:, None], steps=200 if quick else None
)
flow = result.model

held_out = rng.uniform(0, 120, size=5_000)
score = flow.log_prob(simulate(held_out), condition=held_out[:, None]).mean()
# The entropy of the radius, the angle and the choice of arc, and the area of polar coordinates.
truth = -np.log(2 * np.pi * np.e * 0.2 * np.radians(25) * 2 * 2)
print(f"held-out log-density: {score:.2f}; the true density scores about {truth:.2f}")

ticks = np.linspace(-3, 3, 150)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
figure, axes = plt.subplots(1, 3, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, angle in zip(axes, (10.0, 60.0, 110.0), strict=True):
    ax.pcolormesh(ticks, ticks, flow.prob(grid, condition=[angle]), cmap="Blues")
    ax.scatter(*simulate(np.full(150, angle)).T, s=3, color="tab:orange", label="true draws")
    ax.set(title=f"fitted density at {angle:.0f}°", aspect="equal", xlabel="$x_1$")
axes[0].set_ylabel("$x_2$")
axes[0].legend(loc="upper center", frameon=False)
figure.savefig("conditional_flow.png", dpi=90)
