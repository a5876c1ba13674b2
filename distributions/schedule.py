"""How to train in minibatches, as plain data, and the schedules of models that bring none."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bijectors.arrays import Shape

_MANY_ROWS = 20_000
# In nats. If the start is right, another density gains so much on new rows in under 1% of cases.
_CHANCE_GAIN = 5.0


class Adam(NamedTuple):
    """AdamW on gradients that are clipped to a norm."""

    learning_rate: float
    weight_decay: float = 0.0
    clip: float = 10.0


class Soap(NamedTuple):
    """How weight matrices are kept from learning noise, if SOAP moves them.

    Attributes:
        damping: Slows directions whose mean square gradient is under so many times their matrix's.
        shrinkage: The precision of a normal prior on each weight, over the number of rows.
    """

    damping: Any
    shrinkage: Any


@dataclass(frozen=True)
class Schedule:
    """How to train.

    Attributes:
        optimizer: An `Adam`, or any optax optimiser.
        steps: The most steps to take.
        steps_per_round: Steps in one compiled call, and so between validations.
        patience: Rounds without improvement that make a plateau; None takes all the steps.
        tolerance: The least fall in the loss that counts as improvement.
        cuts: Plateaus that shorten the steps. The next one ends the training.
        stop_early: If false, that last plateau only marks the run as converged.
        average: Decay of the moving average of the weights that is validated and returned.
        batch_size: Rows in a step, for callers that draw batches.
        validation_fraction: Share of the rows held out, for callers that split data.
        capacity: The batches that a compiled call has room for, if that is more. Fits whose
            rounds differ in length share one program if they have the same capacity.
        rate: Scales the optimiser's steps, with no need to compile again.
        slow_after: Steps after which a run counts as slow, and gets twice the cuts.
        slow_patience: The patience of a slow run.
        cooling: `1 + step / cooling` multiplies the tolerance, and its root divides the rate.
        least_gain: The nats over all held-out rows by which a model must beat the start to replace
            it, for callers that split data.
        soap: If given, an `Adam` moves the weight matrices by SOAP.
    """

    optimizer: Any
    steps: int
    steps_per_round: int = 50
    patience: int | None = 10
    tolerance: float = 1e-4
    cuts: int = 0
    stop_early: bool = True
    average: float = 0.0
    batch_size: int = 256
    validation_fraction: float = 0.1
    capacity: int = 0
    rate: float = 1.0
    slow_after: float = math.inf
    slow_patience: int | None = None
    cooling: float = math.inf
    least_gain: float = 0.0
    soap: Soap | None = None

    def at(self, step: int) -> "Schedule":
        """The schedule that holds after this many steps."""
        age = 1 + step / self.cooling
        now = replace(self, rate=self.rate / math.sqrt(age), tolerance=self.tolerance * age)
        slow = step > self.slow_after
        return replace(now, patience=self.slow_patience, cuts=2 * self.cuts) if slow else now

    def for_own_optimizer(self) -> "Schedule":
        """The schedule that leaves a user's optimiser its steps as they are."""
        return replace(self, cuts=0, average=0.0, cooling=math.inf, soap=None)


def for_few_parameters() -> Schedule:
    """Long steps, shortened until the loss is at its minimum."""
    return Schedule(
        Adam(0.03),
        steps=20_000,
        steps_per_round=100,
        patience=4,
        cuts=3,
        average=0.99,
        batch_size=1024,
        validation_fraction=0.0,
    )


def for_networks(shape: Shape, *, conditions: int, by_likelihood: bool) -> Schedule:
    """Early stopping on held-out rows. `conditions` counts the numbers in one row's condition."""
    # The more numbers each one may depend on, the more chance patterns there are to learn. The
    # prior cannot be weighed against a loss of unknown scale, and SOAP overfits without it.
    others = math.prod(shape[1:]) + conditions - 1
    precision = 16 * others**2 / (others**2 + 25)
    soap = Soap(damping=10 / (1 + (shape[0] / 5000) ** 3), shrinkage=precision / shape[0])
    # A small table can overfit within a few dozen steps; a large one is costly to validate.
    steps_per_round = int(np.clip(shape[0] // 2560 * 10, 20, 100))
    brief = Schedule(
        Adam(3e-3),
        steps=50_000,
        steps_per_round=steps_per_round,
        patience=max(5, math.ceil(160 / steps_per_round)),
        tolerance=1e-3,
        cuts=1,
        average=0.98,
        cooling=2000,
        least_gain=_CHANCE_GAIN if by_likelihood else 0.0,
        soap=soap if by_likelihood else None,
    )
    if not conditions and shape[0] < _MANY_ROWS:
        return brief
    # A conditional density can be far sharper than the data, and many rows show fine detail.
    # Both are learned slowly, with long stretches in which the held-out loss only wanders.
    # An easy fit has ended before it counts as slow.
    patience = max(12, math.ceil(750 / steps_per_round))
    return replace(brief, slow_after=1000, slow_patience=patience, average=0.995)
