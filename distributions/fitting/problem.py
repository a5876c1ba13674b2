"""A model and its data, checked and put into standard units, and the way back from those."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors.constraints import nonzero, positive
from bijectors.core.module import holds_network
from bijectors.neural.conditions import with_condition_units
from bijectors.parameters import builder, parameters, unconstrain, values_of, with_values
from distributions.data.source import Source
from distributions.fitting import refusals, version_1
from distributions.fitting.censoring import has_intervals
from distributions.fitting.objective import Encoder, Objective, Raw, RowLoss, own_loss
from distributions.fitting.placement import Layer, layers
from distributions.fitting.smoothing import Smoother
from distributions.fitting.surface import Surface
from distributions.fitting.units import Units
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary, Rule
from distributions.trainable import Trainable
from distributions.training.compiling import quick_jit
from distributions.training.devices import Devices, to_host
from distributions.training.loop import Trained

_MOST_PARAMETERS = 1000


def is_neural(model: Trainable) -> bool:
    """Whether `model` is flexible enough to overfit, and so is trained with early stopping."""
    size = sum(value.size for _, value, spec in parameters(model) if spec.trainable)
    return holds_network(model) or (size > _MOST_PARAMETERS and not model.batch_shape)


class Problem:
    """What an optimiser needs to know of a call to `fit`.

    Attributes:
        given: The user's model.
        source: The data.
        free: The paths of the parameters to fit.
        version: The format of the checkpoint, since a fit resumes in the units it began in.
        by_likelihood: Whether the loss is minus the log-density.
        neural: Whether the model could overfit.
        in_memory: Whether all the data may be put on the devices.
        batched: Whether to train on minibatches.
        summary: A bounded part of the data, the same in every process.
        weight: The sum of the weights of all the processes' rows.
        units: Those of the parameters in training.
        encoder: Takes rows to the units of training.
        objective: The loss of the raw parameters.
        priors: The labels of the free parameters that are shrunk, from `_fit_priors`.
        freedom: Their effective numbers, once the priors have been chosen.
    """

    def __init__(
        self,
        model: Trainable,
        source: Source,
        free: tuple[str, ...],
        loss: RowLoss,
        *,
        batched: bool,
        devices: Devices,
        version: int,
    ) -> None:
        self.given, self.source, self.free, self.version = model, source, free, version
        self.by_likelihood = loss is own_loss and model._fit_by_likelihood
        self.neural, rows = is_neural(model), source.rows
        self.in_memory = all(devices.gather(source.fits_in_memory))
        self.batched = batched or self.neural or not self.in_memory
        self.weight = float(devices.total(rows.total_weight()))
        wide = any(devices.gather(rows.data.dtype.kind in "biu" or rows.data.itemsize > 4))
        dtype = jnp.result_type(float) if wide else np.dtype(np.float32)

        self.summary = DataSummary.of(rows, devices, for_covariance=version > 1)
        frozen = frozenset(path for path, _, _ in parameters(model)) - {*free}
        named = replace(self.summary, frozen=frozen, features=source.features)
        self._prepared = model._fit_prepared(named)
        if self.neural:
            self._prepared = self._with_condition_units(self._prepared, loss)
        if model._fit_by_step:
            last = DataSummary.of_last(rows, devices)
            self._prepared = self._prepared._fit_in_order(replace(last, frozen=frozen))
        trained = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), self._prepared)
        self.units, self._inner_summary, unfolded = Units(), self.summary, {}
        data_units = self.units
        if layer := self._layer():
            moves = any(path.startswith(tuple(layer.outer)) for path in free)
            given = layer.outer_bijector.condition_shape is not None
            inner = self._pulled_back(layer)
            # A network starts best from the moments. L-BFGS copes with outliers if the bulk keeps
            # its digits, which takes the median.
            robust = Units.of(model, layer, replace(inner, rule="median"))
            self.units = Units.of(model, layer, inner) if self.neural else robust
            if not given:
                with devices.failing_together():
                    refusals.refuse_far_values(source, robust, dtype, self.batched)
            censored = bool(layer.outer) and rows.bounds is not None
            if moves or given or censored or loss is not own_loss:
                unfolded = {
                    path: self._unfolding(path, getattr(value, "shape", ()), dtype)
                    for path, value, _ in parameters(model)
                    if path in self.units.paths
                }
            else:
                trained, data_units = layer.without_outer(trained), self.units
                standard = (inner.data - self.units.center) / self.units.scale
                self._inner_summary = replace(inner, data=standard)

        self._trained = trained
        self._standard = with_values(trained, self.units.to_standard(values_of(self._prepared)))
        self.encoder = Encoder(data_units, dtype, devices)
        steps = math.prod(rows.data.shape[:-1])
        observations = devices.total(steps) if model._fit_by_step else self.weight
        penalty_weight = np.asarray(1 / observations, dtype)
        self.priors = {path: x for path, x in model._fit_priors().items() if path in free}
        self.freedom: dict[str, float] = {}
        if all((labels < 0).all() for labels in self.priors.values()):
            self.priors = {}
        # Beside a network these stay, and early stopping does the rest.
        weak = {
            p: (np.zeros(x.shape, dtype), (x >= 0).astype(dtype)) for p, x in self.priors.items()
        }
        build, intervals = builder(self._standard), has_intervals(source, devices)
        self.objective = Objective(build, unfolded, penalty_weight, loss, weak, intervals)

    @property
    def summary_rows(self) -> Rows:
        """The summary as encoded rows, whose weights sum to 1."""
        summary = self.summary
        rows = Rows(summary.data, summary.condition, summary.weights)
        return self.encoder(rows, 1 / summary.weights.sum())

    def loss_offset(self, rows: Rows) -> float:
        """What the mean loss of these rows, in all the processes, gains in the data's units."""
        if not self.by_likelihood:
            return 0.0
        weight = rows.total_weight()
        sums = self.encoder.devices.total([weight * self.encoder.units.mean_log_det(rows), weight])
        return float(sums[0] / sums[1])

    def raw(self, values: dict[str, np.ndarray]) -> Raw:
        """The free raw parameters of the given model in standard units, with `values` set."""
        raw = to_host(_unconstrained(jax.device_put(with_values(self._standard, values))))
        return {path: raw[path] for path in self.free}

    def network_start(self) -> Raw:
        """The given parameters, with the last layer set from the data if it is the identity."""
        values, given = self._started("mean"), values_of(self.given)
        untouched = all(np.isin(given[path], (0, 1)).all() for path in values)
        return self.raw(values if untouched else {})

    def best_start(self, loss: Callable[[Raw], float]) -> Raw:
        """Whichever has the lowest `loss` of the starts from the data and the given parameters."""
        rules: tuple[Rule, ...] = ("median", "mean", "keep")
        candidates = [self.raw(values) for values in [*map(self._started, rules), {}]]
        losses = np.array([loss(raw) for raw in candidates])
        if losses.min() == math.inf:
            self.refuse_impossible_rows(candidates[0])
            raise ValueError("fit: the loss overflows at the start. Rescale the data.")
        return candidates[np.argmin(losses)]

    def smooth(self, surface: Surface, start: np.ndarray, steps: int, **options: Any) -> Trained:
        """Minimise the loss from `start`, and give the objective the priors that this chooses."""
        smoother = Smoother(surface, self.priors, start, steps, **options)
        trained, objective, self.freedom = smoother.run(self.units.paths)
        self.objective = replace(self.objective, priors=to_host(objective.priors))
        return trained

    def refuse_impossible_rows(self, raw: Raw) -> None:
        """Raise if the loss of any row is not finite under these parameters."""
        model, key = self.objective.build(raw), jax.random.key(0)

        def losses(rows: Rows) -> Any:
            return self.objective.losses(model, self.encoder(rows, 1.0), key)

        placed = bool(self.units.pairs or self._started("mean"))
        with self.encoder.devices.failing_together():
            refusals.refuse_start(self.source, losses, self.support_parameters, placed)

    @property
    def support_parameters(self) -> list[str]:
        """The free parameters that move a bound of the model's support."""
        return [path for path in self.given._support_parameters() if path in self.free]

    def fitted(self, raw: Raw) -> Trainable | None:
        """The model with these parameters in the data's units, or None if floats cannot hold it."""
        found = values_of(_built(self.objective.build, to_host(raw)))
        exact = self.units.to_data({path: found[path] for path in self.free})
        fitted = with_values(self._prepared, exact)
        stored = values_of(fitted)
        for path, _, spec in parameters(fitted):
            underflowed = spec.constraint in (positive, nonzero) and not stored[path].all()
            if path in exact and (underflowed or not np.isfinite(stored[path]).all()):
                return None
        for path in {pair.location for pair in self.units.pairs if pair.location} & set(self.free):
            if (np.abs(stored[path] - exact[path]) > 0.01 * self.units.scale).any():
                warnings.warn(
                    f"fit: the data is so far from zero that rounding {path!r} to the model's "
                    "dtype moves it by over 1% of the data's spread. The other parameters are not "
                    "affected. Subtract the mean from the data, or use float64 (jax_enable_x64).",
                    stacklevel=4,
                )
        return fitted

    def _layer(self) -> Layer | None:
        """The shift and the scale to standardise: the outermost, unless a network follows it."""
        layer = next(layers(self.given), None)
        if layer is None or not layer.outer:
            return layer
        conditional = layer.outer_bijector.condition_shape is not None
        hidden = holds_network(layer.outer) or (conditional and self.given.batch_shape)
        if hidden or self.version == 1:
            return None
        return layer if np.isfinite(self._pulled_back(layer).data).all() else None

    def _pulled_back(self, layer: Layer) -> DataSummary:
        return self.summary.pulled_back(layer.outer_bijector) if layer.outer else self.summary

    def _unfolding(self, path: str, shape: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        parts = self.units.factor(path), self.units.shift(path)
        factor, shift = (np.broadcast_to(part, shape).astype(dtype) for part in parts)
        return factor, shift

    def _started(self, rule: Rule) -> dict[str, np.ndarray]:
        """The free parameters that a start from the data sets, or none if it is not finite."""
        in_data_units = bool(self.objective.unfolded)
        model = self._trained if in_data_units else self._standard
        old = values_of(model)
        frozen = frozenset(old) - {*self.free}
        summary = replace(self._inner_summary, rule=rule, shrink=self.neural, frozen=frozen)
        with np.errstate(all="ignore"):
            new = values_of(model._fit_start(summary))
        changed = {p: new[p] for p in self.free if not np.array_equal(old[p], new[p])}
        if not all(np.isfinite(value).all() for value in changed.values()):
            return {}
        return self.units.to_standard(changed) if in_data_units else changed

    def _with_condition_units(self, model: Trainable, loss: RowLoss) -> Trainable:
        """`model` with its fresh networks set to read the condition in standard units."""
        summary = self.summary
        if summary.condition is None:
            return model
        if self.version == 1:
            return version_1.with_condition_units(model, summary)

        def evaluate(model: Trainable, condition: Any) -> Any:
            row = jnp.asarray(summary.data[:1], condition.dtype)
            return loss(model, row, condition[None], jax.random.key(0))

        return with_condition_units(model, summary.condition, summary.weights, evaluate)


_unconstrained = quick_jit(lambda model: unconstrain(model)[0])
_built = quick_jit(lambda build, raw: build(raw))
