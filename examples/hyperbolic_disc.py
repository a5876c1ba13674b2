"""Fit a flow to points of the Poincaré disc, beside a wrapped normal.

The points are scattered about the nodes of a tree, the kind of data that hyperbolic space holds
with little distortion. Writes hyperbolic_disc.png.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np

from bijectors import LorentzExpMap, LorentzToPoincare, Sequential
from distributions import Transformed, WrappedNormal, autoregressive_flow, fit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train a smaller flow, briefly")
quick = parser.parse_args().quick

data_key, flow_key, fit_key = jax.random.split(jax.random.key(0), 3)
apex, to_disc = np.array([1.0, 0.0, 0.0]), LorentzToPoincare()

# Three branches leave the root, and each forks in two. Every edge has length 1.1.
angles = np.array([0.5, 2.6, 4.7])
forks = angles + np.array([[-0.9], [0.9]])
branches = LorentzExpMap(apex).forward(1.1 * np.stack([np.cos(angles), np.sin(angles)], -1))
leaves = LorentzExpMap(branches).forward(1.1 * np.stack([np.cos(forks), np.sin(forks)], -1))
nodes = np.concatenate([[apex], branches, leaves.reshape(-1, 3)])
clusters = WrappedNormal(nodes, 0.22)
points = np.asarray(to_disc.forward(clusters.sample(data_key, 600))).reshape(-1, 2)
train, test = points[:5000], points[5000:]

# Any flow on the plane becomes a density on the hyperboloid, and from there on the disc.
plane = autoregressive_flow(flow_key, 2, layers=1 if quick else 4, hidden=(32, 32))
models = {
    "wrapped normal": Transformed(WrappedNormal(apex, [1.0, 1.0]), to_disc),
    "flow": Transformed(plane, Sequential([LorentzExpMap(apex), to_disc])),
}

ticks = np.linspace(-1, 1, 101 if quick else 401)
grid = np.stack(np.meshgrid(ticks, ticks), -1)
figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.8), layout="constrained")
axes[0].scatter(*test.T, s=2, color="black")
axes[0].set_title("held-out points")
for ax, (name, model) in zip(axes[1:], models.items(), strict=True):
    model = fit(fit_key, model, train, steps=200 if quick else None, progress=False).model
    density = np.asarray(model.prob(grid))  # It is 0 outside the disc.
    score, mass = model.log_prob(test).mean(), density.sum() * (ticks[1] - ticks[0]) ** 2
    print(f"{name}: held-out log-likelihood {score:.3f}, mass on the disc {mass:.3f}")
    shade = np.ma.masked_where(np.hypot(*grid.T) >= 1, np.sqrt(density))
    ax.imshow(shade, extent=(-1, 1, -1, 1), origin="lower", cmap="Blues")
    ax.set_title(f"{name}: {score:.2f} nats a point")
for ax in axes:
    ax.add_patch(plt.Circle((0, 0), 1, fill=False))
    ax.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect="equal")
    ax.axis("off")
figure.savefig("hyperbolic_disc.png", dpi=80)
