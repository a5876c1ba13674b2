"""The whole accuracy standard, for our bijectors and for those of TFP, Distrax and FlowJAX.

Run it with `python -m benchmarks.accuracy`. It exits with status 1 if any check of ours fails.
"""

import argparse
import sys
from collections import defaultdict
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import print_machine, print_table
from tests.accuracy import measure
from tests.accuracy.formulas import FAMILIES, FUNCTIONS

DIRECTIONS = ("forward", "inverse")
# Some of the peers' rules are for reverse mode only, so they are spared forward mode.
PEER_MODES = ("reverse", "reverse over reverse")


def peers():
    """`{library: {family: function from a direction to {result: function}}}`."""
    import distrax
    from flowjax import bijections
    from tensorflow_probability.substrates.jax import bijectors as tfb

    def from_tfp(build):
        return lambda way: {
            0: lambda x, *p: getattr(build(*p), way)(x),
            1: lambda x, *p: getattr(build(*p), f"{way}_log_det_jacobian")(x, event_ndims=0),
        }

    def from_pair(build, forward):
        def functions(way):
            method = f"{forward if way == 'forward' else way}_and_log_det"
            return {i: lambda x, *p, i=i: getattr(build(*p), method)(x)[i] for i in (0, 1)}

        return functions

    tfp = {
        "SinhArcsinh, rescaled": tfb.SinhArcsinh,
        "Sinh": tfb.Sinh,
        "Tanh": tfb.Tanh,
        "Affine": lambda shift, scale: tfb.Shift(shift)(tfb.Scale(scale)),
        "Exp": tfb.Exp,
        "Softplus": tfb.Softplus,
        "Sigmoid": tfb.Sigmoid,
        "Sigmoid, with bounds": tfb.Sigmoid,
        "Power": tfb.Power,
        "NormalCDF": tfb.NormalCDF,
    }
    deepmind = {"Tanh": distrax.Tanh, "Affine": distrax.ScalarAffine, "Sigmoid": distrax.Sigmoid}
    flowjax = {
        "Tanh": bijections.Tanh,
        "Exp": bijections.Exp,
        "Softplus": bijections.SoftPlus,
        "Sigmoid": bijections.Sigmoid,
    }
    return {
        "TFP": {name: from_tfp(build) for name, build in tfp.items()},
        "Distrax": {name: from_pair(build, "forward") for name, build in deepmind.items()},
        "FlowJAX": {name: from_pair(build, "transform") for name, build in flowjax.items()},
    }


class Tally:
    """Counts over many checks."""

    def __init__(self):
        self.checks, self.failed, self.not_finite, self.worst = 0, 0, 0, [0.0] * 3

    def add(self, found, allowance):
        failed = measure.failures(found, allowance)
        self.checks += len(found)
        self.failed += len(failed)
        self.not_finite += sum(not np.isfinite(check.got) for check in failed)
        for check in found:
            self.worst[check.order] = max(self.worst[check.order], check.error)
        return failed

    def share(self):
        if not self.failed:
            return "0" if self.checks else ""
        broken = f", {self.not_finite:,} NaN or inf" if self.not_finite else ""
        return f"{100 * self.failed / self.checks:.2g}%{broken}"


class Subject(NamedTuple):
    """One row of the table."""

    family: str
    ours: dict  # From a direction to {result: function}.


def subjects():
    for name, family in FAMILIES.items():
        yield name, Subject(name, {way: measure.methods(family.build, way) for way in DIRECTIONS})
    for name in FUNCTIONS:
        functions, family, way = measure.scalar_function(name)
        yield f"math.{name}", Subject(family, {way: functions})


def half_precision_error(subject, dtype, draw):
    """The worst E of the values over every normal number of a 16-bit dtype.

    That is too many points for mpmath, so the truth is the float64 result, which the rest of the
    row checks against mpmath.
    """
    info = jnp.finfo(dtype)
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        x = x[(abs(x.astype(float)) >= float(info.tiny)) & np.isfinite(x.astype(float))]
    worst = 0.0
    for way, functions in subject.ours.items():
        f, sampled = functions[min(functions)], draw(subject.family, way, dtype)
        arity = 1 + len(sampled[0].parameters)
        exact = measure.evaluator({0: f}, arity, ("forward",))
        for parameters, *_ in sampled:
            with jax.enable_x64(True):
                true, *slopes = exact(x.astype(float), *map(np.float64, parameters)).values()
            got = np.asarray(f(x, *parameters), float)
            with np.errstate(all="ignore"):
                terms = zip((x.astype(float), *parameters), slopes, strict=True)
                spread = abs(true) + sum(abs(a * slope) for a, slope in terms if np.any(a))
                error = abs(got - true) / (float(info.eps) * spread + float(info.tiny))
            covered = (abs(true) <= float(info.max)) & np.isfinite(spread)
            worst = max(worst, np.where(np.isfinite(got), error, np.inf)[covered].max())
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random-sets", type=int, default=12, help="random parameter sets")
    parser.add_argument("--points", type=int, default=80, help="inputs for each parameter set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of row names")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    libraries = {} if options.no_peers else peers()

    def draw(family, way, dtype):
        # A family without parameters has one set, so it gets more inputs instead.
        size = options.points * (1 if FAMILIES[family].fixed[0] else 8)
        size = size if jnp.finfo(dtype).bits > 16 else 1
        return measure.samples(family, way, dtype, options.random_sets, size, options.seed)

    rows, passed = [], True
    for name, subject in subjects():
        if not name.startswith(tuple(options.only)):
            continue
        tallies, allowance = defaultdict(Tally), FAMILIES[subject.family].allowance
        for dtype in (np.float32, np.float64):
            for way, functions in subject.ours.items():
                sampled = draw(subject.family, way, dtype)
                with jax.enable_x64(dtype is np.float64):
                    found = measure.checks(functions, sampled, measure.MODES)
                    for check in tallies["ours"].add(found, allowance)[:6]:
                        print(name, way, dtype.__name__, check, file=sys.stderr)
                    for library in (key for key in libraries if name in libraries[key]):
                        found = measure.checks(libraries[library][name](way), sampled, PEER_MODES)
                        tallies[library].add(found, allowance)
        half = max(half_precision_error(subject, t, draw) for t in (np.float16, jnp.bfloat16))
        ours = tallies["ours"]
        passed &= not ours.failed and half <= measure.HALF_LIMIT
        worst = " / ".join(f"{error:.1f}" for error in ours.worst)
        shares = [tallies[library].share() for library in ("ours", *libraries)]
        rows.append([name, f"{ours.checks:,}", worst, f"{half:.2f}", *shares])
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)

    print_machine()
    failing = [f"failing: {library}" for library in ("ours", *libraries)]
    header = ["", "our checks", "our worst E: value / first / second", "16-bit", *failing]
    print_table(header, rows)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
