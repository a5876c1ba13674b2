"""`fit_posterior` with its defaults: its accuracy, its time beside NUTS, and its warnings.

`--data` holds the data and the reference moments that `posteriordb_models.load` reads. An error is
that of the worst parameter: of its mean in reference standard deviations, or of its standard
deviation as a share.
"""

import argparse
import collections
import functools
import time
import warnings
from pathlib import Path

import jax
import numpy as np
from numpyro.infer import MCMC, NUTS

from benchmarks import posteriordb_models, simulated_posteriors
from benchmarks.harness import print_machine, print_table
from benchmarks.posteriordb_models import errors
from bijectors import Affine, Sequential, TriangularLinear
from distributions import (
    ConvergenceWarning,
    StandardNormal,
    Transformed,
    coupling_flow,
    fit_variational,
)
from distributions.numpyro import fit_posterior

TOLERANCE, DRAWS = 0.1, 40_000


@functools.cache
def fitted(seed, model, **options):
    return fit_posterior(jax.random.key(seed), model, progress=False, **options)


def fit_and_score(seed, model, reference, **options):
    posterior = fitted(seed, model, **options)
    return posterior, errors(posterior.sample(jax.random.key(100), DRAWS), reference)


def accuracy(models):
    rows = []
    for name, problem in models.items():
        fits, found = zip(*(fit_and_score(seed, *problem) for seed in range(5)), strict=True)
        (mean, sd), elbos = np.max(found, axis=0), [fit.elbo for fit in fits]
        spread, warned = (
            f"{min(elbos):.3f} to {max(elbos):.3f}",
            sum(bool(f.warnings) for f in fits),
        )
        rows.append((name, f"{mean:.3f}", f"{sd:.1%}", spread, warned))
    print_table(("posterior, five keys", "mean", "sd", "ELBO", "warnings"), rows)


def with_flow(model):
    return fit_posterior(jax.random.key(0), model, progress=False).sample(jax.random.key(1), 4000)


def with_nuts(model):
    mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return mcmc.get_samples()


def times(models):
    """From nothing compiled to 4,000 draws."""
    rows = []
    for name, (model, reference) in models.items():
        rows.append([name])
        for method in (with_flow, with_nuts):
            jax.clear_caches()
            start = time.perf_counter()
            draws = jax.device_get(method(model))
            seconds, (mean, sd) = time.perf_counter() - start, errors(draws, reference)
            rows[-1] += f"{seconds:.1f}", f"{mean:.2f}, {sd:.0%}"
    print_table(("posterior", "`fit_posterior`, s", "errors", "NUTS, s", "errors"), rows)


def normal(key, size):
    layers = [TriangularLinear(np.eye(size)), Affine(np.zeros(size), np.ones(size))]
    return Transformed(StandardNormal(size), Sequential(layers))


def separation(models):
    """Whether the fits that warn are those that are wrong."""
    schools, reference = models["eight schools"]
    centred = functools.partial(posteriordb_models.centred_schools, *schools.args)
    ways = {"cut short": [{"steps": n} for n in (3, 30, 300)]}
    ways |= {"a normal for a flow": [{"flow": normal}], "defaults": [{}]}
    counts = collections.defaultdict(lambda: np.zeros(3, int))
    for problem in [*models.values(), (centred, reference)]:
        for way, settings in ways.items():
            for seed, options in ((seed, options) for seed in range(2) for options in settings):
                fit, found = fit_and_score(seed, *problem, **options)
                doubtful = any("doubtful" in text for text in fit.warnings)
                size = np.digitize(max(found), [TOLERANCE / 2, TOLERANCE])
                counts[way, size] += 1, bool(fit.warnings), doubtful
    sizes = ("under 0.05", "0.05 to 0.1", "over 0.1")
    rows = [(way, sizes[size], *count) for (way, size), count in sorted(counts.items())]
    print_table(("fit", "worst error", "fits", "with any warning", "called doubtful"), rows)


def simulated(models):
    rows = []
    for name, (log_density, features, evidence) in simulated_posteriors.posteriors().items():
        flow = coupling_flow(jax.random.key(0), features)
        result = fit_variational(jax.random.key(1), flow, log_density, progress=False)
        figures = f"{evidence - result.elbo:.3f}", f"{result.pareto_k:.2f}", len(result.losses)
        rows.append((name, features, *figures, len(result.warnings)))
    print_table(("posterior", "parameters", "gap (nats)", "Pareto k", "steps", "warnings"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, times, separation, simulated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # They are counted.
    print_machine()
    loaded = posteriordb_models.load(args.data)
    for name in args.parts:
        parts[name](loaded)
