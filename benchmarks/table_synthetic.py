"""Can a classifier tell synthetic rows from real ones, and do they copy the training rows?

The score is the 3-fold ROC AUC of scikit-learn's default `HistGradientBoostingClassifier` at
telling held-out rows from as many samples; 0.5 is ideal. "Nearer" is the one-sided Mann-Whitney
p-value that samples lie nearer to their closest training row than held-out rows do.
`--data` holds adult.csv.gz (Becker and Kohavi 1996); `randhie` and `fair` come with statsmodels.
"""

import argparse
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.harness import print_machine, print_table
from distributions import fit_density


def real(train, rows, seed):
    return train[:rows]


def independent(train, rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.choice(train[name], rows) for name in train})


def mixture(train, rows, seed):
    """A Gaussian mixture over numbers and label codes, snapped to the values that were seen."""
    levels = {name: np.unique(train[name]) for name in train}
    text = train.select_dtypes(exclude="number").columns
    numbers = train.assign(**{n: np.searchsorted(levels[n], train[n]) for n in text}).astype(float)
    model = GaussianMixture(30, random_state=seed).fit((numbers - numbers.mean()) / numbers.std())
    draws = model.sample(rows)[0] * numbers.std().to_numpy() + numbers.mean().to_numpy()
    seen = [np.unique(numbers[name]) for name in train]
    nearest = [np.searchsorted((s[1:] + s[:-1]) / 2, x) for s, x in zip(seen, draws.T, strict=True)]
    return pd.DataFrame({name: levels[name][i] for name, i in zip(train, nearest, strict=True)})


def ours(train, rows, seed):
    fit_key, sample_key = jax.random.split(jax.random.key(seed))
    return fit_density(fit_key, train, progress=False).sample(sample_key, rows)


ROWS = {"adult": 24_000, "randhie": 8000, "fair": 4000}
CONTENDERS = {"real": real, "independent": independent, "mixture": mixture, "fit_density": ours}


def auc(test, samples):
    both = pd.concat([test, samples], ignore_index=True)
    both = both.astype(dict.fromkeys(test.select_dtypes(exclude="number"), "category"))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    classifier = HistGradientBoostingClassifier(random_state=0)
    is_sample = np.arange(len(both)) >= len(test)
    return cross_val_score(classifier, both, is_sample, cv=folds, scoring="roc_auc").mean()


def nearer(train, test, samples, rows=2000):
    both = pd.concat([train, test[:rows], samples.sample(rows, random_state=0)])
    numbers = train.select_dtypes("number")
    both[numbers.columns] = (both[numbers.columns] - numbers.mean()) / numbers.std()
    points = pd.get_dummies(both).to_numpy(float)
    distances = NearestNeighbors(n_neighbors=1).fit(points[: len(train)])
    held_out, drawn = np.split(distances.kneighbors(points[len(train) :])[0][:, 0].round(6), 2)
    return mannwhitneyu(drawn, held_out, alternative="less").pvalue


def load(name, folder, seed):
    from statsmodels import datasets

    if name == "adult":
        table = pd.read_csv(folder / "adult.csv.gz")
    else:
        table = getattr(datasets, name).load_pandas().data
    table, size = table.sample(frac=1, random_state=seed), ROWS[name]
    return table[:size], table[size : size + min(size, len(table) - size)]


def run(name, folder, contender, seed):
    train, test = load(name, folder, seed)
    start = time.process_time()
    samples = CONTENDERS[contender](train, len(test), seed)
    seconds = time.process_time() - start
    return auc(test, samples), nearer(train, test, samples), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--shuffles", type=int, default=3)
    for name, choices in [("tables", list(ROWS)), ("contenders", list(CONTENDERS))]:
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    args = parser.parse_args()
    print_machine()
    rows = []
    for name in args.tables:
        for contender in args.contenders:
            runs = [run(name, args.data, contender, seed) for seed in range(args.shuffles)]
            aucs, nearest, seconds = np.transpose(runs)
            each = ", ".join(f"{score:.3f}" for score in aucs)
            scores = f"{aucs.mean():.3f}", each, f"{nearest.min():.2f}", f"{seconds.mean():.0f}"
            rows.append([name, contender, *scores])
    print_table(["table", "samples", "AUC", "each", "nearer, least p", "processor s"], rows)


if __name__ == "__main__":
    main()
