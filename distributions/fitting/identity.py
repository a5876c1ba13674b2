"""Digests of what makes one fit, which its checkpoint and its other processes must share."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from bijectors import Module
from bijectors.core import Indices
from bijectors.core.module import children_of, dynamic_fields_of, fields_of, members
from distributions.fitting import version_1
from distributions.fitting.problem import Problem
from distributions.training.checkpoint import digest
from distributions.training.devices import Devices


def identity_of(key: Array, problem: Problem, options: tuple[Any, ...]) -> dict[str, np.ndarray]:
    """The digests of all but the data, under the words that an error uses for a change."""
    model = problem.given
    structure = f"PyTreeDef({_structure(model, problem.version)})"
    leaves = map(np.asarray, jax.tree.leaves(model))
    return {
        "another model": digest([structure, *leaves, *_index_arrays(model)]),
        "another key": digest([np.asarray(jax.random.bits(key, (2,), np.uint32))]),
        "other options": digest([problem.free, problem.encoder.dtype, problem.batched, options]),
    }


def data_digest(problem: Problem) -> np.ndarray:
    """A digest of the data of all the processes; of a stream, only of its head."""
    rows = problem.source.rows
    fields = 3 if rows.bounds is None else 4  # As in the digests of the first release.
    chunks = (x for _, chunk in rows.chunks() for x in chunk[:fields])
    return digest(problem.encoder.devices.gather(digest(chunks)))


def check_agreement(devices: Devices, digests: dict[str, np.ndarray]) -> None:
    """Raise unless every process has the same digests."""
    for change, value in digests.items():
        if len({other.tobytes() for other in devices.gather(value)}) > 1:
            raise ValueError(f"fit: one process has {change}; only their data may differ.")


def _structure(node: Any, version: int) -> str:
    """A pytree's structure as JAX 0.10 prints it, with each class as that version knew it."""
    if type(node) is tuple:
        return f"({', '.join(_structure(x, version) for x in node)}{',' * (len(node) == 1)})"
    if not isinstance(node, Module):
        return str(jax.tree.structure(node)).removeprefix("PyTreeDef(")[:-1]
    name, absent = version_1.outline(node) if version == 1 else (type(node).__name__, set())
    fields = {field: x for field, x in fields_of(node).items() if field not in absent}
    dynamic = [field for field in dynamic_fields_of(node) if field in fields]
    children = ", ".join(_structure(fields.pop(field), version) for field in dynamic)
    return f"CustomNode({name}[{tuple(fields.values())!r}], [{children}])"


def _index_arrays(tree: Any) -> Iterator[np.ndarray]:
    """The masks and permutations in `tree`, which its printed structure abbreviates."""
    for module in members(tree):
        fields = fields_of(module).values()
        yield from (x.array for x in fields if isinstance(x, Indices))
        yield from _index_arrays(children_of(module))
