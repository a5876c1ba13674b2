"""Finding a model's task through its parts, and the task of a user's loss."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape
from bijectors.core.conditions import condition_for
from bijectors.core.module import with_members
from bijectors.parameters import free_paths
from distributions.numerics.pulling import pulled_back
from distributions.schedule import Schedule
from distributions.stats.rows import Rows
from distributions.task import Split, Task
from distributions.trainable import Trainable


def task_of(model: Trainable) -> Task:
    """The model's own task, or that of its parts. Raises if the model cannot carry theirs."""
    if (own := model._task()) is not None:
        return own
    parts = model._parts()
    special = [(part, task) for part in parts if (task := task_of(part.model)) != Task()]
    if not special:
        return Task()
    part, task = special[0]
    carried = len(parts) == 1 and part.steps is not None
    if carried and task.by_step:  # A step's loss is its own only if each is mapped by itself.
        ranks = [step.event_ndims_in for step in (part.steps or {}).values()]
        alike = model.event_shape == part.model.event_shape and not model.batch_shape
        carried = alike and max(ranks, default=0) < len(model.event_shape)
    if not carried:
        name = type(part.model).__name__
        raise ValueError(
            f"fit: a {name} is trained in a way of its own, which this {type(model).__name__} "
            f"around it cannot keep. Fit each {name} by itself and then put them together, or "
            "pass loss=."
        )
    return Through(task)


class Through(Task):
    """The task of a model's one part, on the data taken back through the model's bijectors."""

    inner: Task

    @property
    def by_likelihood(self) -> bool:
        return self.inner.by_likelihood

    @property
    def by_step(self) -> bool:
        return self.inner.by_step

    @property
    def by_density(self) -> bool:
        return self.inner.by_density

    @property
    def takes_gaps(self) -> bool:
        return self.inner.takes_gaps

    def read(self, model: Any, data: Any, condition: Any, weights: Any) -> tuple[Any, ...]:
        ((prefix, part, _),) = model._parts()
        part, *given = self.inner.read(part, data, condition, weights)
        return with_members(model, {prefix: part}), *given

    def precomputed(self, model: Any, rows: Rows) -> Any:
        ((_, part, steps),) = model._parts()
        given = None if part.condition_shape is None else rows.condition
        return None if steps else self.inner.precomputed(part, rows._replace(condition=given))

    def row_shapes(self, model: Any, shape: Shape) -> Any:
        if self.by_step:
            return self.inner.row_shapes(model._parts()[0].model, shape)
        return super().row_shapes(model, shape)

    def split(self, rows: Rows, fraction: float, seed: int, shapes: Sequence[Shape]) -> Split:
        return self.inner.split(rows, fraction, seed, shapes)

    def schedule(self, shape: Shape) -> Schedule | None:
        return self.inner.schedule(shape)

    def cells(self, sample: Rows, precision: float) -> Any:
        return self.inner.cells(sample, precision)

    def held(self, model: Any) -> list[str]:
        """Any loss but the likelihood could be lowered by squeezing the data."""
        ((prefix, part, steps),) = model._parts()
        outer = [at + path for at, step in steps.items() for path in free_paths(step)]
        return [prefix + path for path in self.inner.held(part)] + outer * (not self.by_likelihood)

    def loss(self, model: Any, rows: Rows, key: Array) -> Array:
        ((_, part, steps),) = model._parts()
        x: Any = rows.data
        given: Any = rows.condition
        total = 0.0
        for step in reversed(steps.values()):
            own = condition_for(step, model, given, 0)
            ndims = x.ndim - 1 - self.by_step
            if self.takes_gaps:  # NaN would reach the step's gradients.
                gaps = jnp.isnan(x).any(-1, keepdims=True)
                x = jnp.where(gaps, jax.lax.stop_gradient(step.codomain.safe_point(x)), x)
            x, log_det = step.inverse_and_log_det(x, event_ndims=ndims, condition=own)
            if self.takes_gaps:
                x, log_det = jnp.where(gaps, jnp.nan, x), jnp.where(gaps[..., 0], 0, log_det)
            total += log_det
        condition = None if part.condition_shape is None else given
        loss = self.inner.loss(part, rows._replace(data=x, condition=condition), key)
        return loss - total if self.by_likelihood else loss

    def check(self, model: Any, validation: Rows) -> list[str]:
        ((_, part, steps),) = model._parts()
        x = validation.data
        for step in reversed(steps.values()):
            x = pulled_back(step, x, validation.condition)[0]
        condition = None if part.condition_shape is None else validation.condition
        return self.inner.check(part, validation._replace(data=x, condition=condition))


class UserLoss(Task):
    """`function(model, data, condition, key)`, on the rows and the split that `inner` has.

    Attributes:
        inner: The model's own task, or None if the model is any other pytree.
        call: Makes each fit compile anew, as what the function closes over may have changed.
    """

    function: Callable[..., Any] = field(compare=False)
    inner: Task | None
    conditional: bool
    call: object = field(default_factory=object)

    by_likelihood = by_density = False

    @classmethod
    def of(cls, function: Callable[..., Any], model: Any, conditional: bool) -> "UserLoss":
        """The task of fitting `model` by this loss."""
        if hasattr(model, "skeleton"):
            return cls(function, None, conditional)
        try:
            return cls(function, task_of(model), conditional)
        except ValueError:  # The loss stands in for the tasks of its parts.
            return cls(function, Task(), conditional)

    @property
    def by_step(self) -> bool:
        return self.inner is not None and self.inner.by_step

    @property
    def takes_gaps(self) -> bool:
        return self.inner is not None and self.inner.takes_gaps

    def read(self, model: Any, data: Any, condition: Any, weights: Any) -> tuple[Any, ...]:
        return (self.inner or Task()).read(model, data, condition, weights)

    def row_shapes(self, model: Any, shape: Shape) -> Any:
        if self.inner is None:
            return shape[1:], ... if self.conditional else None
        return self.inner.row_shapes(model, shape)

    def split(self, rows: Rows, fraction: float, seed: int, shapes: Sequence[Shape]) -> Split:
        return (self.inner or Task()).split(rows, fraction, seed, shapes)

    def schedule(self, shape: Shape) -> Schedule | None:
        return (self.inner or Task()).schedule(shape)

    def loss(self, model: Any, rows: Rows, key: Array) -> Array:
        tree, shape = model.tree if self.inner is None else model, rows.data.shape
        losses = jnp.asarray(self.function(tree, rows.data, rows.condition, key))
        if losses.shape != shape[: 1 + self.by_step]:
            each = "step of each series" if self.by_step else "row"
            raise ValueError(
                f"fit: loss must return one value for each {each}, but for data of shape "
                f"{shape} it returned shape {losses.shape}. fit takes the weighted mean."
            )
        return losses
