"""The textbook formulas of Nagano et al. (2019) in mpmath, on NumPy arrays of objects."""

import mpmath as mp
import numpy as np

precisely = mp.workdps(150)


def exact(values):
    return np.array([mp.mpf(float(value)) for value in values], object)


def inner(a, b):
    return a[1:] @ b[1:] - a[0] * b[0]


def point(space):
    return np.array([mp.sqrt(1 + space @ space), *space], object)


def exp_map(x, v):
    r = mp.sqrt(mp.mpc(inner(v, v)))
    return x * mp.cosh(r).real + v * mp.sinc(1j * r).real


def distance(x, y):
    return mp.acosh(max(-inner(x, y), 1))


def log_map(x, y):
    return (y + x * inner(x, y)) / mp.sinc(1j * distance(x, y)).real


def transport(start, end, v):
    return v + (start + end) * (inner(end, v) / (1 - inner(start, end)))


def tangent(x, coordinates):
    """The vector at `x` that has these coordinates in the frame carried from the apex."""
    return transport(point(0 * coordinates), x, np.array([0, *coordinates], object))


def coordinates(x, v):
    return transport(x, point(0 * x[1:]), v)[1:]


def derivatives(function, at):
    """A vector function's value, Jacobian and Hessian, by central differences."""
    h = mp.mpf(10) ** -25
    steps = np.eye(len(at), dtype=object) * h

    def slope(f):
        return lambda x: np.stack([(f(x + e) - f(x - e)) / (2 * h) for e in steps], axis=-1)

    return [f(at).astype(float) for f in (function, slope(function), slope(slope(function)))]
