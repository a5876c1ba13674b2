"""Recurrent cells: speed with the input product before or inside the scan, and PyTorch's values.

Run `python -m benchmarks.cells`. With `--check` it compares with PyTorch and times nothing.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import best_times, print_machine, print_table
from bijectors import Recurrent
from bijectors.recurrent.cells import CELLS

BATCH, INPUTS, HIDDEN = 8, 32, 32
LENGTHS = (1_000, 10_000)


def moved(tree, rng):
    """The parameters, off their initial values."""
    return jax.tree.map(lambda a: a + rng.normal(0, 0.03, a.shape).astype(a.dtype), tree)


def before(cell, inputs):
    return cell.run(cell.initial_state(inputs[0]), inputs)[1]


def inside(cell, inputs):
    def advance(state, x):
        state = cell.step(state, cell.project(x))
        return state, state[0]

    return jax.lax.scan(advance, cell.initial_state(inputs[0]), inputs)[1]


def gradient_of(run):
    return jax.grad(lambda cell, inputs: run(cell, inputs).sum())


def time_cells(rng):
    print(f"Cells, in ms: batch {BATCH}, {INPUTS} inputs, {HIDDEN} units, float32\n")
    runs = [jax.jit(f) for f in (before, inside, gradient_of(before), gradient_of(inside))]
    rows = []
    for name, kind in CELLS.items():
        cell = moved(kind(jax.random.key(0), INPUTS, HIDDEN), rng)
        for length in LENGTHS:
            inputs = jnp.asarray(rng.normal(size=(length, BATCH, INPUTS)), jnp.float32)
            jobs = {i: functools.partial(run, cell, inputs) for i, run in enumerate(runs)}
            np.testing.assert_allclose(jobs[0](), jobs[1](), atol=1e-4, equal_nan=False)
            t = best_times(jobs, rounds=5)
            pairs = [
                (f"{1e3 * t[i]:.1f}", f"{1e3 * t[i + 1]:.1f}", f"{t[i + 1] / t[i]:.2f}")
                for i in (0, 2)
            ]
            rows.append([name, f"{length:,}", *pairs[0], *pairs[1]])
    header = ["before", "inside", "ratio"]
    print_table(["cell", "steps", *header, *(f"gradient: {h}" for h in header)], rows)


def time_directions(rng):
    print(f"Recurrent, in ms: batch {BATCH}, 1 feature, a GRU of {HIDDEN} units\n")
    layer = moved(Recurrent(jax.random.key(0), 1, hidden_size=HIDDEN), rng)
    rows = []
    for length in LENGTHS:
        x = jnp.asarray(rng.normal(size=(BATCH, length, 1)), jnp.float32)
        directions = (layer.inverse_and_log_det, layer.forward_and_log_det)
        times = best_times({f: functools.partial(f, x) for f in directions}, rounds=5)
        rows.append([f"{length:,}", *(f"{1e3 * t:.1f}" for t in times.values())])
    print_table(["steps", "inverse", "forward"], rows)


def check_against_torch(rng):
    import torch

    peers = {
        "rnn_tanh": torch.nn.RNNCell,
        "rnn_relu": functools.partial(torch.nn.RNNCell, nonlinearity="relu"),
        "gru": torch.nn.GRUCell,
        "lstm": torch.nn.LSTMCell,
    }
    rows = []
    for name, make in peers.items():
        cell = moved(CELLS[name](jax.random.key(0), INPUTS, HIDDEN), rng)
        peer = make(INPUTS, HIDDEN, dtype=torch.float64)
        shared = {
            "input_weight": peer.weight_ih,
            "hidden_weight": peer.weight_hh,
            "bias": peer.bias_ih,
        }
        with torch.no_grad():
            peer.bias_hh.zero_()
            for field, weight in shared.items():
                weight.copy_(torch.tensor(np.asarray(getattr(cell, field))))
            if name == "gru":
                peer.bias_hh[-HIDDEN:] = torch.tensor(np.asarray(cell.candidate_bias))
        inputs = rng.normal(size=(50, BATCH, INPUTS))
        state, outputs = None, []
        for x in torch.tensor(inputs):
            state = peer(x, state)
            outputs.append(state[0] if name == "lstm" else state)
        outputs = torch.stack(outputs)
        outputs.sum().backward()
        gradient = jax.jit(gradient_of(before))(cell, inputs)
        pairs = [(getattr(gradient, field), weight.grad) for field, weight in shared.items()]
        if name == "gru":
            pairs.append((gradient.candidate_bias, peer.bias_hh.grad[-HIDDEN:]))
        errors = [
            np.abs(ours - theirs.numpy()).max() / np.abs(theirs.numpy()).max()
            for ours, theirs in [(jax.jit(before)(cell, inputs), outputs.detach()), *pairs]
        ]
        assert np.max(errors) < 1e-12, f"{name} differs from PyTorch: {errors}"
        rows.append([name, f"{errors[0]:.0e}", f"{max(errors[1:]):.0e}"])
    print(f"Largest relative difference from PyTorch {torch.__version__}: 50 steps, float64\n")
    print_table(["cell", "outputs", "gradients"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check, rng = parser.parse_args().check, np.random.default_rng(0)
    print_machine()
    if check:
        with jax.enable_x64(True):
            check_against_torch(rng)
    else:
        time_cells(rng)
        time_directions(rng)
