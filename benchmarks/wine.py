"""Held-out log-likelihood and fitting time on the wine-quality tables, beside simpler models.

The protocol is that of Uria, Murray and Larochelle (2014): 10 folds, 11 columns standardised by
the training mean and standard deviation, and validation rows taken from the training rows.
`--data` holds wine_red.csv and wine_white.csv (Cortez et al. 2009), comma-separated.
"""

import argparse
import time
from pathlib import Path

import jax
import numpy as np
from scipy.stats import multivariate_normal

from benchmarks.harness import print_machine, print_table
from distributions import fit_density
from distributions.stats.grids import rounding_step

VARIANTS = ["published", "no-duplicates", "dequantised"]


def gaussian(train, seed):
    return multivariate_normal(train.mean(0), np.cov(train.T)).logpdf


def gaussian_mixture(train, seed):
    from sklearn.mixture import GaussianMixture

    validation, rest = np.split(train, [len(train) // 9])
    models = [
        GaussianMixture(count, reg_covar=1e-3, random_state=seed).fit(rest)
        for count in (2, 4, 8, 16, 32)
    ]
    return max(models, key=lambda model: model.score(validation)).score_samples


def flowjax(train, seed):
    from flowjax.bijections import RationalQuadraticSpline
    from flowjax.distributions import Normal
    from flowjax.flows import masked_autoregressive_flow
    from flowjax.train import fit_to_data

    build_key, fit_key = jax.random.split(jax.random.key(seed))
    flow = masked_autoregressive_flow(
        build_key,
        base_dist=Normal(np.zeros(train.shape[1])),
        transformer=RationalQuadraticSpline(knots=8, interval=4),
    )
    return fit_to_data(fit_key, flow, train, val_prop=1 / 9, show_progress=False)[0].log_prob


def ours(train, seed, dequantize=False):
    key = jax.random.key(seed)
    return fit_density(key, train, dequantize=dequantize, progress=False).log_prob


CONTENDERS = {
    "gaussian": gaussian,
    "mixture": gaussian_mixture,
    "flowjax": flowjax,
    "fit_density": ours,
}


def jittered(rng, table):
    """Each value with uniform noise as wide as its column's rounding."""
    steps = np.array([rounding_step(column, column.std()) for column in table.T])
    return table + steps * rng.uniform(-0.5, 0.5, table.shape)


def run_fold(table, variant, contender, fold):
    """The score of each test row, and the seconds that the fit took."""
    rng = np.random.default_rng(0)
    if variant == "no-duplicates":
        table = np.unique(table, axis=0)
    table = table[rng.permutation(len(table))]
    in_test = np.arange(len(table)) % 10 == fold
    mean, sd = table[~in_test].mean(0), table[~in_test].std(0)
    noisy, options = table, {}
    if variant == "dequantised":
        # All are scored on the same jittered rows, where a spike at a rounded value gains nothing.
        noisy = jittered(rng, table)
    train = noisy[~in_test]
    if variant == "dequantised" and contender == "fit_density":
        train, options = table[~in_test], {"dequantize": True}
    start = time.perf_counter()
    log_prob = CONTENDERS[contender]((train - mean) / sd, fold, **options)
    seconds = time.perf_counter() - start
    return np.asarray(log_prob((noisy[in_test] - mean) / sd)), seconds


def summarise(folds):
    scores, seconds = zip(*folds, strict=True)
    means = [fold.mean() for fold in scores]
    error = f" ± {np.std(means, ddof=1) / len(means) ** 0.5:.2f}" if len(means) > 1 else ""
    later = f"{np.mean(seconds[1:]):.1f}" if len(seconds) > 1 else ""
    worst = min(fold.min() for fold in scores)
    return [len(means), f"{np.mean(means):.2f}{error}", f"{worst:.0f}", f"{seconds[0]:.1f}", later]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--folds", type=int, default=10, choices=range(1, 11), help="run the first")
    for name, choices in [
        ("wines", ["red", "white"]),
        ("variants", VARIANTS),
        ("contenders", list(CONTENDERS)),
    ]:
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    args = parser.parse_args()
    print_machine()
    header = ["variant", "model", "folds", "nats a row", "worst row", "first fit, s", "later, s"]
    for wine in args.wines:
        table = np.loadtxt(args.data / f"wine_{wine}.csv", delimiter=",", skiprows=1)[:, :11]
        rows = []
        for variant in args.variants:
            for contender in args.contenders:
                folds = [run_fold(table, variant, contender, fold) for fold in range(args.folds)]
                rows.append([variant, contender, *summarise(folds)])
        print(f"{wine} wine\n")
        print_table(header, rows)


if __name__ == "__main__":
    main()
