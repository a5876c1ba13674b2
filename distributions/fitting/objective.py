"""The weighted loss of a plan's raw parameters, and the way from them back to the data's units."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.constraints.base import Interval, is_real
from bijectors.parameters import builder, from_raw, parameters, to_raw, with_values
from distributions.composite.stages import without_stages
from distributions.fitting.job import Job
from distributions.fitting.placement import Placement, placements
from distributions.fitting.plan import Plan, Values, in_float64
from distributions.fitting.tasks import UserLoss
from distributions.numerics.compiling import quick_jit
from distributions.numerics.pulling import host_float64, pulled_back
from distributions.stats.rows import Rows
from distributions.task import Task
from distributions.trainable import Trainable, at_its_widest
from distributions.training.devices import to_host

Raw = dict[str, Any]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """All that the loss depends on, besides the raw parameters and the rows.

    Attributes:
        build: Takes raw parameters to a model whose parameters are in standard units.
        unfolded: If the rows are in the data's units, the factor and the shift that take each
            parameter back to those.
        priors: As in the plan.
        prior_weight: One over the number of observations, as the loss is their mean.
        task: Has the loss of each row.
    """

    build: Callable[[Raw], Trainable]
    unfolded: dict[str, tuple[np.ndarray, np.ndarray]]
    priors: dict[str, tuple[np.ndarray, np.ndarray]]
    prior_weight: np.ndarray
    task: Task = field(metadata={"static": True})

    def losses(self, raw: Raw, rows: Rows, key: Array) -> Array:
        """The loss of each row."""
        standard = self.build(raw)
        leaves = [
            x * self.unfolded[path][0] + self.unfolded[path][1] if path in self.unfolded else x
            for path, x, _ in parameters(standard)
        ]
        return self.task.loss(jax.tree.unflatten(jax.tree.structure(standard), leaves), rows, key)


def weighted_loss(raw: Raw, objective: Objective, rows: Any, key: Array) -> tuple[Array, Array]:
    """`Σ w loss` with the priors and without. The weights carry the normalisation."""
    raw = dict(raw)
    squares: Any = 0.0
    for path, (mean, precision) in objective.priors.items():
        pinned = jnp.isinf(precision)
        raw[path] = jnp.where(pinned, mean, raw[path])
        squares += jnp.sum(jnp.where(pinned, 0, precision) * (raw[path] - mean) ** 2)
    losses = objective.losses(raw, rows, key)
    loss = jnp.sum(rows.weights * jnp.where(rows.weights != 0, losses, 0))
    return loss + (objective.prior_weight * squares / 2).astype(loss.dtype), loss


def computing_in(dtype: np.dtype) -> contextlib.AbstractContextManager[None]:
    """Float64 that the user has not enabled is had on the host."""
    return host_float64() if dtype > jnp.result_type(float) else contextlib.nullcontext()


class Coordinates:
    """The model and the rows in a plan's standard units, so that no optimiser sees the data's.

    Where it can be, the data is taken back through the model's outer bijectors, centred and scaled
    on the host in float64, and the rest of the model is trained on that. So 1e9 ± 1 keeps its
    digits. Otherwise the model sees the data as it is, and only its parameters are standardised.

    Attributes:
        objective: The loss.
        scaling: For each parameter that has units, the factor and the shift from standard ones.
    """

    def __init__(self, job: Job, plan: Plan, dtype: np.dtype) -> None:
        self.dtype, self._plan, self._by_likelihood = dtype, plan, job.task.by_likelihood
        self._specs = {path: spec for path, _, spec in parameters(job.model)}
        model = with_values(in_float64(job.model), plan.start)
        placement = next((x for x in placements(model) if x.cut == plan.cut), Placement(()))
        self.scaling, outer = placement.scaling(plan.frame), placement.outer(model)
        fixed = not any(path.startswith(tuple(outer)) for path in plan.free)
        if any(step.condition_shape is not None for step in outer.values()):
            fixed &= not (model.batch_shape or job.task.by_step)
            fixed &= without_stages(model, outer).condition_shape is not None
        fixed &= not (outer and job.source.rows.bounds is not None)
        self._standard_rows = bool(self.scaling) and fixed and not isinstance(job.task, UserLoss)
        self._outer = placement.split(model)[1] if outer and self._standard_rows else None
        if self._standard_rows:
            model = without_stages(model, outer)
        model = with_values(model, self.to_standard(plan.start))
        with np.errstate(over="ignore"):
            model = jax.tree.map(lambda leaf: leaf.astype(dtype), model)
        self._values = {path: x for path, x, _ in parameters(model)}
        with computing_in(dtype):
            self._support = at_its_widest(model if self._standard_rows else job.model).support

        def whole(path: str, parts: Any) -> Any:
            return tuple(np.broadcast_to(x, self._values[path].shape).astype(dtype) for x in parts)

        unfolded = {} if self._standard_rows else self.scaling
        steps = math.prod(job.source.rows.data.shape[:-1])
        observations = job.devices.total(steps) if job.task.by_step else job.weight
        self.objective = Objective(
            builder(model),
            {path: whole(path, parts) for path, parts in unfolded.items()},
            jax.tree.map(lambda x: np.asarray(x, dtype), plan.priors),
            np.asarray(1 / observations, dtype),
            job.task,
        )

    def to_standard(self, values: Values) -> Values:
        """Parameters for the data, as parameters for the standardised data."""
        scaling = {path: self.scaling.get(path, (1.0, 0.0)) for path in values}
        return {path: (values[path] - shift) / factor for path, (factor, shift) in scaling.items()}

    def raw(self, values: Values) -> Raw:
        """The free raw parameters of the model that has these values in the data's units."""
        standard = self.to_standard({path: values[path] for path in self._plan.free})
        with np.errstate(over="ignore"):
            return self._mapped(
                _to_raw, {p: np.asarray(x, self.dtype) for p, x in standard.items()}
            )

    def values(self, raw: Raw) -> Values:
        """The inverse of `raw`, in float64."""
        found = self._mapped(_from_raw, to_host(raw))
        scaling = {path: self.scaling.get(path, (1.0, 0.0)) for path in found}
        return {p: found[p].astype(np.float64) * a + b for p, (a, b) in scaling.items()}

    def _mapped(self, function: Callable[..., Any], arrays: Raw) -> Raw:
        paths = [path for path in arrays if not is_real(self._specs[path].constraint)]
        with computing_in(self.dtype):
            sets = tuple(self._specs[path].constraint for path in paths)
            signs = [self._values[path] for path in paths]
            mapped = to_host(function(sets, [arrays[path] for path in paths], signs))
        return arrays | dict(zip(paths, mapped, strict=True))

    def standardise(self, data: np.ndarray, condition: np.ndarray | None = None) -> np.ndarray:
        """Data in the units of training."""
        if self._outer is not None:
            data = pulled_back(self._outer, data, condition)[0]
        return self._plan.frame.pull(data) if self._standard_rows else data

    def encode(self, rows: Rows, factor: float) -> Rows:
        """A copy of cleaned rows in the units of training, with their weights times `factor`."""
        with np.errstate(over="ignore"):
            data, bounds = self.standardise(rows.data, rows.condition), rows.bounds
            if bounds is not None:
                bounds = np.stack([*map(self.standardise, np.moveaxis(bounds, -1, 0))], -1)
            if isinstance(self._support, Interval) and data.dtype > self.dtype:
                data = self._support.rounded_inside(data, self.dtype)
            weights = np.multiply(rows.weights, factor)  # type: ignore[arg-type]
            rows = rows._replace(data=data, weights=weights, bounds=bounds)
            return jax.tree.map(lambda array: np.array(array, self.dtype), rows)

    def precomputed(self, rows: Rows) -> np.ndarray | None:
        """The task's, for cleaned rows, unless training moves what the task is given."""
        if not self._standard_rows:
            return None
        with computing_in(self.dtype):
            return self.objective.task.precomputed(self.objective.build({}), self.encode(rows, 1.0))

    def is_finite(self, raw: Raw, rows: Rows, dtype: np.dtype) -> np.ndarray:
        """Whether each of these cleaned rows has a loss that is finite in `dtype`."""
        with computing_in(self.dtype):
            losses = self.objective.losses(raw, self.encode(rows, 1.0), jax.random.key(0))
        return (np.abs(np.asarray(losses)) <= np.finfo(dtype).max).reshape(rows.size, -1).all(1)

    def total_log_det(self, rows: Any) -> float:
        """What the weighted sum of the losses of cleaned rows gains in the data's own units."""
        if not (self._by_likelihood and self._standard_rows):
            return 0.0
        log_scale = np.log(self._plan.frame.scale)
        if rows.bounds is not None:  # The probability of an interval has no units.
            gains = (rows.bounds[..., 0] == rows.bounds[..., 1]) * log_scale
            return float(rows.weights @ gains.reshape(rows.size, -1).sum(1))
        shape, total = rows.data.shape[rows.weights.ndim :], 0.0
        if self._outer is not None:
            shape = self._outer.inverse_event_shape(shape)
            for _, chunk in rows.chunks():
                log_det = pulled_back(self._outer, chunk.data, chunk.condition)[1]
                log_det = log_det.sum(tuple(range(rows.weights.ndim, log_det.ndim)))
                total -= np.nansum(log_det * chunk.weights)  # A gap has none.
        return float(total + rows.total_weight() * np.broadcast_to(log_scale, shape).sum())


def _each(convert: Callable[..., Array]) -> Callable[..., Any]:
    def apply(sets: Any, arrays: Any, signs: Any) -> list[Array]:
        return [convert(*each) for each in zip(arrays, sets, signs, strict=True)]

    return quick_jit(apply, static_argnums=0)


_to_raw, _from_raw = _each(lambda x, constraint, _: to_raw(x, constraint)), _each(from_raw)


def in_batches(rows: Rows, count: int, length: int) -> Rows:
    """Encoded rows as `count` batches of `length`, padded at the end."""
    whole = padded(rows, count * length, axis=0)
    return jax.tree.map(lambda x: x.reshape(count, length, *x.shape[1:]), whole)


def padded(rows: Rows, length: int, axis: int) -> Rows:
    """Rows with copies of the last added, at zero weight, to make `length` along `axis`."""

    def pad(array: Any, mode: Any) -> Any:
        if array is None or array.shape[axis] == length:
            return array
        widths = [(0, 0)] * array.ndim
        widths[axis] = (0, length - array.shape[axis])
        return np.pad(array, widths, mode)

    copied = Rows(*(pad(array, "edge") for array in rows._replace(weights=None)))
    return copied._replace(weights=pad(rows.weights, "constant"))
