"""One flow of a table's ensemble, and how it is trained."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bijectors import (
    Bijector,
    MaskedAutoregressive,
    RationalQuadraticSpline,
    Reverse,
    Sequential,
    unconstrain,
)
from distributions.composite.transformed import Transformed
from distributions.families import StandardNormal
from distributions.training.batches import shuffled
from distributions.training.loop import Settings, Trained, adam, train

Rows = tuple[np.ndarray, np.ndarray | None]


def train_flow(
    rng: np.random.Generator,
    training: Rows,
    validation: Rows,
    hidden: Sequence[int] | None,
    steps: int,
    progress: bool,
    label: str,
) -> tuple[Bijector, np.ndarray, Trained]:
    """Fit a flow to whitened rows. Returns its bijector, its validation scores and the record."""
    values, condition = training
    rows, features = values.shape
    key, seed = jax.random.key(rng.integers(2**31)), int(rng.integers(2**31))
    hidden = (int(np.clip(4 * features, 64, 256)),) * 2 if hidden is None else hidden
    layers = _layers(key, features, hidden, None if condition is None else condition.shape[1])
    raw, build = _flattened(Transformed(StandardNormal((features,)), layers))
    # Rows that the heavy-tailed component will explain must not decide when to stop.
    floor = -40.0 - 2 * features

    def scores(raw: Array) -> np.ndarray:
        return np.asarray(_scores(raw, build, validation))

    batch_size = 256 if rows > 20_000 else min(128, rows)
    settings = Settings(
        adam(learning_rate=8e-3, weight_decay=0.1, clip=5.0),
        steps,
        steps_per_round=10 if rows < 250 else 25 if rows < 2000 else 50 if rows < 20_000 else 100,
        patience=8 if rows < 250 else 5 if rows < 2000 else 4,
        tolerance=2e-3,
        average=0.99,
    )
    trained = train(
        key,
        _loss,
        raw,
        build,
        settings,
        batches=shuffled(seed, training, batch_size),
        validate=lambda raw: -float(np.maximum(scores(raw), floor).mean()),
        progress=progress,
        label=label,
    )
    return _built(trained.params, build).bijector, scores(trained.params), trained


def _layers(key: Array, features: int, hidden: Sequence[int], given: int | None) -> Bijector:
    """Affine layers on the data's side straighten the dependence; a spline then shapes modes."""
    keys = jax.random.split(key, 3)
    options: dict[str, Any] = {"hidden": hidden, "activation": "relu", "condition_features": given}
    spline = RationalQuadraticSpline.identity(8, bound=4.0)
    return Sequential(
        [
            MaskedAutoregressive(keys[0], features, transformer=spline, **options),
            Reverse(),
            MaskedAutoregressive(keys[1], features, **options),
            Reverse(),
            MaskedAutoregressive(keys[2], features, **options),
        ]
    )


@jax.jit
def _flattened(flow: Transformed) -> tuple[Array, Callable[..., Transformed]]:
    """`unconstrain` with one vector, for which an optimiser compiles and runs faster."""
    return ravel_pytree(unconstrain(flow)[0])[0], jax.tree_util.Partial(_unflattened, flow)


def _unflattened(flow: Transformed, vector: Array) -> Transformed:
    raw, build = unconstrain(flow)
    return build(ravel_pytree(raw)[1](vector))


@jax.jit
def _built(raw: Array, build: Callable[..., Transformed]) -> Transformed:
    return build(raw)


@jax.jit
def _scores(raw: Array, build: Callable[..., Transformed], rows: Rows) -> Array:
    return build(raw).log_prob(rows[0], condition=rows[1])


def _loss(raw: Array, build: Callable[..., Transformed], batch: Rows, key: Array) -> Array:
    return -build(raw).log_prob(batch[0], condition=batch[1]).mean()
