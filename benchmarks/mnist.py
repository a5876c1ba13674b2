"""Test bits a pixel of a default `image_flow` on MNIST, after 3,000 steps and at the fit's end.

`--data` holds mnist.npz, with the bytes of LeCun, Cortes and Burges's digits as `train` and `test`.
Writes mnist.png, which shows draws.
"""

import argparse
import resource
import tempfile
import time
import warnings
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np

from benchmarks.harness import print_machine, print_table
from distributions import ConvergenceWarning, fit, image_flow


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    digits = np.load(parser.parse_args().data / "mnist.npz")
    train, keys = digits["train"], jax.random.split(jax.random.key(0), 4)
    flow, rows, spent = image_flow(keys[0], (28, 28, 1)), [], np.zeros(2)
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        for steps in (3000, None):  # The second call goes on from the first.
            start = np.array([time.perf_counter(), time.process_time()])
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                result = fit(keys[1], flow, train, steps=steps, checkpoint=f"{folder}/fit")
            spent += [time.perf_counter(), time.process_time()] - start
            bits = result.model.bits_per_dim(keys[2], digits["test"]).mean()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
            rows.append([len(result.losses), f"{bits:.3f}", *spent.round(), peak, result.converged])
            print(*rows[-1], flush=True)
    print_table(["steps", "bits a pixel", "fit, s", "processor, s", "peak, MB", "converged"], rows)
    drawn = np.asarray(result.model.sample(keys[3], (4, 12)))[..., 0].astype(int)
    plt.imsave(
        "mnist.png",
        np.block([list(row) for row in drawn]).repeat(2, 0).repeat(2, 1),
        0,
        255,
        "gray_r",
    )


if __name__ == "__main__":
    main()
