"""`BlockAutoregressive` beside FlowJAX's, and `continuous_flow` beside Zuko's solver.

A ratio is the peer's time over ours. The block networks have the same layers and widths. Zuko is
given the very vector field that we trained, and we take the fewest steps that match its error.
"""

import argparse
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import make_moons

from benchmarks.flow_peers import moved
from benchmarks.harness import best_times, print_machine, print_table
from benchmarks.simulation import slcp
from bijectors import BlockAutoregressive, Sequential
from distributions import StandardNormal, Transformed, continuous_flow, fit

BATCH = 1024
STEPS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
DOUBLINGS = (4, 8, 16, 32, 64)
KEY = jax.random.key(0)


def block_jobs(parameters, build, x, to_data, to_base):
    """The timed jobs, and the largest error of a round trip through the slow direction."""
    functions = {
        "log_prob": lambda p, x: build(p).log_prob(x),
        "gradient": jax.grad(lambda p, x: build(p).log_prob(x).mean()),
        "inverse": lambda p, x: to_data(build(p), x),
    }
    jobs = {name: functools.partial(jax.jit(f), parameters, x) for name, f in functions.items()}
    back = jax.jit(lambda p, y: to_base(build(p), y))(parameters, jobs["inverse"]())
    return jobs, float(np.abs(back - x).max())


def block_rows(features, hidden):
    import equinox as eqx
    from flowjax import distributions, flows

    x = jnp.asarray(np.random.default_rng(0).normal(size=(BATCH, features)), jnp.float32)
    peer = flows.block_neural_autoregressive_flow(
        KEY,
        base_dist=distributions.StandardNormal((features,)),
        nn_depth=len(hidden),
        nn_block_dim=hidden[0],
    )
    parameters, rest = eqx.partition(peer, eqx.is_inexact_array)
    theirs, their_error = block_jobs(
        moved(parameters),
        lambda p: eqx.combine(p, rest),
        x,
        lambda f, x: jax.vmap(f.bijection.transform)(x),
        lambda f, y: jax.vmap(f.bijection.inverse)(y),
    )
    layer = BlockAutoregressive(KEY, features, hidden=hidden)
    flow = moved(Transformed(StandardNormal((features,)), layer), 0.1)
    ours, error = block_jobs(
        flow, lambda p: p, x, lambda f, x: f.bijector(x), lambda f, y: f.bijector.inverse(y)
    )
    for job in ours:
        times = best_times({"ours": ours[job], "peer": theirs[job]}, rounds=3)
        errors = f"{error:.0e} / {their_error:.0e}" if job == "inverse" else ""
        yield [features, hidden, job, *timings(times), errors]


def timings(times):
    ours, peer = times["ours"], times["peer"]
    return f"{1e3 * ours:.2f}", f"{1e3 * peer:.2f}", f"{peer / ours:.1f}"


def in_torch(field):
    """The same velocity as a function of tensors."""
    import torch

    def dense(layer):
        weight, bias = torch.tensor(np.asarray(layer.weight)), torch.tensor(np.asarray(layer.bias))
        return functools.partial(torch.nn.functional.linear, weight=weight, bias=bias)

    (first, *layers, last), gates = map(dense, field.layers), list(map(dense, field.gates))
    frequencies, silu = torch.arange(1, 7) * math.pi, torch.nn.functional.silu

    def velocity(t, x):
        waves = torch.cos(t * frequencies).expand(len(x), -1)
        inputs = torch.cat([3 * torch.asinh(x / 3), waves], -1)
        h = silu(first(inputs))
        for layer, gate in zip(layers, gates, strict=True):
            h = h + silu(layer(h)) * (1 + gate(inputs))
        return (1.05 - t) * (math.pi / 1.1) * last(h)

    return velocity


def continuous_rows(name, data):
    import torch
    import zuko

    features = data.shape[1]
    flow = fit(KEY, continuous_flow(KEY, features), data, steps=1500, progress=False).model
    x = np.asarray(Sequential(flow.bijector.bijectors[1:]).inverse(data[:BATCH]))
    z = np.random.default_rng(1).normal(size=x.shape).astype(np.float32)

    def ours(job, steps):
        model = Transformed(flow.base, flow.ode.replace(steps=steps))
        return (lambda: model.log_prob(x)) if job == "log_prob" else lambda: model.bijector(z)

    times = torch.tensor(0.0), torch.tensor(1.0)
    solver = zuko.transforms.FreeFormJacobianTransform(in_torch(flow.ode.network), *times)
    base = zuko.distributions.DiagNormal(torch.zeros(features), torch.ones(features))
    peer = zuko.distributions.NormalizingFlow(solver.inv, base)
    theirs = {
        "log_prob": torch.no_grad()(lambda: peer.log_prob(torch.tensor(x)).numpy()),
        "sample": torch.no_grad()(lambda: solver(torch.tensor(z)).numpy()),
    }
    for job, run in theirs.items():
        exact = np.asarray(ours(job, 128)())
        their_error = np.abs(run() - exact).mean()
        for steps in STEPS:
            if (error := np.abs(ours(job, steps)() - exact).mean()) <= their_error:
                break
        spent = best_times({"ours": ours(job, steps), "peer": run}, rounds=2)
        yield [name, job, steps, *timings(spent), f"{error:.0e} / {their_error:.0e}"]


def step_errors(name, data):
    """The mean and the worst error of `log_prob` after a default fit, against 256 steps."""
    flow = fit(KEY, continuous_flow(KEY, data.shape[1]), data, progress=False).model
    exact, *found = (flow.with_steps(n).log_prob(data[:256]) for n in (256, *DOUBLINGS))
    return [name, *(f"{e.mean():.0e} / {e.max():.0e}" for e in np.abs(np.array(found) - exact))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["block", "continuous", "steps"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parts = parser.parse_args().parts
    print_machine()
    tables = {
        "moons, 2": make_moons(5000, noise=0.05, random_state=0)[0],
        "SLCP's data, 8": slcp(np.random.default_rng(0), 5000)[1],
    }
    if "block" in parts:
        sizes = [(2, (8,)), (8, (8,)), (8, (8, 8))]
        header = ["features", "hidden", "job", "ours, ms", "FlowJAX, ms", "ratio", "errors"]
        print_table(header, [row for size in sizes for row in block_rows(*size)])
    if "continuous" in parts:
        header = ["data, features", "job", "steps", "ours, ms", "Zuko, ms", "ratio", "mean errors"]
        print_table(header, [row for pair in tables.items() for row in continuous_rows(*pair)])
    if "steps" in parts:
        header = ["data, features", *(f"{n} steps" for n in DOUBLINGS)]
        print_table(header, [step_errors(*pair) for pair in tables.items()])


if __name__ == "__main__":
    main()
