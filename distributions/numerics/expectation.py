"""Expectations over one number by adaptive quadrature, with a verdict on whether they exist.

Terms are kept as `value * exp(log)`, since far in a tail the function overflows and the density
underflows. Beyond the last point that floats resolve, the integrand is continued as the power law
that it has become, or as one times a logarithm. If that does not fall, the expectation is infinite.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.math.elementary import epsilon
from bijectors.math.quadrature import gauss_legendre
from bijectors.math.undefined import nan_where
from distributions.numerics.line import Axis, Line

_PROBES = 48
_SPLITS_A_ROUND = 8
_LOST_MASS = 2e-3  # With more than this unaccounted for, the result is NaN.


class Point(NamedTuple):
    """What an integrand is a function of."""

    y: Array
    log_size: Array  # `log |y|` where `y` has overflowed.
    log_prob: Array
    median: Array


Integrand = Callable[[Point], Sequence[tuple[Array, Any]]]
Problem = Callable[[Any], tuple[Line, Integrand]]


def expectations(problem: Problem, arguments: Any) -> tuple[Array, Array, Array]:
    """Several expectations as `value * exp(log)`, along a first axis, and the median of `y`.

    Args:
        problem: Gives the line and the integrand, which returns a `(value, log)` for each result.
        arguments: All the arrays that `problem` depends on. The values have their derivatives.
    """
    with jax.debug_nans(False):  # The search goes on until formulas fail.
        return _expectations(problem, arguments)[:3]


class _Terms(NamedTuple):
    """The density, and then its product with each function, along a first axis."""

    value: Array
    log: Array
    noise: Array  # The rounding error of `log`.
    valid: Array
    point: Point


def _terms(line: Line, integrand: Integrand, axis: Axis, median: Array, w: Array) -> _Terms:
    x, log_slope, _ = axis.place(w)
    log_density, (y, log_det) = line.log_density(x), line.push(x)
    # An exponential is its slope over the slope of its log-slope, which neighbouring nodes give.
    bend = jnp.abs(jnp.diff(log_det, axis=0) / jnp.diff(x, axis=0))
    log_length = -jnp.log(jnp.concatenate([bend[:1], bend]))
    log_length = jax.lax.stop_gradient(jnp.where(jnp.isfinite(log_length), log_length, log_slope))
    point = Point(y, log_det + log_length, log_density - log_det, median)
    rows: list[Any] = [(1.0, 0.0), *integrand(point)]
    value, size = (jnp.stack([jnp.zeros_like(x) + row[i] for row in rows]) for i in (0, 1))
    log = size + log_density + log_slope
    valid = (jnp.isfinite(value) & jnp.isfinite(log)).all(0)
    noise = 8 * epsilon(x) * (jnp.abs(size) + jnp.abs(log_density))
    return _Terms(jnp.where(valid, value, 0), jnp.where(valid, log, -jnp.inf), noise, valid, point)


def _ends(terms: _Terms, w: Array) -> tuple[Array, Array]:
    """The last three valid probes on each side, from the outermost in; and where the panels end."""
    index = jnp.arange(len(w)).reshape(-1, *[1] * (w.ndim - 1))
    last = jnp.where(terms.valid, index, 0).max(0)

    def at(array: Array, offset: int = 0) -> Array:
        chosen = index == jnp.clip(last + offset, 0, len(w) - 1)
        return jnp.where(chosen, array, 0).sum(0)

    # The density may also just stop, short of the bound.
    stops = (at(terms.point.log_prob, 1) == -jnp.inf) & (at(terms.log[0]) > math.log(epsilon(w)))
    stops &= jnp.isfinite(at(terms.point.y, 1))
    probes = jnp.stack([at(w, -i) for i in range(3)])
    return jnp.where(stops, probes[:1], probes), jnp.where(stops, at(w, 1), at(w))


def _tails(terms: _Terms, axis: Axis, w: Array) -> tuple[Array, Array]:
    """The `value` and `log` of what lies beyond the probes of `_ends`, which gave these terms."""
    distance = jax.lax.stop_gradient(jnp.abs(w) + axis.place(w)[2])
    run, inner_run = distance[0] - distance[1], distance[1] - distance[2]
    present = (run > 0) & terms.valid[:2].all(0)
    run, log = jnp.where(present, run, 1), jnp.where(present & terms.valid, terms.log, 0)
    height = log + jnp.log(jnp.maximum(jnp.abs(terms.value), 1))
    fall, least = height[:, 1] - height[:, 0], 4 * math.sqrt(epsilon(w)) * run + terms.noise[:, 0]

    # A logarithm, such as a log-density next to a bound, is a straight line in `w`.
    sizes = log - log[:1]
    f = terms.value * jnp.exp(jnp.minimum(sizes - jax.lax.stop_gradient(sizes[:, :1]), 30))
    slope = (f[:, 0] - f[:, 1]) / run
    bend = jnp.abs(f[:, 1] - f[:, 2] - slope * inner_run)
    straight = (bend < 1e-3 * jnp.abs(slope) * inner_run) & (fall[0] > least[0])
    diverges = ~straight & (fall <= least)
    rate = jnp.where(diverges, 1, jnp.where(straight, fall[0], fall) / run)
    value = jnp.where(straight, f[:, 0] + slope / rate, terms.value[:, 0])
    value = jnp.where(diverges, jnp.copysign(jnp.inf, value), value)
    log = jnp.where(straight, log[0, 0] + jax.lax.stop_gradient(sizes[:, 0]), log[:, 0])
    return jnp.where(present, value, 0), jnp.where(
        present & ~diverges, log - jnp.log(rate), -jnp.inf
    )


@functools.cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's nodes and the two ends, and weights: for the integral, and for each end's misfit."""
    nodes, weights = gauss_legendre(count)
    basis = functools.partial(np.polynomial.legendre.legvander, deg=count - 1)
    to_ends = basis(np.array([-1.0, 1.0])) @ np.linalg.inv(basis(2 * nodes - 1))
    table = [[0, *weights, 0], [-1, *to_ends[0], 0], [0, *to_ends[1], -1]]
    return np.array([0, *nodes, 1]), np.array(table)


def _nodes(start: Array, stop: Array) -> tuple[Array, np.ndarray]:
    """The rule on each panel, along a new first axis, and its three rows of weights."""
    nodes, table = (a.astype(start.dtype) for a in _rule(start.dtype.itemsize + 4))
    ones = [1] * start.ndim
    return start + nodes.reshape(-1, *ones) * (stop - start), table.reshape(3, 1, -1, *ones)


def _panels(evaluate: Callable[[Array], _Terms], edges: Array, count: int) -> list[Array]:
    """Halve the worst panels again and again. Their ends, and the `value` and `log` of each."""
    known, fresh = len(edges) - 1, _SPLITS_A_ROUND
    rounds = -(-known // fresh) + 3 * edges.dtype.itemsize

    def halve(turn: Array, state: Array) -> Array:
        _, log, error = jnp.split(state[2:], 3)
        urgency = (error - _finite_max(log, 1)[:, None]).max(0)
        worst = jnp.argsort(-urgency, axis=0)[None, :fresh]
        start, stop = jnp.take_along_axis(state[:2], worst, 1)
        middle = start / 2 + stop / 2
        start, stop = jnp.concatenate([start, middle]), jnp.concatenate([middle, stop])
        w, table = _nodes(start, stop)
        terms = evaluate(w)
        peak = _finite_max(terms.log, 1)
        value, *misfits = (table * terms.value * jnp.exp(terms.log - peak[:, None])).sum(2)
        log = jnp.where(terms.valid.any(0), peak + jnp.log(stop - start), -jnp.inf)
        error = log + jnp.log(jnp.abs(misfits[0]) + jnp.abs(misfits[1]))
        new = jnp.concatenate([start[None], stop[None], value, log, error])
        slots = jnp.broadcast_to(worst, new[:, :fresh].shape)
        state = jnp.put_along_axis(state, slots, new[:, :fresh], 1, inplace=False)
        return jax.lax.dynamic_update_slice_in_dim(state, new[:, fresh:], known + turn * fresh, 1)

    def rows(first: Any, spare: float) -> Array:
        shape = edges.shape[1:]
        parts = jnp.broadcast_to(first, (known, *shape)), jnp.full((rounds * fresh, *shape), spare)
        return jnp.concatenate([part.astype(edges.dtype) for part in parts])

    # An infinite error has each of the first panels evaluated before any is refined.
    blank = rows(0.0, 0.0), rows(-np.inf, -np.inf), rows(np.inf, -np.inf)
    state = [rows(edges[:-1], 0.0), rows(edges[1:], 0.0), *(r for r in blank for _ in range(count))]
    result = jax.lax.fori_loop(0, rounds, halve, jnp.stack(state))
    return [result[0], result[1], *jnp.split(result[2:], 3)[:2]]


def _finite_max(log: Array, axis: Any) -> Array:
    peak = log.max(axis)
    return jnp.where(peak == -jnp.inf, 0, peak)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _expectations(problem: Problem, arguments: Any) -> tuple[Array, Array, Array, Any]:
    line, integrand = problem(arguments)
    landmarks = line.landmarks()
    axis = Axis.of(line, landmarks[:3])
    median = line.push(axis.median)[0]
    evaluate = functools.partial(_terms, line, integrand, axis, median)
    probes = axis.probes(_PROBES)
    last, end = _ends(evaluate(probes), probes)
    tail, tail_log = _tails(evaluate(last), axis, last)
    grid = probes[3::4].reshape(-1, *median.shape)
    edges = jnp.concatenate([jnp.zeros_like(grid[:1]), grid, axis.locate(landmarks[3:])])
    edges = jnp.sort(jnp.clip(edges, end[0], end[1]), axis=0)
    start, stop, value, log = _panels(evaluate, edges, len(tail))

    value, log = jnp.concatenate([value, tail], 1), jnp.concatenate([log, tail_log], 1)
    peak = _finite_max(log, 1)
    total = (value * jnp.where(jnp.isinf(value), 1, jnp.exp(log - peak[:, None]))).sum(1)
    lost = ~(jnp.abs(total[0] * jnp.exp(peak[0]) - 1) < _LOST_MASS)
    # A side whose tail adds nothing gets three equal probes, which stand for none.
    adds = ((tail_log - peak[:, None]).max(0) > math.log(epsilon(last))) & jnp.isfinite(tail).all(0)
    mesh = axis.median, axis.unit, start, stop, peak, jnp.where(adds, last, 0.5)
    return nan_where(lost, total[1:] / total[0]), peak[1:] - peak[0], median, mesh


@_expectations.defjvp
@jax.numpy_rank_promotion("allow")  # A rule runs later than the call that allowed it.
def _expectations_jvp(problem: Problem, primals: Any, tangents: Any) -> tuple[Any, Any]:
    # The same sum again with the nodes held still, and without those that overflow or add nothing.
    result = _expectations(problem, *primals)
    median, (middle, unit, start, stop, peak, last) = jax.lax.stop_gradient(result[2:])
    w, table = _nodes(start, stop)
    w, weights = w[1:-1], table[0, 0, 1:-1] * (stop - start)

    def evaluate(arguments: Any, w: Array) -> tuple[_Terms, Axis]:
        line, integrand = problem(arguments)
        axis = Axis(middle, unit, jnp.asarray(line.low, w.dtype), jnp.asarray(line.high, w.dtype))
        return _terms(line, integrand, axis, median, w), axis

    def ratios(arguments: Any) -> Array:
        terms = evaluate(arguments, jnp.where(used, w, 0.5))[0]
        log = jnp.where(used, terms.log - peak[:, None, None], -jnp.inf)
        tail, tail_log = _tails(*evaluate(arguments, last), last)
        total = (weights * terms.value * jnp.exp(log)).sum((1, 2))
        total += (tail * jnp.exp(tail_log - peak[:, None])).sum(1)
        return total[1:] / total[0]

    with jax.debug_nans(False):
        seen = evaluate(jax.lax.stop_gradient(primals[0]), w)[0]
        matters = (seen.log - peak[:, None, None]).max(0) > 2 * math.log(epsilon(w))
        used = matters & jnp.isfinite(seen.point.y) & (weights > 0)
        change = jax.jvp(ratios, primals, tangents)[1]
    return result, (change, *jax.tree.map(jnp.zeros_like, result[1:]))
