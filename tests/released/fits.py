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
    }


def run(arguments, steps, checkpoint):
    """The result of the call, and its model's log-densities at the first rows."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fit: ", d.ConvergenceWarning)
        result = d.fit(KEY, **arguments, steps=steps, checkpoint=checkpoint, progress=False)
    condition = arguments["condition"][:8, None] if "condition" in arguments else None
    return result, np.asarray(result.model.log_prob(arguments["data"][:8], condition=condition))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (arguments, taken, steps) in calls().items():
        if (path := folder / f"{name}.safetensors").exists():
            continue
        run(arguments, taken, path)
        with tempfile.TemporaryDirectory() as scratch:
            result, log_prob = run(arguments, steps, shutil.copy(path, scratch))
        record = {"losses": result.losses.tolist(), "log_prob": log_prob.tolist()}
        path.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
