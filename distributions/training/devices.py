"""Where a fit runs: on one device, on a mesh, or on a mesh that spans processes."""

import contextlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec


def outside_any_mesh() -> contextlib.AbstractContextManager[Any]:
    """Leave the user's `jax.set_mesh`. Setting none would keep JAX from sharing compiled code."""
    inside = not jax.sharding.get_abstract_mesh().empty
    return jax.set_mesh(None) if inside else contextlib.nullcontext()


def to_host(tree: Any) -> Any:
    """Copy this process's view of replicated arrays into NumPy."""

    def copy(leaf: Any) -> np.ndarray:
        remote = isinstance(leaf, jax.Array) and not leaf.is_fully_addressable
        return np.asarray(leaf.addressable_data(0) if remote else leaf)

    return jax.tree.map(copy, tree)


class Devices:
    """The devices of a data-parallel fit, and the exchanges between their processes.

    The user's mesh is flattened to one automatic axis, so that a fit is the same program
    whatever the number and the type of that mesh's axes.
    """

    def __init__(self, mesh: Mesh | None = None) -> None:
        self.mesh: Mesh | None = None
        self.everywhere: NamedSharding | None = None
        self.processes, self.per_process, self.rank = 1, 1, 0
        if mesh is None:
            return
        if not isinstance(mesh, Mesh):
            raise TypeError(f"fit: mesh must be a jax.sharding.Mesh, got {type(mesh).__name__}.")
        devices = sorted(mesh.devices.flat, key=lambda device: (device.process_index, device.id))
        owners, counts = np.unique([device.process_index for device in devices], return_counts=True)
        if jax.process_index() not in owners or len(set(counts)) > 1:
            raise ValueError(
                "fit: the mesh must hold the same number of devices from every process that calls "
                f"fit, but processes {owners.tolist()} give {counts.tolist()}."
            )
        self.mesh = Mesh(np.array(devices), ("rows",), axis_types=(AxisType.Auto,))
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.processes, self.per_process = len(owners), int(counts[0])
        self.rank = owners.tolist().index(jax.process_index())

    def replicate(self, tree: Any) -> Any:
        """Give every device a copy of arrays that are the same in every process."""
        return self._place(to_host(tree), PartitionSpec())

    def split(self, tree: Any, axis: int = 0) -> Any:
        """Spread this process's arrays over its devices along `axis`."""
        return self._place(tree, PartitionSpec(*[None] * axis, "rows"))

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        if self.mesh is None:
            return jax.device_put(tree)
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(partial(jax.make_array_from_process_local_data, sharding), tree)

    def rounded(self, rows: int) -> int:
        """The least number of rows, not below `rows`, that this process's devices share evenly."""
        return -(-rows // self.per_process) * self.per_process

    def gather(self, value: Any) -> list[np.ndarray]:
        """Every process's array, in order. Shapes may differ, and float64 keeps its digits."""
        if self.processes == 1:
            return [np.asarray(value)]
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        message = np.frombuffer(buffer.getvalue(), np.uint8)
        longest = int(self._exchange(np.array([len(message)], np.int32)).max())
        messages = self._exchange(np.pad(message, (0, longest - len(message))))
        return [np.load(io.BytesIO(row.tobytes()), allow_pickle=False) for row in messages]

    def total(self, value: Any) -> Any:
        """The sum of a number or an array over the processes."""
        return np.sum(self.gather(value), axis=0)

    def of_each(self, value: Any) -> list[Any]:
        """Every process's value, in order, if JSON can hold it."""
        if self.processes == 1:
            return [value]
        return [json.loads(str(text)) for text in self.gather(json.dumps(value, default=str))]

    def of_first(self, value: Any) -> Any:
        """The first process's value."""
        return self.of_each(value)[0]

    def concatenated(self, tree: Any) -> Any:
        """The arrays of all the processes, end to end, in float64."""
        return jax.tree.map(lambda x: np.concatenate(self.gather(x), dtype=np.float64), tree)

    def require_agreement(self, values: dict[str, Any]) -> None:
        """Raise unless all the processes have these values, keyed by words for a difference."""
        first, *others = self.of_each(values)
        for change in values:
            if any(other[change] != first[change] for other in others):
                raise ValueError(f"fit: one process has {change}; only their rows may differ.")

    def _exchange(self, vector: np.ndarray) -> np.ndarray:
        copies = self.split(np.tile(vector, (self.per_process, 1)))
        gathered = jax.jit(_identity, out_shardings=self.everywhere)(copies)
        return to_host(gathered)[:: self.per_process]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise in every process if one fails in this block; the others would wait for ever."""
        try:
            yield
        except Exception as error:
            self.gather(f"{type(error).__name__}: {error}")
            raise
        for rank, message in enumerate(self.gather("")):
            if str(message):
                raise RuntimeError(f"fit: process {rank} failed with {message}")


def _identity(x: jax.Array) -> jax.Array:
    return x
