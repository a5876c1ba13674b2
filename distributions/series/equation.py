"""One feature's equation in a `KalmanFilter`, estimated on the host.

A regression alternates with what it needs: the gaps drawn given the rest (stochastic EM), a
Gauss-Newton step for the covariates, and weights from the errors. Glitches become gaps first.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, sparse
from scipy.sparse.linalg import spsolve

from bijectors.recurrent.kalman import HUGE, WAVES
from distributions.series.regression import Components, Regression, by_phase, shrunk_solution
from distributions.series.scales import (
    among_largest,
    glitch_limit,
    inverse_gamma,
    local_variances,
    typical_change,
)
from distributions.series.seasons import Terms, neighbours, strongest_period

_ROUNDS, _MOST_MOVES, _PATIENCE, _MOST_PASSES = 3, 14, 3, 10
_FEWEST_TO_SEARCH = 12


class Equation:
    """`φ(B) (y - g β x) = level + waves + season + g δ x + noise`, fitted when it is built.

    Args:
        values: Shape `(count, time)`, with NaN at the gaps. Each series has two values or more.
        widths: The standard deviation of each value within its cell.
        covariates: Shape `(count, time, c)`.
        weights: Those of the user, shaped as `values`.
        lags: The highest order to consider.

    Attributes:
        seen: Whether each value is neither a gap nor a glitch.
        errors: Those of the steps from `reach` on, over each series' scale; 0 if not `scored`.
    """

    def __init__(
        self,
        values: np.ndarray,
        widths: np.ndarray,
        covariates: np.ndarray,
        weights: np.ndarray,
        lags: int,
    ) -> None:
        count, self._rng = len(values), np.random.default_rng(0)
        self.seen, self._x, self._given = ~np.isnan(values), covariates, weights
        self._first = self.seen.argmax(1)[:, None]
        self._last = values.shape[1] - 1 - self.seen[:, ::-1].argmax(1)[:, None]
        # A series gives up a row for each lag, and each coefficient needs a few rows.
        span = int(np.median(self._last - self._first)) + 1
        self.reach = int(np.clip(min(span // 3, self.seen.sum() // 6), 1, lags))
        self._y = _interpolated(values, self.seen)
        widths = np.hypot(np.where(self.seen, widths, 0), 1e-6 * np.abs(self._y))
        self._dither = widths * self._rng.uniform(-(3**0.5), 3**0.5, values.shape)
        self._scales = typical_change(self._y + self._dither, self.seen)
        self._gains = self._scales / self._scales.mean()
        self._phi, self._effects = np.ones(1), np.zeros((2, covariates.shape[-1]))
        self._others, self._cross = np.zeros((count, values.shape[1], 0)), np.zeros((0, 0))
        self._precisions = np.ones(values.shape)

        self._terms = Terms()
        if self.scored.sum() >= _FEWEST_TO_SEARCH:
            self._drop_glitches()
            for _ in range(2):
                self._settle()
                self._search()
        self._settle()

    @property
    def scored(self) -> np.ndarray:
        """Whether each step from `reach` on has a value, and that many steps before it."""
        return (self.seen & self._inside)[:, self.reach :]

    @property
    def deviations(self) -> np.ndarray:
        """`y - g β x`, with the gaps filled."""
        return self._y - self._gains * (self._x @ self._effects[0])

    @property
    def log_likelihood(self) -> float:
        """The mean of a step's, but for a constant, with a variance for each series and phase."""
        variances = self._phases()[2] * self._scales**2
        terms = np.log(variances) + (self.errors * self._scales) ** 2 / variances
        return -float(terms[self.scored].mean()) / 2

    def finish(self, others: Sequence[np.ndarray]) -> None:
        """Take in the lags of the other features' `deviations`, or else the rows that are spare."""
        if len(others):
            self._others = np.stack(others, -1)
        else:
            self.reach = len(self._phi)
        self._regress()
        self._reweigh()

    def fields(self, lags: int) -> dict[str, Any]:
        """This feature's part of the filter's fields. `weights` has its own lags first."""
        scored, scales, parts = self.scored, self._scales, self._components
        freedom, variance = inverse_gamma(scales[:, 0] ** 2, scored.sum(1))
        phase_freedom, phase_scale, variances = self._phases()
        order, mean, covariance = len(self._phi), *self._opening()
        kept = [*range(order), lags, lags + 1]
        state, states = np.zeros(lags + 2 + 2 * WAVES), np.zeros((lags + 2 + 2 * WAVES,) * 2)
        state[kept], states[np.ix_(kept, kept)] = mean, covariance

        waves = np.arange(len(self._terms.frequencies))
        amplitudes = lags + 2 + np.stack([waves, WAVES + waves])
        states[amplitudes, amplitudes] = np.square(parts.amplitudes).mean((0, 1))
        drift, (level_drift, season_drift) = 0 * state, self._noise * np.array(self._fit.drifts)
        # A frequency is known only as well as the data's length allows, so a wave forgets as fast.
        drift[lags], drift[amplitudes] = level_drift, 8 / scored.shape[1] ** 2
        season, period = 0.0, self._terms.period
        if period > 1:  # No phase may look like a glitch the first time.
            unsure = self._noise * period / scored.sum(1).mean()
            season = np.square(parts.season).mean() + unsure * min(self._fit.ratios[1], 1)
            season = max(season, np.square(parts.season).max() / 16)

        weights = np.zeros((1 + self._others.shape[-1], lags))
        weights[0, :order], weights[1:, : self._cross.shape[1]] = self._phi, self._cross
        blocks = np.array_split(self.deviations / scales, np.clip(scored.shape[1] // 8, 1, 6), 1)
        wanders = np.concatenate([block.mean(1) for block in blocks]).std() > 0.7
        return {
            "weights": weights,
            "effects": self._effects,
            "mean": state,
            "covariance": states,
            "slope": self._slope,
            "drift": drift,
            "frequencies": np.pad(self._terms.frequencies, (0, WAVES - len(waves))),
            "period": period,
            "season": (season, season_drift),
            "scale": variance**0.5,
            "phase_scale": phase_scale,
            "freedom": (freedom, phase_freedom),
            "limit": glitch_limit((self.errors / np.sqrt(variances))[scored]),
            "wanders": wanders or freedom < HUGE,
        }

    @property
    def _inside(self) -> np.ndarray:
        time = np.arange(self.seen.shape[1])
        return (time >= self._first + self.reach) & (time <= self._last)

    def _drop_glitches(self) -> None:
        """Make gaps of the additive outliers (Tsay, 1988), the largest first."""
        spikes = (self._y - ndimage.median_filter(self._y, (1, 7), mode="mirror")) / self._scales
        spikes = np.abs(spikes) > glitch_limit(spikes[self.seen], self._spread(spikes))
        wild = spikes & ~self._inside  # The opening steps have no errors to show a glitch.
        self._regress()  # The covariates' effects first, or a rare one looks like a glitch.
        for _ in range(_MOST_PASSES):
            self.seen &= ~wild
            self._y = _interpolated(self._y, self.seen)
            self._terms = Terms(strongest_period(self._changes(), self.scored))
            self._regress()
            taps = np.append(1, -self._phi)
            sums, sizes = (
                signal.lfilter(weights, 1, np.pad(x, [(0, 0), (self.reach, 0)])[:, ::-1])[:, ::-1]
                for weights, x in ((taps, self.errors), (taps**2, 1.0 * self.scored))
            )
            size = np.abs(sums) / np.sqrt(np.maximum(sizes, 1)) * self.seen
            # A run of glitches spoils so many errors that they look like a tail.
            limit = glitch_limit(size[self.seen], self._spread(size))
            for_spikes = min(limit, 4 * among_largest(size[self.seen], 10))
            size *= size > np.where(spikes, for_spikes, limit)
            wild = size > size.max() / 2
            wild &= size == ndimage.maximum_filter1d(size, 2 * len(taps), 1)
            wild = ndimage.binary_propagation(wild, np.ones((1, 3)), wild | spikes)
            if not wild.any():
                return

    def _spread(self, values: np.ndarray) -> float:
        """A standard deviation that a few glitches do not move."""
        sizes = np.abs(values[self.seen])
        return float(np.sqrt(np.square(np.minimum(sizes, among_largest(sizes, 1))).mean()))

    def _changes(self) -> np.ndarray:
        """Those from step to step, with the largest few cut back."""
        changes = np.diff(self.deviations + self._dither)[:, self.reach - 1 :] / self._scales
        changes -= np.median(changes, 1, keepdims=True)
        limit = 2 * among_largest(np.abs(changes), 1)
        return np.clip(changes, -limit, limit) * self.seen[:, self.reach - 1 : -1]

    def _settle(self) -> None:
        self._regress()
        for _ in range(_ROUNDS):
            self._reweigh()
            self._refill()
            self._regress()

    def _search(self) -> None:
        """Change one term at a time. Two terms may pay only together, so a few moves may lose."""
        scored, conditional = self.scored, bool(self._x.shape[-1])

        @functools.cache
        def criterion(terms: Terms) -> float:
            return self._regression(terms).criterion + terms.price(len(scored), scored.sum())

        path = [self._terms]
        while len(path) <= _MOST_MOVES and min(path, key=criterion) in path[-_PATIENCE:]:
            # The lags hide a smooth season from the errors, and the series itself hides a weak one.
            signals = [self.errors, self.errors + self._components.season, self._changes()]
            signals.append(self._without_known_waves())
            options = neighbours(self._terms, criterion, signals, scored, conditional)
            if not (new := [terms for terms in options if terms not in path]):
                break
            path.append(min(new, key=criterion))
            self._adopt(path[-1])
        self._adopt(min(path, key=criterion))

    def _adopt(self, terms: Terms) -> None:
        """Regress on these terms. The covariates' effects stay, to keep criteria comparable."""
        self._terms, direct = terms, self._effects[0]
        self._regress()
        self._effects[0] = direct

    def _without_known_waves(self) -> np.ndarray:
        """The series less its trend, its waves and its season."""
        values = signal.detrend(self.deviations[:, self.reach :] / self._scales)
        parts = self._fit.components(values)
        return values - parts.waves - parts.season

    def _regression(self, terms: Terms) -> Regression:
        """That of each change on the fixed columns, the last value and the changes before it."""
        reach, gains = self.reach, self._gains[..., None]
        past = _lagged(self.deviations[..., None], reach)
        changes = -np.diff(past, axis=2)
        fixed = [self._levels(terms), gains * self._filtered(self._x)]
        fixed += [gains * self._x[:, reach:]] * terms.lasting
        columns = [*fixed, past[:, :, 1], changes[:, :, 1:, 0]]
        start = sum(x.shape[-1] for x in fixed) + 1
        sizes = range(start, start + reach)
        if others := self._others.shape[-1]:  # Its own order stays, and theirs is chosen.
            theirs = _lagged(self._others, reach)[:, :, 1:]
            theirs = np.concatenate([theirs[:, :, :1], -np.diff(theirs, axis=2)], 2)
            most = min(reach, self.scored.sum() // (4 * others))
            columns[-1] = columns[-1][..., : len(self._phi) - 1]
            columns.append(theirs[:, :, :most].reshape(*past.shape[:2], -1))
            start += len(self._phi) - 1
            sizes = range(start, start + most * others + 1, others)
        target = changes[:, :, 0] + self._dither[:, reach:, None]
        design = np.concatenate([*columns, target], -1) / self._scales[..., None]
        return Regression(design, self._weights, sizes, terms.period, terms.frequencies)

    def _levels(self, terms: Terms) -> np.ndarray:
        """The columns that set the level: a constant, and maybe a series' opening and the time."""
        count, length = self.seen.shape
        columns = [np.ones((count, length - self.reach))]
        if count > 1:  # The lags know this for free, and would win by a unit root (Mundlak, 1978).
            opening = np.minimum(self._first + np.arange(self.reach), self._last)
            columns.append(np.take_along_axis(self.deviations, opening, 1).mean(1, keepdims=True))
        if terms.slope:
            columns.append(np.arange(self.reach - length, 0))
        return np.stack(np.broadcast_arrays(*columns), -1)

    @property
    def _weights(self) -> np.ndarray:
        weights = self.scored * (self._given * self._precisions)[:, self.reach :]
        return weights / weights[self.scored].mean()

    def _filtered(self, values: np.ndarray) -> np.ndarray:
        """`φ(B)` of values of shape `(count, time, ...)`, from `reach` on."""
        if not values.size:
            return values[:, self.reach :]
        return signal.lfilter(np.append(1, -self._phi), 1, values, axis=1)[:, self.reach :]

    def _regress(self) -> None:
        """Set the coefficients, and the components and the errors that they leave."""
        terms, covariates, others = self._terms, self._x.shape[-1], self._others.shape[-1]
        self._fit = fit = self._regression(terms)
        levels = self._levels(terms)
        widths = [levels.shape[-1], covariates, covariates * terms.lasting]
        root, gram = sum(widths), fit.gram
        size = fit.size
        order = len(self._phi) if others else size - root
        coefficients = shrunk_solution(gram, size, root, fit.rows)
        on_levels, step, lasting, own, cross = np.split(coefficients, np.cumsum([*widths, order]))
        self._slope, self._phi = terms.slope * on_levels[-1], _on_values(own) + np.eye(order)[0]
        self._effects = np.stack([self._effects[0] + step, lasting if terms.lasting else 0 * step])
        if others:
            self._cross = _on_values(cross.reshape(-1, others)).T

        self._trend = levels @ on_levels
        pushed = self._gains * (self._x[:, self.reach :] @ self._effects[1]) + self._trend
        if others:
            theirs = _lagged(self._others, self.reach)[:, :, 1 : 1 + self._cross.shape[1]]
            pushed += np.einsum("ntlf,fl->nt", theirs, self._cross)
        left = self._filtered(self.deviations) + self._dither[:, self.reach :] - pushed
        self._components = parts = fit.components(left / self._scales)
        explained = parts.level + parts.waves + parts.season
        self._expected = pushed / self._scales + explained
        self.errors = self.scored * (left / self._scales - explained)

        # The components have taken up some of the noise, and so have the coefficients.
        residual = np.append(-coefficients, 1)
        kept = [*range(size), -1]
        spent = size + 2 * len(terms.frequencies) * len(left)
        self._noise = max(residual @ gram[np.ix_(kept, kept)] @ residual, 1e-12) / fit.rows
        self._noise *= (fit.rows + size) / max(fit.rows - spent, 1)
        self._shortfall = (
            self._noise * fit.rows / max((self._weights * self.errors**2).sum(), 1e-12)
        )

    def _reweigh(self) -> None:
        """Set each series' scale and gain, and the weights that the errors call for."""
        scored, old = self.scored, self._scales
        counts = scored.sum(1, keepdims=True)
        squares = self._shortfall * np.square(self.errors * old).sum(1, keepdims=True)
        variances = squares / np.maximum(counts, 1)
        freedom, usual = inverse_gamma(variances[:, 0], counts[:, 0])
        self._scales = np.sqrt((freedom * usual + squares) / (freedom + counts))
        change = old / self._scales
        self.errors, self._expected = self.errors * change, self._expected * change
        *by_step, amplitudes = self._components
        level, waves, season = (x * change for x in by_step)
        self._components = Components(level, waves, season, amplitudes * change[..., None])
        self._noise *= np.mean(change**2)
        if len(old) > 1 and self._effects.any():
            self._regain()

        seasonal = self._phases()[2]
        local = local_variances(self.errors / np.sqrt(seasonal), scored)
        self._precisions = np.pad(1 / (seasonal * local), [(0, 0), (self.reach, 0)], "edge")

    def _regain(self) -> None:
        """Each series' multiple of the covariates' effects, as a random effect."""
        scored, (direct, lasting), scales = self.scored, self._effects, self._scales
        push = self._filtered(self._x @ direct) + self._x[:, self.reach :] @ lasting
        counts = np.maximum(scored.sum(1, keepdims=True), 1)
        push = scored * (push - (scored * push).sum(1, keepdims=True) / counts)
        information = np.square(push).sum(1, keepdims=True) + 1e-12
        own = self._gains + scales * (self.errors * push).sum(1, keepdims=True) / information
        mean = np.average(own, weights=information / scales**2)
        variance = np.average(((own - mean) / scales) ** 2, weights=information)
        variance = max(variance - 1 / information.mean(), 0)
        self._gains = mean + (own - mean) * variance / (variance + 1 / information)

    def _phases(self) -> tuple[float, float, np.ndarray]:
        """The freedom and the scale of the phases' variances, and the variance at each step."""
        period = self._terms.period
        squares, counts = (by_phase(x, period).sum(1) for x in (self.errors**2, self.scored))
        freedom, usual = HUGE, max(squares.sum() / counts.sum(), 1e-12)
        if period > 1:
            variances = squares / np.maximum(counts - 1, 1)
            freedom, scale = inverse_gamma(variances.ravel(), counts.ravel() - 1)
        share = min(scale / usual, 1) if freedom < HUGE else 1
        variances = (freedom * share * usual + squares) / (freedom + counts)
        return freedom, share**0.5, variances[:, np.arange(self.errors.shape[1]) % period]

    def _refill(self) -> None:
        """Draw the gaps inside each series, given its other values and the present equation."""
        time = np.arange(length := self.seen.shape[1])
        gaps = np.flatnonzero(~self.seen & (time > self._first) & (time < self._last))
        if not len(gaps):
            return
        inside, taps = self._inside, np.append(1, -self._phi)
        errors = self._filtered(self.deviations) / self._scales - self._expected
        spread = np.sqrt(self._phases()[2] * self._shortfall)
        errors = errors / spread + self._rng.normal(size=errors.shape)
        errors, spread = (np.pad(x, [(0, 0), (self.reach, 0)], "edge") for x in (errors, spread))
        rows = sparse.diags_array((inside / spread).ravel())
        lagging = sparse.diags_array(taps, offsets=-np.arange(len(taps)), shape=rows.shape)
        reached = (rows @ lagging).tocsc()[:, gaps]
        # The opening steps have no equation of their own, so they stay near where they are.
        anchors = sparse.diags_array(np.where(inside.ravel()[gaps], 1e-9, 1.0))
        step = spsolve((reached.T @ reached + anchors).tocsc(), -reached.T @ errors.ravel())
        self._y.flat[gaps] += step * self._scales[gaps // length, 0]

    def _opening(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of the lags, the level and the gain, over all the steps."""
        scored, scales = self.scored, self._scales
        lags = _lagged(self.deviations[..., None], self.reach)[:, :, 1 : 1 + len(self._phi), 0]
        level = self._trend + self._components.level * scales
        states = np.dstack([lags, level, np.broadcast_to(self._gains, level.shape)])[scored]
        scales = np.broadcast_to(scales, scored.shape)[scored]
        mean = np.average(states, 0, scales**-2)
        standard = (states - mean) / scales[:, None]
        covariance = standard.T @ standard / len(states)
        covariance[-2, -2] += (1 + min(self._fit.ratios[0], 1) * (len(scored) - 1)) / len(states)
        return mean, covariance


def _lagged(values: np.ndarray, reach: int) -> np.ndarray:
    """Shape `(count, time, k)` as `(count, time - reach, lag, k)`, for the lags 0 to `reach`."""
    return np.swapaxes(sliding_window_view(values, reach + 1, axis=1), 2, 3)[:, :, ::-1]


def _on_values(coefficients: np.ndarray) -> np.ndarray:
    """Those of the last value and of the changes before it, as those of the lags."""
    on_lags = coefficients.copy()
    on_lags[1:] *= -1
    on_lags[:-1] += coefficients[1:]
    return on_lags


def _interpolated(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    filled, time = values.copy(), np.arange(values.shape[1])
    for i in np.flatnonzero(~seen.all(1) & seen.any(1)):
        filled[i] = np.interp(time, time[seen[i]], values[i, seen[i]])
    return filled
