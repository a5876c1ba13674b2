"""Peak memory of `fit` on a memory map and on a generator, at one and at ten times the data.

Each fit runs in a process of its own and reads its data once through. Memory is that process's
anonymous resident set, which Linux reports: it leaves out the pages of a mapped file, which belong
to the system's cache and are given up whenever memory is needed.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import jax
import numpy as np

from benchmarks.harness import print_machine, print_table
from distributions import ConvergenceWarning, Normal, fit

COLUMNS, BATCH = 16, 4096


def batches(rows):
    rng = np.random.default_rng(0)
    for first in range(0, rows, BATCH):
        yield rng.standard_normal((min(BATCH, rows - first), COLUMNS), np.float32)


def anonymous_megabytes():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1000


def measure(source, rows, path):
    peak = 0.0

    def watch():
        nonlocal peak
        while True:
            peak = max(peak, anonymous_megabytes())
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if source == "generator":
        data = batches(rows)
    else:
        data = np.load(path, mmap_mode="r" if source == "memory map" else None)
    model = Normal(np.zeros(COLUMNS), np.ones(COLUMNS))  # Small, so that the data dominates.
    options = {"steps": rows // BATCH, "batch_size": BATCH, "progress": False}
    fit(jax.random.key(0), model, data, **options)
    print(peak)


def main(rows):
    print_machine()
    table = []
    for count in (rows, 10 * rows):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.npy")
            file = np.lib.format.open_memmap(path, "w+", np.float32, (count, COLUMNS))
            for number, batch in enumerate(batches(count)):
                file[number * BATCH :][: len(batch)] = batch
            file.flush()
            for source in ("memory map", "generator", "array in memory"):
                command = [sys.executable, "-m", __spec__.name, "--one", source, str(count), path]
                peak = float(subprocess.check_output(command))
                size = f"{file.nbytes / 1e6:,.0f}"
                table.append([source, f"{count:,}", size, f"{peak:,.0f}"])
    header = ["source", "rows", "data (MB)", "peak memory (MB)"]
    print_table(header, sorted(table, key=lambda row: row[0], reverse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the smaller data set")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        measure(arguments.one[0], int(arguments.one[1]), arguments.one[2])
    else:
        main(arguments.rows)
