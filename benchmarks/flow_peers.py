"""The flow workloads in FlowJAX, Distrax and Zuko. Each gives `{job: callable}`, or `None`."""

import contextlib
import functools
import importlib.util
import itertools

import jax
import jax.numpy as jnp
import numpy as np

PRECISIONS = {"highest": "highest", "tensorfloat32": "high"}  # JAX's names, and PyTorch's.


def installed_peers():
    """The peers that can be imported. The others are named, so that no ratio misleads."""
    found = [name for name in PEERS if importlib.util.find_spec(name.lower())]
    if missing := [name for name in PEERS if name not in found]:
        print(f"Not installed: {', '.join(missing)}")
    return found


@contextlib.contextmanager
def at_precision(precision, peers):
    """Every library's matrix products at one precision."""
    if "Zuko" in peers:
        import torch

        torch.set_float32_matmul_precision(PRECISIONS[precision])
    with jax.default_matmul_precision(precision):
        yield


def all_finite(results):
    """Whether a pytree of JAX or PyTorch arrays holds no NaN or infinity."""
    return all(bool((abs(array) < np.inf).all()) for array in jax.tree.leaves(results))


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


def flowjax_flow(work):
    from flowjax import bijections, distributions, flows

    make = flows.coupling_flow if work.coupling else flows.masked_autoregressive_flow
    spline = bijections.RationalQuadraticSpline(knots=work.bins, interval=work.bound)
    return make(
        jax.random.key(0),
        base_dist=distributions.StandardNormal((work.features,)),
        transformer=spline if work.spline else None,
        flow_layers=work.layers,
        nn_width=work.width,
        nn_depth=2,
    )


def flowjax_jobs(work):
    import equinox as eqx

    parameters, rest = eqx.partition(flowjax_flow(work), eqx.is_inexact_array)
    return jax_jobs(moved(parameters), lambda p: eqx.combine(p, rest), work)


def flowjax_fit(work, data, epochs, batch):
    from flowjax.train import fit_to_data

    settings = {"max_epochs": epochs, "max_patience": epochs, "batch_size": batch}
    key, flow = jax.random.key(1), flowjax_flow(work)
    return fit_to_data(key, flow, data, learning_rate=1e-3, show_progress=False, **settings)[
        0
    ].log_prob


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


def zuko_flow(work):
    """The flow, and a function that puts an array on its device: the kind that JAX is on."""
    import torch
    import zuko

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    torch.manual_seed(0)
    options = {"transforms": work.layers, "hidden_features": (work.width, work.width)}
    if work.spline:
        options["univariate"] = functools.partial(
            zuko.transforms.MonotonicRQSTransform, bound=work.bound
        )
        options["shapes"] = [(work.bins,), (work.bins,), (work.bins - 1,)]
    flow = (zuko.flows.NICE if work.coupling else zuko.flows.MAF)(work.features, **options)
    return flow.to(device), lambda array: torch.from_numpy(array).to(device)


def zuko_jobs(work):
    import torch

    flow, place = zuko_flow(work)
    x, parameters = place(work.data()), list(flow.parameters())

    def finished(result):
        if x.is_cuda:
            torch.cuda.synchronize()
        return result

    return {
        "log_prob": torch.no_grad()(lambda: finished(flow().log_prob(x))),
        "gradient": lambda: finished(torch.autograd.grad(flow().log_prob(x).mean(), parameters)),
        "sample": lambda: finished(flow().sample((work.batch,))),
    }


def zuko_fit(work, data, epochs, batch):
    import torch

    flow, place = zuko_flow(work)
    train, held = place(data).tensor_split([int(0.9 * len(data))])
    optimizer = torch.optim.Adam(flow.parameters(), 1e-3)
    score = torch.no_grad()(lambda x: flow().log_prob(x).cpu().numpy())
    for _ in range(epochs):
        for rows in train[torch.randperm(len(train))].split(batch)[: len(train) // batch]:
            optimizer.zero_grad()
            (-flow().log_prob(rows).mean()).backward()
            optimizer.step()
        score(held)  # The others validate too.
    return lambda x: score(place(x))


PEERS = {"FlowJAX": flowjax_jobs, "Distrax": distrax_jobs, "Zuko": zuko_jobs}
FITS = {"FlowJAX": flowjax_fit, "Zuko": zuko_fit}  # Each gives the fitted `log_prob`.
