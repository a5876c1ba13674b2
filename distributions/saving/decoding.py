"""A model from JSON and named tensors. Names in a file only ever select from known classes."""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from bijectors import Scan
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Indices, Module
from bijectors.core.module import children_of, members, unchecked
from distributions.saving.legacy.tables import read_table
from distributions.saving.names import CLASSES
from distributions.saving.schema import MAX_DEPTH, MAX_EMPTY_EXTENT, MAX_MODULES, named_constraints
from distributions.table import TableDensity


class Decoder:
    """Rebuilds the one model that an architecture describes."""

    def __init__(self, tensors: Mapping[str, np.ndarray], classes: Mapping[str, type]) -> None:
        self._unused, self._user_classes = dict(tensors), classes
        self.narrowed = False  # Whether float64 parameters were rounded because x64 is off.

    def model(self, architecture: Any) -> Any:
        """The model, checked as a newly built one would be."""
        model = self._decode(architecture, 0)
        if not isinstance(model, Module | TableDensity):
            raise ValueError("its architecture does not describe a model")
        if self._unused:
            raise ValueError(f"its architecture does not use the tensor {min(self._unused)!r}")
        return _validated(model)

    def _decode(self, node: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"its architecture is nested deeper than the limit of {MAX_DEPTH}")
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return tuple(self._decode(item, depth + 1) for item in node)
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"dict": dict(entries)}:
                return self._entries(entries, depth)
            case {"class": str(name), "fields": dict(fields)}:
                if name not in CLASSES:
                    raise ValueError(f"this release has no class named {name!r}")
                return self._module(CLASSES[name], fields, depth)
            case {"user_class": str(name), "fields": dict(fields)}:
                if name not in self._user_classes:
                    raise ValueError(f"it needs the class {name!r}; pass it in classes=")
                return self._module(self._user_classes[name], fields, depth)
            case {"table": dict(state)}:
                return read_table(_validated(self._entries(state, depth)))
            case {"interval": [_, _, _, _] as bounds, "event_ndims": int(ndims)}:
                return Interval(*self._decode(bounds, depth)).over_events(ndims)
            case {"constraint": str(name), "event_ndims": int(ndims)}:
                return _named_constraint(name).over_events(ndims)
            case {"indices": str(name)}:
                return Indices(self._take(name, "bi"))
            case {"numpy": str(name)}:
                return self._take(name, "biuf")
            case {"array": str(name)}:
                return self._array(self._take(name, "fV"), node.get("weak") is True)
        raise ValueError(f"its architecture has an unknown entry with the keys {list(node)[:4]}")

    def _entries(self, entries: dict[str, Any], depth: int) -> dict[str, Any]:
        return {name: self._decode(node, depth + 1) for name, node in entries.items()}

    def _module(self, cls: Any, nodes: dict[str, Any], depth: int) -> Module:
        module = unchecked(cls, self._entries(nodes, depth))
        for name in cls._params:
            if not isinstance(getattr(module, name), jnp.ndarray):
                raise ValueError(f"{cls.__name__}: {name} must be a tensor")
        return module

    def _take(self, name: str, kinds: str) -> np.ndarray:
        """A tensor of one of the NumPy `kinds`. Each is given out once, which bounds memory."""
        if name not in self._unused:
            raise ValueError(f"the tensor {name!r} is missing, or is used twice")
        tensor = self._unused.pop(name)
        if tensor.dtype.kind not in kinds:
            raise ValueError(f"the tensor {name!r} cannot have dtype {tensor.dtype}")
        if not tensor.size and math.prod(filter(None, tensor.shape)) > MAX_EMPTY_EXTENT:
            raise ValueError(
                f"the empty tensor {name!r} is over the limit with shape {tensor.shape}"
            )
        return tensor

    def _array(self, tensor: np.ndarray, weak: bool) -> Any:
        default = jnp.result_type(float)
        self.narrowed |= tensor.dtype.itemsize > default.itemsize
        was_python_float = weak and tensor.dtype == default and not tensor.ndim
        with np.errstate(over="ignore"):
            return jnp.asarray(tensor.item() if was_python_float else tensor)


def _named_constraint(name: str) -> Constraint:
    if name not in named_constraints():
        raise ValueError(f"this release has no constraint named {name!r}")
    return named_constraints()[name]


def _count_modules(tree: Any) -> int:
    total = 0
    for module in members(tree):
        repeats = module.depth if isinstance(module, Scan) and type(module.depth) is int else 1
        total += 1 + max(repeats, 1) * _count_modules(children_of(module))
    return total


def _validated(tree: Any) -> Any:
    if _count_modules(tree) > MAX_MODULES:
        raise ValueError(f"it has more than the limit of {MAX_MODULES} modules")
    for module in members(tree):
        module._validate_tree()
    return tree
