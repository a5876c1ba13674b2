"""The loss on all the rows, as a function of one NumPy vector that holds the free parameters.

The rows are cut into chunks of a fixed length, so data of any size shares one compiled program,
and the chunks' results are added in float64.
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from distributions.fitting.objective import Objective, Raw, computing_in, in_batches, weighted_loss
from distributions.numerics.compiling import quick_jit
from distributions.stats.rows import Rows
from distributions.training.devices import Devices, to_host

_VALUES_IN_A_CHUNK = 2**12
_MOST_CHUNKS = 32  # With more, calling costs more than computing, so they are made longer.
_PROBES = 12


class Surface:
    """The mean loss of some encoded rows, whose weights sum to 1 over the processes.

    Args:
        objective: The loss.
        like: Raw parameters of the right shapes.
        rows: This process's rows.
        devices: Those that share them.
        seed: For the loss's random key, which is the same at every evaluation.
    """

    def __init__(
        self, objective: Objective, like: Raw, rows: Rows, devices: Devices, seed: int
    ) -> None:
        self.devices, self.dtype = devices, rows.data.dtype
        self.share_of_a_row = float(objective.prior_weight)
        with computing_in(self.dtype):
            self.like, self.objective = devices.replicate((like, objective))
        size = int(max(devices.gather(rows.size)))
        length = 2 ** int(math.log2(max(rows.rows_in(_VALUES_IN_A_CHUNK), min(size, 64))))
        if objective.priors:  # Choosing these takes so many evaluations that padding would show.
            length = min(length, 2 ** math.ceil(math.log2(max(size, 256))))
        while size > _MOST_CHUNKS * length:
            length *= _MOST_CHUNKS // 2
        length = devices.rounded(size) if devices.mesh else length
        count = math.ceil(size / length)
        stack = in_batches(rows, count, length)
        self._weights: Any = stack.weights
        with computing_in(self.dtype):
            self.chunks = [devices.split(stack.take(i)) for i in range(count)]
        # For each chunk, the words of its key and whether it is the one that adds the penalty.
        self.marks = [np.array([seed, i, i == 0], np.uint32) for i in range(count)]

    def flatten(self, raw: Raw) -> np.ndarray:
        """The vector for `raw`."""
        leaves = jax.tree.leaves(to_host(raw))
        return np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=np.float64)

    def unflatten(self, vector: np.ndarray) -> Any:
        """The inverse of `flatten`, in the vector's dtype."""
        leaves, structure = jax.tree.flatten(self.like)
        parts = np.split(vector, np.cumsum([leaf.size for leaf in leaves])[:-1])
        shapes = [leaf.shape for leaf in leaves]
        return jax.tree.unflatten(structure, map(np.reshape, parts, shapes))

    def __call__(self, point: np.ndarray, *, penalised: bool = True) -> tuple[float, np.ndarray]:
        """The loss, which is infinite where it is not defined, and its gradient."""
        return self._total(point, self.chunks, self._marks(penalised))

    def _marks(self, penalised: bool) -> list[np.ndarray]:
        return [mark * np.array([1, 1, penalised], np.uint32) for mark in self.marks]

    def unpenalised(self, point: np.ndarray) -> float:
        """The loss without its penalty."""
        return self(point, penalised=False)[0]

    def step_lengths(self, point: np.ndarray) -> np.ndarray:
        """For each coordinate, `1 / √(mean squared gradient of a row)`: its natural unit.

        The gradient of a sum over rows with random signs has that mean square as its variance.
        """
        roots, marks = np.sqrt(self._weights), self._marks(False)
        rng, squares = np.random.default_rng(self.devices.rank), np.zeros(len(point))
        for _ in range(_PROBES):
            signed = np.where(rng.random(roots.shape) < 0.5, -roots, roots)
            pairs = zip(self.chunks, signed, strict=True)
            with np.errstate(over="ignore"), computing_in(self.dtype):
                chunks = [chunk._replace(weights=self.devices.split(w)) for chunk, w in pairs]
                squares += self._total(point, chunks, marks)[1] ** 2 / _PROBES
        usable = np.isfinite(squares) & (squares > 0)
        return np.where(usable, squares, 1.0) ** -0.5

    def averaged(self, points: np.ndarray, *, penalised: bool = True) -> tuple[float, np.ndarray]:
        """The mean loss and gradient over points that come in pairs, each pair about one centre.

        The chunks take turns at the pairs, so with many rows this costs two evaluations.
        """
        turns, marks = self._turns(len(points)), self._marks(penalised)
        totals = [
            self._total(point, [self.chunks[i] for i in own], [marks[i] for i in own])
            for point, own in zip(points, turns, strict=True)
        ]
        passes = sum(map(len, turns)) / len(self.chunks)
        return sum(x for x, _ in totals) / passes, np.sum([x for _, x in totals], 0) / passes

    def information(self, points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The mean outer product of the rows' gradients, over points as for `averaged`.

        It is 0 but for the `wanted` coordinates.
        """
        turns, places, total = self._turns(len(points)), np.flatnonzero(wanted), np.zeros(())
        for point, own in zip(points, turns, strict=True):
            fixed = point.astype(self.dtype), self.like, self.objective
            for i in own:
                with computing_in(self.dtype):
                    part = _squares(_row_gradients(*fixed, self.chunks[i], self.marks[i]), places)
                total = total + to_host(part).astype(np.float64)
        whole, passes = np.zeros((len(wanted),) * 2), sum(map(len, turns)) / len(self.chunks)
        whole[np.ix_(places, places)] = np.nan_to_num(total / passes, posinf=0, neginf=0)
        return whole

    def _turns(self, count: int) -> list[list[int]]:
        """The chunks for each of `count` points. Every chunk has the same number."""
        pairs, chunks = math.ceil(count / 2), len(self.chunks)
        each = math.ceil(pairs / chunks)
        taken = [(i // each, i % pairs) for i in range(each * chunks)]
        return [[i for i, pair in taken if pair == point // 2] for point in range(count)]

    def _total(self, point: np.ndarray, chunks: Any, marks: Any) -> tuple[float, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"), computing_in(self.dtype):
            fixed = point.astype(self.dtype), self.like, self.objective
            results = [_evaluate(*fixed, *chunk) for chunk in zip(chunks, marks, strict=True)]
            total = np.array(to_host(results), np.float64).sum(0)
        return float(total[0]) if np.isfinite(total[0]) else math.inf, total[1:]


def chunk_loss(point: Array, like: Raw, objective: Objective, rows: Rows, mark: Array) -> Array:
    """One chunk's part of the loss."""
    key = jax.random.wrap_key_data(mark[:2], impl="threefry2x32")
    penalised, plain = weighted_loss(ravel_pytree(like)[1](point), objective, rows, key)
    return jax.lax.select(mark[2] > 0, penalised, plain)


@quick_jit
def _row_gradients(point: Array, like: Raw, objective: Objective, rows: Rows, mark: Array) -> Array:
    key = jax.random.wrap_key_data(mark[:2], impl="threefry2x32")

    def loss(point: Array, row: Rows) -> Array:
        assert row.weights is not None
        row = jax.tree.map(lambda array: array[None], row._replace(weights=row.weights**0.5))
        return weighted_loss(ravel_pytree(like)[1](point), objective, row, key)[1]

    return jax.vmap(jax.grad(loss), (None, 0))(point, rows)


@quick_jit
def _squares(gradients: Array, places: Array) -> Array:
    gradients = gradients[:, places] if len(places) < gradients.shape[1] else gradients
    return jax.numpy.matmul(gradients.T, gradients, precision="highest")


@quick_jit
def _evaluate(*arguments: Any) -> Array:
    value, gradient = jax.value_and_grad(chunk_loss)(*arguments)
    return jax.numpy.append(value, gradient)  # One array is one transfer.
