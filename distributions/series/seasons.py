"""The search for a series' season and waves, and for the other terms that it may have."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, optimize

from bijectors.recurrent.kalman import LONGEST_PERIOD, WAVES
from distributions.series.regression import by_phase

_FEWEST_CYCLES = 1.5  # Of a wave. A season needs two.
_OVERSAMPLING = 8


class Terms(NamedTuple):
    """What an equation has beside its lags.

    Attributes:
        period: That of a season with an effect for each phase, or 1.
        frequencies: Those of smooth waves, whose periods need not be whole.
        slope: Whether the level has a linear trend.
        lasting: Whether the covariates' effects also pass through the lags.
    """

    period: int = 1
    frequencies: tuple[float, ...] = ()
    slope: bool = False
    lasting: bool = False

    def price(self, count: int, rows: int) -> float:
        """As in Schwarz's criterion, in which a frequency counts three times."""
        waves = len(self.frequencies) * (2 * count * np.log(rows / count) + 3 * np.log(rows))
        return waves + np.log(rows) * (4 * (self.period > 1) + 3 * self.slope + self.lasting)


def neighbours(
    terms: Terms,
    criterion: Callable[[Terms], float],
    signals: list[np.ndarray],
    seen: np.ndarray,
    conditional: bool,
) -> Iterator[Terms]:
    """The terms with one change each. Seasons and waves are those that stand out in `signals`."""
    yield terms._replace(slope=not terms.slope)
    if conditional:
        yield terms._replace(lasting=not terms.lasting)
    periods = {1, *(strongest_period(signal, seen) for signal in signals)}
    periods |= {int(np.lcm(period, terms.period)) for period in periods}
    for period in sorted(periods - {terms.period}):
        if period <= _longest(seen):
            yield terms._replace(period=period)
    for wave in terms.frequencies:
        yield terms._replace(frequencies=tuple(x for x in terms.frequencies if x != wave))
    if len(terms.frequencies) == WAVES or seen.shape[1] < 16:
        return

    def with_wave(frequency: float) -> Terms:
        return terms._replace(frequencies=(*terms.frequencies, frequency))

    peak = min({_peak(x, seen) for x in signals}, key=lambda x: criterion(with_wave(x)))
    price = with_wave(peak).price(len(seen), seen.sum()) - terms.price(len(seen), seen.sum())
    if criterion(with_wave(peak)) < criterion(terms) + price * 0.75:
        reach = np.pi / seen.shape[1]
        found = optimize.minimize_scalar(
            lambda x: criterion(with_wave(x)),
            bounds=(peak - reach, min(peak + reach, np.pi - reach)),
            options={"xatol": reach * 1e-3, "maxiter": 10},
        )
        yield with_wave(float(found.x))


def strongest_period(signal: np.ndarray, seen: np.ndarray) -> int:
    """The period whose phases' means are likeliest as random effects, or 1."""
    sizes = seen.sum(1, keepdims=True)
    signal = seen * (signal - (signal * seen).sum(1, keepdims=True) / np.maximum(sizes, 1))
    total, rows = np.square(signal).sum(), seen.sum() - len(seen)
    best, most = 1, 0.0
    for period in range(2, _longest(seen) + 1):
        sums, counts = (by_phase(x, period).sum(1) for x in (signal, seen))
        between = (sums**2 / np.maximum(counts, 1)).sum()
        phases, within = np.count_nonzero(counts) - len(seen), max(total - between, 1e-9 * total)
        if 0 < phases <= rows / 2 and between / phases > total / rows:
            gain = phases * np.log(total / rows / (between / phases))
            gain += (rows - phases) * np.log(total / rows / (within / (rows - phases)))
            best, most = (period, gain) if gain > most else (best, most)
    return best


def _longest(seen: np.ndarray) -> int:
    return min(seen.shape[1] // 2, LONGEST_PERIOD)


def _peak(signal: np.ndarray, seen: np.ndarray) -> float:
    """The frequency of the highest local maximum of the periodogram."""
    length = seen.shape[1]
    size = fft.next_fast_len(_OVERSAMPLING * length)
    power = np.square(np.abs(fft.rfft(signal * seen, size))).sum(0)
    cycles = np.arange(len(power)) * length / size
    allowed = (cycles >= _FEWEST_CYCLES) & (cycles < length / 2 - 1)
    allowed &= (power >= np.roll(power, 1)) & (power >= np.roll(power, -1))
    index = np.argmax(power * allowed) if allowed.any() else len(power) // 2
    return float(2 * np.pi * index / size)
