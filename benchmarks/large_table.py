"""Processor time and peak memory of `fit_density` as a table grows, each size in a new process.

`log_prob` and `sample` are timed on a million cells: 100,000 rows of 10 columns.
"""

import argparse
import multiprocessing
import resource
import sys
import time

import jax
import numpy as np
from scipy.stats import norm

from benchmarks.harness import print_machine, print_table
from distributions import fit_density


def simulate(rows, columns, seed):
    """A chain in which each column sets the next one's mean and spread, and its log-density."""
    rng = np.random.default_rng(seed)
    table, log_prob, previous = {}, 0, np.zeros(rows)
    for i in range(columns):
        loc, scale = 2 * np.sin(previous), np.exp(0.5 * np.tanh(previous))
        previous = table[f"x{i}"] = rng.normal(loc, scale)
        log_prob += norm.logpdf(previous, loc, scale)
    return table, log_prob


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(size):
    rows, columns = map(int, size.split("x"))
    table, (test, truth) = simulate(rows, columns, 0)[0], simulate(10**6 // columns, columns, 1)
    marks = [time.process_time()]
    density = fit_density(jax.random.key(0), table, progress=False)
    marks.append(time.process_time())
    scores = density.log_prob(test)
    marks.append(time.process_time())
    density.sample(jax.random.key(1), len(truth))
    marks.append(time.process_time())
    gap = np.mean(truth - scores)
    times = [f"{seconds:.1f}" for seconds in np.diff(marks)]
    row = [f"{rows:,} × {columns}", *times, f"{peak_megabytes():.0f}", f"{gap:.3f}"]
    print(*row, file=sys.stderr)  # The whole run is long.
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", nargs="+", default=["10000x10", "100000x10", "1000000x10", "10000x100"]
    )
    sizes = parser.parse_args().sizes
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(measure, sizes, chunksize=1)
    print_machine()
    header = ["table", "fit, s", "log_prob, s", "sample, s", "peak memory, MB", "nats below truth"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
