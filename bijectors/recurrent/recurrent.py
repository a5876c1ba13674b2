"""A bijector on time series, set at each step by a recurrent network."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bijectors.core import Bijector, Call, require
from bijectors.core.arguments import check_size
from bijectors.kernels.initial_weights import split_key
from bijectors.kernels.modulation import soft_clip
from bijectors.kernels.products import column, row
from bijectors.networks.dense import Dense
from bijectors.neural.autoregressive import MaskedAutoregressive
from bijectors.neural.layer import NeuralBijector
from bijectors.neural.template import count_parameters, transform
from bijectors.recurrent.cells import CELLS, Cell, State
from bijectors.recurrent.kalman import KalmanFilter
from bijectors.recurrent.linear_path import LinearPath, Passed


class Memory(NamedTuple):
    """All that the next step needs of the past."""

    state: State
    previous: Array  # The last step as the network reads it, or zeros.
    first: Array  # 1 if there is no last step and otherwise 0, on an axis of length 1.
    seen: Array  # 0 where the last step was a gap, and otherwise 1.
    past: Any = None  # The state of the linear path, if it has read a series.


def _cell_inputs(previous: Array, seen: Array, covariates: Array) -> Array:
    """Values compressed so that an outlier cannot swamp the state, and smooth magnitudes."""
    values = jnp.arcsinh(jnp.clip(jnp.concatenate([previous, covariates], axis=-1), -1e9, 1e9))
    magnitudes = jnp.sqrt(values[..., : previous.shape[-1]] ** 2 + 0.01)
    return jnp.concatenate([values, seen * (magnitudes - 0.6)], axis=-1)  # About 0 on average.


def _direct_inputs(previous: Array, covariates: Array, first: Array) -> Array:
    """What the readout sees beside the state, so that linear effects need no detour through it."""
    return soft_clip(jnp.concatenate([previous, covariates, first], axis=-1), 30.0)


class Recurrent(NeuralBijector):
    """`y[t] = transformer(x[t]; h[t])`, where `h[t] = cell(h[t - 1], y[t - 1], condition[t])`.

    Events have shape `(time, features)`, for any length of time, and a condition has shape
    `(time, condition_features)`. With several features, `x[t]` first goes through an affine
    autoregressive layer that also reads `h[t]`, so features of one step can depend on each other.
    Both directions take time linear in the length. `inverse` knows the series, so it multiplies
    all inputs by their weights before its loop. A fresh layer applies the transformer as given.

    Args:
        key: The random key for the weights.
        features: The size of one step.
        transformer: An elementwise bijector onto the reals, whose parameters the network offsets.
            The default is `Affine()`.
        cell: `"rnn_tanh"`, `"rnn_relu"`, `"gru"`, `"lstm"` or `"milstm"`.
        hidden_size: The size of `h`.
        condition_features: The number of covariates at each step, if there are any.
        lags: The order of the autoregression in a linear path beside the network, which then
            models that path's innovations. `TimeSeriesFlow` sets the path from the data.

    Examples:
        >>> layer = Recurrent(jax.random.key(0), 2, cell="lstm")
        >>> layer.inverse(jnp.ones((7, 2))).shape
        (7, 2)
    """

    cell: Cell
    readout: Dense
    within_step: MaskedAutoregressive | None
    linear_path: LinearPath | None

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        transformer: Bijector | None = None,
        cell: str = "gru",
        hidden_size: int = 32,
        condition_features: int | None = None,
        lags: int = 0,
    ) -> None:
        self._set_shared(features, transformer, condition_features)
        check_size("Recurrent", "hidden_size", hidden_size)
        if not isinstance(cell, str) or cell not in CELLS:
            raise ValueError(f"Recurrent: cell must be one of {list(CELLS)}, got {cell!r}.")
        if isinstance(lags, bool) or lags != 0:
            check_size("Recurrent", "lags, unless it is 0,", lags)
        cell_key, readout_key, step_key = split_key(key, 3)
        outputs = count_parameters(self.transformer) * features
        within_step = None
        if features > 1:
            width = max(hidden_size, 4 * features)
            within_step = MaskedAutoregressive(
                step_key, features, hidden=(width,), condition_features=hidden_size
            )
        self.cell = CELLS[cell](cell_key, self._inputs, hidden_size)
        self.readout = Dense(readout_key, hidden_size + self._direct, outputs, zero=True)
        self.within_step = within_step
        covariates = condition_features or 0
        self.linear_path = KalmanFilter.identity(features, covariates, lags) if lags else None

    @property
    def event_ndims_in(self) -> int:
        return 2

    @property
    def _event_shape(self) -> tuple[int | None, ...]:
        return None, self.features

    @property
    def _condition_ndims(self) -> int:
        return 0 if self.condition_units is None else 2

    def _readouts(self) -> list[str]:
        return ["readout.weight", "readout.bias"]

    @property
    def _inputs(self) -> int:
        return 2 * self.features + sum(self.condition_shape or ())

    @property
    def _direct(self) -> int:
        return self.features + sum(self.condition_shape or ()) + 1

    def _validate(self) -> None:
        super()._validate()
        require(self, "cell", self.cell, Cell)
        require(self, "readout", self.readout, Dense)
        hidden, outputs = self.cell.hidden_size, count_parameters(self.transformer) * self.features
        sizes = {
            "the cell's inputs": (self.cell.input_size, self._inputs),
            "readout.weight": (self.readout.weight.shape, (outputs, hidden + self._direct)),
        }
        if (step := self.within_step) is not None:
            require(self, "within_step", step, MaskedAutoregressive)
            sizes["within_step's event"] = step._event_shape, (self.features,)
            sizes["within_step's condition"] = step.condition_shape, (hidden,)
        if (path := self.linear_path) is not None:
            require(self, "linear_path", path, LinearPath)
            sizes["linear_path"] = path.sizes, (self.features, self.condition_features or 0)
        for name, (found, needed) in sizes.items():
            if found != needed:
                raise ValueError(f"Recurrent: {name} must have size {needed}, got {found}.")

    def _forward_and_log_det(self, x: Array, condition: Array | None) -> tuple[Array, Array]:
        y, log_dets = self._generate(self._blank(x), 0, x, condition)
        return y, log_dets.sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: Array | None) -> tuple[Array, Array]:
        x, log_dets, _ = self._observe(y, condition)
        return x, log_dets.sum(-1)

    def _blank(self, series: Array) -> Memory:
        """The memory before the first step, with the batch shape and sharding of `series`."""
        zeros = jnp.zeros_like(series.sum(-2))
        return Memory(self.cell.initial_state(zeros), zeros, zeros[..., :1] + 1, zeros + 1)

    def _covariates(self, series: Array, condition: Array | None) -> Array:
        """The standardised condition, time first, in its own batch shape. A gap reads as 0."""
        if condition is None or (units := self.condition_units) is None:
            return jnp.zeros((series.shape[-2], *[1] * (series.ndim - 2), 0), series.dtype)
        if condition.shape[-2] != series.shape[-2]:
            raise ValueError(
                f"Recurrent: the series has {series.shape[-2]} steps, but the condition has "
                f"{condition.shape[-2]}. Pass one row of covariates for each step."
            )
        gaps = jnp.isnan(condition)
        standard = jnp.where(gaps, 0, units(jnp.where(gaps, 0, condition)))
        return jnp.moveaxis(row(standard, series), -2, 0)

    def _step(
        self, x: Array, h: Array, direct: Array, inverse: bool, seen: Array | None = None
    ) -> tuple[Array, Array]:
        """Map steps whose state `h` is known. Any axes may come before the features."""
        outputs = self.readout(jnp.concatenate([h, direct], axis=-1))
        outputs = outputs.reshape(*x.shape[:-1], count_parameters(self.transformer), self.features)
        mixed: Array | float = 0.0
        if self.within_step is not None and not inverse:
            x, mixed, _ = self.within_step._apply(x, Call(False, h))
        x, log_det = transform(self.transformer, jnp.moveaxis(outputs, -2, 0), x, inverse=inverse)
        if self.within_step is not None and inverse:
            whole = jnp.array(True) if seen is None else seen.all(-1)  # It has no marginals.
            unmixed, mixed, _ = self.within_step._apply(x, Call(True, h))
            x, mixed = jnp.where(row(whole[..., None], x), unmixed, x), jnp.where(whole, mixed, 0)
        return x, (log_det if seen is None else jnp.where(seen, log_det, 0)).sum(-1) + mixed

    def _observe(
        self,
        y: Array,
        condition: Array | None,
        seen: Array | None = None,
        ahead: int = 0,
        padding: Array | None = None,
    ) -> tuple[Array, Array, Memory]:
        """The inverse of a known series, its log-det at each step, and the memory after it.

        `seen` has the rank of `y` and is false at its gaps, where the inverse means nothing. The
        first `padding` steps are gaps that leave no trace in the memory.
        """
        passed, past = self._filtered(y, condition, seen, ahead)
        x, log_dets, memory = self._through_network(passed, condition, seen, padding)
        return x, log_dets, memory._replace(past=past)

    def _filtered(
        self, y: Array, condition: Array | None, seen: Array | None, ahead: int = 0
    ) -> tuple[Passed, Any]:
        """What the linear path makes of a series, in the series' layout, and its last state."""
        y = y if seen is None else jnp.where(seen, y, 0)
        if self.linear_path is None:
            return Passed(y, jnp.zeros_like(y[..., 0]), y), None
        known = None if seen is None else jnp.moveaxis(seen, -2, 0)
        passed, past = self.linear_path.observe(
            jnp.moveaxis(y, -2, 0), self._covariates(y, condition), known, ahead
        )
        return Passed(*(jnp.moveaxis(part, 0, y.ndim - 2) for part in passed)), past

    def _through_network(
        self,
        passed: Passed,
        condition: Array | None,
        seen: Array | None,
        padding: Array | None = None,
    ) -> tuple[Array, Array, Memory]:
        """The rest of `_observe`."""
        blank = self._blank(passed.value)
        steps, read = (jnp.moveaxis(x, -2, 0) for x in (passed.value, passed.for_network))
        covariates = self._covariates(passed.value, condition) + jnp.zeros_like(steps[..., :1])
        previous = jnp.concatenate([blank.previous[None], read])
        first = jnp.concatenate([blank.first[None], jnp.zeros_like(steps[..., :1])])
        known = None if seen is None else jnp.moveaxis(seen, -2, 0)
        heard = jnp.ones_like(read) * (1 if known is None else known)
        heard = jnp.concatenate([blank.seen[None], heard])
        idle = None
        if padding is not None:
            fresh = column(jnp.arange(len(first)) <= padding, first)
            previous, heard = jnp.where(fresh, 0, previous), jnp.where(fresh, 1, heard)
            first, idle = jnp.where(fresh, 1, first), fresh[1:]
        inputs = _cell_inputs(previous[:-1], heard[:-1], covariates)
        state, h = self.cell.run(blank.state, inputs, idle)
        direct = _direct_inputs(previous[:-1], covariates, first[:-1])
        x, log_dets = self._step(steps, h, direct, True, known)
        log_dets = jnp.moveaxis(log_dets, 0, -1) + passed.log_det
        return jnp.moveaxis(x, 0, -2), log_dets, Memory(state, previous[-1], first[-1], heard[-1])

    def _generate(
        self, memory: Memory, time: int, x: Array, condition: Array | None
    ) -> tuple[Array, Array]:
        """The series that follows the `time` steps of `memory`, and its log-det at each step."""
        path, noise, given = (
            self.linear_path,
            jnp.moveaxis(x, -2, 0),
            self._covariates(x, condition),
        )
        zero = jnp.zeros_like(self._blank(x).first)  # One history may start many paths.

        def advance(memory: Memory, now: Any) -> tuple[Memory, Any]:
            noise, covariates, step = now
            inputs = _cell_inputs(memory.previous, memory.seen, covariates + zero)
            state = self.cell.step(memory.state, self.cell.project(inputs))
            direct = _direct_inputs(memory.previous, covariates + zero, memory.first)
            y, log_det = self._step(noise, state[0], direct, inverse=False)
            read, past = y, None
            if path is not None:
                (y, linear, read), past = path.advance(memory.past, time, step, y, covariates)
                log_det += linear
            return Memory(state, read, zero, jnp.ones_like(memory.seen), past), (y, log_det)

        start: Memory = jax.tree.map(lambda x: row(x, zero) + zero, memory._replace(past=None))
        if path is not None:
            start = start._replace(past=path.branched(memory.past, time, noise, given))
        _, (y, log_dets) = lax.scan(advance, start, (noise, given, jnp.arange(len(noise))))
        return jnp.moveaxis(y, 0, -2), jnp.moveaxis(log_dets, 0, -1)
