"""The Kalman filter that follows a series' level, seasons and scale beside a recurrent network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bijectors import constraints
from bijectors.core import Param, param, require
from bijectors.recurrent.linear_path import LinearPath, Passed
from bijectors.recurrent.normal_scores import NormalScores

WAVES = 6
LONGEST_PERIOD = 2048
HUGE = 1e12  # As a limit or a number of degrees of freedom: none.
CELL = np.array(np.polynomial.legendre.leggauss(4)) / 2  # Nodes and weights, for a width of 1.
_LARGEST_SCORE = 1e15  # Float32 holds its square.
_MEMORY_OF_SCALE, _MEMORY_OF_PHASE, _MEMORY_OF_UNREST = 0.99, 0.98, 0.8
_MEMORY_OF_SIGNAL, _LOUDEST, _ALARM = (
    0.9,
    2.5,
    0.83,
)  # Normal errors sound it once in 100,000 steps.
_JITTER = 1e-5  # Covers the rounding of float32 where a vague state becomes a precise one.

_broadcasting = jax.numpy_rank_promotion("allow")


class Shift(NamedTuple):
    """A lasting change of level that the fitted model did not expect."""

    signal: Array  # Trigg's (1964) tracking signal: the recent mean of the errors, over their size.
    variance: Array  # That of the level since the signal last sounded.
    total: Array  # All that such changes have added to the level.


class Own(NamedTuple):
    """The part of the state that depends on the values. Shapes start with `(..., features)`."""

    mean: Array  # Of the lags, the level, the gain, and the cosine and the sine of each wave.
    scale: Array  # The running sum of squared errors, and their count.
    unrest: Array  # The recent mean square of the standardised errors.
    center: Array  # The mean of the phases' effects, which belongs to the level.
    shift: Shift


class Shared(NamedTuple):
    """The part that depends on the gaps and the covariates alone, which paths have in common."""

    covariance: Array  # Of `Own.mean`, over the variance of the noise.
    effects: Array  # Those of the covariates on each lag.
    begun: Array  # 1 once a value has been seen.


class State(NamedTuple):
    """All that the next step needs. The tables have a row for each phase of the season, first."""

    own: Own
    shared: Shared
    phases: Array  # Each one's effect, sum of squared errors, count, and last error if wild.
    phase_variances: Array


class Prediction(NamedTuple):
    """A score is `location + scale * bend * sinh(z / bend)`, for a standard normal `z`.

    That is close to Student's t with `1.5 bend²` degrees of freedom, and has a cheap inverse.
    """

    location: Array
    scale: Array
    bend: Array

    def standardized(self, score: Array) -> Array:
        """The `z` of a score."""
        return self.bend * jnp.arcsinh((score - self.location) / self.scale / self.bend)

    def score(self, z: Array) -> Array:
        """The inverse of `standardized`."""
        return self.location + self.scale * (self.bend * jnp.sinh(z / self.bend))

    def log_slope(self, z: Array) -> Array:
        """That of `score`."""
        size = jnp.abs(z / self.bend)
        return jnp.log(self.scale) + size + jnp.log1p(jnp.expm1(-2 * size) / 2)


class KalmanFilter(LinearPath):
    """`φ(B) (y - g β x) = level + waves + season + g δ x + noise` for each feature.

    `φ(B)` is an autoregression in the lag `B`, and `x` holds the covariates. The lags, the level,
    the gain `g` and the waves' amplitudes are the state of a Kalman filter (Harvey, 1989). Each
    phase of the season is a state too, taken as independent of the others. So a series shows its
    own level, seasons and scale, it may begin at any time, and a gap only widens what follows.

    Fitting sets all the fields from the data, and trains none. The first axis of each but
    `stiffness` is that of the features. Variances are in units of that of the noise.

    Attributes:
        weights: On the lags of each feature, with shape `(features, features, lags)`.
        effects: `β` and `δ`, with shape `(features, 2, covariates)`.
        mean: Of the state before the first step.
        covariance: Of that state.
        slope: What each step adds to the level.
        drift: The variance that each step adds to each part of the state.
        frequencies: Of the waves, in radians a step.
        period: The whole number of steps in the season.
        season: The variance of a phase that has not been seen, and what each cycle adds to it.
        scale: Of the noise, before a series has shown its own.
        phase_scale: That of a phase over that of its series, before the phase has shown its own.
        freedom: How many errors each of those two is worth.
        correlation: The Cholesky factor of the correlations of the noise.
        limit: In standard deviations. A value beyond it is scored and then ignored. The limit
            widens with each such value, so a lasting jump is accepted after a few steps, and
            then sets off a `Shift`.
        wanders: 1 if the network is to read a feature's errors, and 0 if its values.
        grid: The step of a feature's whole or rounded values, or 0. The filter reads the nearest.
        stiffness: How many times stronger than usual fitting makes the network's prior.
        scores: The map to the `y` of the formula, which bends a feature that has a point mass.
    """

    weights: Param = param(trainable=False)
    effects: Param = param(trainable=False)
    mean: Param = param(trainable=False)
    covariance: Param = param(trainable=False)
    slope: Param = param(trainable=False)
    drift: Param = param(trainable=False)
    frequencies: Param = param(trainable=False)
    period: Param = param(constraints.positive, trainable=False)
    season: Param = param(trainable=False)
    scale: Param = param(constraints.positive, trainable=False)
    phase_scale: Param = param(constraints.positive, trainable=False)
    freedom: Param = param(constraints.positive, trainable=False)
    correlation: Param = param(constraints.lower_cholesky, trainable=False)
    limit: Param = param(constraints.positive, trainable=False)
    wanders: Param = param(trainable=False)
    grid: Param = param(trainable=False)
    stiffness: Param = param(constraints.positive, trainable=False)
    scores: NormalScores

    @classmethod
    def identity(cls, features: int, covariates: int, lags: int) -> "KalmanFilter":
        """The filter whose innovations are the series itself."""
        fields: dict[str, Any] = identity_values(features, covariates, lags)
        return cls(**fields, scores=NormalScores.identity(features))

    @property
    def lags(self) -> int:
        return self.weights.shape[-1]

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.weights), self.effects.shape[-1]

    @_broadcasting
    def observe(
        self, steps: Array, covariates: Array, seen: Array | None, ahead: int
    ) -> tuple[Passed, State]:
        effects = self._effects(covariates)
        known = jnp.ones_like(effects[..., 0], bool) if seen is None else seen

        def step(state: State, now: Any) -> tuple[State, Any]:
            time, read, effects, known = now
            return self._step(state, time, time, effects, known, lambda _: read)

        start = self._blank(steps, effects[..., 0] * known, len(steps) + ahead)
        inputs = jnp.arange(len(steps)), self._read(steps), effects, known
        state, (prediction, for_network) = lax.scan(step, start, inputs)
        scores, warp = self.scores.to_scores(steps)
        z = jnp.where(known, prediction.standardized(scores), 0)
        innovations, mixing = self._whitened(z, known)
        log_det = jnp.where(known, warp - prediction.log_slope(z) - mixing, 0).sum(-1)
        return Passed(innovations, log_det, for_network), state

    @_broadcasting
    def branched(self, state: State | None, time: int, noise: Array, covariates: Array) -> State:
        common = self._effects(covariates)[..., 0]
        if state is None:
            return self._blank(noise, common, len(noise))
        blank = self._blank(noise, common * state.shared.begun, len(noise))

        def rolled(table: Array, like: Array) -> Array:
            """Paths need only the rows that they will reach, from the present phase on."""
            rows = _rows(table, (time + jnp.arange(len(like))[:, None]) % self._period)
            return jnp.expand_dims(rows, range(1, 1 + like.ndim - rows.ndim))

        tables = map(rolled, state[2:], blank[2:])
        carried = State(state.own, state.shared, *tables)
        return jax.tree.map(lambda x, like: x + jnp.zeros_like(like), carried, blank)

    @_broadcasting
    def advance(
        self, state: State, start: int, step: Array, innovation: Array, covariates: Array
    ) -> tuple[Passed, State]:
        z = (innovation[..., None, :] * self.correlation).sum(-1)

        def drawn(prediction: Prediction) -> tuple[Array, Array]:
            return self._read(self.scores.to_values(prediction.score(z))[0])

        state, (prediction, for_network) = self._step(
            state, start + step, step, self._effects(covariates), True, drawn
        )
        value, warp = self.scores.to_values(prediction.score(z))
        log_det = warp + prediction.log_slope(z) + jnp.log(jnp.diagonal(self.correlation))
        return Passed(value, log_det.sum(-1), for_network), state

    @property
    def _period(self) -> Array:
        return jnp.clip(self.period, 1, LONGEST_PERIOD).round().astype(np.int32)

    def _blank(self, own: Array, shared: Array, length: int) -> State:
        """The state before any step, in the batch shapes and shardings of two series."""
        zeros, common = (jnp.zeros_like(x.sum(0))[..., None] for x in (own, shared))
        rows = jnp.zeros((np.clip(length, 1, LONGEST_PERIOD), *[1] * zeros.ndim), zeros.dtype)
        zero, sums = zeros[..., 0], jnp.concatenate([zeros] * 2, -1)
        return State(
            Own(zeros + self.mean, sums, zero + 1, zero, Shift(zero, zero, zero)),
            Shared(
                common[..., None] + self.covariance,
                common + jnp.zeros(self.lags, zeros.dtype),
                common[..., 0],
            ),
            rows + jnp.concatenate([zeros] * 4, -1),
            rows + common + self.season[:, :1],
        )

    def _effects(self, covariates: Array) -> Array:
        """`β x` and `δ x`, with shape `(..., features, 2)`."""
        covariates = jnp.clip(covariates, -1e9, 1e9)  # Infinity times a weight of 0 is NaN.
        return (covariates[..., None, None, :] * self.effects).sum(-1)

    def _read(self, values: Array) -> tuple[Array, Array]:
        """The mean and the variance of the score over each value's cell."""
        values = jnp.clip(values, -_LARGEST_SCORE, _LARGEST_SCORE)
        step = jnp.where(self.grid > 0, self.grid, 1)
        values = jnp.where(self.grid > 0, jnp.round(values / step) * step, values)
        nodes, weights = (x.astype(values.dtype) for x in CELL)
        inside = values[..., None, :] + nodes[:, None] * self.grid
        scores = jnp.clip(self.scores.to_scores(inside)[0], -_LARGEST_SCORE, _LARGEST_SCORE)
        # About the first, so that a value with no cell keeps all its digits.
        first, others = scores[..., 0, :], scores - scores[..., :1, :]
        mean, square = ((weights[:, None] * x).sum(-2) for x in (others, others**2))
        return first + mean, square - mean**2

    def _step(
        self,
        state: State,
        time: Array,
        row: Array,
        effects: Array,
        seen: Any,
        outcome: Callable[[Prediction], tuple[Array, Array]],
    ) -> tuple[State, tuple[Prediction, Array]]:
        """Predict one step, ask `outcome` for what `_read` makes of it, and learn from that."""
        own, shared, lags, phase = state.own, state.shared, self.lags, row % self._period
        season, phase_squares, phase_count, last = jnp.unstack(_rows(state.phases, phase), axis=-1)
        unsure = _rows(state.phase_variances, phase)[..., 0]
        location, variance, covariances = self._moments(own.mean, shared, time, effects)
        location, variance = location + season - own.center, variance + unsure

        (prior, phase_prior), (squares, count) = self.freedom.T, jnp.unstack(own.scale, axis=-1)
        of_series = (prior + squares) / (prior + count)
        usual = phase_prior * self.phase_scale**2 * of_series
        of_phase = (usual + phase_squares) / (phase_prior + phase_count)
        freedom = jnp.minimum(prior + count, phase_prior + phase_count)
        scale = self.scale * jnp.sqrt((variance + own.shift.variance) * of_phase)
        prediction = Prediction(location, scale, jnp.sqrt(freedom / 1.5))

        read, within = outcome(prediction)
        read = jnp.where(seen, read, location)
        z, limit = prediction.standardized(read), self.limit * jnp.sqrt(jnp.maximum(own.unrest, 1))
        wild = jnp.where(jnp.abs(z) > self.limit, read - location, 0)
        # The same wild error in two cycles running is a change in the season, if not in the level.
        again = (jnp.abs(wild - last) < jnp.abs(wild) / 2) & (self.period > 1)
        again &= jnp.abs(own.shift.signal) < _ALARM / 2
        used, jump = seen & (jnp.abs(z) <= limit) & ~again, jnp.where(again, wild, 0)
        bounded = jnp.where(used, prediction.score(jnp.clip(z, -self.limit, self.limit)), location)
        unrest = _MEMORY_OF_UNREST * own.unrest
        unrest += (1 - _MEMORY_OF_UNREST) * jnp.minimum(jnp.abs(z), limit) ** 2

        # The variances go on as if a wild value had been used, or paths could not share them.
        taken = own.shift.variance / (own.shift.variance + variance) * (bounded - location)
        error, gain = bounded - location - taken, jnp.where(seen, 1 / variance, 0)
        mean = _pushed(own.mean, location, lags) + covariances * (gain * error)[..., None]
        mean = jnp.concatenate(
            [jnp.where(used | again, read, location)[..., None], mean[..., 1:]], -1
        )
        mean += (self.slope + taken + jump / self.period)[..., None] * (
            np.arange(mean.shape[-1]) == lags
        )
        square = ((error / self.scale) ** 2 + within / self.scale**2) / variance
        sums = _MEMORY_OF_SCALE * own.scale + jnp.stack([square, jnp.ones_like(square)], -1)
        # An error says little of a phase's noise while the phase's effect is unknown.
        phase_sums = (
            jnp.where(used, _MEMORY_OF_PHASE * old + new / variance, old)
            for old, new in ((phase_squares, square), (phase_count, 1))
        )
        change = jnp.where(used & (wild == 0), unsure * gain * (error - own.center), jump)
        learned = jnp.stack([season + change, *phase_sums, wild - jump], -1)

        begun = jnp.where(seen, 1, shared.begun)  # Gaps before the first value change nothing.
        covariance = self._updated(shared.covariance, covariances, variance, seen)
        state = State(
            Own(
                jnp.where(begun[..., None] > 0, mean, own.mean),
                jnp.where(used[..., None], sums, own.scale),
                jnp.where(seen, unrest, own.unrest),
                own.center + change / self.period,
                self._shifted(own, z, taken, variance, seen, used),
            ),
            Shared(
                jnp.where(begun[..., None, None] > 0, covariance, shared.covariance),
                _pushed(shared.effects, begun * effects[..., 0], lags),
                begun,
            ),
            _with_rows(state.phases, phase, learned),
            _with_rows(
                state.phase_variances,
                phase,
                (unsure * (1 - unsure * gain) + begun * self.season[:, 1])[..., None],
            ),
        )
        values = mean[..., 0] - mean[..., lags + 1] * effects[..., 0]
        values -= state.own.shift.total / jnp.maximum(self._reversion, 0.01)
        for_network = jnp.where(self.wanders > 0, jnp.where(used, z, 0), values)
        return state, (prediction, for_network)

    @property
    def _reversion(self) -> Array:
        """`φ(1)`, which the level moves by if the series moves by 1. It is 0 for a random walk."""
        return 1 - jnp.diagonal(self.weights).sum(0)

    def _shifted(
        self, own: Own, z: Array, taken: Array, variance: Array, seen: Any, used: Array
    ) -> Shift:
        """If the errors have long had one sign, the level is learned afresh."""
        signal, doubt, total = own.shift
        unrest = jnp.maximum(own.unrest, 1)
        heard = jnp.clip(z / jnp.sqrt(unrest), -_LOUDEST, _LOUDEST)
        signal = jnp.where(seen, heard + _MEMORY_OF_SIGNAL * (signal - heard), signal)
        alarm = used & (jnp.abs(signal) > _ALARM) & (z * signal > 1) & (self.limit < HUGE)
        doubt = jnp.where(used, doubt * (variance / (doubt + variance)), doubt)
        afresh = 10 * jnp.minimum(unrest, HUGE) * self._reversion**2
        return Shift(jnp.where(alarm, 0, signal), jnp.where(alarm, afresh, doubt), total + taken)

    def _moments(
        self, mean: Array, shared: Shared, time: Array, effects: Array
    ) -> tuple[Array, Array, Array]:
        """The next step's mean and variance without the season, and its covariances."""
        lags, features = self.lags, len(self.weights)
        own, angles = jnp.diagonal(self.weights).T, self.frequencies * time.astype(mean.dtype)
        push = effects.sum(-1, keepdims=True) - (own * shared.effects).sum(-1, keepdims=True)
        parts = own, jnp.ones_like(push), push, jnp.cos(angles), jnp.sin(angles)
        loadings = jnp.concatenate([x + jnp.zeros_like(push) for x in parts], -1)
        spread = (shared.covariance * loadings[..., None, :]).sum(-1)
        location = (loadings * mean).sum(-1)
        variance = 1 + jnp.maximum((loadings * spread).sum(-1), 0)
        if features > 1:  # What is unknown of the other features' lags counts as noise.
            others = self.weights * ~np.eye(features, dtype=bool)[..., None]
            past = mean[..., :lags] - mean[..., lags + 1, None] * shared.effects
            location += (others * past[..., None, :, :]).sum((-2, -1))
            others *= (self.scale / self.scale[:, None])[..., None]
            unknown = shared.covariance[..., :lags, :lags]
            doubt = jnp.einsum("fgi,...gij,fgj->...f", others, unknown, others, precision="highest")
            variance += jnp.maximum(doubt, 0)
        return location, variance, _pushed(spread, jnp.zeros_like(variance), lags)

    def _updated(self, covariance: Array, covariances: Array, variance: Array, seen: Any) -> Array:
        """The covariance with the new step as the first lag, and given its value if it was seen."""
        lags, first = self.lags, np.arange(covariance.shape[-1]) == 0
        covariances = jnp.where(first, variance[..., None], covariances)
        moved = _pushed(covariance, jnp.zeros_like(covariances), lags)
        moved = _pushed(jnp.swapaxes(moved, -1, -2), covariances, lags)
        moved = jnp.where(first[:, None], covariances[..., None, :], moved)
        root = covariances * (seen / jnp.sqrt(variance))[..., None]
        noise = _JITTER * root**2 + self.drift
        change = noise[..., None] * np.eye(len(first), dtype=bool)
        return moved - root[..., None] * root[..., None, :] + change

    def _whitened(self, z: Array, seen: Array) -> tuple[Array, Array]:
        """Each error given those before it that were seen, and the log of its scale."""
        features = len(self.correlation)
        if features == 1:
            return z / self.correlation[0], jnp.log(self.correlation[0])

        def eliminate(carry: Any, j: Array) -> tuple[Any, None]:
            z, covariance = carry
            chosen = jnp.arange(features) == j
            column = jnp.where(chosen, covariance, 0).sum(-1)
            error, variance, known = (
                jnp.where(chosen, x, 0).sum(-1, keepdims=True) for x in (z, column, seen)
            )
            gain = jnp.where((jnp.arange(features) > j) & (known > 0), column / variance, 0)
            return (z - gain * error, covariance - gain[..., None] * column[..., None, :]), None

        whole = (self.correlation[:, None] * self.correlation).sum(-1)
        whole += jnp.zeros_like(seen, z.dtype)[..., None]
        z, covariance = lax.scan(eliminate, (z, whole), jnp.arange(features - 1))[0]
        variances = jnp.where(np.eye(features, dtype=bool), covariance, 0).sum(-1)
        return z / jnp.sqrt(variances), jnp.log(variances) / 2

    def _validate(self) -> None:
        if self.weights.ndim != 3 or self.effects.ndim != 3 or not self.lags:
            raise ValueError(f"KalmanFilter: weights cannot have shape {self.weights.shape}.")
        for name, (_, shape) in _layout(*self.sizes, self.lags).items():
            if (found := getattr(self, name).shape) != shape:
                raise ValueError(f"KalmanFilter: {name} must have shape {shape}, got {found}.")
        require(self, "scores", self.scores, NormalScores)
        if len(self.scores.values) != len(self.weights):
            raise ValueError(f"KalmanFilter: scores must be for {len(self.weights)} features.")


def identity_values(features: int, covariates: int, lags: int) -> dict[str, np.ndarray]:
    """The arrays of the filter that changes nothing."""
    layout = _layout(features, covariates, lags).items()
    return {name: np.full(shape, x) for name, (x, shape) in layout} | {
        "correlation": np.eye(features)
    }


def _layout(features: int, covariates: int, lags: int) -> dict[str, tuple[float, tuple[int, ...]]]:
    """Each field's value in the identity, and its shape."""
    size = lags + 2 + 2 * WAVES
    each = {
        "weights": (0.0, (features, lags)),
        "effects": (0.0, (2, covariates)),
        "mean": (0.0, (size,)),
        "covariance": (0.0, (size, size)),
        "drift": (0.0, (size,)),
        "frequencies": (0.0, (WAVES,)),
        "season": (0.0, (2,)),
        "freedom": (HUGE, (2,)),
        "correlation": (0.0, (features,)),
        "limit": (HUGE, ()),
        **dict.fromkeys(("period", "scale", "phase_scale"), (1.0, ())),
        **dict.fromkeys(("slope", "wanders", "grid"), (0.0, ())),
    }
    return {name: (x, (features, *shape)) for name, (x, shape) in each.items()} | {
        "stiffness": (1.0, ())
    }


def _pushed(state: Array, new: Array, lags: int) -> Array:
    """Along the last axis: `new` as the first lag, and the oldest dropped."""
    new = new[..., None] + jnp.zeros_like(state[..., :1])
    return jnp.concatenate([new, state[..., : lags - 1], state[..., lags:]], -1)


def _rows(table: Array, phase: Array) -> Array:
    """Each feature's own row, or rows, of a table of shape `(rows, ..., features, k)`."""
    if phase.ndim > 1:
        return jax.vmap(_rows, (None, 0))(table, phase)

    def row(column: Array, index: Array) -> Array:
        return lax.dynamic_index_in_dim(column, index, keepdims=False)

    return jax.vmap(row, (-2, 0), -2)(table, phase)


def _with_rows(table: Array, phase: Array, rows: Array) -> Array:
    """The table with the rows that `_rows` reads replaced."""

    def update(column: Array, row: Array, index: Array) -> Array:
        return lax.dynamic_update_index_in_dim(column, row, index, 0)

    return jax.vmap(update, (-2, -2, 0), -2)(table, rows, phase)
