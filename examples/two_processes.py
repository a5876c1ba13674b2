"""Train one flow in several processes, each of which holds its own part of the data.

With no arguments, this starts two processes on this machine. To start them yourself, on one
machine or on several, give each the address of process 0, their number and its own:

    python examples/two_processes.py --address 127.0.0.1:50051 --processes 2 --rank 0 &
    python examples/two_processes.py --address 127.0.0.1:50051 --processes 2 --rank 1
"""

import argparse
import os
import socket
import subprocess
import sys

import jax
import numpy as np

from bijectors import Affine
from distributions import autoregressive_flow, fit


def train(address, processes, rank, quick):
    # This comes before any other use of JAX.
    jax.distributed.initialize(
        address,
        processes,
        rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    mesh = jax.make_mesh((jax.device_count(),), ("data",))

    # Each process would read its own files here. The parts need not be of one size.
    x, noise = np.random.default_rng(rank).normal(size=(2, 10_000 + 5_000 * rank))
    part = np.column_stack([x, x**2 + 0.5 * noise])

    # The keys, the model and the options are the same in every process.
    layers, steps = (1, 100) if quick else (3, None)
    flow = autoregressive_flow(jax.random.key(0), 2, layers=layers, transformer=Affine())
    result = fit(jax.random.key(1), flow, part, steps=steps, mesh=mesh)

    entropy = np.log(2 * np.pi * np.e * 0.5)
    print(
        f"Process {rank}, with {len(part):,} rows, stopped at step {len(result.losses)} with a "
        f"validation loss of {result.validation_losses.min():.4f} (the entropy is {entropy:.4f})."
    )


def launch():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, *sys.argv, "--address", address, "--rank"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}  # Two processes cannot share one GPU.
    jobs = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(2)]
    sys.exit(max(abs(job.wait()) for job in jobs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--address", help="host:port of process 0")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--rank", type=int)
    parser.add_argument("--quick", action="store_true", help="train a smaller flow, briefly")
    arguments = parser.parse_args()
    if arguments.address:
        train(**vars(arguments))
    else:
        launch()
