"""The weighted loss of a model's raw parameters, and the rows that it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.parameters import parameters
from distributions.fitting.censoring import censored_losses
from distributions.fitting.units import Units
from distributions.stats.rows import Rows
from distributions.trainable import Trainable
from distributions.training.devices import Devices

Raw = dict[str, Array]
RowLoss = Callable[[Any, Array, Array | None, Array], Array]


def own_loss(model: Trainable, data: Array, condition: Array | None, key: Array) -> Array:
    """The loss that the model asks for, which is usually minus its log-density."""
    return model._fit_loss(data, condition, key)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """All that the loss depends on, besides the raw parameters and the rows.

    Attributes:
        build: Takes raw parameters to a model whose parameters are in standard units.
        unfolded: If the rows are in the data's units, the factor and the shift that take each
            parameter back to those.
        penalty_weight: One over the number of observations, as the loss is their mean.
        loss: `loss(model, data, condition, key)`, with one value for each weight.
        priors: For some raw parameters, the means and the precisions of normal priors.
        intervals: Whether censored rows may have two finite bounds.
    """

    build: Callable[[Raw], Trainable]
    unfolded: dict[str, tuple[np.ndarray, np.ndarray]]
    penalty_weight: np.ndarray
    loss: RowLoss = field(metadata={"static": True})
    priors: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    intervals: bool = field(default=False, metadata={"static": True})

    def losses(self, standard: Trainable, rows: Any, key: Array) -> Array:
        """The loss of each row under a model that `build` made."""
        leaves = [
            x * self.unfolded[path][0] + self.unfolded[path][1] if path in self.unfolded else x
            for path, x, _ in parameters(standard)
        ]
        model = jax.tree.unflatten(jax.tree.structure(standard), leaves)
        if rows.bounds is not None:
            return censored_losses(model, rows, self.intervals)
        return self.loss(model, rows.data, rows.condition, key)


def weighted_loss(raw: Raw, objective: Objective, rows: Any, key: Array) -> tuple[Array, Array]:
    """`Σ w loss` with the penalty and without. The weights carry the normalisation."""
    model = objective.build(raw)
    losses = objective.losses(model, rows, key)
    loss = jnp.sum(rows.weights * jnp.where(rows.weights != 0, losses, 0))
    squares = sum(jnp.sum(p * (raw[path] - m) ** 2) for path, (m, p) in objective.priors.items())
    penalty = model._fit_penalty() + squares / 2
    return loss + (objective.penalty_weight * penalty).astype(loss.dtype), loss


@dataclass(frozen=True)
class Encoder:
    """Turns the user's rows into what `weighted_loss` takes.

    Attributes:
        units: Those of the encoded data.
        dtype: That of all the encoded arrays.
        devices: Those that will share the rows.
    """

    units: Units
    dtype: np.dtype
    devices: Devices

    def __call__(self, rows: Rows, factor: float) -> Rows:
        """A copy of the rows in the units of training, with their weights times `factor`."""
        weights = np.ones(rows.size) if rows.weights is None else rows.weights.astype(np.float64)
        with np.errstate(over="ignore"):
            data, bounds = self.units.standardise(rows.data), rows.bounds
            if bounds is not None:
                bounds = np.stack([self.units.standardise(bounds[..., i]) for i in (0, 1)], -1)
            rows = Rows(data, rows.condition, weights * factor, bounds)
            return jax.tree.map(lambda array: np.array(array, self.dtype), rows)

    def stack(self, rows: Rows, factor: float, count: int, length: int) -> Rows:
        """The rows as `count` batches, each padded to `length`."""
        stack = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), self(rows, factor))
        return padded(stack, length, axis=1)


def in_batches(rows: Rows, count: int, length: int) -> Rows:
    """Encoded rows as `count` batches of `length`, padded at the end."""
    whole = padded(rows, count * length, axis=0)
    return jax.tree.map(lambda x: x.reshape(count, length, *x.shape[1:]), whole)


def padded(rows: Rows, length: int, axis: int) -> Rows:
    """Rows with copies of the last added, at zero weight, to make `length` along `axis`."""

    def pad(array: Any, mode: Any) -> Any:
        if array is None or array.shape[axis] == length:
            return array
        widths = [(0, 0)] * array.ndim
        widths[axis] = (0, length - array.shape[axis])
        return np.pad(array, widths, mode)

    copied = Rows(*(pad(array, "edge") for array in rows._replace(weights=None)))
    return copied._replace(weights=pad(rows.weights, "constant"))
