"""What the writer and the reader of the file format agree on."""

import zlib
from collections.abc import Mapping

import numpy as np

from bijectors import constraints

FORMAT = "bijectors"
VERSION = 3
MAX_HEADER_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_MODULES = 100_000  # Each layer of a Scan counts, since each is checked.
MAX_EMPTY_EXTENT = 2**16  # An empty tensor's other axes cost a file nothing.


def is_ours(cls: type) -> bool:
    """Whether a class belongs to this library, and so loads without `classes=`."""
    return cls.__module__.partition(".")[0] in ("bijectors", "distributions")


def named_constraints() -> dict[str, constraints.Constraint]:
    """The constraints that have no parameters, by their public names."""
    values = vars(constraints).values()
    named = {c._name: c for c in values if isinstance(c, constraints.Constraint)}
    return {name: constraint for name, constraint in named.items() if name}


def checksum(architecture: str, tensors: Mapping[str, np.ndarray]) -> str:
    """A CRC-32 of the architecture and then of each tensor's layout and bytes, in name order."""
    crc = zlib.crc32(architecture.encode())
    for name, tensor in sorted(tensors.items()):
        layout = " ".join([name, tensor.dtype.name, *map(str, tensor.shape)])
        crc = zlib.crc32(tensor.tobytes(), zlib.crc32(layout.encode(), crc))
    return f"{crc:08x}"
