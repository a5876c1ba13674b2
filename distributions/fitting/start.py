"""Starting a model from the data's location and scale. Optimisers fail from far away."""

from collections.abc import Collection
from dataclasses import replace
from functools import singledispatch

import numpy as np

from bijectors import Affine, Bijector, TriangularLinear
from distributions.composite.independent import Independent
from distributions.composite.transformed import Transformed
from distributions.data.summary import DataSummary, Rule
from distributions.distribution import Distribution
from distributions.families.exponential import Exponential
from distributions.fitting.fields import holds_network, values_of, with_values
from distributions.fitting.units import chain, location_scales


def started(
    model: Distribution, sample: DataSummary, rule: Rule, free: Collection[str]
) -> dict[str, np.ndarray]:
    """The free parameters that a start from the data sets, or none if it is not finite."""
    old = values_of(model)
    with np.errstate(all="ignore"):
        new = values_of(start(model, replace(sample, rule=rule, frozen=frozenset(old) - {*free})))
    changed = {path: new[path] for path in free if not np.array_equal(old[path], new[path])}
    return changed if all(np.isfinite(value).all() for value in changed.values()) else {}


@singledispatch
def start(model: Distribution, sample: DataSummary) -> Distribution:
    """`model` with its outermost location and scale set from the sample."""
    values, new = values_of(model), {}
    for location, scale, triangular in location_scales(model):
        held = location in sample.frozen
        new[location] = values[location] if held else sample.location(values[location])
        spread = sample.cholesky if triangular else sample.spread
        new[scale] = spread(new[location], values[scale].shape)
    return with_values(model, new)


@singledispatch
def start_step(bijector: Bijector, sample: DataSummary) -> dict[str, np.ndarray]:
    """Parameters to set in a bijector before the sample is pulled back through it."""
    return {}


@start.register
def _exponential(model: Exponential, sample: DataSummary) -> Distribution:
    return with_values(model, {"rate": 1 / sample.mean(sample.data, model.rate.shape)})


@start.register
def _independent(model: Independent, sample: DataSummary) -> Distribution:
    return with_start_of(model, "base", model.base, sample)


@start.register
def _transformed(model: Transformed, sample: DataSummary) -> Distribution:
    """Pull the data back through the bijectors as far as the first shift and scale."""
    steps = list(chain(model.bijector, "bijector"))
    while steps:
        path, member = steps.pop()
        if isinstance(member, Affine):
            return with_values(model, _affine(path, member, steps[-1] if steps else None, sample))
        conditional = member.condition_shape is not None
        if holds_network(member) or (conditional and model.batch_shape):
            return model
        values = start_step(member, sample)
        values = {name: x for name, x in values.items() if f"{path}.{name}" not in sample.frozen}
        member = with_values(member, values)
        model = with_values(model, {f"{path}.{name}": value for name, value in values.items()})
        pulled = member.inverse(sample.data, condition=sample.condition if conditional else None)
        sample = replace(sample, data=np.asarray(pulled, np.float64))
    return with_start_of(model, "base", model.base, sample)


def _affine(
    path: str, affine: Affine, before: tuple[str, Bijector] | None, sample: DataSummary
) -> dict[str, np.ndarray]:
    """A shift and a scale, and the correlations if a triangular matrix comes just before."""
    old = values_of(affine)
    shift = old["shift"] if f"{path}.shift" in sample.frozen else sample.location(old["shift"])
    scale = np.sign(old["scale"]) * sample.spread(shift, old["scale"].shape)
    scale = old["scale"] if f"{path}.scale" in sample.frozen else scale
    new = {f"{path}.shift": shift, f"{path}.scale": scale}
    if before and isinstance(before[1], TriangularLinear):
        standard = replace(sample, data=(sample.data - shift) / scale)
        new[f"{before[0]}.matrix"] = standard.cholesky(np.zeros(()), before[1].matrix.shape)
    return new


def with_start_of(
    model: Distribution, path: str, member: Distribution, sample: DataSummary
) -> Distribution:
    """`model` with the distribution that it holds at `path` started from the sample."""
    values = values_of(start(member, sample.within(path)))
    return with_values(model, {f"{path}.{name}": value for name, value in values.items()})
