"""The settings of minibatch training, for models that do not bring their own."""

import math
from dataclasses import replace

import numpy as np

from distributions.training.loop import Settings, adam

_MANY_ROWS = 20_000


def for_few_parameters() -> Settings:
    """Long steps, shortened until the loss is at its minimum."""
    return Settings(
        adam(0.03),
        steps=20_000,
        steps_per_round=100,
        patience=4,
        cuts=3,
        average=0.99,
        batch_size=1024,
        validation_fraction=0.0,
    )


def for_networks(shape: tuple[int, ...], *, conditional: bool) -> Settings:
    """Early stopping on held-out rows, for data of this shape."""
    # A small table can overfit within a few dozen steps; a large one is costly to validate.
    steps_per_round = int(np.clip(shape[0] // 2560 * 10, 20, 100))
    brief = Settings(
        adam(3e-3),
        steps=50_000,
        steps_per_round=steps_per_round,
        patience=5,
        tolerance=1e-3,
        cuts=1,
        average=0.98,
    )
    if not conditional and shape[0] < _MANY_ROWS:
        return brief
    # A conditional density can be far sharper than the data, and many rows show fine detail.
    # Both are learned slowly, with long stretches in which the held-out loss only wanders.
    # An easy fit has ended before it counts as slow.
    patience = max(12, math.ceil(750 / steps_per_round))
    return replace(brief, slow_after=1000, slow_patience=patience, average=0.995)


def for_flow_matching(shape: tuple[int, ...]) -> Settings:
    """Long training, as the loss is mostly noise and a small fall in it is a large gain."""
    return Settings(
        adam(3e-3),
        steps=100_000,
        steps_per_round=100,
        patience=20,
        tolerance=1e-4,
        cuts=2,
        average=0.998,
    )
