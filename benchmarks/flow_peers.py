"""The flow workloads in FlowJAX, Distrax and Zuko. Each gives `{job: callable}`, or `None`."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np


def moved(parameters, amount=0.02):
    """The parameters with normal noise added, so that no layer is the identity."""
    rng = np.random.default_rng(1)
    return jax.tree.map(
        lambda a: jnp.asarray(np.asarray(a) + amount * rng.standard_normal(a.shape), a.dtype),
        parameters,
    )


def jax_jobs(parameters, build, work, sample=lambda flow, key, n: flow.sample(key, (n,))):
    """The three jobs under `jit`, with the parameters as an argument."""
    x, key = jnp.asarray(work.data()), jax.random.key(1)
    functions = {
        "log_prob": (lambda p, x: build(p).log_prob(x), x),
        "gradient": (jax.grad(lambda p, x: build(p).log_prob(x).mean()), x),
        "sample": (lambda p, key: sample(build(p), key, work.batch), key),
    }
    return {
        job: functools.partial(jax.jit(function), parameters, argument)
        for job, (function, argument) in functions.items()
    }


def flowjax_jobs(work):
    import equinox as eqx
    from flowjax import bijections, distributions, flows

    make = flows.coupling_flow if work.coupling else flows.masked_autoregressive_flow
    spline = bijections.RationalQuadraticSpline(knots=work.bins, interval=work.bound)
    flow = make(
        jax.random.key(0),
        base_dist=distributions.StandardNormal((work.features,)),
        transformer=spline if work.spline else None,
        flow_layers=work.layers,
        nn_width=work.width,
        nn_depth=2,
    )
    parameters, rest = eqx.partition(flow, eqx.is_inexact_array)
    return jax_jobs(moved(parameters), lambda p: eqx.combine(p, rest), work)


def distrax_jobs(work):
    if not work.coupling:
        return None
    import distrax

    kept, outputs = work.features // 2, 3 * work.bins + 1
    sizes = [kept, work.width, work.width, (work.features - kept) * outputs]
    network = [(np.zeros(s, "f"), np.zeros(s[1], "f")) for s in itertools.pairwise(sizes)]

    def conditioner(layers, x):
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        return (x @ layers[-1][0] + layers[-1][1]).reshape(*x.shape[:-1], -1, outputs)

    def spline(raw):
        return distrax.RationalQuadraticSpline(raw, -work.bound, work.bound)

    def build(networks):
        layers = [
            distrax.SplitCoupling(kept, 1, functools.partial(conditioner, n), spline, swap=i % 2)
            for i, n in enumerate(networks)
        ]
        base = distrax.Independent(distrax.Normal(jnp.zeros(work.features), 1.0), 1)
        return distrax.Transformed(base, distrax.Inverse(distrax.Chain(layers)))

    return jax_jobs(
        moved([network] * work.layers),
        build,
        work,
        sample=lambda flow, key, n: flow.sample(seed=key, sample_shape=n),
    )


def zuko_jobs(work):
    import torch
    import zuko

    torch.manual_seed(0)
    options = {"transforms": work.layers, "hidden_features": (work.width, work.width)}
    if work.spline:
        options["univariate"] = functools.partial(
            zuko.transforms.MonotonicRQSTransform, bound=work.bound
        )
        options["shapes"] = [(work.bins,), (work.bins,), (work.bins - 1,)]
    flow = (zuko.flows.NICE if work.coupling else zuko.flows.MAF)(work.features, **options)
    x, parameters = torch.from_numpy(work.data()), list(flow.parameters())

    def gradient():
        return [g.numpy() for g in torch.autograd.grad(flow().log_prob(x).mean(), parameters)]

    return {
        "log_prob": torch.no_grad()(lambda: flow().log_prob(x).numpy()),
        "gradient": gradient,
        "sample": lambda: flow().sample((work.batch,)).numpy(),
    }


PEERS = {"FlowJAX": flowjax_jobs, "Distrax": distrax_jobs, "Zuko": zuko_jobs}
