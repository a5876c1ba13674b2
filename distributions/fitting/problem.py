"""A model and its data, checked and put into standard units, and the way back from those."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bijectors import unconstrain
from bijectors.constraints import nonzero, positive
from bijectors.constraints.base import Interval
from bijectors.neural.layer import with_condition_units
from bijectors.parameters import parameters
from distributions.data.checks import check_spread, column_ranges
from distributions.data.rows import Rows
from distributions.data.source import read
from distributions.data.summary import DataSummary
from distributions.distribution import Distribution
from distributions.fitting import plan
from distributions.fitting.fields import values_of, with_values
from distributions.fitting.objective import Encoder, Raw, row_log_probs
from distributions.fitting.start import started
from distributions.fitting.units import Units
from distributions.training.checkpoint import digest
from distributions.training.devices import Devices, to_host

# In spreads from the median. Scaling by a farther value would round the others away. L-BFGS does
# not scale by it, and goes on to where its square would overflow.
_FARTHEST = 1e9


class Problem:
    """What an optimiser needs to know of a call to `fit`.

    Attributes:
        given: The user's model.
        source: The data.
        free: The paths of the parameters to fit.
        batched: Whether to train on minibatches.
        in_memory: Whether all the data may be put on the devices.
        encoder: Takes rows to standard units.
        build: Takes raw parameters to a model in standard units.
    """

    def __init__(
        self,
        model: Distribution,
        data: Any,
        condition: Any,
        weights: Any,
        freeze: str | Iterable[str],
        batched: bool,
        devices: Devices,
    ) -> None:
        self.given = model = jax.device_put(to_host(model))
        freeze = [freeze] if isinstance(freeze, str) else list(freeze)
        self.free = tuple(unconstrain(model, freeze=freeze)[0])
        if not self.free:
            raise ValueError(f"fit: this {type(model).__name__} has no free parameters to fit.")
        with devices.failing_together():
            self.source = read(model, data, condition, weights)
        rows, self._neural = self.source.rows, plan.is_neural(model)
        self.in_memory = all(devices.gather(self.source.fits_in_memory))
        self.batched = batched or self._neural or not self.in_memory
        self._check_amount(devices, constant_allowed=bool(freeze) and not self._neural)

        wide = any(devices.gather(rows.data.dtype.kind in "biu" or rows.data.itemsize > 4))
        dtype = jnp.result_type(float) if wide else np.dtype(np.float32)

        # A network starts best from the moments. L-BFGS copes with outliers if the bulk keeps
        # its digits, which takes the median.
        self._sample = sample = DataSummary.of(rows, devices)
        units = Units.of(model, replace(sample, rule="median"))
        with devices.failing_together():
            self._refuse_far_values(
                units, _FARTHEST if self.batched else float(np.finfo(dtype).max) ** 0.4
            )
        if self._neural:
            units = Units.of(model, sample)
            model = _with_condition_units(model, sample)
        self._prepared = model
        self.encoder = Encoder(units, dtype, devices)

        widened = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), model)
        self._standard = with_values(widened, units.to_standard(values_of(model)))
        self.build = unconstrain(self._standard)[1]

    @property
    def sample_rows(self) -> Rows:
        """A bounded sample of the data, the same in every process, whose weights sum to 1."""
        sample = self._sample
        return Rows(sample.data, sample.condition, sample.weights / sample.weights.sum())

    def raw(self, values: dict[str, np.ndarray]) -> Raw:
        """The free raw parameters of the given model in standard units, with `values` set."""
        raw = unconstrain(with_values(self._standard, values))[0]
        return {path: raw[path] for path in self.free}

    def start(self, loss: Callable[[Raw], float]) -> Raw:
        """The raw parameters to start from.

        A network's last layer is set from the data if it is still the identity. Any other model
        takes whichever has the lowest `loss` of the starts from the data and its own parameters.
        """
        sample = replace(self._sample, data=self.encoder.units.standardise(self._sample.data))
        if self._neural:
            values, given = (
                started(self._standard, sample, "mean", self.free),
                values_of(self.given),
            )
            untouched = all(np.isin(given[path], (0, 1)).all() for path in values)
            return self.raw(values if untouched else {})
        starts = [started(self._standard, sample, x, self.free) for x in ("median", "mean", "keep")]
        candidates = [self.raw(values) for values in [*starts, {}]]
        losses = np.nan_to_num([loss(raw) for raw in candidates], nan=np.inf, posinf=np.inf)
        if not np.isfinite(losses.min()):
            self._refuse_start(candidates[0])
        return candidates[np.argmin(losses)]

    def finish(self, raw: Raw) -> tuple[Distribution, Any]:
        """The fitted model in standard units, and in the data's; None if floats cannot hold it."""
        standard = self.build(to_host(raw))
        found = values_of(standard)
        exact = self.encoder.units.to_data({path: found[path] for path in self.free})
        fitted = with_values(self._prepared, exact)
        stored = values_of(fitted)
        for path, _, spec in parameters(fitted):
            underflowed = spec.constraint in (positive, nonzero) and not stored[path].all()
            if underflowed or not np.isfinite(stored[path]).all():
                return standard, None
        for path in {pair.location for pair in self.encoder.units.pairs}.intersection(self.free):
            if (np.abs(stored[path] - exact[path]) > 0.01 * self.encoder.units.scale).any():
                warnings.warn(
                    f"fit: the data is so far from zero that rounding {path!r} to the model's "
                    "dtype moves it by over 1% of the data's spread. The other parameters are not "
                    "affected. Subtract the mean from the data, or use float64 (jax_enable_x64).",
                    stacklevel=3,
                )
        return standard, fitted

    def digest(self) -> np.ndarray:
        """A digest of the data of all the processes; of a stream, only of its head."""
        chunks = (x for _, chunk in self.source.rows.chunks() for x in chunk)
        return digest(self.encoder.devices.gather(digest(chunks)))

    def _check_amount(self, devices: Devices, *, constant_allowed: bool) -> None:
        rows = self.source.rows
        size, weight = devices.total([rows.size, rows.total_weight()])
        if not weight > 0:
            raise ValueError("fit: the weights are all zero.")
        # With frozen parameters, or on a set such as the triangular matrices, constants are fine.
        if constant_allowed or not isinstance(self.given.support, Interval):
            return
        ranges = np.stack(devices.gather(column_ranges(rows)))
        low, high = ranges[:, 0].min(0), ranges[:, 1].max(0)
        if size == 1 and (low == high).all():
            raise ValueError("fit: data has one row, which is too few.")
        check_spread(low, high, self.source.labels)

    def _refuse_far_values(self, units: Units, limit: float) -> None:
        problem = f"over {limit:.0e} times the data's spread from the rest. Correct or drop it."
        for first, chunk in self.source.rows.chunks() if units.pairs else ():
            far = np.abs(units.standardise(chunk.data)) > limit
            self.source.labels.refuse(far, chunk.data, first, problem)

    def _refuse_start(self, raw: Raw) -> None:
        problem = "where the starting model's density is 0 or NaN. Correct or drop it."
        with self.encoder.devices.failing_together():
            for first, chunk in self.source.rows.chunks():
                encoded: Rows = self.encoder(chunk, 1.0)
                bad = ~np.isfinite(np.asarray(row_log_probs(self.build(raw), encoded)))
                self.source.labels.refuse(bad, chunk.data, first, problem)
        raise ValueError("fit: the log-likelihood overflows at the start. Rescale the data.")


def _with_condition_units(model: Distribution, sample: DataSummary) -> Distribution:
    """`model` with its fresh networks set to read the condition in standard units."""
    if sample.condition is None or model.condition_shape is None:
        return model
    conditions = DataSummary(sample.condition, sample.weights)
    center = conditions.location(np.zeros(model.condition_shape))
    return with_condition_units(model, center, conditions.spread(center, center.shape))
