"""A call of `fit`, read and checked: the model, its task and its data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors import Bijector, constraints, static
from bijectors.core.conditions import offset_of, takes_gaps, with_offset
from bijectors.core.foreign import Skeleton, partition
from bijectors.core.module import holds_network, unchecked
from bijectors.parameters import free_paths, frozen_paths, parameters
from distributions.columns import covariates_of, names_of, require_pairing, with_names
from distributions.data.arrays import column_names, rows_here
from distributions.data.censored import indexed
from distributions.data.checks import Expected
from distributions.data.source import Source, read
from distributions.fitting import refusals
from distributions.fitting.censoring import censored_task
from distributions.fitting.tasks import UserLoss, task_of
from distributions.stats.summary import DataSummary
from distributions.structured.structured import Structured
from distributions.task import Task
from distributions.trainable import Names, Part, Trainable, all_parts, at_its_widest, priors_of
from distributions.training.devices import Devices, to_host

_MOST_PARAMETERS = 1000
_NAMED = ("data_columns", "condition_columns")


class AnyModel(Trainable):
    """Any pytree, of which nothing is known but the user's loss."""

    parts: Any
    skeleton: Skeleton = static()

    batch_shape = event_shape = condition_shape = ()
    support = constraints.real

    @property
    def tree(self) -> Any:
        """The user's model."""
        return self.skeleton.fill(self.parts)

    @property
    def _is_network(self) -> bool:  # type: ignore[override]
        return self.skeleton.holds_network

    def _parts(self) -> list[Part]:
        return []  # Nothing says what data they would see.

    def _start(self, summary: DataSummary) -> "AnyModel":
        return self


@dataclass(frozen=True)
class Job:
    """What is to be fitted to what.

    Attributes:
        given: The user's model.
        model: What is trained for it, with no names of columns and no offset of its condition.
        offset: The offset that it had.
        task: Its task.
        paths: For each of its free parameters, the path in the user's model.
        frozen: The paths that the user froze.
        source: This process's data.
        devices: Where to train.
        flexible: Whether the model could overfit, and so is stopped early on held-out rows.
        in_memory: Whether all the data may be put on the devices.
        weight: The sum of the weights of all the processes' rows.
        dtype: That of training in minibatches.
    """

    given: Any
    model: Trainable
    offset: tuple[float, ...] | None
    task: Task
    paths: dict[str, str]
    frozen: frozenset[str]
    source: Source
    devices: Devices
    flexible: bool
    in_memory: bool
    weight: float
    dtype: np.dtype

    @property
    def model_dtype(self) -> np.dtype:
        """The dtype that the fitted model computes in."""
        return np.result_type(np.float32, *(x.dtype for x in jax.tree.leaves(self.model)))

    @property
    def learns_a_density(self) -> bool:
        """Whether a network is to follow the density of the rows in any detail that they show."""
        return self.task.by_density and holds_network(self.model)

    @property
    def features(self) -> Sequence[Any] | None:
        """The names of the condition's columns, if it or the model has any."""
        return self.source.labels[1].columns or names_of(self.model, "condition_columns")

    @property
    def support_parameters(self) -> list[str]:
        """The free parameters that move a bound of the model's support."""
        return [path for path in support_parameters(self.model) if path in self.paths]

    def result(self, fitted: Trainable) -> Any:
        """The trained model as the user's kind, with the names of the data's columns."""
        if isinstance(fitted, AnyModel):
            return fitted.tree
        for field, labels in zip(_NAMED, self.source.labels, strict=True):
            rows = getattr(self.source.rows, field.removesuffix("_columns"))
            by_name = labels.names and rows.shape[1:][-1:] == (len(labels.names),)
            fitted = with_names(fitted, field, labels.names if by_name else None)
        if isinstance(self.given, Structured):
            return self.given.replace(distribution=fitted._parts()[0].model)
        return fitted


def read_job(
    given: Any,
    data: Any,
    condition: Any,
    weights: Any,
    *,
    freeze: Iterable[str],
    loss: Any,
    devices: Devices,
    steps: int | None,
    batch_size: int | None,
) -> Job:
    """Check a call and read its data. All the processes return, or all raise."""
    named = {"data": indexed(data), "condition": condition, "weights": weights}
    with devices.failing_together():
        require_pairing(named)
        model, inner = _trainable(given, loss)
        data = given._rows(data) if isinstance(given, Structured) and loss is None else data
        task = task_of(model) if loss is None else UserLoss.of(loss, model, condition is not None)
        model, data, condition, weights = task.read(model, data, condition, weights)
        pairs = dict(zip(_paths(model), _paths(inner), strict=True))
        frozen, free = frozen_paths(inner, freeze), free_paths(inner, freeze)
        if not free:
            raise ValueError(f"fit: this {type(given).__name__} has no free parameters to fit.")
        paths = {path: name for path, name in pairs.items() if name in free}
        held = frozenset(path for path, name in pairs.items() if name in frozen)
        orders = [_order(model, *pair) for pair in zip(_NAMED, (data, condition), strict=True)]
        here = [rows_here(name, value) for name, value in named.items()]
    for name, share in zip(named, devices.total(here), strict=True):
        refusals.check_share(name, share)
    orders = devices.of_first(orders)

    with devices.failing_together():
        expected = _expected(at_its_widest(model, held), task, paths)
        source = read(expected, data, condition, weights, orders, steps, batch_size)
    censored = 0 if source.rows.bounds is None else source.rows.bounds.shape[-1]
    shared = {
        "other columns": [labels.names for labels in source.labels],
        "another kind of data": [censored, source.rows.condition is None],
        "rows of another shape": task.by_step or source.rows.data.shape[1:],
    }
    devices.require_agreement(shared)
    if censored:
        task = censored_task(model, task, source.rows, devices)

    uncounted = {path for path, prior in priors_of(model).items() if not prior.counted}
    size = sum(x.size for p, x, spec in parameters(model) if spec.trainable and p not in uncounted)
    flexible = holds_network(model) or (size > _MOST_PARAMETERS and not model.batch_shape)
    constant_ok = loss is not None or (bool(frozen) and not flexible)
    refusals.check_amount(model, source, devices, constant_ok=constant_ok)
    rows = source.rows
    wide = any(devices.gather(rows.data.dtype.kind in "biu" or rows.data.itemsize > 4))
    offset = offset_of(model)
    model = with_offset(model, None) if offset else model
    for field in _NAMED:
        model = with_names(model, field, None)
    return Job(
        given,
        model,
        offset,
        task,
        paths,
        held,
        source,
        devices,
        flexible,
        in_memory=all(devices.gather(source.fits_in_memory)),
        weight=float(devices.total(rows.total_weight())),
        dtype=jnp.result_type(float) if wide else np.dtype(np.float32),
    )


def support_parameters(model: Trainable) -> list[str]:
    """The paths of the parameters that move a bound of the support, the outermost first."""
    found = []
    for prefix, whole in all_parts(model):
        for part in whole._parts():
            region = part.model.support
            own: list[str] = []
            for at, step in (part.steps or {}).items():
                region = region.over_events(step.event_ndims_in)
                if not region.covers(step.domain):
                    own[:0] = [prefix + at + path for path in free_paths(step)]
                region = step._transport(region, inverse=False)
            found += own
    return found


def _paths(model: Any) -> list[str]:
    return [path for path, _, _ in parameters(model)]


def _trainable(model: Any, loss: Any) -> tuple[Trainable, Any]:
    """What to train, and the tree with the same arrays whose paths the user knows."""
    if isinstance(model, type):
        raise TypeError(f"fit: pass a model such as {model.__name__}(), not the class itself.")
    trained: Trainable
    if isinstance(model, Trainable):
        trained = model
    elif loss is not None:
        parts, skeleton = partition(model)
        model = jax.tree.map(lambda x: jnp.asarray(x) if type(x) is float else x, parts)
        trained = unchecked(AnyModel, {"parts": model, "skeleton": skeleton})
    elif isinstance(model, Structured):
        trained = model._joined
    else:
        advice = (
            "To fit a bijector, wrap it in Transformed(base, bijector)."
            if isinstance(model, Bijector)
            else "To fit any other pytree, pass loss=."
        )
        raise TypeError(
            f"fit(key, model, data): model must be a Distribution, got {type(model).__name__}. "
            + advice
        )
    return jax.device_put(to_host(trained)), model


def _order(model: Trainable, field: str, table: Any) -> Names | None:
    """The columns to read: those that the model was fitted to, if the table has them."""
    known, names = names_of(model, field), column_names(table)
    declared = field == "condition_columns" and covariates_of(model)
    if known and (declared or names is None or {*known} <= {*names}):
        return known
    return tuple(names) if names else None


def _expected(model: Trainable, task: Task, free: Iterable[str]) -> Expected:
    """The data that a model takes, in the reader's terms."""
    moving = [path for path in support_parameters(model) if path in free]
    outside = refusals.support_advice(moving) if moving else "Drop such rows or change the model."
    if holds_network(model) and not moving:
        outside += (
            " A flow's bounds are open: for rounded values, set them half a step further out."
        )
    ndims = 1 if isinstance(model, AnyModel) else len(model.batch_shape + model.event_shape)

    def row_shapes(shape: tuple[int, ...]) -> Any:
        return task.row_shapes(model, shape)

    encoded = covariates.encoded if (covariates := covariates_of(model)) else None
    return Expected(
        row_shapes, ndims, model.support, outside, task.takes_gaps, takes_gaps(model), encoded
    )
