"""Checks of a distribution of one number against integrals of its density.

The rule here shares no code with the quadrature that gives the library's own moments.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from distributions.testing.subject import CHUNK, SIGMAS, Subject, near

_TOLERANCE = 1e-4
_REACH = 140.0  # The log of how far the integrals go, and of how near they come to a bound.
_TAIL_PANELS = 64
_ROUNDS = 16

# Clenshaw and Curtis's nodes on [0, 1]. They hold the ends, so no peak hides next to one.
_NODES = (1 - np.cos(np.pi * np.arange(9) / 8)) / 2


def _weights(nodes: np.ndarray) -> np.ndarray:
    return np.linalg.solve(np.vander(nodes, increasing=True).T, 1 / np.arange(1, len(nodes) + 1))


_FINE, _COARSE = _weights(_NODES), _weights(_NODES[::2])


class _Coordinate(NamedTuple):
    """A coordinate `u` over the reals, in which a power law is an exponential."""

    low: np.ndarray
    high: np.ndarray
    median: np.ndarray
    unit: np.ndarray

    def _by_kind(self, bounded: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        return np.where(
            has_low, np.where(has_high, bounded, rest[0]), np.where(has_high, *rest[1:])
        )

    def of(self, x: np.ndarray) -> np.ndarray:
        above, below = np.log((x - self.low) / self.unit), np.log((self.high - x) / self.unit)
        return self._by_kind(
            above - below, above, -below, np.arcsinh((x - self.median) / self.unit)
        )

    def place(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`x` and `dx / du`."""
        low, high, median, unit = self
        up, down = (high - low) * special.expit(u), (high - low) * special.expit(-u)
        above, below = unit * np.exp(u), unit * np.exp(-u)
        bounded = np.where(u < 0, low + up, high - down)
        x = self._by_kind(bounded, low + above, high - below, median + unit * np.sinh(u))
        return x, self._by_kind(up * special.expit(-u), above, below, unit * np.cosh(u))


class _Panels(NamedTuple):
    """Panels along the first axis and members along the last. The nodes come between them."""

    start: np.ndarray
    stop: np.ndarray
    x: np.ndarray
    log_prob: np.ndarray
    height: np.ndarray

    @property
    def masses(self) -> np.ndarray:
        return self.height * _FINE[:, None]

    @property
    def error(self) -> np.ndarray:
        coarse = (self.height[:, ::2] * _COARSE[:, None]).sum(1, keepdims=True)
        return np.abs(self.masses.sum(1, keepdims=True) - coarse)


def _integrated(subject: Subject, coordinate: _Coordinate, inner: np.ndarray) -> _Panels:
    """Panels between the points `inner` and far beyond them, of which the worst are halved."""

    def evaluate(start: np.ndarray, stop: np.ndarray) -> _Panels:
        x, slope = coordinate.place(start + _NODES[:, None] * (stop - start))
        log_prob = subject.at("log_prob", x.reshape(-1, subject.members)).reshape(x.shape)
        log_prob = np.where(log_prob < np.inf, log_prob, -np.inf)  # Far out, formulas may fail.
        return _Panels(start, stop, x, log_prob, np.exp(log_prob) * slope * (stop - start))

    steps = np.geomspace(1e-4, 1, _TAIL_PANELS)[:, None]
    first, last = inner[0], inner[-1]
    left = first - steps[::-1] * np.maximum(_REACH + first, 0)
    edges = np.concatenate([left, inner, last + steps * np.maximum(_REACH - last, 0)])[:, None]
    panels, count = evaluate(edges[:-1], edges[1:]), CHUNK // (2 * len(_NODES))
    for _ in range(_ROUNDS):
        order = np.argsort(-panels.error, axis=0)
        panels = _Panels(*(np.take_along_axis(array, order, 0) for array in panels))
        start, stop = panels.start[:count], panels.stop[:count]
        middle = (start + stop) / 2
        halves = evaluate(np.concatenate([start, middle]), np.concatenate([middle, stop]))
        pairs = zip(halves, panels, strict=True)
        panels = _Panels(*(np.concatenate([new, old[count:]]) for new, old in pairs))
    return panels


def check_by_quadrature(subject: Subject, draws: np.ndarray) -> None:
    """Check the mass, the draws of shape `(n, members)`, the tails and the moments."""
    draws, n = np.sort(draws, axis=0), len(draws)
    bounds = subject.distribution._bounds
    low, high = (np.broadcast_to(b, subject.batch).ravel() for b in (bounds.low, bounds.high))
    first, median, third = draws[[n // 4, n // 2, 3 * n // 4]]
    subject.require(first < third, "most draws are equal to {}", median)
    coordinate = _Coordinate(low, high, median, third - first)
    ranks = np.unique(np.ceil(n * special.expit(np.linspace(-11, 11, 384))).astype(int))
    x = draws[ranks - 1]
    inner = np.clip(coordinate.of(x), -_REACH, _REACH)
    panels = _integrated(subject, coordinate, inner)

    each = panels.masses.sum(1)
    total = each.sum(0)
    subject.require(near(total, 1, _TOLERANCE), "the density integrates to {}, not 1", total)
    before = panels.stop[:, 0] <= inner[:, None]
    below, above = (each * before).sum(1), (each * ~before).sum(1)
    # The mass below the k-th of n draws has a beta distribution.
    k = ranks[:, None]
    chance = np.minimum(special.betainc(k, n + 1 - k, below), special.betainc(n + 1 - k, k, above))
    worst = chance == chance.min(0)
    subject.require(
        ~worst | (chance > stats.norm.sf(SIGMAS) / 10),
        "the draws do not follow the density: a share of {} is below {}, where it has a mass of {}",
        *(k / n, x, below),
    )
    _check_tails(subject, x, below, above, coordinate.unit)
    _check_moments(subject, panels, coordinate)


def _check_tails(
    subject: Subject, x: np.ndarray, below: np.ndarray, above: np.ndarray, unit: np.ndarray
) -> None:
    slack = _TOLERANCE * (np.minimum(below, above) + 1e-2)
    for name, mass in (("cdf", below), ("sf", above), ("log_cdf", below), ("log_sf", above)):
        try:
            got = subject.at(name, x)
        except NotImplementedError:
            return
        log = name.startswith("log")
        subject.require(
            near(np.exp(got) if log else got, mass, slack),
            name + "({}) is {}, but the density's integral gives {}",
            *(x, got, np.log(mass) if log else mass),
        )
    levels = subject.at("cdf", x)
    back = subject.at("quantile", levels)
    subject.require(
        near(back, x, _TOLERANCE * unit + 1e-6 * np.abs(x)),
        "quantile({}) is {}, but cdf has that value at {}",
        *(levels, back, x),
    )


def _check_moments(subject: Subject, panels: _Panels, coordinate: _Coordinate) -> None:
    masses, far = panels.masses, np.abs(panels.start) > _REACH / 2

    def integral(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expectation, and the share of its size that lies in the outer half of the range."""
        terms = np.where(masses > 0, masses * values, 0)
        return terms.sum((0, 1)), (np.abs(terms) * far).sum((0, 1)) / np.abs(terms).sum((0, 1))

    shift, mean_outer = integral(panels.x - coordinate.median)
    variance, outer = integral((panels.x - coordinate.median - shift) ** 2)
    entropy, entropy_outer = integral(-panels.log_prob)
    size = coordinate.unit + np.abs(shift)
    expected = {"entropy": (entropy, 1 + np.abs(entropy), entropy_outer)}
    if not subject.distribution._circular:  # The mean of angles is a direction.
        expected["mean"] = coordinate.median + shift, size, mean_outer
        expected["variance"] = variance, variance, outer
        expected["stddev"] = np.sqrt(variance), np.sqrt(variance), outer
    for name, (value, scale, share) in expected.items():
        if (got := subject.statistic(name)) is None:
            continue
        got = got[:, 0]
        # Between these two shares the tail falls too slowly to tell.
        subject.require(
            (share < 0.45) | ~np.isfinite(got), name + " is {}, but its integral diverges", got
        )
        subject.require(
            (share > _TOLERANCE) | near(got, value, 2 * _TOLERANCE * scale),
            name + " is {}, but the density's integral gives {}",
            *(got, value),
        )
