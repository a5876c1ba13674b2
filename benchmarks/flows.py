"""Speed and memory of the neural flows, beside FlowJAX, Distrax and Zuko.

python -m benchmarks.flows                       # everything
python -m benchmarks.flows speed --rows 1 2      # one table, for two workloads
python -m benchmarks.flows speed --peers         # no peers

On an accelerator, `speed` adds a batch of 65,536, and `speed` and `fits` add TensorFloat-32.
"""

import argparse
import contextlib
import itertools
import time
import warnings
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax

import bijectors as bj
import distributions as dist
from benchmarks.flow_peers import (
    FITS,
    PEERS,
    PRECISIONS,
    all_finite,
    at_precision,
    installed_peers,
    jax_jobs,
    moved,
)
from benchmarks.harness import best_times, first_calls, print_machine, print_table
from bijectors.kernels import products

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
    default: bool = False  # Our default transformer and tails, against the peers' plain spline.

    def __str__(self):
        kind = "coupling" if self.coupling else "autoregressive"
        transformer = "default" if self.default else "spline" if self.spline else "affine"
        return f"{transformer} {kind}, {self.features} features, width {self.width}"

    def data(self):
        return np.random.default_rng(0).standard_normal((self.batch, self.features), np.float32)


WORKLOADS = {
    1: Workload(coupling=True, spline=True, features=8, width=64),
    2: Workload(coupling=False, spline=True, features=8, width=64),
    3: Workload(coupling=False, spline=True, features=32, width=128),
    4: Workload(coupling=False, spline=False, features=64, width=256),
    5: Workload(coupling=True, spline=True, features=8, width=64, default=True),
}


def fresh_flow(work):
    make = dist.coupling_flow if work.coupling else dist.autoregressive_flow
    spline = bj.RationalQuadraticSpline.identity(work.bins, bound=work.bound)
    like_peers = {
        "transformer": spline if work.spline else bj.Affine(),
        "base": dist.StandardNormal((work.features,)),  # With no map of the tails.
    }
    options = {"layers": work.layers, "hidden": (work.width, work.width), "activation": "relu"}
    return make(jax.random.key(0), work.features, **options, **({} if work.default else like_peers))


def our_flow(work, amount=0.02):
    raw, build = bj.unconstrain(fresh_flow(work))
    return jax.jit(build)(moved(raw, amount))


def ours(work):
    return jax_jobs(our_flow(work), lambda flow: flow, work)


def check_sampling(work):
    """The one-pass sampler must undo the parallel direction, which shares no loop with it."""
    flow = our_flow(work)
    samples, log_prob = flow.sample_and_log_prob(jax.random.key(1), work.batch)
    np.testing.assert_allclose(flow.log_prob(samples), log_prob, rtol=1e-4, atol=1e-3)


def contenders(work, peers):
    makers = {"ours": ours} | {name: PEERS[name] for name in peers}
    return {name: jobs for name, make in makers.items() if (jobs := make(work))}


def speed(workloads, options):
    """Best times, for each batch, with every library at each precision."""
    names = ["ours", *options.peers]
    for work in workloads:
        check_sampling(work)
    for precision, batch in itertools.product(options.precisions, options.batches):
        rows = []
        for work in (work._replace(batch=batch) for work in workloads):
            with at_precision(precision, options.peers):
                jobs = contenders(work, options.peers)
                for job in JOBS:
                    calls = {name: jobs[name][job] for name in jobs}
                    for name, call in calls.items():
                        assert all_finite(call()), (name, job)
                    best = best_times(calls, options.rounds)
                    rows.append([work, job, *compare(best, names, 1e3, ".2f")])
        print(f"Batch {batch:,}, {precision} precision\n")
        print_table(["workload", "job", *(f"{name}, ms" for name in names), "ratio"], rows)


def compilation(workloads, options):
    """First calls. Zuko compiles nothing."""
    peers, rows = [name for name in options.peers if name != "Zuko"], []
    for work in workloads:
        jobs = contenders(work, peers)
        for job in JOBS:
            first = first_calls({name: jobs[name][job] for name in jobs}, options.compilations)
            rows.append([work, job, *compare(first, ["ours", *peers], 1, ".2f")])
    header = (f"{name}, s" for name in ["ours", *peers])
    print_table(["workload", "first call", *header, "ratio"], rows)


def our_fit(work, data, epochs, batch):
    flow, steps = fresh_flow(work), epochs * int(0.9 * len(data) // batch)
    settings = {
        "steps": steps,
        "batch_size": batch,
        "optimizer": optax.adam(1e-3),
        "progress": False,
    }
    with warnings.catch_warnings(action="ignore", category=dist.ConvergenceWarning):
        result = dist.fit(jax.random.key(1), flow, data, **settings)
    assert len(result.losses) == steps, "it stopped early, so the times cannot be compared"
    return result.model.log_prob


def fits(workloads, options):
    """Building a flow and 10 passes of Adam over 10,000 rows, compilation included."""
    fitters = {"ours": our_fit} | {name: FITS[name] for name in options.peers if name in FITS}
    for precision in options.precisions:
        rows = []
        for work in workloads:
            z = work._replace(batch=12_000).data()
            train, test = np.split(z + np.sin(2 * np.roll(z, 1, axis=1)), [10_000])
            times, scores = {}, []
            for name, fitter in fitters.items():
                jax.clear_caches()
                with at_precision(precision, options.peers):
                    start = time.perf_counter()
                    scores.append(f"{np.mean(np.asarray(fitter(work, train, 10, 256)(test))):.2f}")
                    times[name] = time.perf_counter() - start
            rows.append([work, *compare(times, fitters, 1, ".1f"), " / ".join(scores)])
        print(f"{precision} precision\n")
        header = (f"{name}, s" for name in fitters)
        print_table(["workload", *header, "ratio", "held-out log-likelihoods"], rows)


def compare(times, names, unit, form):
    cells = [format(times[name] * unit, form) if name in times else "" for name in names]
    others = [time for name, time in times.items() if name != "ours"]
    return [*cells, f"{min(others) / times['ours']:.1f}" if others else ""]


def depth(workloads, options):
    """First calls with 5 and with 50 layers."""
    rows = []
    for work in workloads:
        stacks = [ours(work._replace(layers=layers)) for layers in (5, 50)]
        for job in JOBS:
            first = list(
                first_calls(
                    dict(enumerate(jobs[job] for jobs in stacks)), options.compilations
                ).values()
            )
            rows.append([work, job, *(f"{t:.2f}" for t in first), f"{first[1] / first[0]:.1f}"])
    print_table(["workload", "first call", "5 layers, s", "50 layers, s", "growth"], rows)


def temporary_bytes(job):
    return job.func.lower(*job.args).compile().memory_analysis().temp_size_in_bytes


def batch(workloads, options):
    """Growth of time and of temporary memory at ten times the batch."""
    rows = []
    for work in workloads:
        small, large = ours(work), ours(work._replace(batch=10 * work.batch))
        for job in JOBS:
            best = best_times({"small": small[job], "large": large[job]}, options.rounds)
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


def memory(workloads, options):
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


def error(workloads, options):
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


def round_trip(workloads, options):
    """The median and worst errors of a round trip, and of `log_prob` against full precision's."""
    rows = []
    for work in workloads:
        flow, z = our_flow(work), work.data()
        exact = flow.log_prob(z)
        for precision in PRECISIONS:
            with on_any_device(precision):
                back, log_prob = flow.bijector.inverse(flow.bijector(z)), flow.log_prob(z)
            errors = np.abs(back - z).max(-1), np.abs(log_prob - exact)
            rows.append([work, precision, *(f"{np.median(e):.0e} / {e.max():.0e}" for e in errors)])
    print_table(["workload", "precision", "round trip", "log_prob"], rows)


@contextlib.contextmanager
def on_any_device(precision):
    """A CPU has no TensorFloat-32, so there the conditioners' factors are rounded as it would."""

    def rounded(*factors):
        return jnp.tensordot(*(jax.lax.reduce_precision(a, 8, 10) for a in factors), 1)

    with jax.default_matmul_precision(precision), contextlib.ExitStack() as stack:
        if precision != "highest" and jax.default_backend() == "cpu":
            stack.enter_context(
                mock.patch.multiple(products, plain_matmul=rounded, _MOST_UNROLLED=0)
            )
        yield


def main():
    functions = speed, compilation, fits, depth, batch, memory, error, round_trip
    tables = {f.__name__: f for f in functions}
    batches, precisions = [1024], ["highest"]
    if jax.default_backend() != "cpu":
        batches, precisions = [1024, 65_536], list(PRECISIONS)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", choices=tables, help="default: all of them")
    parser.add_argument("--rows", nargs="+", type=int, choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed_peers())
    parser.add_argument("--batches", nargs="+", type=int, default=batches)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=precisions)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--compilations", type=int, default=2)
    options = parser.parse_args()
    print_machine()
    for name in [options.table] if options.table else tables:
        tables[name]([WORKLOADS[row] for row in options.rows], options)


if __name__ == "__main__":
    main()
