"""The task of a flow with an `Autoregression`, for its checkpoints and for a second fit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import Module, Recurrent, Sequential
from bijectors.core.module import all_modules, replace_unchecked, with_members
from bijectors.recurrent.kalman import KalmanFilter
from distributions.saving.legacy.series_2.path import Autoregression
from distributions.saving.legacy.series_2.start import started
from distributions.series.task import Series, dequantised, task_for
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary
from distributions.trainable import Prior
from distributions.training.checkpoint import Checkpoint

_CORRECTION_PRECISION = 3000.0


class TrainedPath(Series):
    """Training corrects the path and the units too, and there are no gaps."""

    takes_gaps = False

    def started(self, flow: Any, summary: DataSummary) -> Sequential:
        return started(flow.bijector, summary)

    def held(self, model: Any) -> list[str]:
        return []

    def precomputed(self, model: Any, rows: Rows) -> None:
        return None

    def loss(self, model: Any, rows: Rows, key: Array) -> Array:
        recurrent, *units = model.bijector.bijectors
        path = recurrent.linear_path
        # Least squares related the features in these units, which must then stay as they are.
        related = path.weights[..., -path.lags * model.features :].any()
        units = jax.tree.map(lambda x: jnp.where(related, jax.lax.stop_gradient(x), x), units)
        layers = replace_unchecked(model.bijector, bijectors=(recurrent, *units))
        model = replace_unchecked(model, bijector=layers)
        return -model.step_log_prob(dequantised(model, rows.data, key), condition=rows.condition)

    def prior(self, layer: Recurrent) -> dict[str, Prior]:
        correction = Prior(np.asarray(_CORRECTION_PRECISION))
        return super().prior(layer) | {"linear_path.correction": correction}


task_for.register(Autoregression, lambda path: TrainedPath())


def as_checkpointed(model: Any, store: Checkpoint) -> Any:
    """The model with the kind of linear path that the file's fit had."""
    old = store.version < 3 or '"LinearPath"' in (store.record["architecture"] or "")
    if not (old and isinstance(model, Module)):
        return model
    paths = {at: x for at, x in all_modules(model) if isinstance(x, KalmanFilter)}
    return with_members(
        model, {at: Autoregression.identity(*x.sizes, x.lags) for at, x in paths.items()}
    )
