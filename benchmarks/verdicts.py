"""How often `fit` warns of a good flow, and how often it passes a spoilt one.

Each data set has a known density, so a fit's loss against it is known. A fit is good if that is
under 0.1 nats for each column, and spoilt if it is over 0.5, whatever was done to spoil it.
"""

import argparse
import collections
import itertools
import warnings

import jax
import numpy as np
import optax
from scipy import stats

from benchmarks.harness import print_table
from bijectors import Affine
from distributions import ConvergenceWarning, coupling_flow, fit

STALLED, WILD = optax.sgd(1e-7), optax.adam(0.3)


def independent(*columns):
    def draw(rng, n):
        x = np.column_stack([column.rvs(size=n, random_state=rng) for column in columns])
        return x, sum(column.logpdf(values) for column, values in zip(columns, x.T, strict=True))

    return draw


def around(curve, noise):
    def draw(rng, n):
        u, v = rng.normal(size=(2, n))
        log_prob = stats.norm.logpdf(u) + stats.norm.logpdf(v) - np.log(noise)
        return np.column_stack([u, curve(u) + noise * v]), log_prob

    return draw


def clusters(rng, n):
    centers = np.array([[-3.0, 0.0], [2.0, 2.0], [2.0, -2.0]])
    x = centers[rng.integers(3, size=n)] + 0.3 * rng.normal(size=(n, 2))
    return x, np.log(stats.norm(centers, 0.3).pdf(x[:, None]).prod(-1).mean(-1))


DATA = [
    independent(stats.norm(), stats.uniform()),
    independent(stats.t(2), stats.lognorm(1.5)),
    around(np.square, 0.3),
    around(lambda u: np.sin(3 * u), 0.15),
    clusters,
]
# The arguments of the flow and of `fit`.
WAYS = {
    "defaults": ({}, {}),
    "too stiff": ({"layers": 1, "hidden": (2,), "transformer": Affine()}, {}),
    "stalled": ({}, {"optimizer": STALLED}),
    "too fast": ({}, {"optimizer": WILD}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    counts, sizes = collections.Counter(), (300, 1000, 5000)
    for seed, size, draw, way in itertools.product(
        range(parser.parse_args().seeds), sizes, DATA, WAYS.values()
    ):
        rng, key = np.random.default_rng([seed, size]), jax.random.key(seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            flow = coupling_flow(key, 2, **way[0])
            result = fit(key, flow, draw(rng, size)[0], progress=False, **way[1])
        new, truth = draw(rng, 5000)
        loss = np.mean(truth - result.model.log_prob(new)) / 2
        kind = "good" if loss < 0.1 else "middling" if loss < 0.5 else "spoilt"
        counts[size, kind] += 1
        counts[size, kind, "warned"] += not result.converged
    kinds = "good", "middling", "spoilt"
    print_table(
        ["rows", *(f"{kind} fits that warn" for kind in kinds)],
        [[n, *(f"{counts[n, k, 'warned']} of {counts[n, k]}" for k in kinds)] for n in sizes],
    )


if __name__ == "__main__":
    main()
