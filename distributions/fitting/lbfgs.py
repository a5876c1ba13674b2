"""Full-batch optimisation to convergence, by L-BFGS in coordinates scaled by their information."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from distributions.data.rows import Rows
from distributions.fitting.objective import Build, Raw, weighted_loss
from distributions.fitting.problem import Problem
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import to_host
from distributions.training.loop import Trained, progress_bar, warn_interrupted

DEFAULT_STEPS = 2000
_STEPS_PER_RUN = 100  # After these, the coordinates are scaled again.
_PROBES = 12
_NEGLIGIBLE_SLOPE = 1e-3  # In units where one row's gradient is about 1.


class _Surface:
    """The loss as a function of one NumPy vector that holds all the free parameters."""

    def __init__(self, problem: Problem) -> None:
        self.devices, self.dtype = problem.encoder.devices, problem.encoder.dtype
        self.like, self.build = self.devices.replicate((problem.raw({}), problem.build))
        self.rows: Any = problem.encoder.resident(problem.source.rows)[0]

    def flatten(self, raw: Raw) -> np.ndarray:
        """The vector for `raw`."""
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(to_host(raw))])

    def unflatten(self, vector: np.ndarray) -> Any:
        """The inverse of `flatten`."""
        leaves, structure = jax.tree.flatten(self.like)
        parts = np.split(vector, np.cumsum([leaf.size for leaf in leaves])[:-1])
        return jax.tree.unflatten(
            structure, map(np.reshape, parts, [leaf.shape for leaf in leaves])
        )

    def __call__(self, point: np.ndarray, rows: Rows | None = None) -> tuple[float, np.ndarray]:
        """The loss and its gradient."""
        result = _value_and_grad(point.astype(self.dtype), self.like, self.build, rows or self.rows)
        value, gradient = to_host(result)
        return float(value), gradient.astype(np.float64)

    def step_lengths(self, point: np.ndarray) -> np.ndarray:
        """For each coordinate, `1 / √(mean squared gradient of a row)`: its natural unit.

        The gradient of a sum over rows with random signs has that mean square as its variance.
        """
        root = np.sqrt(np.concatenate([x.data for x in self.rows.weights.addressable_shards]))
        rng, squares = np.random.default_rng(self.devices.rank), np.zeros(len(point))
        for _ in range(_PROBES):
            signed = self.devices.split(np.where(rng.random(root.shape) < 0.5, -root, root))
            squares += self(point, self.rows._replace(weights=signed))[1] ** 2 / _PROBES
        usable = np.isfinite(squares) & (squares > 0)
        return np.where(usable, squares, 1.0) ** -0.5


@dataclass
class _Position:
    held: np.ndarray  # Coordinates that sit at a kink or an edge, which would stall the others.
    losses: list[float] = field(default_factory=list)
    at_edge: bool = False
    finished: bool = False
    converged: bool = False


def minimise(
    problem: Problem, steps: int, progress: bool, checkpoint: Checkpoint | None
) -> Trained:
    """Run L-BFGS, with restarts, until the gradient vanishes or no step lowers the loss."""
    surface = _Surface(problem)
    point = surface.flatten(problem.start(lambda raw: surface(surface.flatten(raw))[0]))
    position = _Position(held=np.zeros(len(point), bool))
    if checkpoint and (saved := checkpoint.load(point)):
        point, stored = to_host(saved[0]), saved[1]
        position = _Position(stored.pop("held"), **{k: v.tolist() for k, v in stored.items()})

    interrupted = False
    shown = progress and surface.devices.rank == 0
    bar = progress_bar("fit", steps, len(position.losses), shown, delay=5.0)
    try:
        while not position.finished and (done := len(position.losses)) < steps:
            point = _advance(surface, point, position, min(_STEPS_PER_RUN, steps - done))
            bar.update(len(position.losses) - done)
            if checkpoint:
                checkpoint.save(point, vars(position))
        if checkpoint:
            checkpoint.save(point, vars(position), final=True)
        bar.total = bar.n
    except KeyboardInterrupt:
        interrupted = True
        warn_interrupted("fit", len(position.losses))
    finally:
        bar.close()
    offset = problem.encoder.units.log_det(problem.source.rows.data.shape[1:])
    losses, none = np.array(position.losses) + offset, np.zeros(0, int)
    return Trained(
        surface.unflatten(point), losses, np.zeros(0), none, position.converged, 0, interrupted
    )


def _advance(surface: _Surface, point: np.ndarray, position: _Position, steps: int) -> np.ndarray:
    """One run of L-BFGS from `point`, and the decision on what follows it."""
    epsilon = float(np.finfo(surface.dtype).eps)
    tolerance = max(100 * epsilon, 1e-9)
    value, gradient = surface(point)
    lengths = np.where(position.held, 0.0, surface.step_lengths(point))
    start = (np.asarray(x, surface.dtype) for x in (point, lengths, value, gradient * lengths))
    point, losses, taken, slopes = to_host(
        _run(*start, surface.like, surface.build, surface.rows, steps, tolerance)
    )
    position.losses += losses[:taken].tolist()
    lowest, steepest = position.losses[-1], np.abs(slopes).max()

    noise = max(4 * epsilon, 1e-11) * max(abs(value), 1)
    if lowest < value - noise:
        # The lengths are stale after a long way, so only a short run may end the search.
        finished = steepest <= tolerance and value - lowest < 1 and not position.held.any()
        position.finished = position.converged = bool(finished)
        position.held, position.at_edge = np.zeros_like(position.held), False
    elif steepest <= _NEGLIGIBLE_SLOPE:
        position.finished, position.converged = True, not position.at_edge
    elif taken < steps:  # Stalled on a slope. Try each steep coordinate by itself.
        position.finished = True
        for i in np.flatnonzero(np.abs(slopes) > _NEGLIGIBLE_SLOPE):
            moved = point.copy()
            moved[i] -= 0.1 * np.clip(slopes[i], -1, 1) * lengths[i]
            if not (probe := surface(moved)[0]) < lowest - noise:
                position.held[i], position.finished = True, False
                position.at_edge |= not np.isfinite(probe) or bool(abs(slopes[i]) > 0.75)
    return point


def _flat_loss(point: Array, like: Raw, build: Build, rows: Rows) -> Array:
    return weighted_loss(ravel_pytree(like)[1](point), build, rows)


_value_and_grad = jax.jit(jax.value_and_grad(_flat_loss))


@jax.jit
def _run(
    origin: Array,
    lengths: Array,
    value: Array,
    slopes: Array,
    like: Raw,
    build: Build,
    rows: Rows,
    steps: int,
    tolerance: float,
) -> tuple[Array, Array, Any, Array]:
    """L-BFGS on `origin + lengths * z`. Returns the end, the losses, their count and the slopes."""
    solver = optax.lbfgs(memory_size=20)

    def loss(z: Array) -> Array:
        value = _flat_loss(origin + lengths * z, like, build, rows)
        return jnp.where(jnp.isfinite(value), value, jnp.inf)

    def unfinished(carry: Any) -> Array:
        _, _, _, slopes, _, taken, idle = carry
        sloping = jnp.abs(slopes).max() > tolerance
        return (taken == 0) | (sloping & (taken < steps) & (idle < 4))

    def step(carry: Any) -> Any:
        z, state, value, slopes, losses, taken, idle = carry
        update, state = solver.update(slopes, state, z, value=value, grad=slopes, value_fn=loss)
        new = z + update, optax.tree.get(state, "value"), optax.tree.get(state, "grad")
        # Near the optimum the loss is all rounding, while the gradient still leads the way.
        rounding = 8 * jnp.finfo(z.dtype).eps * jnp.maximum(jnp.abs(value), 1)
        sound = (new[1] <= value + rounding) & jnp.isfinite(new[2]).all()
        better = (new[1] < value) | (jnp.abs(new[2]).max() < 0.9 * jnp.abs(slopes).max())
        idle = jnp.where(sound, jnp.where(better, idle // 2, idle + 1), 4)
        z, value, slopes = optax.tree.where(sound, new, (z, value, slopes))
        return z, state, value, slopes, losses.at[taken].set(value), taken + 1, idle

    z = jnp.zeros_like(origin)
    carry = z, solver.init(z), value, slopes, jnp.zeros(_STEPS_PER_RUN, z.dtype), 0, 0
    z, _, _, slopes, losses, taken, _ = jax.lax.while_loop(unfinished, step, carry)
    return origin + lengths * z, losses, taken, slopes
