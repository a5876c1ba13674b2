"""The compiled training loop, for any loss: many steps per call, then one validation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from tqdm.auto import tqdm

from distributions.numerics.compiling import quick_jit
from distributions.schedule import Adam, Schedule, Soap
from distributions.training import soap
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import Devices, to_host
from distributions.training.packing import OfVector, Packing

Loss = Callable[[Any, Any, Any, Array], Array | tuple[Array, Array]]
"""`loss(params, context, batch, key)`: the objective, or that and the loss to report.

It is hashed, so a fresh function compiles again.
"""

Batches = Callable[[int, int], Any]
"""`batches(step, count)`: the next `count` batches, stacked."""

_CUT = 0.3


class ElementwiseOptimizer(optax.GradientTransformationExtraArgs):
    """An optimiser whose steps do not depend on how the numbers are divided into arrays."""


@cache
def adam(
    learning_rate: float = 1e-3, weight_decay: float = 0.0, clip: float = 10.0
) -> optax.GradientTransformation:
    """AdamW on clipped gradients. Equal arguments give one object, which compiles once."""
    adamw = optax.adamw(learning_rate, weight_decay=weight_decay)
    return ElementwiseOptimizer(*optax.chain(optax.clip_by_global_norm(clip), adamw))


class Trained(NamedTuple):
    """The best parameters if there was validation, otherwise the last, and the history."""

    params: Any
    losses: np.ndarray
    validation_losses: np.ndarray
    validation_steps: np.ndarray
    converged: bool
    skipped_steps: int
    interrupted: bool


class _State(NamedTuple):
    params: Any
    average: Any
    optimizer: Any


@dataclass
class _Position:
    """All that the host knows of a run. With the state, it determines the rest of the run."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_steps: list[int] = field(default_factory=list)
    skipped_steps: int = 0
    lowest: float = math.inf
    to_beat: float = math.inf
    stale_rounds: int = 0
    plateaus: int = 0
    stuck: bool = False

    def observe(self, loss: float, schedule: Schedule) -> bool:
        """Count plateaus, and say whether `loss` is the lowest so far."""
        loss = loss if math.isfinite(loss) else math.inf
        schedule = schedule.at(len(self.losses))
        self.stale_rounds += 1
        if loss < self.to_beat:
            self.to_beat, self.stale_rounds = loss - schedule.tolerance, 0
        elif self.stale_rounds == schedule.patience:
            self.plateaus, self.stale_rounds = self.plateaus + 1, 0
        improved, self.lowest = loss < self.lowest, min(loss, self.lowest)
        return improved

    def settled(self, schedule: Schedule) -> bool:
        """Whether the last plateau has been reached."""
        return self.plateaus > schedule.at(len(self.losses)).cuts

    def finished(self, schedule: Schedule) -> bool:
        """Whether the run ends here."""
        return (schedule.stop_early and self.settled(schedule)) or len(
            self.losses
        ) >= schedule.steps

    def validated(self, loss: float) -> float:
        """Record a validation loss at the present step, and return it."""
        self.validation_losses.append(loss)
        self.validation_steps.append(len(self.losses))
        return loss


def train(
    key: Array | np.ndarray,
    loss: Loss,
    params: Any,
    context: Any,
    schedule: Schedule,
    *,
    batches: Batches | None = None,
    ahead: bool = False,
    validate: Callable[[Any], Any] | None = None,
    held_out: Any = None,
    margin: float = 0.0,
    progress: bool = True,
    label: str = "fit",
    devices: Devices | None = None,
    checkpoint: Checkpoint | None = None,
    offset: float = 0.0,
    validation_offset: float | None = None,
) -> Trained:
    """Minimise `loss(params, context, batch, key)` until a plateau, the last step or Ctrl-C.

    `key` may be the result of `seed_of`. Plateaus are judged on `validate(params)`, which must fall
    by `margin` to replace the start, or without it on each round's mean loss. Every process sees
    the same losses, so all of them stop at the same step. `offset` is added to the losses that are
    shown and returned, and so is `validation_offset` if theirs is another.

    With `ahead`, a round's batches are drawn while the one before it runs. The last go unused, so
    `batches` must have no side effect.

    In place of `validate`, `held_out` may be a stack of batches whose losses add up to the
    validation loss. They are scored by steps of length 0, which is slower but compiles nothing.
    """
    devices, optimizer = devices or Devices(), schedule.optimizer
    optimizer = adam(*optimizer) if isinstance(optimizer, Adam) else optimizer
    packing = Packing.of(params) if isinstance(optimizer, ElementwiseOptimizer) else Packing()
    if rotating := schedule.soap is not None and bool(soap.matrices(packing)):
        optimizer = soap.soap(schedule.optimizer, packing)
    loss, validate = OfVector(loss, packing), validate and OfVector(validate, packing)
    seed = key if isinstance(key, np.ndarray) else seed_of(key)
    best, position = to_host(packing.pack(params)), _Position()
    params, context, seed = devices.replicate((best, context, seed))
    start = partial(
        _starter(optimizer, devices.everywhere), settings=schedule.soap if rotating else None
    )
    state = start(params)
    length = max(schedule.steps_per_round, schedule.capacity)
    run = partial(_round, loss, optimizer, length, schedule.average)
    validation_offset = offset if validation_offset is None else validation_offset
    if held_out is not None:
        scored = len(jax.tree.leaves(held_out)[0])
        resident = devices.split(_padded(held_out, length), axis=1)

        def validate(params: Any) -> float:
            outcome = run(start(params), context, resident, seed, 0, scored, 0.0)[1]
            return float(to_host(outcome[0])[:scored].sum(dtype=np.float64))

    if checkpoint and (saved := checkpoint.load(packing.unpack_all((state, best)))):
        state, best = packing.pack_all((state, best), saved[0], devices)
        position = _Position(**{name: value.tolist() for name, value in saved[1].items()})
    elif validate:
        position.observe(position.validated(float(validate(params))), schedule)
        position.lowest -= margin

    def batches_from(step: int) -> tuple[int, Any]:
        count = min(schedule.steps_per_round, schedule.steps - step)
        if not (batches and count):
            return count, None
        return count, devices.split(_padded(batches(step, count), length), axis=1)

    interrupted, upcoming = False, None
    bar = progress_bar(label, schedule.steps, len(position.losses), progress and devices.rank == 0)
    try:
        while not position.finished(schedule):
            step = len(position.losses)
            now = schedule.at(step)
            rate = now.rate * _CUT ** min(position.plateaus, now.cuts)
            count, stack = upcoming or batches_from(step)
            state, outcome = run(state, context, stack, seed, step, count, rate)
            upcoming = batches_from(step + count) if ahead else None
            losses, taken = (values[:count] for values in to_host(outcome))
            position.losses += losses.tolist()
            position.skipped_steps += int(count - taken.sum())
            position.stuck = bool(taken.mean() < 0.5)
            if rotating and soap.is_due(step + count, count):
                state = state._replace(optimizer=soap.renewed(state.optimizer, packing, devices))
            mean = float(losses[taken].mean(dtype=np.float64)) if taken.any() else math.nan
            watched = position.validated(float(validate(state.average))) if validate else mean
            if position.observe(watched, schedule) or (not validate and taken.any()):
                best = jax.tree.map(np.array, to_host(state.average))  # The next round reuses it.
            if checkpoint and checkpoint.due:
                checkpoint.save(packing.unpack_all((state, best)), vars(position))
            shown = (
                {"validation": watched + validation_offset} if validate else {"loss": mean + offset}
            )
            bar.set_postfix(shown, refresh=False)
            bar.update(count)
    except KeyboardInterrupt:  # It may fall between two updates above, so nothing is saved.
        interrupted = True
    else:
        if checkpoint:
            checkpoint.save(packing.unpack_all((state, best)), vars(position))
        bar.total = bar.n  # Stopping early is success; a notebook would draw a short bar in red.
    finally:
        bar.close()

    # A run whose steps are skipped has a plateau too.
    healthy = math.isfinite(position.lowest) and not position.stuck
    return Trained(
        params=devices.replicate(packing.unpack(best)),
        losses=np.array(position.losses) + offset,
        validation_losses=np.array(position.validation_losses) + validation_offset,
        validation_steps=np.array(position.validation_steps, int),
        converged=position.settled(schedule) and healthy,
        skipped_steps=position.skipped_steps,
        interrupted=interrupted,
    )


def seed_of(key: Array) -> np.ndarray:
    """Two words drawn from a key of any kind, which NumPy and files can hold."""
    words = to_host(jax.random.key_data(key)).ravel().tolist()
    return np.random.SeedSequence(words).generate_state(2)


def generator(key: Array) -> np.random.Generator:
    """NumPy's random numbers, from a JAX key."""
    return np.random.default_rng(seed_of(key))


def progress_bar(label: str, steps: int, done: int, shown: bool, delay: float = 0.0) -> tqdm:
    """A bar that suits a terminal and a notebook. It appears after `delay` seconds."""
    return tqdm(desc=label, total=steps, initial=done, unit="step", disable=not shown, delay=delay)


@lru_cache(32)
def _starter(optimizer: optax.GradientTransformation, everywhere: Any) -> Callable[..., _State]:
    """Makes a state in buffers of its own, which a round can take over.

    It is placed and typed as a round returns it, so that the second round does not compile again.
    """

    def start(params: Any, settings: Soap | None) -> _State:
        own: Any = optimizer.init(params)
        if settings is not None:
            own = own._replace(settings=Soap(*(jnp.asarray(x, params.dtype) for x in settings)))
        return jax.tree.map(jnp.copy, _State(params, params, own))

    return jax.jit(start, out_shardings=everywhere)


def _padded(stack: Any, length: int) -> Any:
    """Fill a short last round to the compiled shape. The filling is never read."""
    return jax.tree.map(
        lambda x: x if len(x) == length else np.resize(x, (length, *x.shape[1:])), stack
    )


@partial(quick_jit, static_argnums=(0, 1, 2, 3), donate_argnums=4)
def _round(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    length: int,
    average: float,
    state: _State,
    context: Any,
    stack: Any,
    seed: Array,
    first: int,
    count: int,
    rate: float,
) -> tuple[_State, tuple[Array, Array]]:
    """Take `count <= length` steps. Returns each one's loss, and whether it was taken."""
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    update = optax.with_extra_args_support(optimizer).update

    def step(i: Array, carry: Any) -> Any:
        old, (losses, taken) = carry
        batch = jax.tree.map(lambda x: x[i], stack)

        def objective(params: Any) -> tuple[Array, Array]:
            result = loss(params, context, batch, jax.random.fold_in(key, first + i))
            return result if isinstance(result, tuple) else (result, result)

        (value, reported), grad = jax.value_and_grad(objective, has_aux=True)(old.params)
        extras = {"value": value, "grad": grad, "value_fn": lambda params: objective(params)[0]}
        updates, optimizer_state = update(grad, old.optimizer, old.params, **extras)
        params = optax.apply_updates(old.params, jax.tree.map(lambda x: rate * x, updates))
        averaged = params
        if average:  # The warm-up keeps the start from lingering in the average.
            decay = jnp.minimum(average, (first + i) / (first + i + 9.0))
            averaged = jax.tree.map(
                lambda a, p: p + decay.astype(p.dtype) * (a - p), old.average, params
            )
        checked = jax.tree.leaves((value, grad, params))
        finite = jnp.stack([jnp.isfinite(x).all() for x in checked]).all()
        new = optax.tree.where(finite, _State(params, averaged, optimizer_state), old)
        return new, (losses.at[i].set(reported.astype(losses.dtype)), taken.at[i].set(finite))

    return jax.lax.fori_loop(0, count, step, (state, (jnp.zeros(length), jnp.zeros(length, bool))))
