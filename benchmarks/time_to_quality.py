"""Held-out log-likelihood against wall time, with compilation, beside FlowJAX and Zuko.

Ours is a default `coupling_flow` and `fit`. The peers have splines of the same depth and width, on
standardised data. They train by Adam at 0.001 on batches of 256, and stop as `fit_to_data` does:
after 5 epochs without a gain on a tenth of the rows, or 100 in all.
"""

import argparse
import copy
import math
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import simulation, tails, wine
from benchmarks.harness import print_machine, print_table
from bijectors import constraints
from distributions import ConvergenceWarning, coupling_flow, fit

KEY, RATE, BATCH, PATIENCE, EPOCHS = jax.random.key(0), 1e-3, 256, 5, 100


class Problem(NamedTuple):
    """The first `rows` are fitted, and the others scored."""

    data: np.ndarray
    condition: np.ndarray | None
    rows: int
    support: Any = None

    def part(self, fitted):
        rows = slice(self.rows) if fitted else slice(self.rows, None)
        return self.data[rows], None if self.condition is None else self.condition[rows]

    def standardised(self):
        """The problem for a peer, and what its log-densities gain in the data's units."""

        def scaled(x):
            return np.float32((x - x[: self.rows].mean(0)) / x[: self.rows].std(0))

        condition = None if self.condition is None else scaled(self.condition)
        gain = -np.log(self.data[: self.rows].std(0)).sum()
        return Problem(scaled(self.data), condition, self.rows), gain

    @property
    def sizes(self):
        return self.data.shape[1], None if self.condition is None else self.condition.shape[1]


def problems(folder):
    rng = np.random.default_rng(0)
    table = np.loadtxt(folder / "wine_white.csv", delimiter=",", skiprows=1)[:, :11]
    wines = wine.jittered(rng, rng.permutation(np.unique(table, axis=0)))
    box = constraints.interval(-3.0, 3.0)
    return {
        "wine": Problem(wines, None, 3000),
        "student": Problem(tails.student(2, 5)[1](rng, 30_000)[0], None, 10_000),
        "slcp": Problem(*simulation.slcp(rng, 120_000), 100_000, box),
    }


def ours(problem, steps=None):
    (features, given), (data, condition) = problem.sizes, problem.part(True)
    flow = coupling_flow(KEY, features, condition_features=given, support=problem.support)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = fit(KEY, flow, data, condition=condition, steps=steps, progress=False)
    return lambda x, c: result.model.log_prob(x, condition=c), len(result.losses)


def flowjax(problem, epochs=EPOCHS):
    from flowjax import bijections, distributions, flows, train

    (problem, gain), (features, given) = problem.standardised(), problem.sizes
    flow = flows.coupling_flow(
        KEY,
        base_dist=distributions.Normal(np.zeros(features)),
        transformer=bijections.RationalQuadraticSpline(knots=8, interval=5),
        cond_dim=given,
        flow_layers=5,
        nn_width=64,
        nn_depth=2,
    )
    data = tuple(x for x in problem.part(True) if x is not None)
    options = {"max_epochs": epochs, "max_patience": PATIENCE, "batch_size": BATCH}
    flow, losses = train.fit_to_data(
        KEY, flow, data, learning_rate=RATE, show_progress=False, **options
    )
    return lambda *_: flow.log_prob(*problem.part(False)) + gain, len(losses["val"])


def zuko(problem, epochs=EPOCHS):
    import torch
    from zuko import flows

    torch.manual_seed(0)
    (problem, gain), (features, given) = problem.standardised(), problem.sizes
    flow = flows.NSF(features, given or 0, transforms=5, hidden_features=(64, 64))
    optimizer, held = torch.optim.Adam(flow.parameters(), RATE), problem.rows // 10

    def log_prob(flow, rows):
        condition = None if given is None else torch.from_numpy(problem.condition[rows])
        return flow(condition).log_prob(torch.from_numpy(problem.data[rows]))

    score, rng, scores = torch.no_grad()(log_prob), np.random.default_rng(0), []
    while len(scores) < epochs and (not scores or len(scores) - np.argmax(scores) <= PATIENCE):
        order = held + rng.permutation(problem.rows - held)
        for rows in np.array_split(order, len(order) // BATCH):
            optimizer.zero_grad()
            (-log_prob(flow, rows).mean()).backward()
            optimizer.step()
        scores.append(float(score(flow, slice(held)).mean()))
        if scores[-1] == max(scores):
            best = copy.deepcopy(flow)
    return lambda *_: score(best, slice(problem.rows, None)).numpy() + gain, len(scores)


class Run(NamedTuple):
    seconds: float
    score: float
    length: int  # In steps for ours, and in epochs for a peer.

    def __str__(self):
        return f"{self.score:.3f} in {self.seconds:.1f} s"


def run(fitter, problem, *limit, cold=True):
    if cold:
        jax.clear_caches()
    start = time.perf_counter()
    log_prob, length = fitter(problem, *limit)
    seconds = time.perf_counter() - start
    return Run(seconds, float(np.mean(np.asarray(log_prob(*problem.part(False))))), length)


def within(seconds, peer, problem, whole):
    """The peer's fit with as many epochs as that time allows, and at least one."""
    if whole.seconds <= seconds:
        return whole
    one = run(peer, problem, 1)
    each = (whole.seconds - one.seconds) / (whole.length - 1)
    epochs = 1 + math.ceil((seconds - one.seconds) / each)
    return run(peer, problem, epochs) if epochs > 1 else one


def reaching(score, problem, whole):
    """Our shortest fit that scores as well, among those of 25, 50, 100, ... steps."""
    steps = 25
    while steps < whole.length and run(ours, problem, steps, cold=False).score < score:
        steps *= 2
    return run(ours, problem, steps) if steps < whole.length else whole


def main():
    peers = {"FlowJAX": flowjax, "Zuko": zuko}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help="by default all of: wine, student, slcp")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--peers", nargs="*", choices=peers, default=list(peers))
    options = parser.parse_args()
    print_machine()
    known, rows = problems(options.data), []
    for name in options.problems or known:
        problem = known[name]
        mine = run(ours, problem)
        print(name, mine, mine.length, "steps", file=sys.stderr)  # The whole run is long.
        for peer in options.peers:
            theirs = run(peers[peer], problem)
            short = within(mine.seconds, peers[peer], problem, theirs)
            level = reaching(theirs.score, problem, mine)
            ratio = f"{theirs.seconds / level.seconds:.1f}" if level.score >= theirs.score else ""
            rows.append([name, mine, peer, theirs, short, level, ratio])
            print(*rows[-1], sep=" | ", file=sys.stderr)
    header = ["ours", "peer", "its whole fit", "it, in our time", "ours, to its score", "ratio"]
    print_table(["data", *header], rows)


if __name__ == "__main__":
    main()
