"""Where the accuracy standard is checked: seeded points, weighted to where formulas fail."""

import math

import jax.numpy as jnp
import numpy as np
from mpmath import mp

from tests.accuracy import jets


def parameter_sets(family, dtype, rng, random_sets):
    """The family's fixed sets and some random ones, less those that `dtype` cannot hold."""
    info = jnp.finfo(dtype)
    drawn = [family.draw(rng) for _ in range(random_sets if family.fixed[0] else 0)]
    rounded = [
        tuple(float(dtype(p)) for p in values)
        for values in (*family.fixed, *drawn)
        if all(p == 0 or float(info.tiny) < abs(p) < float(info.max) for p in values)
    ]
    return [values for values in rounded if len(set(family.codomain(*values))) == 2]


def inputs(family, direction, parameters, dtype, rng, size):
    """Exactly `size` inputs: the ends of the range and of the domain, then a random mixture."""
    info = jnp.finfo(dtype)
    top, tiny, eps = float(info.max), float(info.tiny), float(info.eps)
    sides = [(family.domain, family.inverse), (family.codomain, family.forward)]
    (source, back), (target, _) = sides if direction == "forward" else sides[::-1]
    with mp.workprec(200):
        low, high = source(*map(mp.mpf, parameters))
    ends = [float(end) for end in (low, high) if math.isfinite(end)]
    reach_low, reach_high = target(*parameters)

    def spaced(smallest, largest):
        return rng.choice([-1, 1]) * math.exp(rng.uniform(math.log(smallest), math.log(largest)))

    def giving(result):
        """The input with this result, which finds the zeros and where the result overflows."""
        if not reach_low < result < reach_high:
            return math.nan
        with mp.workprec(200 + abs(math.frexp(result)[1])):
            return float(back(*jets.variables((result, *parameters), 0))[0].value)

    kinds = [
        lambda: spaced(tiny, top),
        lambda: spaced(1e-4, 1e4),
        lambda: spaced(eps, 1 / eps),  # Where formulas hand over to their limits.
        lambda: rng.uniform(-3, 3),
        lambda: rng.uniform(-1.1, 1.1) * math.log(top),
        lambda: rng.choice([spaced(top / 100, top), spaced(tiny, 100 * tiny)]),
        lambda: giving(rng.choice([spaced(top / 100, top), spaced(tiny, 100 * tiny)])),
        lambda: rng.choice([*ends, giving(0.0), 1.0, 0.5]) * (1 + spaced(eps / 2, 1)),
    ]
    fixed = [0.0, top, -top, tiny, -tiny, 1.0, -1.0, 1.5e9, giving(0.0), *ends]
    fixed += [np.nextafter(dtype(end), dtype(way)) for end in ends for way in (-top, top)]
    points = []
    while len(points) < size:
        with np.errstate(over="ignore"):
            x = float(dtype(fixed.pop() if fixed else kinds[rng.integers(len(kinds))]()))
        if low < x < high and (x == 0 or abs(x) >= tiny):  # XLA reads a subnormal as 0.
            points.append(x)
    return np.array(points, dtype)
