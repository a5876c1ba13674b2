"""A user's log-density, in the form that compiled functions and the Gaussian search take."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import Bijector, Reshape, Sequential
from distributions.distribution import Distribution
from distributions.numerics.compiling import quick_jit
from distributions.sampling.gaussian import BATCH
from distributions.sampling.precision import rounding_errors
from distributions.stats.rows import equal_batches
from distributions.structured import Structured
from distributions.structured.layout import Constrain, Layout


class Named(abc.ABC):
    """A log-density of one vector, whose parts have names."""

    @abc.abstractmethod
    def __call__(self, vector: Array) -> Array:
        """The log-density, with the log-dets of the parts' constraints."""

    @abc.abstractmethod
    def latents(self, vector: Any) -> dict[str, Array]:
        """The constrained parts."""

    @abc.abstractmethod
    def sizes(self) -> dict[str, int]:
        """How many of the vector's numbers each part takes, in their order."""

    def name_of(self, coordinate: int) -> str:
        """The name of the part that holds this number."""
        sizes = self.sizes()
        return list(sizes)[np.searchsorted(np.cumsum(list(sizes.values())), coordinate, "right")]


@dataclasses.dataclass(frozen=True, eq=False)
class OnVectors(Named):
    """A log-density of dicts as one of unconstrained vectors."""

    layout: Layout
    log_density: Callable[[dict[str, Array]], Array]

    def __call__(self, vector: Array) -> Array:
        joined, log_det = Constrain(self.layout).forward_and_log_det(vector)
        return self.log_density(self.layout._named(joined)) + log_det

    def latents(self, vector: Any) -> dict[str, Array]:
        return self.layout.constrain(vector)

    def sizes(self) -> dict[str, int]:
        return dict(zip(self.layout.names, map(math.prod, self.layout._free_shapes), strict=True))


@jax.tree_util.register_static
class Target:
    """A log-density as it is now, with whatever data it closes over.

    Nothing shows all that a function computes with, so a target equals only itself, and no two
    calls of a fit share a compiled program.
    """

    def __init__(self, log_density: Callable[[Any], Array], event: Any) -> None:
        """Check that `log_density` maps one `event`, given by shapes and dtypes, to a scalar."""
        # The lambda keeps JAX from answering with an earlier trace of the same function.
        self.log_density, self.event = jax.jit(lambda x: log_density(x)), event
        self.given = log_density
        self.named = log_density if isinstance(log_density, Named) else None
        result = self.log_density.eval_shape(event)
        if getattr(result, "shape", None) != ():
            got = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
            raise ValueError(
                f"log_density must take one event of shape {jax.tree.map(jnp.shape, event)} and "
                f"return a scalar, got {got}. Sum its terms."
            )
        self.compiled = quick_jit(self.value_and_grad)

    def pulled_back(self, outer: Bijector, points: Array) -> Array:
        """The log-density of each of `points`, whose images under `outer` follow the target."""
        events, log_det = outer.forward_and_log_det(points, event_ndims=points.ndim - 1)
        return jax.vmap(self.log_density)(events) + log_det

    def value_and_grad(self, outer: Bijector, points: Array) -> tuple[Array, Array]:
        """`pulled_back` and its gradient, at flattened points."""
        shape = outer.inverse_event_shape(self.event.shape)

        def values(rows: Array) -> Array:
            return self.pulled_back(outer, rows.reshape(len(rows), *shape)).astype(rows.dtype)

        found, pull = jax.vjp(values, points)
        return found, pull(jnp.ones_like(found))[0]


class Pullback:
    """A target as a density of flat real vectors, which `outer` maps onto its events.

    Calling it gives the values and the gradients at any number of rows, in float64.

    Attributes:
        evaluations: The rows so far.
        watch: Is called after each such call, to show progress.
    """

    def __init__(self, target: Target, outer: Bijector) -> None:
        self.target, self.outer, self.dtype = target, outer, np.dtype(target.event.dtype)
        self.shape, self.evaluations = outer.inverse_event_shape(target.event.shape), 0
        self.watch: Callable[[], None] = lambda: None

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = equal_batches(points, BATCH)
        self.evaluations += len(padded) * BATCH
        batches = [self.target.compiled(self.outer, x) for x in padded.astype(self.dtype)]
        values, gradients = (np.concatenate(x, dtype=float) for x in zip(*batches, strict=True))
        self.watch()
        return values[: len(points)], gradients[: len(points)]

    def value_and_grad(self, points: Array) -> tuple[Array, Array]:
        """The same for traced rows."""
        return self.target.value_and_grad(self.outer, points)

    def pull_back(self, warp: Bijector) -> None:
        """From now on, take vectors that `warp` maps onto those that were taken so far."""
        flat = (math.prod(self.shape),)
        steps = [Reshape(self.shape, flat), warp, Reshape(flat, self.shape), self.outer]
        self.outer = Sequential(steps)

    def rounding_errors(self, points: np.ndarray) -> np.ndarray:
        """How far the target in float64 lies above the one that is computed, at these rows."""
        if self.dtype == np.float64:
            return np.zeros(len(points))
        rows = points.reshape(-1, *self.shape).astype(self.dtype)
        events, log_det = jax.jit(
            lambda x: self.outer.forward_and_log_det(x, event_ndims=len(self.shape))
        )(rows)
        return rounding_errors(self.target.given, events, self(points)[0] - np.asarray(log_det))

    def event_at(self, point: np.ndarray) -> np.ndarray:
        """The image of one flat vector."""
        return np.asarray(self.outer.forward(point.reshape(self.shape).astype(self.dtype)))

    def describe(self, point: np.ndarray) -> str:
        """The event at `point`, for a message."""
        event, show = (
            self.event_at(point),
            functools.partial(np.array2string, precision=4, threshold=8),
        )
        if (named := self.target.named) is None:
            return show(event)
        return ", ".join(f"{k} = {show(np.asarray(x))}" for k, x in named.latents(event).items())

    def name_of(self, coordinate: int) -> str:
        """What to call one coordinate of the flat vectors."""
        if self.target.named is not None:
            return repr(self.target.named.name_of(coordinate))
        place = [int(i) for i in np.unravel_index(coordinate, self.shape)]
        return (
            f"coordinate {place[0] if len(place) == 1 else tuple(place)}"
            if place
            else "the variable"
        )


class BadStartError(ValueError):
    """The target or its gradient is not finite at `event`, and no better start was found."""

    def __init__(self, message: str, event: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.event = event

    @classmethod
    def at(
        cls, target: Pullback, point: np.ndarray, extent: str, cure: str = ""
    ) -> "BadStartError":
        """For a fault at `point`, and at the other places that `extent` names."""
        value = target(point[None])[0][0]
        fault = f"log_density is {'NaN' if np.isnan(value) else value}"
        fault = "The gradient of log_density is NaN or infinite" if np.isfinite(value) else fault
        return cls(
            f"{fault} at the start, at {target.describe(point)}. It or its gradient is not finite "
            f"{extent}. Check the data for NaN{cure}.",
            target.event_at(point),
        )


def check_bounded(target: Pullback, points: np.ndarray) -> None:
    """Raise if the target is flat along a coordinate, near these points and far from them."""
    values, gradients = target(points[:BATCH])
    finite = np.isfinite(values)
    flat = np.flatnonzero((gradients[finite] == 0).all(axis=0) & finite.any())
    for coordinate in flat[:4]:
        far = np.repeat(points[finite.argmax()][None], BATCH, axis=0)
        far[:, coordinate] += np.geomspace(1e-2, 1e13, BATCH) * (-1) ** np.arange(BATCH)
        if (target(far)[0] == values[finite.argmax()]).all():
            raise BadStartError(
                f"the log-density does not depend on {target.name_of(coordinate)}, or on a part of "
                "it, so it has no finite integral. Give that a proper prior, with no mask."
            )


def check_model(caller: str, model: Distribution | Structured, name: str = "model") -> None:
    """Raise unless `model` is one distribution, which can stand in for a target."""
    model = model.distribution if isinstance(model, Structured) else model
    if not isinstance(model, Distribution):
        raise TypeError(
            f"{caller}: {name} must be a Distribution or a Structured, got {type(model).__name__}."
        )
    if model.batch_shape:
        raise ValueError(
            f"{caller}: the {name} is a batch of shape {model.batch_shape}. Make it one "
            f"distribution with Independent({name}, {len(model.batch_shape)})."
        )
    if model.condition_shape is not None:
        raise ValueError(f"{caller}: the {name} takes a condition, but none can be given.")
