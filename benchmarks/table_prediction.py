"""Predictive distributions on scikit-learn's diabetes and statsmodels' `engel`, over ten folds.

The CRPS is twice the mean pinball loss at the 19 quantiles from 5% to 95%; lower is better.
"""

import argparse

import jax
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor
from sklearn.model_selection import KFold

from benchmarks.harness import print_machine, print_table
from distributions import fit_density

LEVELS = np.linspace(0.05, 0.95, 19)


def peer(make):
    def predict(train, test, seed):
        models = [make(level).fit(train[:, :-1], train[:, -1]) for level in LEVELS]
        return np.sort([model.predict(test[:, :-1]) for model in models], axis=0).T, None

    return predict


def ours(train, test, seed, *, conditional=True):
    target = train.shape[1] - 1
    given = range(target) if conditional else ()
    density = fit_density(jax.random.key(seed), train, given=given, progress=False)
    prediction = density.predict(test, target)
    return prediction.quantile(LEVELS), prediction.log_prob(test[:, -1])


CONTENDERS = {
    "linear": peer(lambda level: QuantileRegressor(quantile=level, alpha=0)),
    "boosting": peer(
        lambda level: GradientBoostingRegressor(loss="quantile", alpha=level, random_state=0)
    ),
    "given": ours,
    "joint": lambda *arguments: ours(*arguments, conditional=False),
}


def load(name):
    """The features, and the target in the last column."""
    if name == "diabetes":
        return np.column_stack(load_diabetes(return_X_y=True))
    from statsmodels.datasets import engel

    return engel.load_pandas().data[["income", "foodexp"]].to_numpy()


def run(table, contender, seed=0):
    """The CRPS, the coverage of the 90% intervals and the log-likelihood, pooled over the folds."""
    quantiles, scores = np.empty((len(table), len(LEVELS))), np.empty(len(table))
    for fold, (train, test) in enumerate(KFold(10, shuffle=True, random_state=seed).split(table)):
        quantiles[test], scores[test] = CONTENDERS[contender](table[train], table[test], fold)
    misses = table[:, -1:] - quantiles
    crps = 2 * np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean()
    return crps, np.mean((misses[:, 0] >= 0) & (misses[:, -1] <= 0)), scores.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    contenders = parser.parse_args().contenders
    print_machine()
    rows = []
    for name in ["diabetes", "engel"]:
        for contender in contenders:
            crps, coverage, score = run(load(name), contender)
            score = "" if np.isnan(score) else f"{score:.3f}"
            rows.append([name, contender, f"{crps:.2f}", f"{coverage:.1%}", score])
    print_table(["table", "model", "CRPS", "90% intervals cover", "nats a row"], rows)


if __name__ == "__main__":
    main()
