"""Speed and memory of the neural flows, beside FlowJAX, Distrax and Zuko.

python -m benchmarks.flows                       # everything
python -m benchmarks.flows speed --rows 1 2      # one table, for two workloads
python -m benchmarks.flows speed --peers         # no peers
"""

import argparse
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import bijectors as bj
import distributions as dist
from benchmarks.flow_peers import PEERS, jax_jobs, moved
from benchmarks.harness import best_times, first_calls, print_machine, print_table

JOBS = ("log_prob", "gradient", "sample")


class Workload(NamedTuple):
    coupling: bool
    spline: bool
    features: int
    width: int
    layers: int = 5
    batch: int = 1024
    bins: int = 8
    bound: float = 4.0

    def __str__(self):
        kind = "coupling" if self.coupling else "autoregressive"
        transformer = "spline" if self.spline else "affine"
        return f"{transformer} {kind}, {self.features} features, width {self.width}"

    def data(self):
        return np.random.default_rng(0).standard_normal((self.batch, self.features), np.float32)


WORKLOADS = {
    1: Workload(coupling=True, spline=True, features=8, width=64),
    2: Workload(coupling=False, spline=True, features=8, width=64),
    3: Workload(coupling=False, spline=True, features=32, width=128),
    4: Workload(coupling=False, spline=False, features=64, width=256),
}


def our_flow(work, amount=0.02):
    make = dist.coupling_flow if work.coupling else dist.autoregressive_flow
    spline = bj.RationalQuadraticSpline.identity(work.bins, bound=work.bound)
    flow = make(
        jax.random.key(0),
        work.features,
        layers=work.layers,
        transformer=spline if work.spline else bj.Affine(),
        hidden=(work.width, work.width),
        activation="relu",
    )
    raw, build = bj.unconstrain(flow)
    return jax.jit(build)(moved(raw, amount))


def ours(work):
    return jax_jobs(our_flow(work), lambda flow: flow, work)


def check_sampling(work):
    """The one-pass sampler must undo the parallel direction, which shares no loop with it."""
    flow = our_flow(work)
    samples, log_prob = flow.sample_and_log_prob(jax.random.key(1), work.batch)
    np.testing.assert_allclose(flow.log_prob(samples), log_prob, rtol=1e-4, atol=1e-3)


def speed(workloads, peers):
    """Best times, and first calls with their compilation."""
    rows, first_rows = [], []
    for work in workloads:
        check_sampling(work)
        makers = {"ours": ours} | {name: PEERS[name] for name in peers}
        contenders = {name: jobs for name, make in makers.items() if (jobs := make(work))}
        for job in JOBS:
            calls = {name: jobs[job] for name, jobs in contenders.items()}
            first = first_calls(calls)
            for name, call in calls.items():
                assert all(np.isfinite(a).all() for a in jax.tree.leaves(call())), (name, job)
            best = best_times(calls)
            rows.append([work, job, *compare(best, makers, 1e3, ".2f")])
            first.pop("Zuko", None)  # It compiles nothing.
            first_rows.append([work, job, *compare(first, makers, 1, ".2f")])
    print_table(["workload", "job", *(f"{name}, ms" for name in makers), "ratio"], rows)
    print_table(["workload", "first call", *(f"{name}, s" for name in makers), "ratio"], first_rows)


def compare(times, names, unit, form):
    cells = [format(times[name] * unit, form) if name in times else "" for name in names]
    others = [time for name, time in times.items() if name != "ours"]
    return [*cells, f"{min(others) / times['ours']:.1f}" if others else ""]


def depth(workloads, peers):
    """First calls with 5 and with 50 layers."""
    rows = []
    for work in workloads:
        stacks = [ours(work._replace(layers=layers)) for layers in (5, 50)]
        for job in JOBS:
            first = list(first_calls(dict(enumerate(jobs[job] for jobs in stacks))).values())
            rows.append([work, job, *(f"{t:.2f}" for t in first), f"{first[1] / first[0]:.1f}"])
    print_table(["workload", "first call", "5 layers, s", "50 layers, s", "growth"], rows)


def temporary_bytes(job):
    return job.func.lower(*job.args).compile().memory_analysis().temp_size_in_bytes


def batch(workloads, peers):
    """Growth of time and of temporary memory at ten times the batch."""
    rows = []
    for work in workloads:
        small, large = ours(work), ours(work._replace(batch=10 * work.batch))
        for job in JOBS:
            best = best_times({"small": small[job], "large": large[job]})
            memory = temporary_bytes(large[job]) / temporary_bytes(small[job])
            rows.append([work, job, f"{best['large'] / best['small']:.1f}", f"{memory:.1f}"])
    print_table(["workload", "job", "time", "memory"], rows)


def stack_of(work, memory, amount=0.02):
    return our_flow(work, amount).bijector.bijectors[0].replace(memory=memory)


@jax.jit
@jax.grad
def stack_gradient(stack, x):
    z, log_det = stack.inverse_and_log_det(x)
    return jnp.mean(0.5 * (z * z).sum(-1) - log_det)


def memory(workloads, peers):
    """A gradient's temporary memory and time in each of `Scan`'s modes."""
    work, rows = workloads[0], []
    x = jnp.asarray(work.data())
    for layers in (8, 64):
        stacks = {
            mode: stack_of(work._replace(layers=layers), mode)
            for mode in ("store", "checkpoint", "reversible")
        }
        compiled = {mode: stack_gradient.lower(s, x).compile() for mode, s in stacks.items()}
        best = best_times({m: lambda f=compiled[m], s=s: f(s, x) for m, s in stacks.items()})
        for mode, function in compiled.items():
            megabytes = function.memory_analysis().temp_size_in_bytes / 1e6
            rows.append([layers, mode, f"{megabytes:.1f}", f"{best[mode] * 1e3:.1f}"])
    print(f"{work}\n")
    print_table(["layers", "memory", "temporary MB", "ms"], rows)


def error(workloads, peers):
    """The relative error of a float32 gradient, against the stored one in float64."""
    work, rows = workloads[0], []

    def flat(stack, dtype):
        stack, x = jax.tree.map(lambda a: jnp.asarray(a, dtype), (stack, work.data()))
        return np.concatenate([np.ravel(a) for a in jax.tree.leaves(stack_gradient(stack, x))])

    for layers, amount in itertools.product((4, 16, 64), (0.02, 0.1)):
        stack = stack_of(work._replace(layers=layers), "store", amount)
        with jax.enable_x64(True):
            truth = flat(stack, jnp.float64)
        found = [flat(stack.replace(memory=m), jnp.float32) for m in ("store", "reversible")]
        errors = [np.linalg.norm(g - truth) / np.linalg.norm(truth) for g in found]
        rows.append([layers, amount, *(f"{e:.0e}" for e in errors)])
    print(f"{work}\n")
    print_table(["layers", "noise on the weights", "store", "reversible"], rows)


def main():
    tables = {table.__name__: table for table in (speed, depth, batch, memory, error)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", choices=tables, help="default: all of them")
    parser.add_argument("--rows", nargs="+", type=int, choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    print_machine()
    for name in [options.table] if options.table else tables:
        tables[name]([WORKLOADS[row] for row in options.rows], options.peers)


if __name__ == "__main__":
    main()
