"""Body-mass index by age in the Fourth Dutch Growth Study, with every fifth row held out.

Run `python -m benchmarks.growth`. The data is from Fredriks, van Buuren and others (2000), as
`dbbmi` in the R package gamlss.data, saved as dutch_boys_bmi.csv with the columns age and bmi.
"""

import argparse
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from benchmarks.harness import print_machine, print_table
from distributions import Conditional, SinhArcsinhNormal, fit

LEVELS = np.array([0.03, 0.5, 0.97])


def measure(folder):
    """The held-out score, the seconds of the fit, and the shares of rows under the centiles."""
    table = pd.read_csv(folder / "dutch_boys_bmi.csv")
    test, key = table[4::5], jax.random.key(0)
    train = table.drop(test.index)
    start = time.perf_counter()
    model = Conditional(key, SinhArcsinhNormal(), 1)
    model = fit(key, model, train["bmi"], condition=train[["age"]], progress=False).model
    seconds = time.perf_counter() - start
    below = test["bmi"].to_numpy() < np.asarray(model.quantile(LEVELS[:, None], condition=test))
    misses = (below.mean(1) - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) / len(test))
    return float(model.log_prob(test["bmi"], condition=test).mean()), seconds, below.mean(1), misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    score, seconds, shares, misses = measure(parser.parse_args().data)
    print_machine()
    print_table(["held-out score", "fit, with compilation"], [[f"{score:.4f}", f"{seconds:.1f} s"]])
    print_table(
        ["centile", "held-out rows under it", "binomial standard errors off"],
        [
            [f"{100 * p:g}", f"{x:.1%}", f"{z:+.1f}"]
            for p, x, z in zip(LEVELS, shares, misses, strict=True)
        ],
    )
