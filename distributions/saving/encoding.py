"""A model as JSON and named tensors."""

import json
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors.arrays import is_traced
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Indices, Module
from bijectors.core.foreign import Skeleton
from bijectors.core.module import set_fields_of
from distributions.saving.names import NAMES
from distributions.saving.schema import MAX_DEPTH, is_ours, named_constraints
from distributions.table import TableDensity


class ModelWriter:
    """Turns values into JSON, collecting the tensors and the users' classes that they hold."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self.classes: dict[str, type] = {}

    def encode(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        """The JSON form of `value`, which is at the field path `path`."""
        if len(path) > MAX_DEPTH:
            raise ValueError(f"{'.'.join(path)} is nested deeper than the limit of {MAX_DEPTH}")
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) is tuple:
            return [self.encode(item, (*path, str(i))) for i, item in enumerate(value)]
        if type(value) is dict and all(type(key) is str for key in value):
            return {"dict": self._entries(value, path)}
        if isinstance(value, Module):
            # After `jax.device_get`, parameters are NumPy arrays.
            params = {name: jnp.asarray(getattr(value, name)) for name in value._params}
            fields = self._entries(set_fields_of(value) | params, path)
            return self._class(type(value)) | {"fields": fields}
        if isinstance(value, TableDensity):
            return {"table": self._entries(value._state(), path)}
        if isinstance(value, Interval):
            bounds = self.encode((value.low, value.high, value.low_closed, value.high_closed), path)
            return {"interval": bounds, "event_ndims": value.event_ndims}
        if isinstance(value, Constraint) and value._name in named_constraints():
            return {"constraint": value._name, "event_ndims": value.event_ndims}
        if isinstance(value, Indices):
            return {"indices": self._store(value.array, path)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"numpy": self._store(value, path)}
        if isinstance(value, jax.Array) and not is_traced(value):
            weak = {"weak": True} if value.weak_type and not value.ndim else {}
            return {"array": self._store(value, path)} | weak
        kind = type(value).__name__
        if isinstance(value, Skeleton):
            kind, path = "network of another library, such as Equinox or Flax", path[:-1]
        raise ValueError(
            f"the field {'.'.join(path)} holds a {kind}, which a file cannot store "
            "as data. Write that part as a Module with param() and static() fields, save outside "
            "jit, and pass its class to load(classes=...)"
        )

    def _entries(self, entries: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
        return {name: self.encode(value, (*path, name)) for name, value in entries.items()}

    def _class(self, cls: type) -> dict[str, str]:
        if cls in NAMES:
            return {"class": NAMES[cls]}
        if is_ours(cls):
            raise ValueError(
                f"it holds a part from {cls.__module__.rpartition('.')[0]} that wraps another "
                "library's object, which a file cannot store as data"
            )
        if self.classes.setdefault(cls.__name__, cls) is not cls:
            raise ValueError(f"it holds two different classes named {cls.__name__}")
        return {"user_class": cls.__name__}

    def _store(self, array: Any, path: tuple[str, ...]) -> str:
        # The prefix keeps names apart when keys contain dots, and from safetensors' own key.
        name = f"{len(self.tensors)}:{'.'.join(path)}"
        self.tensors[name] = np.array(array, order="C")
        return name


def architecture_of(model: Any) -> str | None:
    """The JSON of a model, or None if a file could not hold it."""
    try:
        return json.dumps(ModelWriter().encode(model), separators=(",", ":"))
    except ValueError:
        return None
