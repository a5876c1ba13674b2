"""How far from (1, 0, ..., 0) the hyperbolic maps stay accurate, against mpmath.

Run `python -m benchmarks.hyperbolic`. Each figure is the worst over random directions in two
dimensions, as a hyperbolic distance, for a step of length 1 from a point at the given distance.
The rounding of the inputs is included.
"""

import jax
import mpmath as mp
import numpy as np

from benchmarks.harness import print_machine, print_table
from bijectors import LorentzExpMap, LorentzToPoincare, math
from tests.bijectors.hyperbolic import reference

DISTANCES = {np.float32: (0, 2, 4, 6, 8, 10, 12), np.float64: (0, 5, 10, 15, 20, 25, 30)}
DIRECTIONS = 100


def between(points, truths):
    """The largest distance from a computed point, placed by its space coordinates, to the truth."""
    if not np.isfinite(points).all():
        return np.nan
    pairs = zip(np.asarray(points), truths, strict=True)
    return max(reference.distance(reference.point(reference.exact(p[1:])), t) for p, t in pairs)


@reference.precisely
def errors(distance, dtype, rng):
    def unit(angle):
        return np.array([mp.cos(angle), mp.sin(angle)])

    outward, us = ([unit(a) for a in rng.uniform(0, 2 * np.pi, DIRECTIONS)] for _ in range(2))
    xs = [reference.point(direction * mp.sinh(distance)) for direction in outward]
    vs = list(map(reference.tangent, xs, us))
    ys = list(map(reference.exp_map, xs, vs))
    x, u, v, y = (np.array(values, float).astype(dtype) for values in (xs, us, vs, ys))
    logs = [reference.exact(row) for row in np.asarray(math.log_map(x, y))]
    wrap, to_ball = LorentzExpMap(x), LorentzToPoincare()
    return [
        between(y, ys),
        between(math.exp_map(x, v), ys),
        max(
            mp.norm(reference.coordinates(*pair) - true)
            for *pair, true in zip(xs, logs, us, strict=True)
        ),
        between(wrap.forward(u), ys),
        np.linalg.norm(wrap.inverse(y) - u, axis=-1).max(),
        between(to_ball.inverse(to_ball.forward(y)), ys),
    ]


if __name__ == "__main__":
    print_machine()
    rows = []
    for dtype, distances in DISTANCES.items():
        with jax.enable_x64(dtype is np.float64):
            for distance in distances:
                worst = errors(distance, dtype, np.random.default_rng(0))
                rows.append([dtype.__name__, distance, *(f"{float(e):.0e}" for e in worst)])
    maps = ["`exp_map`", "`log_map`", "`LorentzExpMap`", "its inverse", "to the ball and back"]
    print_table(["dtype", "distance", "rounding alone", *maps], rows)
