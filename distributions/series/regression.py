"""Regression whose errors have a level and a season for each series, both of which may drift.

The rows are rotated into strata with independent errors: the series' means, the phases' means, and
bands of the cosine transform over the cycles, in which a random walk is white. One Gram matrix for
each stratum then gives the marginal likelihood of any variances and any order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

_PENALTY = 2.0  # Akaike's, for each coefficient or variance, in twice the log-likelihood.
# Squares of t-statistics: within the first a root is 1, the second halves that doubt if the drift
# has it, and at the third a root above 1 keeps half of its excess.
_ROOT_DOUBT, _STRONG_DRIFT, _GROWTH_DOUBT = 3.0, 10.0, 30.0
_RIDGE = 1e-11
_RATIOS = np.append(0, np.geomspace(0.25, 1e12, 40))
_BANDS, _DEAR_PHASES = 16, 25


class Parts(NamedTuple):
    """Columns of shape `(count, time, k)` as sums of means over a series, its waves and a phase."""

    level: np.ndarray
    amplitudes: np.ndarray
    waves: np.ndarray
    offset: np.ndarray  # The weighted mean that was taken from the waves.
    season: np.ndarray  # Shape (count, 1, period, k).
    weights: np.ndarray  # Of each phase.
    spectrum: np.ndarray  # The weighted rest, with shape (count, cycles, period, k).


class Components(NamedTuple):
    """The expected parts of one column given its values, each of shape `(count, time)`."""

    level: np.ndarray
    waves: np.ndarray
    season: np.ndarray
    amplitudes: np.ndarray  # Shape (count, 2, waves).


class Regression:
    """The last column on the first few, by maximum marginal likelihood with a penalty.

    Args:
        columns: Shape `(count, time, k)`.
        weights: Shape `(count, time)`, with 0 at the gaps.
        sizes: The numbers of leading columns to choose among.
        period: That of the season, or 1.
        frequencies: Those of the waves that each series has.

    Attributes:
        ratios: The variances of the levels, of the season and of the drifts of those two, each
            over that of the noise in the first stratum that it reaches.
        size: The number of columns that was chosen.
        criterion: Minus twice the penalised log-likelihood, without a price for the frequencies.
    """

    def __init__(
        self,
        columns: np.ndarray,
        weights: np.ndarray,
        sizes: Sequence[int],
        period: int,
        frequencies: Sequence[float],
    ) -> None:
        self._weights, self._period, self._frequencies = weights, period, frequencies
        self.rows, self._sizes = int(np.count_nonzero(weights)), np.array(sizes)
        parts = self._parts(columns)
        count, cycles = parts.spectrum.shape[:2]
        self._power = _walk_power(cycles)
        common = parts.spectrum.mean(2, keepdims=True)
        phases = np.count_nonzero(parts.weights) - count
        strata = [
            (parts.level * np.sqrt(weights.sum(1))[:, None, None], count, (1, 0, 0, 0)),
            (parts.season * np.sqrt(parts.weights), max(phases, 0), (0, 1, 0, 0)),
            (parts.spectrum[:, 0], 0, (0, 0, 0, 0)),
        ]
        edges = np.unique(np.geomspace(1, cycles, _BANDS).round().astype(int))
        for band in map(slice, edges[:-1], edges[1:]):
            power, size = self._power[band].mean(), count * (band.stop - band.start)
            strata.append((common[:, band] * period**0.5, size, (0, 0, power, 0)))
            if period > 1:
                contrasts = parts.spectrum[:, band] - common[:, band]
                strata.append((contrasts, size * (period - 1), (0, 0, 0, power)))
        rows, counts, loadings = zip(*strata, strict=True)
        flat = [x.reshape(-1, columns.shape[-1]) for x in rows]
        self._grams = np.array([x.T @ x for x in flat])
        self._counts, self._loadings = np.array(counts), np.array(loadings, float)
        self._choose([0] * (count > 1) + [1, 3] * (period > 1) + [2] * (cycles > 1))
        # Learning a long season costs a first cycle of large errors, which no forecast pays again.
        # So its phases but the first few are priced as Akaike would.
        ratio, later = self.ratios[1], max(phases - _DEAR_PHASES * count, 0)
        self.criterion -= later * (np.log1p(ratio) - ratio / (1 + ratio) * (1 + phases / self.rows))

    @property
    def gram(self) -> np.ndarray:
        """That of the columns, with the errors whitened."""
        return np.tensordot(1 / (1 + self._loadings @ self.ratios), self._grams, 1)

    @property
    def drifts(self) -> tuple[float, float]:
        """Over the noise's variance: what a step adds to the level's, and a cycle to a phase's."""
        slowest = (2 * np.sin(np.pi / 2 / len(self._power))) ** 2
        return self.ratios[2] * slowest / self._period**2, self.ratios[3] * slowest

    def components(self, column: np.ndarray) -> Components:
        """Those of the errors of some coefficients, of shape `(count, time)`."""
        parts, (count, length) = self._parts(column[..., None]), column.shape
        kept = self.ratios[:, None] * np.stack(
            [*np.ones((2, len(self._power))), *[self._power] * 2]
        )
        kept = (kept / (1 + kept))[:, None, :, None, None]
        common = parts.spectrum.mean(2, keepdims=True)

        def by_step(spectrum: np.ndarray) -> np.ndarray:
            whole = np.broadcast_to(spectrum, parts.spectrum.shape)
            return whole.reshape(count, -1)[:, :length]

        level, season = (
            fft.idct(x, axis=1, norm="ortho")
            for x in (kept[2] * common, kept[3] * (parts.spectrum - common))
        )
        # The filter's season and waves have plain means of 0, where these have weighted ones.
        fixed = kept[1, :, :1] * parts.season
        center = _mean(fixed[:, 0], parts.weights[:, 0] > 0)[:, None]
        return Components(
            by_step(kept[0] * parts.level[:, None] + level + center - parts.offset[:, None]),
            (parts.waves + parts.offset)[..., 0],
            by_step(fixed + season - center),
            parts.amplitudes.reshape(count, 2, -1),
        )

    def _parts(self, columns: np.ndarray) -> Parts:
        weights, length = self._weights[..., None], columns.shape[1]
        level = _mean(columns, weights)
        angles = np.outer(np.arange(length), self._frequencies)
        basis = np.hstack([np.cos(angles), np.sin(angles)])[None]
        basis = basis - (means := _mean(basis, weights))
        weighted, ridge = np.swapaxes(basis * weights, 1, 2), 1e-6 * np.eye(basis.shape[-1])
        rest = columns - level
        amplitudes = np.linalg.solve(weighted @ basis + ridge, weighted @ rest)
        rest -= (waves := basis @ amplitudes)
        rest, weights = by_phase(rest, self._period), by_phase(weights, self._period)
        season = _mean(rest, weights)
        spectrum = fft.dct((rest - season) * np.sqrt(weights), axis=1, norm="ortho")
        totals = weights.sum(1, keepdims=True)
        return Parts(level, amplitudes, waves, means @ amplitudes, season, totals, spectrum)

    def _choose(self, free: list[int]) -> None:
        """Search one ratio at a time, with the best number of columns for each."""
        self.ratios, sizes = np.zeros(4), self._sizes
        penalties = _PENALTY * sizes * self.rows / np.maximum(self.rows - sizes - 1, 1)
        prices = np.array([_PENALTY, _PENALTY, np.log(self.rows), _PENALTY])
        for index in free * min(len(free), 2) or [0]:
            # A drift that is far above the noise at every frequency is better called a root.
            tried = _RATIOS if index < 2 else _RATIOS[_RATIOS * self._power[-1] < 2]
            ratios = np.tile(self.ratios, (len(tried), 1))
            ratios[:, index] = tried * (index in free)
            variances = 1 + ratios @ self._loadings.T
            factors = _cholesky(np.tensordot(1 / variances, self._grams, 1))
            # The last row of a factor has what each column explains beyond those before it.
            squares = np.cumsum(np.square(factors[:, -1])[:, ::-1], 1)[:, ::-1]
            price = np.log(variances) @ self._counts + (ratios > 0) @ prices
            criteria = self.rows * np.log(squares[:, sizes]) + penalties + price[:, None]
            best, size = np.unravel_index(criteria.argmin(), criteria.shape)
            self.ratios, self.size, self.criterion = ratios[best], sizes[size], criteria.min()


def shrunk_solution(gram: np.ndarray, size: int, root: int, rows: int) -> np.ndarray:
    """Least squares on the first `size` columns, with doubts about the long run."""
    free, coefficients = list(range(size)), np.zeros(size)

    def factor(columns: list[int]) -> np.ndarray:
        basis = np.eye(len(gram))[[*columns, -1]]
        basis[-1, :size] = -coefficients
        return _cholesky(basis @ gram @ basis.T)

    def solved(columns: list[int]) -> tuple[np.ndarray, float]:
        """The coefficients with those of these columns estimated, and the sum of squares."""
        lower, found = factor(columns), coefficients.copy()
        found[columns] = np.linalg.solve(lower[:-1, :-1].T, lower[-1, :-1])
        return found, lower[-1, -1] ** 2

    def last(column: int, without: int = -1) -> tuple[float, float]:
        """A coefficient's estimate and variance."""
        others = [x for x in free if x not in (column, without)]
        (own, _), (explained, left) = factor([*others, column])[-2:, -2:]
        return explained / own, (left / own) ** 2 / max(rows - size, 1)

    (estimate, variance), (drift, drift_variance) = last(root), last(0, without=root)
    if estimate > 0:  # A trend that speeds up seldom goes on doing so, unless it is beyond doubt.
        coefficients[root] = estimate**3 / (estimate**2 + _GROWTH_DOUBT * variance)
    else:
        # Under a unit root the estimate leans below it (Dickey and Fuller, 1979), and would pull
        # every forecast back to an old mean. A strong drift takes that bias away.
        doubt = _ROOT_DOUBT / (1 + drift**2 / drift_variance / _STRONG_DRIFT)
        coefficients[root] = _garrote(estimate, doubt * variance)
    free.remove(root)
    if not coefficients[root]:
        coefficients[0] = _garrote(*last(0))
        free.remove(0)
    lagged, least = solved(free)
    if estimate > -0.5:
        return lagged
    # Weak lags shrink together towards white noise, by as much as Akaike says that they cost.
    coefficients[:], coefficients[root] = 0, -1
    white, most = solved(list(range(root)))
    gain = rows * np.log(most / least)
    return white + (lagged - white) * (1 - 2 * (size - root) / max(gain, 2 * (size - root)))


def _garrote(estimate: float, variance: float) -> float:
    """0 for an estimate within its standard error, and nearly all of a larger (Breiman, 1995)."""
    return estimate - variance / estimate if estimate**2 > variance else 0.0


def _cholesky(gram: np.ndarray) -> np.ndarray:
    """The factor, also where columns repeat, as a full set of indicators and the constant do."""
    diagonal = np.diagonal(gram, axis1=-2, axis2=-1)[..., None]
    return np.linalg.cholesky(gram + (_RIDGE * diagonal + 1e-12) * np.eye(gram.shape[-1]))


def by_phase(array: np.ndarray, period: int) -> np.ndarray:
    """Shape `(count, time, ...)` as `(count, cycles, period, ...)`, with zeros at the end."""
    count, length, *rest = array.shape
    padding = np.zeros((count, -length % period, *rest))
    return np.concatenate([array, padding], 1).reshape(count, -1, period, *rest)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(1, keepdims=True)
    return (values * weights).sum(1, keepdims=True) / np.where(total > 0, total, 1)


def _walk_power(length: int) -> np.ndarray:
    """The variances of a random walk's cosine transform, over the first after the mean's."""
    sines = np.sin(np.pi / 2 * np.arange(1, length) / length)
    return np.append(0, (sines[:1] / sines) ** 2)
