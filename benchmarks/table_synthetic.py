"""Can a classifier tell synthetic rows from real ones, and do they copy the training rows?

The score is the 3-fold ROC AUC of scikit-learn's default `HistGradientBoostingClassifier` at
telling held-out rows from as many samples; 0.5 is ideal. "Nearer" is the one-sided Mann-Whitney
p-value that samples lie nearer to their closest training row than held-out rows do.
`--data` holds adult.csv.gz (Becker and Kohavi 1996); `randhie` comes with statsmodels.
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
    from statsmodels.datasets import randhie

    adult = name == "adult"
    table = pd.read_csv(folder / "adult.csv.gz") if adult else randhie.load_pandas().data
    table, size = table.sample(frac=1, random_state=seed), 24_000 if adult else 8000
    return table[:size], table[size : size + min(size, len(table) - size)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seed", type=int, default=0)
    for name, choices in [("tables", ["adult", "randhie"]), ("contenders", list(CONTENDERS))]:
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    args = parser.parse_args()
    print_machine()
    rows = []
    for name in args.tables:
        train, test = load(name, args.data, args.seed)
        for contender in args.contenders:
            start = time.perf_counter()
            samples = CONTENDERS[contender](train, len(test), args.seed)
            seconds = time.perf_counter() - start
            scores = f"{auc(test, samples):.3f}", f"{nearer(train, test, samples):.2f}"
            rows.append([name, contender, *scores, f"{seconds:.0f}"])
    print_table(["table", "samples", "AUC", "nearer, p", "seconds"], rows)


if __name__ == "__main__":
    main()
