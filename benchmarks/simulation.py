"""Posteriors learned from simulations, scored against reference draws, with default settings.

The tasks and the score are those of Lueckmann et al. (2021), "Benchmarking Simulation-Based
Inference". C2ST is a classifier's held-out accuracy at telling 10,000 draws from the reference, so
0.5 is ideal. `--data` holds sbibm/two_moons.npz and sbibm/slcp.npz, with five observations each.
"""

import argparse
import sys
import time
from pathlib import Path

import jax
import numpy as np

from benchmarks.harness import print_machine, print_table
from bijectors import constraints, networks
from distributions import continuous_flow, coupling_flow, fit


def two_moons(rng, n):
    theta = rng.uniform(-1, 1, (n, 2))
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, n), rng.normal(0.1, 0.01, n)
    first = radius * np.cos(angle) + 0.25 - np.abs(theta.sum(1)) / np.sqrt(2)
    second = radius * np.sin(angle) + (theta[:, 1] - theta[:, 0]) / np.sqrt(2)
    return theta, np.column_stack([first, second])


def slcp(rng, n):
    theta, noise = rng.uniform(-3, 3, (n, 5)), rng.normal(size=(n, 4, 2))
    correlation = np.tanh(theta[:, 4:])
    noise[..., 1] = correlation * noise[..., 0] + np.sqrt(1 - correlation**2) * noise[..., 1]
    return theta, (theta[:, None, :2] + theta[:, None, 2:4] ** 2 * noise).reshape(n, 8)


# The simulator, the prior's bound, and the paper's score for neural posterior estimation.
TASKS = {
    "two_moons": (two_moons, 1.0, {10_000: 0.606}),
    "slcp": (slcp, 3.0, {10_000: 0.901, 100_000: 0.831}),
}
FLOWS = {"coupling": coupling_flow, "continuous": continuous_flow}
RUNS = [
    "two_moons:10000",
    "slcp:10000",
    "slcp:10000:set",
    "slcp:100000",
    "slcp:100000:set",
]


def c2st(draws, reference):
    """The accuracy on a fifth of the points, of a classifier trained on the others."""
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    points = (np.concatenate([draws, reference]) - reference.mean(0)) / reference.std(0)
    labels = np.arange(len(points)) < len(draws)
    train, test, known, unknown = train_test_split(points, labels, test_size=0.2, random_state=0)
    classifier = MLPClassifier((10 * points.shape[1],) * 2, max_iter=10_000, random_state=0)
    return classifier.fit(train, known).score(test, unknown)


def fitted(task, simulations, as_set, flow):
    """The result of the fit, and the shape of one condition."""
    simulate, bound, _ = TASKS[task]
    theta, x = simulate(np.random.default_rng(0), simulations)
    keys, shape = jax.random.split(jax.random.key(0), 3), (4, 2) if as_set else x.shape[1:]
    model = FLOWS[flow](
        keys[0],
        theta.shape[1],
        support=constraints.interval(-bound, bound),
        embedding=networks.SetEncoder(keys[1], 2, 16) if as_set else None,
        condition_shape=shape,
    )
    return fit(keys[2], model, theta, condition=x.reshape(-1, *shape), progress=False), shape


def scores(model, shape, path, count):
    stored = np.load(path)
    pairs = zip(stored["observations"][:count], stored["draws"], strict=False)
    key = jax.random.key(1)
    return [
        c2st(np.asarray(model.sample(key, 10_000, condition=observed.reshape(shape))), reference)
        for observed, reference in pairs
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", nargs="+", default=RUNS, help="task:simulations[:set]")
    parser.add_argument("--flows", nargs="+", choices=FLOWS, default=list(FLOWS))
    parser.add_argument("--observations", type=int, default=5, choices=range(1, 6))
    args = parser.parse_args()
    print_machine()
    rows = []
    for run in args.runs:
        task, simulations, *as_set = run.split(":")
        for flow in args.flows:
            start, processor = time.perf_counter(), time.process_time()
            result, shape = fitted(task, int(simulations), bool(as_set), flow)
            times = time.perf_counter() - start, time.process_time() - processor
            path = args.data / "sbibm" / f"{task}.npz"
            each = scores(result.model, shape, path, args.observations)
            paper = TASKS[task][2].get(int(simulations), "")
            figures = f"{np.mean(each):.3f}", " ".join(f"{score:.2f}" for score in each), paper
            rows.append([run, flow, *figures, len(result.losses), *map(round, times)])
            print(*rows[-1], file=sys.stderr)  # The whole run is long.
    header = ["run", "flow", "C2ST", "each", "the paper's NPE", "steps", "fit, s", "processor, s"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
