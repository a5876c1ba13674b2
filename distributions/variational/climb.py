"""Many ascents at once: each step evaluates the target at one point for each of them."""

import numpy as np

from distributions.fitting.frame import Frame
from distributions.variational.gaussian import Evaluate

_STEPS = 150
_MEMORY = 6
_LEAST_GAIN, _IDLE_STEPS = 1e-3, 4


def climb(
    evaluate: Evaluate, frame: Frame, starts: np.ndarray, longest: float
) -> tuple[np.ndarray, np.ndarray]:
    """The points that L-BFGS reaches from `frame.push(starts)`, and their log-densities.

    No step moves a coordinate of the frame by more than `longest`, nor more than twice as far as
    the longest that has succeeded. A start that is not finite is first drawn towards the centre.
    """

    def measure(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = evaluate(frame.push(z))
        usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        gradients = frame.pull_gradients(np.where(usable[:, None], gradients, 0))
        return np.where(usable, values, -np.inf), gradients

    z = starts
    values, gradients = measure(z)
    for _ in range(8):
        if np.isfinite(values).all():
            break
        z = np.where(np.isfinite(values)[:, None], z, z / 3)
        values, gradients = measure(z)

    moves, changes = np.zeros((2, len(z), _MEMORY, z.shape[1]))
    reach = np.clip(np.abs(z).max(axis=1) / 4, 0.25, longest)
    idle = np.where(np.isfinite(values), 0, _IDLE_STEPS)
    for _ in range(_STEPS):
        active = idle < _IDLE_STEPS
        if not active.any():
            break
        step = _direction(gradients, moves, changes) * active[:, None]
        length = np.abs(step).max(axis=1)
        step *= np.minimum(1, reach / np.maximum(length, 1e-300))[:, None]
        length = np.minimum(length, reach)
        new_values, new_gradients = measure(z + step)
        promised = _dot(gradients, step)
        taken = active & (new_values > values + 1e-4 * promised)
        change = gradients - new_gradients
        curved = taken & (_dot(step, change) > 0)
        for history, latest in ((moves, step), (changes, change)):
            history[curved] = np.concatenate([history[curved, 1:], latest[curved, None]], axis=1)
            history[taken & ~curved] = 0
        idle = np.where(active & (promised > _LEAST_GAIN), 0, idle + 1)
        reach = np.where(taken, np.clip(2 * length, reach, longest), length / 4)
        z = np.where(taken[:, None], z + step, z)
        values = np.where(taken, new_values, values)
        gradients = np.where(taken[:, None], new_gradients, gradients)
    return frame.push(z), values


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def _direction(gradients: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The two-loop recursion (Nocedal, 1980) for each row. Pairs of zeros have no effect."""
    curvatures = _dot(moves, changes)
    inverses = np.where(curvatures > 0, 1 / curvatures, 0)
    direction, shares = gradients.copy(), np.zeros_like(inverses)
    for i in reversed(range(_MEMORY)):
        shares[:, i] = inverses[:, i] * _dot(moves[:, i], direction)
        direction -= shares[:, i, None] * changes[:, i]
    # With no curvature known, the step is as long as the reach allows.
    scales = curvatures[:, -1] / _dot(changes[:, -1], changes[:, -1])
    direction *= np.where(curvatures[:, -1] > 0, scales, 1e6)[:, None]
    for i in range(_MEMORY):
        correction = shares[:, i] - inverses[:, i] * _dot(changes[:, i], direction)
        direction += correction[:, None] * moves[:, i]
    return np.where(np.isfinite(direction), direction, 0)
