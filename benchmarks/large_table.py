"""Time and peak memory of `fit_density` as a 10-column table grows, each size in a new process."""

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


def simulate(rows, seed):
    """A chain in which each column sets the next one's mean and spread, and its log-density."""
    rng = np.random.default_rng(seed)
    table, log_prob, previous = {}, 0, np.zeros(rows)
    for i in range(10):
        loc, scale = 2 * np.sin(previous), np.exp(0.5 * np.tanh(previous))
        previous = table[f"x{i}"] = rng.normal(loc, scale)
        log_prob += norm.logpdf(previous, loc, scale)
    return table, log_prob


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(rows):
    table, (test, truth) = simulate(rows, 0)[0], simulate(20_000, 1)
    marks = [time.perf_counter()]
    density = fit_density(jax.random.key(0), table, progress=False)
    marks.append(time.perf_counter())
    density.log_prob(table)
    marks.append(time.perf_counter())
    density.sample(jax.random.key(1), rows)
    marks.append(time.perf_counter())
    gap = np.mean(truth - density.log_prob(test))
    times = [f"{seconds:.1f}" for seconds in np.diff(marks)]
    return [f"{rows:,}", *times, f"{peak_megabytes():.0f}", f"{gap:.3f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes = parser.parse_args().rows
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(measure, sizes, chunksize=1)
    print_machine()
    header = ["rows", "fit, s", "log_prob, s", "sample, s", "peak memory, MB", "nats below truth"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
