"""The parameters of a ready-made flow in versions 1 and 2, as those of today's.

The same call now builds a larger model, whose new parts start as the identity.
"""

from typing import Any

import numpy as np

from bijectors import Inverse, MaskedAutoregressive, Sequential
from bijectors.arrays import Shape
from bijectors.core.module import all_modules
from bijectors.networks.embeddings import ItemEncoder
from bijectors.neural.cylinder import UnitsOfReals
from bijectors.neural.layer import VectorLayer
from distributions.flows.parts import default_transformer
from distributions.flows.spread import Spread
from distributions.flows.tails import Tails
from distributions.flows.trend import Trend


def is_new(step: Any) -> bool:
    """Whether the flows of then lacked this step."""
    return isinstance(step, Tails | Spread | Trend)


class Widening:
    """Maps the arrays of a model of then to those of the model that the same call builds now.

    Args:
        model: Today's.
        by_default: Whether a transformer like today's default was a bare spline then. If not, the
            call itself gave that transformer.
    """

    def __init__(self, model: Any, *, by_default: bool) -> None:
        self._new: list[str] = []
        self._moved: list[tuple[str, str]] = []
        self._readouts: dict[str, int] = {}
        default = [type(step) for step in default_transformer().bijectors]
        for at, module in all_modules(model):
            if isinstance(module, ItemEncoder):
                self._new.append(at + "by_count")
            elif isinstance(module, UnitsOfReals):
                self._new.append(at if all(module.is_angle) else at + "concentration")
            elif isinstance(module, Sequential):
                self._without_new_steps(at, module)
            elif isinstance(module, VectorLayer) and by_default:
                steps, inner = module.transformer, at + "transformer."
                if isinstance(steps, Inverse):
                    steps, inner = steps.bijector, inner + "bijector."
                if isinstance(steps, Sequential) and [*map(type, steps.bijectors)] == default:
                    self._with_a_bare_spline(at, module, inner)

    def _without_new_steps(self, at: str, steps: Sequential) -> None:
        names = [f"{at}bijectors.{i}." for i in range(len(steps.bijectors))]
        new = [x for x, step in zip(names, steps.bijectors, strict=True) if is_new(step)]
        self._new += new
        kept = zip((name for name in names if name not in new), names, strict=False)
        self._moved += [(now, then) for now, then in kept if now != then]

    def _with_a_bare_spline(self, at: str, layer: Any, steps: str) -> None:
        self._new += [steps + "bijectors.1.", steps + "bijectors.2."]
        self._moved.append((steps + "bijectors.0.", steps))
        # An autoregressive network's outputs are grouped by feature, and a coupling's by parameter.
        groups = layer.features if isinstance(layer, MaskedAutoregressive) else 1
        for name in layer.conditioner._readouts():
            self._readouts[f"{at}conditioner.{name}"] = groups

    def old_path(self, path: str) -> str | None:
        """The path that a parameter had, or None if it is new."""
        if path.startswith(tuple(self._new)):
            return None
        for new, old in self._moved:
            if path.startswith(new):
                return old + path.removeprefix(new)
        return path

    def widened(self, path: str, old: np.ndarray, shape: Shape) -> np.ndarray:
        """An old array in its new shape. Raises a `ValueError` if it has none."""
        if path in self._readouts:
            groups = self._readouts[path]
            axis = len(shape) - (2 if path.endswith("weight") else 1)
            rows = np.moveaxis(old, axis, 0)
            rows = rows.reshape(groups, -1, *rows.shape[1:])
            added = np.zeros((groups, shape[axis] // groups - rows.shape[1], *rows.shape[2:]))
            rows = np.concatenate([rows, added.astype(old.dtype)], 1)
            old = np.moveaxis(rows.reshape(-1, *rows.shape[2:]), 0, axis)
        if old.shape != shape:
            raise ValueError(path)
        return old
