"""One call a step inside `lax.scan`, as a policy or a simulator makes it, beside FlowJAX.

The flows are conditional spline flows of 6 features, and each step's result is the next condition.
"""

import functools
import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
from flowjax import bijections, distributions, flows

import bijectors as bj
import distributions as dist
from benchmarks.flow_peers import all_finite, moved
from benchmarks.harness import best_times, print_machine, print_table

FEATURES, STEPS, KEY = 6, 500, jax.random.key(0)


def ours(coupling):
    make = dist.coupling_flow if coupling else dist.autoregressive_flow
    spline, base = bj.RationalQuadraticSpline.identity(8, bound=4.0), dist.StandardNormal(FEATURES)
    options = {"transformer": spline, "activation": "relu", "base": base}
    raw, build = bj.unconstrain(make(KEY, FEATURES, condition_features=FEATURES, **options))
    return build(moved(raw)), lambda flow: flow


def flowjax(coupling):
    flow = (flows.coupling_flow if coupling else flows.masked_autoregressive_flow)(
        KEY,
        base_dist=distributions.StandardNormal((FEATURES,)),
        transformer=bijections.RationalQuadraticSpline(knots=8, interval=4.0),
        cond_dim=FEATURES,
        flow_layers=5,
        nn_width=64,
        nn_depth=2,
    )
    parameters, rest = eqx.partition(flow, eqx.is_inexact_array)
    return moved(parameters), lambda parameters: eqx.combine(parameters, rest)


def rollout(parameters, build, method, batch):
    """The compiled job. A batch of 1 has no batch axis."""

    def run(parameters, state, keys):
        flow = build(parameters)

        def step(state, key):
            if method == "log_prob":
                log_prob = flow.log_prob(state[..., ::-1], condition=state)
                return jnp.sin(state + log_prob[..., None]), log_prob
            return flow.sample_and_log_prob(key, condition=state)

        return jax.lax.scan(step, state, keys)

    state = jax.random.normal(KEY, (batch, FEATURES) if batch > 1 else (FEATURES,))
    return functools.partial(jax.jit(run), parameters, state, jax.random.split(KEY, STEPS))


if __name__ == "__main__":
    print_machine()
    rows, methods = [], ("sample_and_log_prob", "log_prob")
    for coupling, method, batch in itertools.product((True, False), methods, (1, 16)):
        jobs = {make: rollout(*make(coupling), method, batch) for make in (ours, flowjax)}
        assert all(all_finite(job()) for job in jobs.values())
        mine, theirs = (1e6 * x / STEPS for x in best_times(jobs).values())
        name = "coupling" if coupling else "autoregressive"
        rows.append(
            (name, f"`{method}`", batch, f"{mine:.0f}", f"{theirs:.0f}", f"{theirs / mine:.2f}")
        )
    print_table(("flow", "job", "batch", "ours, µs", "FlowJAX, µs", "ratio"), rows)
