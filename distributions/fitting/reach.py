"""Errors for data that is beyond the reach of a plan: of its floats, or of its start."""

from dataclasses import replace
from typing import Any

import numpy as np

from bijectors.parameters import values_of, with_values
from distributions.fitting.cleaning import Cleaning
from distributions.fitting.job import Job
from distributions.fitting.objective import Coordinates
from distributions.fitting.placement import placements
from distributions.fitting.plan import Plan, in_float64
from distributions.fitting.refusals import support_advice
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary

# In spreads from the median. Scaling by a farther value would round the others away. L-BFGS does
# not scale by it, and goes on to where its square would overflow.
_FARTHEST = 1e9
_COARSEST = 0.1  # The spacing of the floats at the data, in spreads.


def refuse_far_values(job: Job, plan: Plan, sample: Rows) -> None:
    """Raise if the floats cannot hold the data's location, or a value that is far from the rest."""
    placement = next((x for x in placements(job.model) if x.cut == plan.cut), None)
    if placement is None:
        return
    weights: Any = sample.weights
    summary = DataSummary(sample.data, weights if weights.any() else weights + 1, sample.condition)
    model, dtype = with_values(in_float64(job.model), plan.start), job.model_dtype
    frame = placement.frame_of(
        model, replace(summary, data=placement.pulled_back(model, summary)), "median"
    )
    floats = np.finfo(dtype)
    for index in np.argwhere((frame.scale < floats.tiny) | (frame.scale > floats.max)).tolist():
        raise ValueError(
            f"fit: {job.source.labels[0].column(index) or 'the data'} has a spread of "
            f"{frame.scale[*index]:.2g}, which a model in {dtype} cannot hold. Rescale it, or "
            "enable float64 (jax_enable_x64)."
        )
    with np.errstate(over="ignore"):
        coarse = ~(np.spacing(np.abs(frame.loc).astype(dtype)) <= _COARSEST * frame.scale)
    for index in np.argwhere(coarse).tolist():
        raise ValueError(
            f"fit: {job.source.labels[0].column(index) or 'the data'} is so far from zero, at "
            f"{frame.loc[*index]:.6g} ± {frame.scale[*index]:.2g}, that a model in {dtype} cannot "
            "hold its location. Subtract its mean, or enable float64 (jax_enable_x64)."
        )
    shifted = Cleaning(plan.cleaning.offset)
    limit = _FARTHEST if plan.schedule else float(np.finfo(job.dtype).max) ** 0.4
    cause = "" if sample.condition is None else ", given that row's condition"
    problem = f"over {limit:.0e} times the data's spread from the rest{cause}. Correct or drop it."
    for first, chunk in job.source.rows.chunks():
        given = shifted(chunk, 0).condition
        inner = placement.pulled_back(model, replace(summary, data=chunk.data, condition=given))
        far = np.abs(frame.pull(inner)) > limit
        if far.shape != chunk.data.shape:
            far = far.reshape(len(far), -1).any(1)
        if chunk.weights is not None:
            far = (far.T & (chunk.weights.T > 0)).T
        job.source.labels[0].refuse(far, chunk.data, first, problem)


def refuse_start(job: Job, plan: Plan, coordinates: Coordinates) -> None:
    """Raise if the start's loss is not finite at a row, blaming the row if the start is sound."""
    source, moving, raw = job.source, job.support_parameters, coordinates.raw(plan.start)
    given = values_of(job.model)
    placed = plan.cut is not None or any((plan.start[p] != given[p]).any() for p in plan.free)
    with job.devices.failing_together():
        for first, chunk in source.rows.chunks():
            bad = ~coordinates.is_finite(raw, plan.cleaning(chunk, 0), job.model_dtype)
            share = (
                f"{bad.sum():,} of {'the first ' * (chunk.size < source.rows.size)}{chunk.size:,}"
            )
            start = f"fit: the starting model's density is 0 or NaN at {share} rows."
            if bad.any() and moving:
                raise ValueError(f"{start} {support_advice(moving)}")
            if bad.mean() > (0.5 if placed else 0.02) or (bad.sum() > 1 and not placed):
                raise ValueError(
                    f"{start} Give it starting parameters near the data. In a class of your own, "
                    'declare fields with param(role="location") and param(role="scale"), and fit '
                    "will."
                )
            problem = "where the starting model's density is 0 or NaN. Correct or drop it."
            source.labels[0].refuse(bad, chunk.data, first, problem)
