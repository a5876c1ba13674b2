"""The accuracy standard: errors in units of what rounding the arguments alone would cause.

    E = |got - true| / (eps (|true| + Σ |argᵢ ∂true/∂argᵢ| + floor) + tiny)

A quantity is named `(result, indices)`: result 0 is the value and 1 the log-det, and `indices` are
the arguments it is differentiated by, the input being 0.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from mpmath import mp

import bijectors
from tests.accuracy import jets, points
from tests.accuracy.formulas import FAMILIES, FUNCTIONS

MODES = ("reverse", "forward over reverse", "forward", "reverse over reverse")
LIMITS = (8, 8, 64)  # By the order of the derivative.
HALF_LIMIT = 1


class Sample(NamedTuple):
    parameters: tuple
    x: np.ndarray
    truth: dict  # For each quantity, rows of (true, its rounding error, the denominator of E).


class Check(NamedTuple):
    error: float
    quantity: tuple
    mode: str
    x: float
    parameters: tuple
    got: float
    true: float

    @property
    def order(self):
        return len(self.quantity[1])


def truth(formula, x, parameters, dtype, order):
    """Every quantity that the standard covers at one point."""
    info, arguments = jnp.finfo(dtype), (x, *parameters)
    if not (x == 0 or 1e-4 <= abs(x) <= 1e4):
        order = min(order, 1)
    # Enough bits for the formulas' cancellations: of x² against 1, and of exp(-2|x|) against 1.
    bits = 250 + 3 * abs(math.frexp(x)[1]) + int(min(3 * abs(x), -info.minexp))
    table = {}
    with mp.workprec(bits):
        results = formula(*jets.variables(arguments, order + 1))
        if abs(results[1].value) < 50:
            slope = abs(results[0].derivative(0))
            assert mp.almosteq(mp.log(slope), results[1].value, 1e-20, 1e-20), arguments
    with mp.workprec(120):
        for (result, jet), n in itertools.product(enumerate(results), range(order + 1)):
            for by in itertools.combinations_with_replacement(range(len(arguments)), n):
                true = jet.derivative(*by)
                if abs(true) > (1e15 if n == 2 else float(info.max)):
                    continue
                floor = n == 2 or (n == 0 and result == 1 and bool(parameters))
                spread = sum(abs(a * jet.derivative(*by, i)) for i, a in enumerate(arguments))
                unit = float(info.eps) * (abs(true) + spread + floor) + float(info.tiny)
                table[result, by] = float(true), float(true - float(true)), float(unit)
    return table


@cache
def samples(name, direction, dtype, random_sets, size, seed=0):
    """Seeded inputs for each parameter set of a family, with the truth at them."""
    family, rng = FAMILIES[name], np.random.default_rng(seed)
    order = 2 if jnp.finfo(dtype).bits >= 32 else 0
    found = []
    for parameters in points.parameter_sets(family, dtype, rng, random_sets):
        x = points.inputs(family, direction, parameters, dtype, rng, size)
        tables = [truth(getattr(family, direction), float(v), parameters, dtype, order) for v in x]
        columns = {
            quantity: np.array([table.get(quantity, (np.nan,) * 3) for table in tables])
            for quantity in set().union(*tables)
        }
        found.append(Sample(parameters, x, columns))
    return found


def _forward_mode(f, i):
    def derivative(*args):
        along = lambda a: f(*args[:i], a, *args[i + 1 :])  # noqa: E731
        return jax.jvp(along, (args[i],), (jnp.ones_like(args[i]),))[1]

    return derivative


def evaluator(functions, arity, modes):
    """One compiled function that gives `{(quantity, mode): array}` for `{result: function}`."""
    everything = tuple(range(arity))

    def at_point(*args):
        got = {}
        for result, f in functions.items():
            got[(result, ()), "value"] = f(*args)
            gradient = jax.grad(f, everything)
            if "reverse" in modes:
                got |= {((result, (i,)), "reverse"): g for i, g in enumerate(gradient(*args))}
            for i in everything:
                if "forward" in modes:
                    got[(result, (i,)), "forward"] = _forward_mode(f, i)(*args)
                rows = {
                    "forward over reverse": _forward_mode(gradient, i),
                    "reverse over reverse": jax.grad(jax.grad(f, i), everything),
                }
                for mode in rows.keys() & set(modes):
                    row = rows[mode](*args)
                    got |= {((result, (i, j)), mode): row[j] for j in range(i, arity)}
        return got

    def stacked(*args):  # One output, because compile time grows with the number of kernels.
        got = at_point(*args)
        names[:] = got
        return jnp.stack(list(got.values()))

    names = []
    compiled = jax.jit(jax.vmap(stacked, (0, *[None] * (arity - 1)), 1))

    def evaluate(*args):
        rows = np.asarray(compiled(*args), float)
        return dict(zip(names, rows, strict=True))

    return evaluate


def methods(build, direction):
    """The public methods of the bijector that `build` makes from parameters."""
    return {
        0: lambda x, *p: getattr(build(*p), direction)(x),
        1: lambda x, *p: getattr(build(*p), f"{direction}_log_det_jacobian")(x),
    }


def scalar_function(name):
    """`bijectors.math.<name>` as `{result: function}`, and the family and direction to sample."""
    family, direction, result = FUNCTIONS[name]
    return {result: getattr(bijectors.math, name)}, family, direction


def checks(functions, sampled, modes):
    """Compare `{result: function}` with the truth. A NaN or an infinity has an infinite error."""
    evaluate = evaluator(functions, 1 + len(sampled[0].parameters), modes)
    found = []
    for parameters, x, table in sampled:
        results = evaluate(x, *(np.asarray(p, x.dtype) for p in parameters))
        for (quantity, mode), got in results.items():
            if quantity not in table:
                continue
            true, residue, unit = table[quantity].T
            with np.errstate(all="ignore"):
                error = np.where(np.isfinite(got), abs(got - true - residue) / unit, np.inf)
            found += [
                Check(error[i], quantity, mode, float(x[i]), parameters, got[i], true[i])
                for i in np.flatnonzero(np.isfinite(true))
            ]
    return found


def failures(found, allowance=1):
    """The checks beyond the limits, worst first."""
    beyond = [check for check in found if not check.error <= allowance * LIMITS[check.order]]
    return sorted(beyond, reverse=True)
