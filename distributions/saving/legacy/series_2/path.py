"""The linear autoregression that ran beside a recurrent network."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.core import Param, param, require
from bijectors.kernels.products import row
from bijectors.math.undefined import nan_where
from bijectors.recurrent.linear_path import LinearPath, Passed
from bijectors.recurrent.normal_scores import NormalScores


class Autoregression(LinearPath):
    """`y[t] = weights @ [1, condition[t], y[t - 1], ..., y[t - lags]] + scale @ innovation[t]`.

    Step `t` uses row `min(t, lags)` of `weights` and of `scale`, so each of the first steps has a
    regression of its own on the past that it has. Fitting sets those two by least squares, and
    then trains `correction`, which acts on changes alone and so keeps a unit root.

    Attributes:
        weights: Shape `(lags + 1, features, 1 + covariates + lags * features)`.
        scale: Lower triangles, of shape `(lags + 1, features, features)`.
        correction: For each feature, more weight on each of its last `lags - 1` changes.
        pace: The weight that one unit of each feature's `correction` stands for.
        wanders: 1 for a feature that leaves its past range, and otherwise 0. The network reads
            such a feature's innovations in place of its values.
        grid: The width over which fitting spreads a feature that repeats its values, or 0.
        stiffness: How many times stronger than usual fitting makes the network's prior.
        scores: The map to the `y` of the formula, which bends a feature that has a point mass.
    """

    weights: Param = param(trainable=False)
    scale: Param = param(constraints.lower_cholesky, trainable=False)
    correction: Param = param()
    pace: Param = param(trainable=False)
    wanders: Param = param(trainable=False)
    grid: Param = param(trainable=False)
    stiffness: Param = param(constraints.positive, default=1.0, trainable=False)
    scores: NormalScores | None = None

    @classmethod
    def identity(cls, features: int, covariates: int, lags: int) -> "Autoregression":
        """The path whose innovations are the series itself."""
        weights = np.zeros((lags + 1, features, 1 + covariates + lags * features))
        scale, zeros = np.tile(np.eye(features), (lags + 1, 1, 1)), np.zeros(features)
        correction, scores = np.zeros((lags - 1, features)), NormalScores.identity(features)
        return cls(weights, scale, correction, zeros + 1, zeros, zeros, scores=scores)

    @property
    def lags(self) -> int:
        """How many past steps the path reads."""
        return len(self.weights) - 1

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of features and of covariates."""
        _, features, inputs = self.weights.shape
        return features, inputs - 1 - self.lags * features

    def observe(
        self, steps: Array, covariates: Array, seen: Array | None, ahead: int
    ) -> tuple[Passed, Array]:
        """The state is the last steps, from the latest back. It has no way across a gap."""
        count, lags = len(steps), self.lags
        steps = steps if seen is None else nan_where(~seen, steps)
        steps, warp = (steps, 0 * steps) if self.scores is None else self.scores.to_scores(steps)
        padded = jnp.pad(steps, [(lags, 0)] + [(0, 0)] * (steps.ndim - 1))
        backwards = [padded[lags - lag : lags - lag + count + 1] for lag in range(1, lags + 1)]
        pasts = jnp.concatenate(backwards, axis=-1)
        inputs, weights = _inputs(covariates, pasts[:-1]), self._corrected()
        unscale, early = _inverses(self.scale), min(count, lags)

        def by_step(matrices: Array, x: Array) -> Array:
            first = jnp.einsum("tij,t...j->t...i", matrices[:early], x[:early], precision="highest")
            return jnp.concatenate([first, _times(matrices[-1], x[early:])])

        innovations = by_step(unscale, steps - by_step(weights, inputs))
        log_dets = -_log_dets(self.scale)[np.minimum(np.arange(count), lags)]
        log_dets = warp.sum(-1) + log_dets.reshape(count, *(1,) * (steps.ndim - 2))
        return Passed(innovations, log_dets, self._for_network(steps, innovations)), pasts[-1]

    def branched(self, state: Array | None, time: int, noise: Array, covariates: Array) -> Array:
        zeros = jnp.concatenate([jnp.zeros_like(noise.sum(0))] * self.lags, -1)
        return zeros if state is None else zeros + row(state, zeros)

    def advance(
        self, state: Any, start: int, step: Array, innovation: Array, covariates: Array
    ) -> tuple[Passed, Array]:
        index, past = jnp.minimum(start + step, self.lags), state
        scale, inputs = self.scale[index], _inputs(covariates, past)
        y = _times(self._corrected()[index], inputs) + _times(scale, innovation)
        past = jnp.concatenate([y, past[..., : -y.shape[-1]]], axis=-1)
        value, warp = (y, 0 * y) if self.scores is None else self.scores.to_values(y)
        return Passed(
            value, warp.sum(-1) + _log_dets(scale), self._for_network(y, innovation)
        ), past

    def _readouts(self) -> list[str]:
        return ["weights", "correction"]

    def _for_network(self, y: Array, innovation: Array) -> Array:
        return jnp.where(row(self.wanders, y) > 0, innovation, y)

    def _corrected(self) -> Array:
        features, covariates = self.sizes
        on_changes = jnp.pad(self.correction * self.pace[None], ((1, 1), (0, 0)))
        on_values = jnp.diff(on_changes, axis=0)[None] * np.eye(features, dtype=bool)[:, None]
        extra = jnp.pad(on_values.reshape(features, -1), ((0, 0), (1 + covariates, 0)))
        return self.weights.at[-1].add(extra)

    def _validate(self) -> None:
        if self.weights.ndim != 3 or self.lags < 1 or self.sizes[1] < 0:
            raise ValueError(f"LinearPath: weights cannot have shape {self.weights.shape}.")
        features = self.sizes[0]
        needed = dict.fromkeys(("pace", "wanders", "grid"), (features,)) | {
            "scale": (self.lags + 1, features, features),
            "stiffness": (),
            "correction": (self.lags - 1, features),
        }
        for name, shape in needed.items():
            if (found := getattr(self, name).shape) != shape:
                raise ValueError(f"LinearPath: {name} must have shape {shape}, got {found}.")
        if self.scores is not None:
            require(self, "scores", self.scores, NormalScores)
            if len(self.scores.values) != features:
                raise ValueError(f"LinearPath: scores must be for {features} features.")


def _inputs(covariates: Array, past: Array) -> Array:
    """Adding zeros gives the covariates the batch and the sharding of `past`."""
    zeros = jnp.zeros_like(past[..., :1])
    covariates = jnp.clip(covariates, -1e9, 1e9)  # Infinity times a weight of 0 is NaN.
    return jnp.concatenate([zeros + 1, row(covariates, past) + zeros, past], axis=-1)


def _times(matrix: Array, x: Array) -> Array:
    return jnp.matmul(x, matrix.T, precision="highest")


def _inverses(lower: Array) -> Array:
    if lower.shape[-1] == 1:
        return 1 / lower
    identity = jnp.broadcast_to(jnp.eye(lower.shape[-1], dtype=lower.dtype), lower.shape)
    return jax.lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


def _log_dets(lower: Array) -> Array:
    return jnp.log(jnp.diagonal(lower, axis1=-2, axis2=-1)).sum(-1)
