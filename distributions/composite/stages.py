"""The bijectors of a `Transformed` one by one, and their start from the data."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bijectors import Bijector, Identity, Module, Sequential
from bijectors.core.module import fields_of, holds_network, replace_unchecked
from bijectors.parameters import values_of, with_values
from distributions.stats.summary import DataSummary
from distributions.trainable import LocationScale, Trainable

T = TypeVar("T", bound=Trainable)


def chain(bijector: Bijector, prefix: str) -> Iterator[tuple[str, Bijector]]:
    """The steps of nested `Sequential`s, from the base's side, with their paths' prefixes."""
    if isinstance(bijector, Sequential):
        for position, member in enumerate(bijector.bijectors):
            yield from chain(member, f"{prefix}bijectors.{position}.")
    elif not isinstance(bijector, Identity):
        yield prefix, bijector


def without_stages(node: Any, prefix: str, dropped: Collection[str]) -> Any:
    """`node`, found under `prefix`, with the identity for each stage whose prefix is dropped."""
    if prefix in dropped:
        return Identity()
    if not any(path.startswith(prefix) for path in dropped):
        return node
    if isinstance(node, tuple):
        return tuple(without_stages(x, f"{prefix}{i}.", dropped) for i, x in enumerate(node))
    fields = fields_of(node)
    changed = {name: without_stages(x, f"{prefix}{name}.", dropped) for name, x in fields.items()}
    return replace_unchecked(node, **changed)


def shift_and_scale(bijector: Module) -> tuple[str, str] | None:
    """The names of a bijector's location and of its elementwise scale, if it has both."""
    match LocationScale.of(bijector):
        case [LocationScale(str(location), str(scale), False)]:
            return location, scale
    return None


def mixing_matrix(bijector: object) -> str | None:
    """The name of the triangular matrix that a bijector multiplies by, if it does only that."""
    match LocationScale.of(bijector) if isinstance(bijector, Bijector) else []:
        case [LocationScale(None, str(matrix), True)]:
            return matrix
    return None


def location_scales_of(stage: Module) -> list[LocationScale]:
    """The parameters by which one stage takes up a shift and a scale of its output."""
    if isinstance(stage, Trainable):
        return stage._location_scales()
    return [LocationScale(*names)] if (names := shift_and_scale(stage)) else []


def final_location_scales(model: Trainable) -> list[LocationScale]:
    """Those of the model's last stage, by their paths in the model."""
    prefix, stage = model._stages()[-1]
    return [pair.within(prefix) for pair in location_scales_of(stage)]


def with_start_of(model: T, prefix: str, member: Trainable, summary: DataSummary) -> T:
    """`model` with the distribution that it holds under `prefix` started from the data."""
    values = values_of(member._fit_start(summary.within(prefix)))
    return with_values(model, {prefix + name: value for name, value in values.items()})


def started_through(model: T, base: Trainable, bijector: Bijector, summary: DataSummary) -> T:
    """Pull the data back through the bijectors as far as the first shift and scale, and set it."""
    steps = list(chain(bijector, "bijector."))
    while steps:
        prefix, member = steps.pop()
        if names := shift_and_scale(member):
            own, standard = _shift_and_scale_for(member, *names, summary.within(prefix))
            new = {prefix + name: value for name, value in own.items()}
            if steps and (matrix := mixing_matrix(steps[-1][1])):
                shape = getattr(steps[-1][1], matrix).shape
                new[steps[-1][0] + matrix] = standard.cholesky(np.zeros(()), shape)
            return with_values(model, new)
        conditional = member.condition_shape is not None
        if holds_network(member) or (conditional and model.batch_shape):
            return model
        values = values_of(member._fit_start(summary.within(prefix)))
        values = {name: x for name, x in values.items() if prefix + name not in summary.frozen}
        model = with_values(model, {prefix + name: value for name, value in values.items()})
        summary = summary.pulled_back(with_values(member, values))
    return with_start_of(model, "base.", base, summary)


def _shift_and_scale_for(
    bijector: Bijector, location: str, scale: str, summary: DataSummary
) -> tuple[dict[str, np.ndarray], DataSummary]:
    """The two fields set from the data, and the data standardised by them."""
    old = values_of(bijector)
    shift = old[location] if location in summary.frozen else summary.location(old[location])
    spread = np.sign(old[scale]) * summary.spread(shift, old[scale].shape)
    spread = old[scale] if scale in summary.frozen else spread
    return {location: shift, scale: spread}, replace(summary, data=(summary.data - shift) / spread)
