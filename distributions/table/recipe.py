"""The size of a table's model and of its training, as smooth functions of the table's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bijectors.core.arguments import check_size
from distributions.schedule import Adam, Schedule

# More rows than these add time but no accuracy to early stopping.
_VALIDATION_ROWS = 4096


@dataclass(frozen=True)
class EnsembleOptions:
    """The arguments of `fit_density` that set the size of the model and of the training."""

    members: int | None
    hidden: Sequence[int] | None
    steps: int
    progress: bool

    def __post_init__(self) -> None:
        check_size("fit_density", "members", 1 if self.members is None else self.members)
        check_size("fit_density", "steps", self.steps)
        if not (self.hidden is None or np.iterable(self.hidden)):
            raise TypeError(f"hidden must be widths, such as (64, 64), got {self.hidden!r}.")
        for width in () if self.hidden is None else self.hidden:
            check_size("fit_density", "each of hidden", width)


class Recipe(NamedTuple):
    """How a table is fitted."""

    hidden: tuple[int, ...]
    reads: int  # The most inputs that a column's network has.
    members: int
    orders: int  # For each member.
    preferred: float  # The share of a member's training that is in its own orders.
    held_out: int
    schedule: Schedule


def choose_recipe(known: np.ndarray, options: EnsembleOptions) -> Recipe:
    """The recipe for a table whose `(modelled columns, rows)` are `known` or missing.

    A small table is short of rows, so it gets many members and orders, which overfit less. A large
    one is short of time, so it gets few, and wider networks that train mostly in their own orders.
    """
    modelled, rows = known.shape
    size = math.sqrt(rows * modelled / 10_000)
    # Every column has a network, so a wide table can afford less for each.
    tall = math.sqrt(rows / (500 + 50 * modelled))
    width, batch_size = 16 * _whole(2 * tall**0.4, 2, 4), 64 * _whole(2 * tall**0.5, 2, 4)
    schedule = Schedule(
        Adam(8e-3, weight_decay=0.05, clip=5.0),
        options.steps,
        steps_per_round=50,
        patience=5,
        tolerance=6e-4 * modelled,
        cuts=1,
        average=0.99,
        batch_size=batch_size,
        rate=batch_size / 256,
    )
    return Recipe(
        hidden=(width,) * 2 if options.hidden is None else tuple(map(int, options.hidden)) or (0,),
        reads=6 + 200 // modelled,
        members=options.members or _whole(6 / size, 1, 4),
        orders=_whole(3 / size, 1, 4),
        # Gaps can fall anywhere, so the more rows have some, the more all orders count alike.
        preferred=0.85 * rows / (rows + 1000) * float(known.all(0).mean()),
        held_out=_whole(rows * (0.1 + 100 / (rows + 1000)), 1, _VALIDATION_ROWS),
        schedule=schedule,
    )


def _whole(x: float, least: int, most: int) -> int:
    return min(max(round(x), least), most)
