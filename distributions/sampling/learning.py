"""Training the flow on the chains' draws, and on the gradients that their moves have paid for.

The Fisher divergence is the mismatch between the latent draws' score and the noise's. It is what
shortens Hamiltonian steps, and it vanishes draw by draw as the flow becomes exact. So a few
thousand draws teach it far more numbers than their likelihood could.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from bijectors import Bijector
from distributions.numerics.compiling import quick_jit
from distributions.sampling.marginals import Marginals
from distributions.stats.rows import equal_batches
from distributions.training.raw import unconstrained

_BATCH, _STEPS_AT_ONCE, _STAGES = 64, 16, 6
_RATE = 0.02
_ADAM = optax.scale_by_adam(b2=0.99)


class Lessons(NamedTuple):
    """Draws, and the target's gradients at them. Without those, the loss is the likelihood's.

    `drawn` is 1 for a draw from the target, and 0 for a point that only shows its gradient.
    """

    points: np.ndarray
    scores: np.ndarray | None
    drawn: np.ndarray

    def batches(self, rows: np.ndarray, dtype: Any) -> Any:
        """These rows."""
        return jax.tree.map(lambda x: x[rows].astype(dtype), self)


def learn(
    rng: np.random.Generator,
    bijector: Bijector,
    paces: Mapping[str, Any],
    marginals: Marginals,
    lessons: Lessons,
    steps: int,
    probe: Callable[[Bijector], Lessons] | None = None,
) -> Bijector:
    """`bijector` after about `steps` of Adam, each scaled by its field's pace.

    Now and then `probe` gives further points for the flow as it then is. They fill a quarter of
    each batch.
    """
    steps = -(-steps // _STEPS_AT_ONCE) * _STEPS_AT_ONCE
    progress = (np.arange(steps) + 1) / steps
    rates = _RATE * np.minimum(progress * 20, 1) * np.square(np.cos(progress * np.pi / 2))
    trainer, count = _Trainer(bijector, paces, marginals), len(lessons.points)
    for stage, part in enumerate(np.array_split(rates.reshape(-1, _STEPS_AT_ONCE), _STAGES)):
        if probe and 0 < stage < _STAGES - 1:
            lessons = jax.tree.map(lambda *x: np.concatenate(x), lessons, probe(trainer.bijector()))
        for some in part:
            rows = rng.integers(count, size=(_STEPS_AT_ONCE, _BATCH))
            if len(lessons.points) > count:
                rows[:, ::4] = rng.integers(count, len(lessons.points), rows[:, ::4].shape)
            trainer.step(lessons, rows, some)
    return trainer.bijector()


def held_out_loss(bijector: Bijector, marginals: Marginals, lessons: Lessons) -> float:
    """The loss, by steps of length 0, which need no program of their own."""
    rows = np.linspace(0, len(lessons.points) - 1, _STEPS_AT_ONCE * _BATCH).astype(int)
    rows, rates = rows.reshape(_BATCH, -1).T, np.zeros(_STEPS_AT_ONCE)
    loss = float(np.mean(np.asarray(_Trainer(bijector, {}, marginals).step(lessons, rows, rates))))
    return loss if np.isfinite(loss) else np.inf


def latents_of(bijector: Bijector, points: np.ndarray) -> np.ndarray:
    """The noise behind any number of points, in float64."""
    padded = equal_batches(points, 128)
    batches = [_inverse(bijector, x) for x in padded.astype(_dtype(bijector))]
    return np.concatenate(batches, dtype=float)[: len(points)]


def _dtype(bijector: Bijector) -> np.dtype:
    return np.result_type(*(leaf.dtype for leaf in jax.tree.leaves(bijector)))


class _Trainer:
    """A flow's unconstrained parameters as one vector, and Adam's state."""

    def __init__(self, bijector: Bijector, paces: Mapping[str, Any], marginals: Marginals) -> None:
        self.dtype, (free, build) = _dtype(bijector), unconstrained(bijector)
        raw = {path: np.asarray(free[path], self.dtype) for path in sorted(free)}
        vector = np.concatenate([x.ravel() for x in raw.values()])
        pace = [np.broadcast_to(paces.get(path, 0), x.shape).ravel() for path, x in raw.items()]
        state = optax.ScaleByAdamState(np.zeros((), np.int32), 0 * vector, 0 * vector)
        fixed = (x.astype(self.dtype) for x in (np.concatenate(pace), marginals.padded()))
        self.state, self.constants = jax.device_put(((vector, state), (raw, build, *fixed)))

    def step(self, lessons: Lessons, rows: np.ndarray, rates: np.ndarray) -> Array:
        """A step for each of `rows` and `rates`. Returns their losses."""
        batches = lessons.batches(rows, self.dtype), rates.astype(self.dtype)
        self.state, losses = _train(*self.state, *self.constants, *batches)
        return losses

    def bijector(self) -> Bijector:
        return _built(self.state[0], *self.constants[:2])


@quick_jit
def _inverse(bijector: Bijector, points: Array) -> Array:
    return bijector.inverse(points)


@quick_jit
def _built(vector: Array, like: dict[str, Array], build: Any) -> Bijector:
    return build(ravel_pytree(like)[1](vector))


@quick_jit
def _train(
    vector: Array,
    state: Any,
    like: dict[str, Array],
    build: Any,
    pace: Array,
    noise: Array,
    batches: Lessons,
    rates: Array,
) -> tuple[tuple[Array, Any], Array]:
    unravel = ravel_pytree(like)[1]

    def step(carry: Any, inputs: tuple[Lessons, Array]) -> tuple[Any, Array]:
        (vector, state), (batch, rate) = carry, inputs
        gradient, reported = jax.grad(
            lambda vector: _loss(build(unravel(vector)), noise, batch), has_aux=True
        )(vector)
        update, state = _ADAM.update(jnp.where(jnp.abs(gradient) < 1e15, gradient, 0), state)
        return (vector - rate * pace * update, state), reported

    return jax.lax.scan(step, (vector, state), (batches, rates))


def _loss(bijector: Bijector, noise: Array, batch: Any) -> tuple[Array, Array]:
    """What to descend, and what to judge by. Neither is ruled by a few wild draws."""
    latents, log_det = bijector.inverse_and_log_det(batch.points, event_ndims=1)
    if batch.scores is None:
        return ((optax.huber_loss(latents, delta=6.0).sum(1) - log_det).mean(),) * 2
    forward = functools.partial(bijector.forward_and_log_det, event_ndims=1)
    (actual,) = jax.vjp(forward, latents)[1]((batch.scores, jnp.ones_like(log_det)))
    # The noise's score, as a straight line through each draw, and the likelihood that it implies.
    wanted, slope = _noise_score(noise, jax.lax.stop_gradient(latents))
    moved = latents - jax.lax.stop_gradient(latents)
    squares = jnp.square(actual - wanted - slope * moved)
    # A hub's score sums the errors of all that depends on it, and the way to make that noise
    # small is a flow that is too narrow. So a noisy coordinate counts for less.
    noisiness = jnp.exp(jnp.log(jax.lax.stop_gradient(squares) + 1e-8).mean(0))
    squares = (squares / jnp.maximum(noisiness / jnp.exp(jnp.log(noisiness).mean()), 1)[None]).sum(
        1
    )
    surprise = (-jnp.clip(wanted, -4 * jnp.abs(slope) - 4, 4 * jnp.abs(slope) + 4) * moved).sum(1)
    logs = jnp.log(jax.lax.stop_gradient(squares) + 1e-6)
    typical = jnp.exp(logs.mean())
    fisher = 40 * jnp.log1p(jnp.sqrt(1 + squares / typical / 2) / 10)
    return (fisher + batch.drawn * (surprise - log_det) / (typical + 2)).mean(), jnp.log(
        squares + 0.1
    ).mean()


def _noise_score(noise: Array, latents: Array) -> tuple[Array, Array]:
    """The gradient of the noise's log-density, and the mean slope of its components' gradients."""
    weights, loc, scale = jnp.moveaxis(noise, -1, 1)[:, :, None]

    def of_mixtures() -> tuple[Array, Array]:
        z = (latents[None] - loc) / scale
        shares = jax.nn.softmax(jnp.log(weights / scale) - z * z / 2, axis=0)
        return -(shares * z / scale).sum(0), -(shares / scale**2).sum(0)

    return jax.lax.cond(loc.any(), of_mixtures, lambda: (-latents, -jnp.ones_like(latents)))
