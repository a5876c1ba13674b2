"""Full-batch optimisation to convergence, by L-BFGS in coordinates scaled by their information.

It runs on the host, so only the loss is compiled. SciPy's version stops at an infinite loss, and
where float32 rounding hides the last improvements although the gradient still shows them.

A descent is a generator that yields points and is sent their losses, so many can share each call.
"""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import Devices, to_host
from distributions.training.loop import Trained, progress_bar

DEFAULT_STEPS = 2000
_STEPS_PER_RUN = 100  # After these, the coordinates are scaled again.
_MEMORY = 20
_MOST_TRIALS = 30
_NEGLIGIBLE_SLOPE = 1e-3  # In units where one row's gradient is about 1.

Evaluation = tuple[float, np.ndarray]
# Where a descent ends, the loss after each step, and the last slopes.
_Outcome = tuple[np.ndarray, list[float], np.ndarray]


class VectorLoss(Protocol):
    """A loss of a float64 vector, which is computed in `dtype`."""

    devices: Devices
    dtype: np.dtype

    def __call__(self, point: np.ndarray) -> Evaluation:
        """The loss, which is infinite where it is not defined, and its gradient."""

    def step_lengths(self, point: np.ndarray) -> np.ndarray:
        """The natural unit of each coordinate."""


@dataclass
class _Position:
    held: np.ndarray  # Coordinates that sit at a kink or an edge, which would stall the others.
    losses: list[float] = field(default_factory=list)
    at_edge: bool = False
    finished: bool = False
    converged: bool = False


def minimise(
    surface: VectorLoss,
    point: np.ndarray,
    steps: int,
    *,
    fixed: np.ndarray | bool = False,
    tolerance: float = 1e-7,
    progress: bool = False,
    checkpoint: Checkpoint | None = None,
) -> Trained:
    """Run L-BFGS, with restarts, until the gradient vanishes or no step lowers the loss.

    The coordinates where `fixed` is true stay as they are. A scaled gradient under `tolerance`
    has vanished.
    """
    position = _Position(held=np.zeros(len(point), bool))
    if checkpoint and (saved := checkpoint.load(point.astype(surface.dtype))):
        point, stored = to_host(saved[0]).astype(np.float64), saved[1]
        position = _Position(stored.pop("held"), **{k: v.tolist() for k, v in stored.items()})

    interrupted = False
    shown = progress and surface.devices.rank == 0
    bar = progress_bar("fit", steps, len(position.losses), shown, delay=5.0)
    try:
        while not position.finished and (done := len(position.losses)) < steps:
            with np.errstate(all="ignore"):  # Far points overflow, and are rejected for it.
                count = min(_STEPS_PER_RUN, steps - done)
                point = _advance(surface, point, position, fixed, count, tolerance)
            bar.update(len(position.losses) - done)
            if checkpoint and checkpoint.due:
                checkpoint.save(point.astype(surface.dtype), vars(position))
        if checkpoint:
            checkpoint.save(point.astype(surface.dtype), vars(position))
        bar.total = bar.n
    except KeyboardInterrupt:
        interrupted = True
    finally:
        bar.close()
    losses, none = np.array(position.losses), np.zeros(0, int)
    return Trained(point, losses, np.zeros(0), none, position.converged, 0, interrupted)


def minimise_together(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    starts: np.ndarray,
    *,
    calls: int,
    epsilon: float,
    least_gain: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest point that a descent from each row of `starts` finds, and its loss.

    `function` maps rows to their losses and gradients, and is called at most `calls` times. Steps
    grow gradually, since a loss may be very slow to compute far from where it has been.
    """
    points, (lowest, slopes) = starts.copy(), function(starts)
    descents = {
        i: _descend(lowest[i], slopes[i], calls, 1e-9, epsilon, least_gain, reach=1.0)
        for i in np.flatnonzero(np.isfinite(lowest))
    }
    answers: dict[Any, Any] = dict.fromkeys(descents)
    for _ in range(calls - 1):
        asked = {}
        for i, answer in answers.items():
            with contextlib.suppress(StopIteration):
                asked[i] = starts[i] + descents[i].send(answer)
        if not asked:
            break
        rows, trials = np.array(list(asked)), np.array(list(asked.values()))
        values, slopes = function(trials)
        lower = values < lowest[rows]
        points[rows[lower]], lowest[rows[lower]] = trials[lower], values[lower]
        answers = dict(zip(asked, zip(values, slopes, strict=True), strict=True))
    return points, lowest


def rounding_noise(surface: VectorLoss, value: float) -> float:
    """The least change in a loss of this size that is not rounding."""
    return max(4 * float(np.finfo(surface.dtype).eps), 1e-11) * max(abs(value), 1)


def _advance(
    surface: VectorLoss,
    origin: np.ndarray,
    position: _Position,
    fixed: np.ndarray | bool,
    steps: int,
    tolerance: float,
) -> np.ndarray:
    """One run of L-BFGS from `origin`, and the decision on what follows it."""
    epsilon = float(np.finfo(surface.dtype).eps)
    tolerance = max(100 * epsilon, tolerance)
    lengths = np.where(position.held | fixed, 0.0, surface.step_lengths(origin))

    def scaled(z: np.ndarray) -> Evaluation:
        value, gradient = surface(origin + lengths * z)
        return value, np.where(lengths > 0, gradient * lengths, 0)

    value, slopes = scaled(np.zeros_like(origin))
    z, losses, slopes = _run(scaled, value, slopes, steps, tolerance, epsilon)
    point = (origin + lengths * z).astype(surface.dtype).astype(np.float64)  # As a file holds it.
    position.losses += losses
    lowest, steepest, noise = losses[-1], np.abs(slopes).max(), rounding_noise(surface, value)

    if lowest < value - noise:
        # The lengths are stale after a long way, so only a short run may end the search.
        finished = steepest <= tolerance and value - lowest < 1 and not position.held.any()
        position.finished = position.converged = bool(finished)
        position.held, position.at_edge = np.zeros_like(position.held), False
    elif steepest <= _NEGLIGIBLE_SLOPE:
        position.finished, position.converged = True, not position.at_edge
    elif len(losses) < steps:  # Stalled on a slope. Try each steep coordinate by itself.
        position.finished = True
        for i in np.flatnonzero(np.abs(slopes) > _NEGLIGIBLE_SLOPE):
            moved = point.copy()
            moved[i] -= 0.1 * np.clip(slopes[i], -1, 1) * lengths[i]
            if not (probe := surface(moved)[0]) < lowest - noise:
                position.held[i], position.finished = True, False
                # Where every row is at its own optimum, the scaled gradient is only rounding noise.
                real = abs(slopes[i]) > 8 * epsilon * lengths[i]
                position.at_edge |= bool(real and (not np.isfinite(probe) or abs(slopes[i]) > 0.75))
    return point


def _run(
    function: Callable[[np.ndarray], Evaluation],
    value: float,
    slopes: np.ndarray,
    steps: int,
    tolerance: float,
    epsilon: float,
) -> _Outcome:
    """One descent, with `function` for its losses."""
    descent, answer = _descend(value, slopes, steps, tolerance, epsilon), None
    try:
        while True:
            answer = function(descent.send(answer))  # type: ignore[arg-type]
    except StopIteration as end:
        return end.value


def _descend(
    value: float,
    slopes: np.ndarray,
    steps: int,
    tolerance: float,
    epsilon: float,
    least_gain: float = -math.inf,
    reach: float = math.inf,
) -> Generator[np.ndarray, Evaluation, _Outcome]:
    """L-BFGS from 0. No coordinate first tries more than `reach`, or twice the longest move."""
    z, losses, idle = np.zeros_like(slopes), [], 0
    memory: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    while True:
        rounding = 8 * epsilon * max(abs(value), 1)
        direction = -_newton_step(slopes, memory)
        direction /= max(np.abs(direction).max() / reach, 1)
        found = yield from _line_search(z, value, slopes, direction, rounding)
        if found is None:
            idle += 2 if memory else 4
            memory.clear()
        else:
            move, new_value, new_slopes = found
            if move @ (new_slopes - slopes) > 0:
                memory.append((move, new_slopes - slopes))
            # Near the optimum the loss is all rounding, while the gradient still leads the way.
            flatter = np.abs(new_slopes).max() < 0.9 * np.abs(slopes).max()
            gained = new_value < value - rounding / 64 or flatter
            idle = idle // 2 if gained and value - new_value > least_gain else idle + 1
            reach = max(reach, 2 * np.abs(move).max())
            z, value, slopes = z + move, new_value, new_slopes
        losses.append(value)
        if not np.abs(slopes).max() > tolerance or len(losses) >= steps or idle >= 4:
            return z, losses, slopes


def _newton_step(slopes: np.ndarray, memory: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The inverse Hessian that the remembered moves imply, times `slopes` (Nocedal, 1980)."""
    if not memory:
        return slopes / max(float(np.linalg.norm(slopes)), 1.0)
    step, shares = slopes, []
    for move, change in reversed(memory):
        shares.append(move @ step / (move @ change))
        step = step - shares[-1] * change
    move, change = memory[-1]
    step = step * (move @ change / (change @ change))
    for (move, change), share in zip(memory, reversed(shares), strict=True):
        step = step + move * (share - change @ step / (move @ change))
    return step


def _line_search(
    z: np.ndarray,
    value: float,
    slopes: np.ndarray,
    direction: np.ndarray,
    rounding: float,
) -> Generator[np.ndarray, Evaluation, tuple[np.ndarray, float, np.ndarray] | None]:
    """A move that meets the weak Wolfe conditions, or else the last that lowered the loss.

    Bisection copes with kinks (Lewis and Overton, 2013). Where the change in the loss is within
    its rounding, the slope says whether a move went too far (Hager and Zhang, 2005).
    """
    descent, low, high, length, best = slopes @ direction, 0.0, math.inf, 1.0, None
    for _ in range(_MOST_TRIALS if descent < 0 else 0):
        new_value, new_slopes = yield z + length * direction
        slope = new_slopes @ direction
        lower = new_value < value + 1e-4 * length * descent - rounding
        level = new_value <= value + rounding and slope <= -0.9 * descent
        if np.isfinite(slope) and (lower or level):
            low, best = length, (length * direction, new_value, new_slopes)
            if slope >= 0.9 * descent:
                break
        else:
            high = length
        length = 3 * low if high == math.inf else (low + high) / 2 if low else high / 3
    return best
