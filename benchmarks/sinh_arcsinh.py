"""Sinh-arcsinh on two million points, beside TensorFlow Probability.

Run it with `python -m benchmarks.sinh_arcsinh`. TFP always rescales; both our forms are timed.
"""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from tensorflow_probability.substrates import jax as tfp

from benchmarks.harness import best_times, first_calls, print_machine, print_table
from bijectors import Affine, Sequential, SinhArcsinh
from distributions import SinhArcsinhNormal, StandardNormal, Transformed

TARGETS = {"value and log-det": 2, "log_prob": 2, "its parameter gradient": 2.5}


def jobs(value_and_log_det, distribution):
    """The three jobs as functions of `(loc, scale, skewness, tailweight)` and the points."""

    def log_prob(parameters, x):
        return distribution(*parameters).log_prob(x)

    functions = (
        lambda parameters, x: value_and_log_det(x, *parameters[2:]),
        log_prob,
        jax.grad(lambda parameters, x: log_prob(parameters, x).mean()),
    )
    return dict(zip(TARGETS, map(jax.jit, functions), strict=True))


def ours(rescale):
    return jobs(
        lambda x, *shape: SinhArcsinh(*shape, rescale=rescale).forward_and_log_det(x),
        partial(SinhArcsinhNormal, rescale=rescale),
    )


def theirs():
    def value_and_log_det(x, *shape):
        bijector = tfp.bijectors.SinhArcsinh(*shape)
        return bijector.forward(x), bijector.forward_log_det_jacobian(x, event_ndims=0)

    return jobs(value_and_log_det, tfp.distributions.SinhArcsinh)


def composed(loc, scale, skewness, tailweight):
    """The same distribution from its parts, which lacks the family's merged derivative rule."""
    steps = [SinhArcsinh(skewness, tailweight), Affine(loc, scale)]
    return Transformed(StandardNormal(), Sequential(steps))


def contenders():
    return {
        "TFP": theirs(),
        "ours": ours(False),
        "rescaled": ours(True),
        "composed": jobs(lambda x, *shape: SinhArcsinh(*shape).forward_and_log_det(x), composed),
    }


def arguments(size):
    parameters = tuple(jnp.float32(value) for value in (0.3, 1.2, 0.4, 1.3))
    return parameters, 2 * jax.random.normal(jax.random.key(0), (size,))


def check(results):
    """Every output is finite, and the contenders with the same formula agree."""
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))
    np.testing.assert_allclose(results["rescaled"], results["TFP"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(results["ours"], results["composed"], rtol=1e-4, atol=1e-4)


def temporary_megabytes(function, args):
    return function.lower(*args).compile().memory_analysis().temp_size_in_bytes / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--compilations", type=int, default=3)
    options = parser.parse_args()
    args, functions = arguments(options.points), contenders()
    names = list(functions)

    speed, cost = [], []
    for job, target in TARGETS.items():
        calls = {name: partial(functions[name][job], *args) for name in names}
        first = first_calls(calls, options.compilations).values()
        check({name: np.asarray(call()) for name, call in calls.items()})
        times = best_times(calls, options.rounds)
        ratios = [f"{times['TFP'] / times[name]:.2f}" for name in names[1:]]
        speed.append([job, *(f"{1e3 * t:.2f}" for t in times.values()), *ratios, target])
        memory = [temporary_megabytes(functions[name][job], args) for name in names]
        cost.append([job, *(f"{t:.2f} s, {m:.0f} MB" for t, m in zip(first, memory, strict=True))])

    print_machine()
    timed = [f"{name} (ms)" for name in names]
    print_table(["job", *timed, *(f"TFP / {name}" for name in names[1:]), "target"], speed)
    print_table(["first call, temporary memory", *names], cost)


if __name__ == "__main__":
    main()
