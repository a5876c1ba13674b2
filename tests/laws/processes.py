"""One of the two processes of `test_processes`. It writes what each call gave or raised."""

import json
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jax.sharding import NamedSharding

import distributions as d

RNG = np.random.default_rng(0)
# Unequal in size and in location, so that neither part's fit passes for that of the whole.
PARTS = RNG.normal(size=(601, 2)) * [1, 5], RNG.normal([4, -30], size=(900, 2))
WHOLE = np.concatenate(PARTS)[:1500, 0].astype(np.float32)


def calls(rank, folder):
    mesh, part = jax.make_mesh((4,), ("data",)), PARTS[rank]
    x, pair = part[:, 0], d.Normal(np.zeros(2), np.ones(2))

    def run(model, data, **options):
        return d.fit(jax.random.key(0), model, data, **{"mesh": mesh, "progress": False} | options)

    def moments(result):
        return np.ravel([result.model.loc, result.model.scale]).tolist()

    def everywhere(*spec):
        sharding = NamedSharding(mesh, jax.P(*spec))
        return jax.make_array_from_callback(WHOLE.shape, sharding, WHOLE.__getitem__)

    def rows_counted(result):
        return [*moments(result), float(result.standard_errors()["loc"])]

    def in_the_first_alone():
        result = run(d.Normal(), x)
        return result.aic if rank == 0 else None

    def series():
        result = run(
            d.TimeSeriesFlow(jax.random.key(0), 1, length=4, hidden_size=2, lags=2), x, steps=10
        )
        return result.losses.tolist()

    table = pd.DataFrame(part, columns=["a", "b"])
    (folder / "taken").write_text("")
    return {
        "aic": in_the_first_alone,
        "series": series,
        "replicated": lambda: rows_counted(run(d.Normal(), everywhere())),
        "sharded": lambda: rows_counted(run(d.Normal(), everywhere("data"))),
        "sharded without a mesh": lambda: moments(run(d.Normal(), everywhere("data"), mesh=None)),
        "columns": lambda: moments(run(pair, table[["b", "a"]] if rank else table)),
        "other columns": lambda: moments(run(pair, table.add_suffix("!" * rank))),
        "censored": lambda: moments(run(d.Normal(), d.Censored.right(x, x > 5) if rank else x)),
        "failed write": lambda: moments(run(d.Normal(), x, checkpoint=folder / "taken" / "fit")),
    }


def main(address, rank, folder):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    warnings.simplefilter("ignore", d.ConvergenceWarning)
    folder.mkdir()
    report = {}
    for name, call in calls(rank, folder).items():
        try:
            report[name] = call()
        except (ValueError, RuntimeError, OSError) as error:
            report[name] = str(error)
    (folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
