"""A default `coupling_flow` against known densities with heavy and with light tails.

Each is fitted to 10,000 rows with three keys, and scored on 50,000 others.
"""

import jax
import numpy as np
from scipy import stats

from benchmarks.harness import print_table
from distributions import coupling_flow, fit


def student(df, features):
    truth = stats.multivariate_t(np.zeros(features), 0.5 + 0.5 * np.eye(features), df)
    return features, lambda rng, n: (x := truth.rvs(n, random_state=rng), truth.logpdf(x))


def independent(column):
    return 2, lambda rng, n: (x := column.rvs((n, 2), rng), column.logpdf(x).sum(1))


DENSITIES = {
    "Student t, 2 degrees of freedom, 5-D": student(2, 5),
    "Cauchy, 2-D": student(1, 2),
    "log-normal, σ = 1.5, 2-D": independent(stats.lognorm(1.5)),
    "uniform, 2-D": independent(stats.uniform()),
}


def measure(features, draw, seed):
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    model = fit(key, coupling_flow(key, features), draw(rng, 10_000)[0], progress=False).model
    new, truth = draw(rng, 50_000)
    loss = truth - np.asarray(model.log_prob(new))
    far = [np.quantile(np.abs(x), 0.9999) for x in (model.sample(key, 10**6), draw(rng, 10**6)[0])]
    return loss.mean(), loss.max(), far[0] / far[1]


if __name__ == "__main__":
    rows = []
    for name, density in DENSITIES.items():
        mean, worst, far = np.transpose([measure(*density, seed) for seed in range(3)])
        spread = f"{far.min():.2f} to {far.max():.2f}"
        rows.append([name, f"{mean.max():.3f}", f"{worst.max():.0f}", spread])
    print_table(["truth", "mean loss", "worst row", "99.99% quantile of the size"], rows)
