"""Errors for a call of `fit` that cannot succeed, raised before any training."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bijectors.constraints.base import Interval
from bijectors.core.arguments import check_key, check_size
from distributions.data.checks import check_spread, column_ranges
from distributions.data.source import Source
from distributions.fitting.units import Units
from distributions.stats.rows import Rows
from distributions.trainable import Trainable
from distributions.training.devices import Devices

# In spreads from the median. Scaling by a farther value would round the others away. L-BFGS does
# not scale by it, and goes on to where its square would overflow.
_FARTHEST = 1e9


def check_options(key: Any, loss: Any, steps: Any, batch_size: Any, fraction: Any) -> None:
    """Raise for an option of the wrong kind."""
    check_key("fit", key)
    if loss is not None and not callable(loss):
        raise TypeError(f"fit: loss must be a function of (model, data, condition, key): {loss!r}.")
    for name, value in {"steps": steps, "batch_size": batch_size}.items():
        if value is not None:
            check_size("fit", name, value)
    if fraction is not None and not 0 <= fraction < 1:
        raise ValueError(f"fit: validation_fraction must be in [0, 1), got {fraction!r}.")


def check_amount(model: Trainable, source: Source, devices: Devices, *, constant_ok: bool) -> None:
    """Raise if no row has weight, or a column is constant."""
    rows = source.rows
    size, weight = devices.total([rows.size, rows.total_weight()])
    if not weight > 0:
        raise ValueError("fit: the weights are all zero.")
    # On a set such as the triangular matrices, some entries are always constant.
    if constant_ok or not isinstance(model.support, Interval):
        return
    ranges = np.stack(devices.gather(column_ranges(rows)))
    low, high = ranges[:, 0].min(0), ranges[:, 1].max(0)
    if size == 1 and (low == high).all():
        raise ValueError("fit: data has one row, which is too few.")
    check_spread(low, high, source.labels)


def refuse_far_values(source: Source, units: Units, dtype: np.dtype, batched: bool) -> None:
    """Raise for a value that is too far from the rest for the floats."""
    limit = _FARTHEST if batched else float(np.finfo(dtype).max) ** 0.4
    problem = f"over {limit:.0e} times the data's spread from the rest. Correct or drop it."
    for first, chunk in source.rows.chunks():
        far = np.abs(units.standardise(chunk.data)) > limit
        if far.shape != chunk.data.shape:
            far = far.reshape(len(far), -1).any(1)
        source.labels.refuse(far, chunk.data, first, problem)


def support_advice(moving: Sequence[str]) -> str:
    """What to do about a support whose bounds these parameters move."""
    listed = ", ".join(map(repr, moving[:4])) + (" and others" if len(moving) > 4 else "")
    return (
        f"The support moves with {listed}, and gradients cannot see its bounds. Set these so that "
        "it holds all the data and freeze them, or use a base on the reals and end in a fixed "
        "bijector such as biject_to(constraints.interval(low, high))."
    )


def refuse_start(
    source: Source, losses: Callable[[Rows], Any], moving: Sequence[str], placed: bool
) -> None:
    """Raise if `losses` is not finite at some row, blaming the row only if the start is sound."""
    for first, chunk in source.rows.chunks():
        bad = ~np.isfinite(np.asarray(losses(chunk))).reshape(chunk.size, -1).all(1)
        share = f"{bad.sum():,} of {'the first ' * (chunk.size < source.rows.size)}{chunk.size:,}"
        start = f"fit: the starting model's density is 0 or NaN at {share} rows."
        if bad.any() and moving:
            raise ValueError(f"{start} {support_advice(moving)}")
        if bad.mean() > (0.5 if placed else 0.02) or (bad.sum() > 1 and not placed):
            raise ValueError(
                f"{start} Give it starting parameters near the data. In a class of your own, "
                'declare fields with param(role="location") and param(role="scale"), and fit will.'
            )
        problem = "where the starting model's density is 0 or NaN. Correct or drop it."
        source.labels.refuse(bad, chunk.data, first, problem)
