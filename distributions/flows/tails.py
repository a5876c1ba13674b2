"""The map that gives a flow its data's heavy tails before any training."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit, ndtri

from bijectors import constraints
from bijectors.core import Bijector, Param, param, static
from bijectors.kernels.products import row
from bijectors.math.hyperbolic import asinh, log_cosh, log_hypot, sinh
from bijectors.parameters import with_values
from distributions.stats.summary import DataSummary

_BENDS = np.geomspace(0.05, 1e4, 40)
_SKEWS = np.array(sorted(np.linspace(-2.1, 2.1, 15).round(1), key=abs))
_FOR_SYMMETRY = 2.0  # The nats, over all the rows, that are given up for less skew.
_REACH = 0.3  # The farthest row lies beyond this quantile of the farthest of as many draws.
_PAST_A_POWER_LAW = 5.0  # In an exponential tail's scales, beyond its usual largest value.
_BINS = 128
_LEAST_BEND = 1e-6
_MANY_ROWS = 100


class Tails(Bijector):
    """`y = center + sinh(bend * scale * (x + shift)) / bend`, which at a `bend` of 0 is a line.

    It is Johnson's SU map. A network sees bounded inputs, so it could not learn how the density
    goes on far beyond the bulk.

    Attributes:
        exponentiated: For each feature, 1 or -1 if its upper or lower tail goes through an
            exponential on its way to a half-line, and otherwise 0. Empty if none does.
    """

    center: Param = param(event_ndims=1)
    scale: Param = param(constraints.positive, event_ndims=1)
    bend: Param = param(event_ndims=1)
    shift: Param = param(event_ndims=1)
    exponentiated: tuple[int, ...] = static(default=())

    event_ndims_in = 1

    @classmethod
    def identity(cls, features: int, exponentiated: tuple[int, ...] = ()) -> "Tails":
        """The map that changes nothing."""
        zeros = np.zeros(features)
        return cls(zeros, np.ones(features), zeros, zeros, exponentiated)

    @property
    def _event_shape(self) -> tuple[int, ...]:
        return self.bend.shape[-1:]

    def _fields_for(self, x: Array) -> tuple[Array, Array, Array, Array]:
        center, scale, bend = (row(field, x) for field in (self.center, self.scale, self.bend))
        bent = jnp.abs(bend) > _LEAST_BEND
        return center, scale, jnp.where(bent, bend, 1), bent

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        center, scale, bend, bent = self._fields_for(x)
        line = scale * (x + row(self.shift, x))
        angle = jnp.where(bent, bend * line, 0)
        y = center + jnp.where(bent, sinh(angle) / bend, line)
        return y, (jnp.log(scale) + log_cosh(angle)).sum(-1)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        center, scale, bend, bent = self._fields_for(y)
        t = jnp.where(bent, bend * (y - center), 0)
        x = jnp.where(bent, asinh(t) / bend, y - center) / scale - row(self.shift, y)
        return x, -(jnp.log(scale) + log_hypot(t)).sum(-1)

    def _start(self, summary: DataSummary) -> Self:
        """For each feature, a likely bend and skew, if they beat a normal.

        Otherwise the tails are about those of Student's t, which predicts a normal from few rows.
        """
        doubt = 1.5 * max(1 / len(summary.data) - 1 / _MANY_ROWS, 0) * summary.flexible
        wider = 1 + 1.5 * doubt
        fields = np.tile([[0.0], [wider], [np.sqrt(doubt)], [0.0]], len(self.bend))
        for j, column in enumerate(summary.data.T if summary.data.ndim == 2 else ()):
            side = self.exponentiated[j] if self.exponentiated else 0
            if summary.flexible and (found := _bent(column, summary.weights, side)):
                fields[:, j] = np.multiply(found, [1, wider, 1, 1 / wider])
        names = "center", "scale", "bend", "shift"
        return with_values(self, dict(zip(names, fields, strict=True)))


def _half_line_skews(column: np.ndarray, side: int) -> np.ndarray:
    """Those to try. A long tail that is exponentiated throws rare draws out by many decades.

    So only the other tail is bent, unless a row is too far out for any power law to explain.
    """
    median, decile, top = np.quantile(side * column, [0.5, 0.9, 1])
    reach = (decile - median) / np.log(5) * (np.log(len(column) / 2) + _PAST_A_POWER_LAW)
    return np.array([-side * _SKEWS.max()]) if top - median < reach else _SKEWS


def _bent(column: np.ndarray, weights: np.ndarray, side: int) -> tuple[float, ...] | None:
    """The fields for a column, with the least skew that its rows allow.

    A few rows may show only one of two long tails.
    """
    skews = _half_line_skews(column[weights > 0], side) if side else _SKEWS
    median, (points, shares) = np.median(column), _binned(column, weights)
    t = _BENDS[:, None] * (points - median) + np.sinh(skews)[:, None, None]
    lines = np.arcsinh(t) / _BENDS[:, None]
    shifts = lines @ shares
    scales = np.sqrt((lines - shifts[..., None]) ** 2 @ shares)
    normal = np.sqrt((points - points @ shares) ** 2 @ shares)
    gains = len(column) * (np.log(normal / scales) - np.log1p(t * t) @ shares / 2)
    if gains.max(0).argmax() == len(_BENDS) - 1:  # A point mass, which no tail explains.
        return None
    # A sharp edge or a cluster is fitted best by a tail that runs on far past the last row.
    ends = (lines[..., [0, -1]] - shifts[..., None]) / scales[..., None] * [-1, 1]
    long = np.stack([skews <= 0, skews >= 0], -1)[:, None]
    gains[(ends * long).max(-1) < ndtri(_REACH ** (1 / len(column)))] = -np.inf
    skew = np.argmax(gains.max(1) > gains.max() - _FOR_SYMMETRY)
    best = gains[skew].argmax()
    # A few rows need little proof, as a needless bend costs far less than a missed one.
    if not gains.max() > max(np.log(len(column)) - 1, _FOR_SYMMETRY):
        return None
    bend, scale = _BENDS[best], scales[skew, best]
    return median - np.sinh(skews[skew]) / bend, scale, bend, shifts[skew, best] / scale


def _binned(column: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and the shares of runs of the sorted values. The outermost stand alone."""
    order = np.argsort(column)
    order = order[weights[order] > 0]
    ranks = len(order) * expit(np.log(2 * len(order)) * np.linspace(-1, 1, _BINS))
    starts, weights = np.unique(ranks.astype(int)), weights[order] / weights.sum()
    shares = np.add.reduceat(weights, starts)
    return np.add.reduceat(weights * column[order], starts) / shares, shares
