"""The state of a fit in one safetensors file, from which the same call resumes."""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from distributions.training.atomic import write_atomically
from distributions.training.devices import Devices, to_host

VERSION = 2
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
        version: The file's format, which a resumed fit keeps, or the newest if there is no file.
    """

    def __init__(self, path: str | os.PathLike[str], devices: Devices) -> None:
        self._path, self._devices = Path(path).expanduser(), devices
        self._identity: dict[str, np.ndarray] = {}
        self._written = -np.inf
        self._tensors = self._read()
        self.version = VERSION if self._tensors is None else int(self._tensors["version"])

    def claim(self, identity: dict[str, np.ndarray]) -> None:
        """Raise unless the file is of the fit with these digests, keyed by words for an error."""
        self._identity = identity
        stored = identity if self._tensors is None else _section(self._tensors, "identity")
        for name, value in identity.items():
            if not np.array_equal(stored.get(name, ()), value):
                raise self._refusal(f"was written with {name}")

    def load(self, like: Any) -> tuple[Any, dict[str, np.ndarray]] | None:
        """The state, shaped as `like`, and the position; None if there is no file yet."""
        if (tensors := self._tensors) is None:
            return None
        leaves, structure = jax.tree.flatten(like)
        stored = _section(tensors, "state")
        shapes = {str(i): _storable(leaf).shape for i, leaf in enumerate(leaves)}
        if shapes != {name: value.shape for name, value in stored.items()}:
            raise self._refusal("was written with another optimizer")
        restored = [self._restored(stored[str(i)], leaf) for i, leaf in enumerate(leaves)]
        return jax.tree.unflatten(structure, restored), _section(tensors, "position")

    @property
    def due(self) -> bool:
        """Whether the last write was long enough ago for another, in the middle of a fit."""
        return time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES

    def save(self, state: Any, position: dict[str, Any]) -> None:
        """Replace the file atomically."""
        if self._devices.rank != 0:
            return
        tensors = {
            "version": np.array(self.version),
            **{f"identity.{name}": value for name, value in self._identity.items()},
            **{f"position.{name}": np.asarray(value) for name, value in position.items()},
            **{f"state.{i}": _storable(leaf) for i, leaf in enumerate(jax.tree.leaves(state))},
        }
        tensors["checksum"] = _checksum(tensors)
        write_atomically(self._path, safetensors.numpy.save(tensors))
        self._written = time.monotonic()

    def _read(self) -> dict[str, np.ndarray] | None:
        content, exists = b"", False
        with self._devices.failing_together():
            if self._devices.rank == 0:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                exists = self._path.exists()
                content = self._path.read_bytes() if exists else b""
        if not self._devices.gather(exists)[0]:
            return None
        return self._parse(self._devices.gather(np.frombuffer(content, np.uint8))[0].tobytes())

    def _parse(self, content: bytes) -> dict[str, np.ndarray]:
        try:
            tensors = safetensors.numpy.load(content)
        except (safetensors.SafetensorError, KeyError) as error:  # KeyError: an exotic dtype
            raise self._refusal("is damaged, or is not a checkpoint") from error
        if not np.array_equal(tensors.pop("checksum", ()), _checksum(tensors)):
            raise self._refusal("is damaged, or is not a checkpoint")
        if not any(np.array_equal(tensors.get("version", ()), v + 1) for v in range(VERSION)):
            raise self._refusal("is in a newer release's format")
        return tensors

    def _restored(self, value: np.ndarray, like: Any) -> jax.Array:
        if _is_key(like):
            impl = jax.random.key_impl(like)
            return jax.random.wrap_key_data(self._devices.replicate(value), impl=impl)
        return self._devices.replicate(value.astype(like.dtype))

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"fit: the checkpoint '{self._path}' {reason}. It was left as it is. "
            "Pass another path, or delete the file to start again."
        )


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _storable(leaf: Any) -> np.ndarray:
    """An optimiser's state may hold random keys and bfloat16, which NumPy files cannot."""
    value = to_host(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return np.array(value, np.float32 if value.dtype.kind == "V" else None, order="C")


def _checksum(tensors: dict[str, np.ndarray]) -> np.ndarray:
    return digest(part for name in sorted(tensors) for part in (name, tensors[name]))


def _section(tensors: dict[str, np.ndarray], title: str) -> dict[str, np.ndarray]:
    prefix = f"{title}."
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
