"""Calls of `fit` whose unfinished checkpoints are stored. Each rebuilds its model and its data.

`python -m tests.released.fits FOLDER` adds the missing checkpoints, each with a record of how the
release that wrote it went on. It uses only the public API, so it runs against any release.
"""

import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import numpy as np
import optax

import bijectors as b
import distributions as d

KEY = jax.random.key(7)
SMALL = {"layers": 2, "hidden": (4,)}


def data():
    """Three columns of multiples of 2⁻¹⁰, which are the same bits on every machine."""
    return np.random.default_rng(0).integers(-1024, 1024, (3, 3, 400)).sum(0) / 1024


def calls():
    """For each name: the arguments of `fit`, the steps already taken and the steps in all."""
    u, v, w = data()
    pair = np.column_stack([500 + 20 * u, u * u + v / 4])
    series = np.column_stack([100 + u + np.roll(u, 1), v])
    squares = d.coupling_flow(KEY, 2, transformer=b.Affine(), **SMALL)
    return {
        "lbfgs": ({"model": d.SinhArcsinhNormal(), "data": 1e3 + u * u + v}, 2, 2000),
        "lbfgs-under-exp": (
            {"model": d.Transformed(d.SinhArcsinhNormal(), b.Exp()), "data": 9 + u * u + v},
            *(2, 2000),
        ),
        "lbfgs-splines": (
            {"model": d.Conditional(KEY, d.Normal(), 1), "data": u * u + v, "condition": u},
            *(10, 2000),
        ),
        "lbfgs-censored": (
            {"model": d.Weibull(1.0), "data": d.Censored.right(9 + u, v > 0.5)},
            *(2, 2000),
        ),
        "adam-conditional": (
            {
                "model": d.autoregressive_flow(KEY, 2, condition_features=1, **SMALL),
                "data": pair,
                "condition": 1e3 * (u + w / 2) ** 4,
            },
            *(20, 60),
        ),
        "adam-under-exp": ({"model": d.Transformed(squares, b.Exp()), "data": pair + 2}, 20, 60),
        "adam-series": (
            {"model": d.TimeSeriesFlow(KEY, 2, length=8, hidden_size=2), "data": series},
            *(50, 100),
        ),
        "own-optimizer": (
            {"model": d.Normal(), "data": 50 + u, "optimizer": optax.adam(0.1), "batch_size": 16},
            *(100, 200),
        ),
    } | {name: (arguments, 20, 60) for name, arguments in by_default(u, v, w, pair).items()}


def pinball(model, data, condition, key):
    return abs(data - model.loc) + 0.5 * (data - model.loc)


def by_default(u, v, w, pair):
    """The ready-made models with their default transformers, and the other kinds of call."""
    given, y = {"condition": 1e3 * (u + w / 2) ** 4}, 1e3 + u * u + v
    box = b.constraints.interval([400.0, -2.0], [600.0, 12.0])
    counts = np.round(np.maximum(3 * (u + np.roll(u, 1)) - 2, 0))[:, None]
    one = {"condition_features": 1}
    embedded = {"embedding": b.networks.MLP(KEY, 1, 2, hidden=(3,))}
    calls = {
        "coupling": (d.coupling_flow(KEY, 2), pair, {}),
        "inverse": (d.autoregressive_flow(KEY, 2, fast="sample", **one, **SMALL), pair, given),
        "embedded": (d.coupling_flow(KEY, 2, **embedded, **SMALL), pair, given),
        "periodic": (d.coupling_flow(KEY, 2, periodic=(1,), **one, **SMALL), pair, given),
        "bounded": (d.autoregressive_flow(KEY, 2, support=box, **SMALL), pair, {}),
        "frozen": (d.coupling_flow(KEY, 2, **SMALL), pair, {"freeze": "*.layers.0.weight"}),
        "stream": (d.coupling_flow(KEY, 2, **SMALL), [pair + i / 64 for i in range(50)], {}),
        "continuous": (d.continuous_flow(KEY, 2, hidden=(4,), steps=4), pair, {}),
        "counts": (d.TimeSeriesFlow(KEY, 1, length=4, hidden_size=2, **one), counts, given),
        "network": (d.Conditional(KEY, d.Normal(), 1, terms="network"), y, given),
        "splines-batched": (d.Conditional(KEY, d.Normal(), 1), y, given | {"batch_size": 64}),
        "additive": (
            d.Conditional(KEY, d.Normal(), 2, knots=5),
            y,
            {"condition": np.c_[u, w], "batch_size": 64},
        ),
        "truncated": (d.Truncated(d.Normal(), 990.0), y, {"batch_size": 64}),
        "loss": (d.Normal(), y, {"loss": pinball, "freeze": "scale", "batch_size": 64}),
    }
    return {f"default-{k}": {"model": m, "data": x, **more} for k, (m, x, more) in calls.items()}


def run(arguments, steps, checkpoint):
    """The result of the call, and its model's log-densities at the first rows."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fit: ", d.ConvergenceWarning)
        result = d.fit(KEY, **arguments, steps=steps, checkpoint=checkpoint, progress=False)
    condition = arguments["condition"][:8, None] if "condition" in arguments else None
    rows = arguments["data"]
    rows = rows.low if isinstance(rows, d.Censored) else rows[0] if type(rows) is list else rows
    return result, np.asarray(result.model.log_prob(rows[:8], condition=condition))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (arguments, taken, steps) in calls().items():
        if (path := folder / f"{name}.safetensors").exists():
            continue
        so_far = run(arguments, taken, path)[1]
        with tempfile.TemporaryDirectory() as scratch:
            result, log_prob = run(arguments, steps, shutil.copy(path, scratch))
        record = {"losses": result.losses.tolist(), "log_prob": log_prob.tolist()}
        record["so_far"] = so_far.tolist()
        path.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
