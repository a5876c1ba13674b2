"""`save` and `load`."""

import json
import operator
import os
import warnings
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from bijectors import Module
from distributions.saving.decoding import Decoder
from distributions.saving.encoding import ModelWriter
from distributions.saving.legacy.architectures import migrated
from distributions.saving.names import NAMES
from distributions.saving.schema import FORMAT, MAX_DEPTH, MAX_HEADER_BYTES, VERSION, checksum
from distributions.table import TableDensity
from distributions.training.atomic import local_path, write_atomically

# What a class's own checks may raise when a field holds something that makes no sense to it.
_INCONSISTENT = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, MemoryError)

_STACK = (
    "this is a stack of models, as vmap makes, and a file holds one. Save each member, which is "
    "jax.tree.map(lambda x: x[i], stack)"
)


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Write a bijector, a distribution or a table density to one safetensors file.

    If the write fails, a file already at `path` is left whole.

    Raises:
        ValueError: If a field cannot be stored, such as the function of a `Lambda`, or holds a
            value that `load` would refuse, such as NaN. Nothing is written.
    """
    if not isinstance(model, Module | TableDensity):
        raise TypeError(
            "save(path, model) takes a bijector, a distribution or a table density, got a "
            f"{type(model).__name__}. For the result of a fit, pass result.model."
        )
    try:
        architecture, tensors = _encoded(model)
        metadata = {"format": FORMAT, "version": str(VERSION), "architecture": architecture}
        metadata["checksum"] = checksum(architecture, tensors)
        data = safetensors.numpy.save(tensors, metadata)
        _check_header_size(data[:8])
    except ValueError as error:
        cause = _STACK if _is_stack(model) else str(error).rstrip(".")
        raise ValueError(f"Cannot save to {path}: {cause}.") from error
    write_atomically(path, data)


def _encoded(model: Any) -> tuple[str, dict[str, Any]]:
    """The architecture and the tensors, which are known to load."""
    writer = ModelWriter()
    architecture = json.dumps(writer.encode(model), separators=(",", ":"))
    Decoder(writer.tensors, writer.classes).model(json.loads(architecture))
    return architecture, writer.tensors


def _is_stack(model: Any) -> bool:
    """Whether an object that cannot be saved is several that can, along a first axis."""
    leaves = jax.tree.leaves(model)
    lengths = {getattr(leaf, "shape", ())[:1] for leaf in leaves}
    if len(lengths) != 1 or lengths <= {(), (0,)}:
        return False
    try:
        for i in range(len(leaves[0])):
            _encoded(jax.tree.map(operator.itemgetter(i), model))
    except ValueError:
        return False
    return True


def load(path: str | os.PathLike[str], *, classes: Iterable[type] = ()) -> Any:
    """Open a model written by `save`. Nothing in the file is run, unpickled or imported.

    Args:
        path: The file.
        classes: Your own `Module` classes that the model uses. They are matched by name.

    Raises:
        ValueError: If the file is truncated, foreign, inconsistent, from a newer release, or past
            the limits of 8 MiB for the header, 32 levels of nesting and 100,000 modules.

    Warns:
        UserWarning: If float64 parameters are rounded because `jax_enable_x64` is off.
    """
    known = {}
    for cls in classes:
        if not (isinstance(cls, type) and issubclass(cls, Module)):
            raise TypeError(f"load: classes must be subclasses of Module, got {cls!r}.")
        known[cls.__name__] = cls
    try:
        metadata, tensors = _read(local_path(path))
        decoder = Decoder(tensors, known)
        ancestors = {
            name: [NAMES[base] for base in cls.__mro__ if base in NAMES]
            for name, cls in known.items()
        }
        architecture = _parse(metadata["architecture"])
        model = decoder.model(migrated(architecture, int(metadata["version"]), ancestors))
        if checksum(metadata["architecture"], tensors) != metadata["checksum"]:
            raise ValueError("its checksum does not match, so it was damaged or edited")
    except _INCONSISTENT as error:
        raise ValueError(f"Cannot load {path}: {str(error).rstrip('.')}.") from error
    if decoder.narrowed:
        warnings.warn(
            f"{path} holds float64 parameters, which were rounded to float32. To keep them, call "
            'jax.config.update("jax_enable_x64", True) first.',
            stacklevel=2,
        )
    return model


def _check_header_size(prefix: bytes) -> None:
    size = int.from_bytes(prefix, "little")
    if size > MAX_HEADER_BYTES:
        raise ValueError(
            f"its header claims {size} bytes, over the limit of {MAX_HEADER_BYTES}, so it is too "
            "large or not a safetensors file"
        )


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    with open(path, "rb") as raw:
        _check_header_size(raw.read(8))
    try:
        # This checks every tensor's extent against the file's size before any is read.
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = _checked_metadata(file.metadata() or {})
            return metadata, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is truncated or not a safetensors file ({error})") from error


def _checked_metadata(metadata: dict[str, str]) -> dict[str, str]:
    if metadata.get("format") != FORMAT:
        raise ValueError("it is a safetensors file, but not a model written by distributions.save")
    version = metadata.get("version", "")
    if version.isdecimal() and int(version) > VERSION:
        raise ValueError(
            f"it has format version {version}, newer than the {VERSION} that this release reads. "
            "Upgrade bijectors"
        )
    if version not in map(str, range(1, VERSION + 1)):
        raise ValueError(f"its format version {version[:20]!r} is not valid")
    if missing := {"architecture", "checksum"} - set(metadata):
        raise ValueError(f"its header has no {min(missing)}")
    return metadata


def _parse(architecture: str) -> Any:
    try:
        return json.loads(architecture)
    except RecursionError:
        raise ValueError(
            f"its architecture is nested deeper than the limit of {MAX_DEPTH}"
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"its architecture is not valid JSON ({error})") from error
