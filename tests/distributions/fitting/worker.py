"""One of the two processes of `test_two_processes`. It writes what its fits returned."""

import json
import sys
import warnings
from pathlib import Path

import jax
import numpy as np

from distributions import ConvergenceWarning, Normal, fit
from distributions.schedule import Adam, Schedule

# Unequal in size and in location, so that neither part's fit passes for that of the whole.
PARTS = np.random.default_rng(0).normal(size=3001), np.random.default_rng(1).normal(4, size=1000)


def main(address, rank, folder):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Short rounds, because every step waits for the other process.
    quick = Schedule(Adam(0.05), steps=200, steps_per_round=5, patience=2, average=0.9)
    sys.modules["distributions.fitting.fit"].for_few_parameters = lambda: quick
    mesh, part = jax.make_mesh((4,), ("data",)), PARTS[rank]

    def run(data, seed=0, **options):
        return fit(jax.random.key(seed), Normal(), data, mesh=mesh, progress=False, **options)

    def summary(result):
        return {
            "parameters": [float(result.model.loc), float(result.model.scale)],
            "losses": result.losses.tolist(),
            "converged": result.converged,
        }

    def failure(*args):
        try:
            run(*args)
        except (ValueError, RuntimeError) as error:
            return str(error)

    batched = {"batch_size": 1000, "validation_fraction": 0.1}
    stream = (part[:1000] for _ in range(18 - 10 * rank))
    exact = run(part)
    run(part, steps=5, checkpoint=folder / "checkpoint", **batched)
    report = {
        "lbfgs": summary(exact),
        "error": float(exact.standard_errors()["loc"]),
        "minibatch": summary(run(part, **batched)),
        "resumed": summary(run(part, checkpoint=folder / "checkpoint", **batched)),
        "stream": summary(run(stream)),
        "bad data": failure([1, 2, 3, np.nan if rank else 4]),
        "keys differ": failure(part, rank),
    }
    folder.mkdir(exist_ok=True)
    (folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
