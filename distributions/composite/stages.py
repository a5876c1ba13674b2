"""The bijectors of a `Transformed` one by one, and their start from the data."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bijectors import Affine, Bijector, Identity, Module, Sequential, TriangularLinear
from bijectors.arrays import Shape
from bijectors.core.module import holds_network, with_members
from bijectors.parameters import values_of, with_values
from distributions.numerics.pulling import pulled_back
from distributions.stats.summary import DataSummary
from distributions.trainable import LocationScale, Part, Trainable, with_start_of

T = TypeVar("T", bound=Trainable)


def chain(bijector: Bijector, prefix: str) -> Iterator[tuple[str, Bijector]]:
    """The steps of nested `Sequential`s, from the base's side, with their paths' prefixes."""
    if isinstance(bijector, Sequential):
        for position, member in enumerate(bijector.bijectors):
            yield from chain(member, f"{prefix}bijectors.{position}.")
    elif not isinstance(bijector, Identity):
        yield prefix, bijector


def without_stages(model: T, dropped: Collection[str]) -> T:
    """`model` with the identity for the stages at these prefixes, so that its other paths stay."""
    return with_members(model, dict.fromkeys(dropped, Identity()))


def shift_and_scale(bijector: Module) -> tuple[str, str] | None:
    """The names of a bijector's location and of its elementwise scale, if it has both."""
    match LocationScale.of(bijector):
        case [LocationScale(str(location), str(scale), False, _)]:
            return location, scale
    return None


def mixing_matrix(bijector: object) -> str | None:
    """The name of the triangular matrix that a bijector multiplies by, if it does only that."""
    match LocationScale.of(bijector) if isinstance(bijector, Bijector) else []:
        case [LocationScale(None, str(matrix), True, _)]:
            return matrix
    return None


def location_scales_of(stage: Module) -> list[LocationScale]:
    """The parameters by which one stage takes up a shift and a scale of its output."""
    if isinstance(stage, Trainable):
        return stage._location_scales()
    return [LocationScale(*names)] if (names := shift_and_scale(stage)) else []


def has_trend(model: Trainable) -> bool:
    """Whether a stage shifts its input in proportion to the condition."""
    return any(getattr(stage, "_slopes", ()) for _, stage in model._stages())


def final_location_scales(model: Trainable) -> list[LocationScale]:
    """Those of the last stage, or of the one before a trend, by their paths in the model."""
    *earlier, (prefix, stage) = model._stages()
    points, slopes = (
        tuple(prefix + name for name in getattr(stage, kind, ())) for kind in ("_points", "_slopes")
    )
    if slopes:
        prefix, stage = earlier[-1]
    pairs = (pair.within(prefix) for pair in location_scales_of(stage))
    return [x._replace(bounds=x.bounds + points, slopes=x.slopes + slopes) for x in pairs]


def started_through(model: T, base: Part, summary: DataSummary) -> T:
    """Start each bijector from the outermost in, pulling the data back, and then the base.

    The walk ends at a network, unless the base has parameters.
    """
    steps, startable = list((base.steps or {}).items()), bool(values_of(base.model))
    while steps:
        prefix, step = steps.pop()
        neural = holds_network(step)
        if neural and not startable:
            return model
        if not neural:
            new = _start_of(step, summary.within(prefix))
            new = {name: x for name, x in new.items() if prefix + name not in summary.frozen}
            model = with_values(model, {prefix + name: x for name, x in new.items()})
            step = with_values(step, new)
        if startable or (steps and not holds_network(steps[-1][1])):
            summary = replace(summary, data=before(step, summary, model.batch_shape))
    return with_start_of(model, base, summary) if startable else model


def _start_of(step: Bijector, summary: DataSummary) -> dict[str, np.ndarray]:
    old = values_of(step)
    if matrix := mixing_matrix(step):
        return {matrix: summary.tamed().cholesky(np.zeros(()), old[matrix].shape)}
    if not (names := shift_and_scale(step)):
        return values_of(step._start(summary))
    (location, scale), summary = names, summary.tamed()
    shift = old[location] if location in summary.frozen else summary.location(old[location])
    return {location: shift, scale: np.sign(old[scale]) * summary.spread(shift, old[scale].shape)}


def before(step: Bijector, summary: DataSummary, batch: Shape) -> np.ndarray:
    """What `step` maps to the data."""
    if type(step) is Affine:  # The usual cases, with nothing to compile.
        return (summary.data - step.shift) / step.scale
    if type(step) is TriangularLinear and step.matrix.ndim == 2:
        return summary.data @ np.linalg.inv(np.tril(step.matrix)).T
    condition = summary.condition
    if condition is not None:
        condition = np.expand_dims(condition, tuple(range(1, 1 + len(batch))))
    return pulled_back(step, summary.data, condition)[0]
