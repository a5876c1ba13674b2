"""Errors for a call of `fit` that cannot succeed, raised before any training."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bijectors.constraints.base import Interval
from bijectors.core.arguments import check_key, check_size
from distributions.data.checks import check_spread, column_ranges
from distributions.data.source import Source
from distributions.trainable import Trainable
from distributions.training.devices import Devices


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
    check_spread(low, high, source.labels[0])


def check_share(name: str, share: float) -> None:
    """Raise unless the processes of the fit hold each row of a global array once between them."""
    if share > 1 + 1e-9:
        raise ValueError(
            f"fit: {name} is replicated across processes, so its rows would count more than once. "
            "Shard it by rows, or give each process its own part."
        )
    if share < 1 - 1e-9:
        raise ValueError(
            f"fit: {name} is sharded across processes, and this fit would see only {share:.0%} of "
            "its rows. Pass mesh= with the devices of all of them."
        )


def support_advice(moving: Sequence[str]) -> str:
    """What to do about a support whose bounds these parameters move."""
    listed = ", ".join(map(repr, moving[:4])) + (" and others" if len(moving) > 4 else "")
    return (
        f"The support moves with {listed}, and gradients cannot see its bounds. Set these so that "
        "it holds all the data and freeze them, or use a base on the reals and end in a fixed "
        "bijector such as biject_to(constraints.interval(low, high))."
    )
