"""The state of a fit in one safetensors file, from which the same call resumes."""

import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from distributions.training.atomic import local_path, write_atomically
from distributions.training.devices import Devices, to_host

VERSION = 3
_SECONDS_BETWEEN_WRITES = 2.0


def digest(parts: Iterable[Any]) -> np.ndarray:
    """The SHA-256 of arrays and descriptions, leaving out addresses that differ between runs."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            sha.update(f"{part.dtype}{part.shape}".encode())
            sha.update(part.tobytes())
        else:
            sha.update(re.sub(r"0x[0-9a-fA-F]+", "", str(part)).encode())
    return np.frombuffer(sha.digest(), np.uint8)


class Checkpoint:
    """A file that belongs to one fit. Only the first process reads or writes it.

    Args:
        path: The file.
        devices: The processes that take part.

    Attributes:
        version: The file's format, or the newest if there is no file.
        tensors: Its arrays by name.
        record: What it says of its fit, if it has the newest format.
        warnings: One, if a write has failed.
    """

    def __init__(self, path: str | os.PathLike[str], devices: Devices) -> None:
        self._devices, self._written = devices, -np.inf
        self.tensors = self._read(path)
        self.version = int(self.tensors.get("version", VERSION))
        self.record = (
            json.loads(self.tensors["record"].tobytes()) if "record" in self.tensors else {}
        )
        self.warnings: list[str] = []
        self._kept: dict[str, np.ndarray] = {}
        self._state: Callable[[Any], Any] = self._state_by_path
        self._position = section(self.tensors, "position")

    def keep(self, record: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
        """Write these beside every state."""
        self._kept = tensors | {"record": np.frombuffer(json.dumps(record).encode(), np.uint8)}

    def convert(self, state: Callable[[Any], Any], position: dict[str, np.ndarray]) -> None:
        """Have `load` give these in place of the file's. `state` is given `like`."""
        self._state, self._position = state, position

    def load(self, like: Any) -> tuple[Any, dict[str, np.ndarray]] | None:
        """The state, shaped as `like`, and the position; None if there is no file yet."""
        if not self.tensors:
            return None
        try:
            return jax.tree.map(self._restored, self._state(like), like), dict(self._position)
        except (KeyError, ValueError):
            raise self.refusal("was written with another optimizer") from None

    @property
    def due(self) -> bool:
        """Whether the last write was long enough ago for another, in the middle of a fit."""
        return time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES

    def save(self, state: Any, position: dict[str, Any]) -> None:
        """Replace the file atomically. If that fails, the fit goes on and warns at its end."""
        if self._devices.rank != 0:
            return
        tensors = {
            "version": VERSION,
            **self._kept,
            **{f"position.{name}": value for name, value in position.items()},
            **{f"state.{path}": _storable(leaf) for path, leaf in _by_path(state).items()},
        }
        tensors = {name: np.array(value, order="C") for name, value in tensors.items()}
        tensors["checksum"] = _checksum(tensors)
        try:
            write_atomically(self._path, safetensors.numpy.save(tensors))
        except OSError as error:
            self.warnings = [
                f"the checkpoint '{self._path}' could not be written ({error}), so it may hold an "
                "earlier state. The fit went on: save its model."
            ]
        self._written = time.monotonic()

    def refusal(self, reason: str) -> ValueError:
        """The error for a file that cannot be used."""
        return ValueError(
            f"fit: the checkpoint '{self._path}' {reason}. It was left as it is. "
            "Pass another path, or delete the file to start again."
        )

    def _state_by_path(self, like: Any) -> Any:
        stored, paths = section(self.tensors, "state"), _by_path(like)
        if stored.keys() != paths.keys():
            raise KeyError(stored.keys() ^ paths.keys())
        return jax.tree.unflatten(jax.tree.structure(like), [stored[path] for path in paths])

    def _read(self, path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
        content, exists = b"", False
        with self._devices.failing_together():
            self._path = local_path(path)
            try:
                if self._devices.rank == 0:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    tempfile.TemporaryFile(dir=self._path.resolve().parent).close()
                    exists = self._path.exists()
                    content = self._path.read_bytes() if exists else b""
            except OSError as error:
                raise ValueError(
                    f"fit: the checkpoint '{path}' cannot be written: {error}."
                ) from error
        if not self._devices.gather(exists)[0]:
            return {}
        return self._parse(self._devices.gather(np.frombuffer(content, np.uint8))[0].tobytes())

    def _parse(self, content: bytes) -> dict[str, np.ndarray]:
        try:
            tensors = safetensors.numpy.load(content)
        except (safetensors.SafetensorError, KeyError) as error:  # KeyError: an exotic dtype
            raise self.refusal("is damaged, or is not a checkpoint") from error
        if not np.array_equal(tensors.pop("checksum", ()), _checksum(tensors)):
            raise self.refusal("is damaged, or is not a checkpoint")
        if not any(np.array_equal(tensors.get("version", ()), v + 1) for v in range(VERSION)):
            raise self.refusal("is in a newer release's format")
        return tensors

    def _restored(self, value: np.ndarray, like: Any) -> jax.Array:
        if value.shape != _storable(like).shape:
            raise ValueError(value.shape)
        if _is_key(like):
            impl = jax.random.key_impl(like)
            return jax.random.wrap_key_data(self._devices.replicate(value), impl=impl)
        return self._devices.replicate(value.astype(like.dtype))


def _by_path(state: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(keys, simple=True, separator="/"): leaf for keys, leaf in leaves}


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _storable(leaf: Any) -> np.ndarray:
    """An optimiser's state may hold random keys and bfloat16, which NumPy files cannot."""
    value = to_host(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return np.array(value, np.float32 if value.dtype.kind == "V" else None, order="C")


def _checksum(tensors: dict[str, np.ndarray]) -> np.ndarray:
    return digest(part for name in sorted(tensors) for part in (name, tensors[name]))


def section(tensors: dict[str, np.ndarray], title: str) -> dict[str, np.ndarray]:
    """The tensors whose names start with this title, by the rest of their names."""
    prefix = f"{title}."
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
