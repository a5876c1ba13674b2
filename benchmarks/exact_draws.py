"""`mcmc_sample` and `sample_posterior` with their defaults: their errors, and their cost beside
NumPyro's NUTS and BlackJAX's tempered sequential Monte Carlo.

Seconds are CPU seconds of all threads, so run it with no compilation cache.
`--data` holds the forty means and the posteriordb files.
"""

import argparse
import functools
import json
import time
import warnings
from pathlib import Path

import blackjax
import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

from benchmarks import hard_posteriors as hard
from benchmarks import posteriordb_models
from benchmarks.harness import print_machine, print_table
from distributions import ConvergenceWarning, mcmc_sample
from distributions.numpyro import fit_posterior, sample_posterior

DRAWS = 4000


def known_targets(folder):
    """For each name, the target, and the error of some draws with its format."""
    means = hard.forty_means(folder)

    def shares(x):
        return np.abs(hard.share_errors(x, means)).max()

    def wells(x):
        return abs((x[:, ::2] > 0).mean() - hard.RIGHT_SHARE)

    def spread(scale, x):
        return abs(x[:, 0].std() / scale - 1)

    return {
        "forty normals": (hard.normals(means), shares, "a share by {:.1f} standard errors"),
        "many-well, 32-D": (hard.many_well(), wells, "P(a > 0) by {:.3f}"),
        "funnel, 10-D": (hard.funnel(10, 3.0), functools.partial(spread, 3), "sd of v by {:.0%}"),
        "funnel, 101-D": (hard.funnel(101, 1.0), functools.partial(spread, 1), "sd of v by {:.0%}"),
    }


def references(folder, keys):
    models, rows = posteriordb_models.load(folder), []
    schools, moments = models.pop("eight schools")
    centred = functools.partial(posteriordb_models.centred_schools, *schools.args)
    record = json.loads((folder / "posteriordb" / "hmm_example.json").read_text())
    models["eight schools, centred"] = centred, moments
    models["hidden Markov"] = (
        functools.partial(posteriordb_models.hidden_markov, np.array(record["data"]["y"])),
        {name: (x["mean"], x["sd"]) for name, x in record["reference"].items()},
    )
    for name, (model, reference) in models.items():
        runs = [sample_posterior(jax.random.key(i), model, progress=False) for i in range(keys)]
        errors = [posteriordb_models.errors(run.samples, reference) for run in runs]
        mean, sd = np.max(errors, axis=0)
        rows.append((name, f"{mean:.3f}", f"{sd:.1%}", sum(not run.converged for run in runs)))
    print_table((f"posterior, worst of {keys} keys", "mean", "sd", "warned"), rows)


def from_nothing(job, *arguments):
    """The CPU seconds of a job with its compilation, and its result."""
    jax.clear_caches()
    start = time.process_time()
    result = jax.block_until_ready(job(*arguments))
    return time.process_time() - start, result


def nuts(kernel, first=None):
    """One chain, after 1,000 steps of warm-up."""
    mcmc = MCMC(kernel, num_warmup=1000, num_samples=DRAWS, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params=first)
    return mcmc.get_samples()


def by_flow(target, seed):
    return mcmc_sample(jax.random.key(seed), target.start, target.log_density, progress=False)


def by_nuts(target):
    first = target.start.sample(jax.random.key(1)) / 10
    return nuts(NUTS(potential_fn=lambda x: -target.log_density(x)), first), np.nan


def by_smc(target):
    """4,000 particles, with ten trajectories of ten steps of 0.1 at each temperature."""
    start, key = target.start, jax.random.key(0)
    moves = {"step_size": 0.1, "inverse_mass_matrix": np.ones(start.event_shape)}
    smc = blackjax.adaptive_tempered_smc(
        start.log_prob,
        lambda x: target.log_density(x) - start.log_prob(x),
        functools.partial(blackjax.hmc.build_kernel(), num_integration_steps=10),
        blackjax.hmc.init,
        blackjax.smc.extend_params(moves),
        blackjax.smc.resampling.systematic,
        target_ess=0.6,
    )
    state, step, log_evidence = smc.init(start.sample(key, DRAWS)), jax.jit(smc.step), 0.0
    while state.tempering_param < 1:
        key, own = jax.random.split(key)
        state, info = step(own, state)
        log_evidence += info.log_likelihood_increment
    return jax.random.choice(key, state.particles, (DRAWS,), p=state.weights), log_evidence


def targets(folder, keys):
    """Our worst errors over the keys. The times and the peers' errors are of the first key."""
    ours, theirs = [], []
    for name, (target, error, text) in known_targets(folder).items():
        seconds, first = from_nothing(by_flow, target, 0)
        runs = [first, *(by_flow(target, seed) for seed in range(1, keys))]
        misses = np.array([abs(run.log_evidence - target.log_evidence) for run in runs])
        within = sum(misses < [3 * run.log_evidence_error for run in runs])
        worst = text.format(max(error(np.asarray(run.samples)) for run in runs))
        rate = f"{min(run.ess / run.evaluations for run in runs):.3f}"
        warned = sum(not run.converged for run in runs)
        ours.append((name, f"{seconds:.0f}", f"{misses.max():.3f}", worst, within, rate, warned))
        for method, job in {"NUTS": by_nuts, "SMC": by_smc}.items():
            seconds, (draws, found) = from_nothing(job, target)
            miss = "" if np.isnan(found) else f"{abs(found - target.log_evidence):.3f}"
            theirs.append((name, method, f"{seconds:.0f}", miss, text.format(error(draws))))
    header = "CPU s", "error of the log evidence", "worst error of the draws"
    more = "within 3 stated errors", "effective draws a gradient", "warned"
    print_table(("target", *header, *more), ours)
    print_table(("target", "method", *header), theirs)


def span(values):
    return " to ".join(dict.fromkeys(f"{x:,.0f}" for x in (min(values), max(values))))


def models(folder, keys):
    """Effective draws by one estimator for all, and means beside those of the last method."""
    slopes = functools.partial(hard.varying_slopes, *hard.grouped_rows())
    problems = {
        "GARCH(1,1), 4-D": [posteriordb_models.load(folder)["GARCH(1,1)"][0]],
        "varying slopes, 175-D": [slopes, functools.partial(slopes, centred=False)],
        "volatility, 303-D": [functools.partial(hard.volatility, hard.sp500_returns())],
    }

    def ours(model, seed):
        return sample_posterior(jax.random.key(seed), model, progress=False).samples

    rows = []
    for name, forms in problems.items():
        runs = {"`sample_posterior`": [from_nothing(ours, forms[0], i) for i in range(keys)]}
        for method, model in zip(("NUTS", "NUTS, non-centred"), forms, strict=False):
            runs[method] = [from_nothing(nuts, NUTS(model))]
        sites = list(runs["`sample_posterior`"][0][1])
        last = np.column_stack([runs[method][0][1][site] for site in sites])
        for method, results in runs.items():
            times = [seconds for seconds, _ in results]
            tables = [np.column_stack([x[site] for site in sites]) for _, x in results]
            sizes = [min(*effective_sample_size(x[None].astype(float)), DRAWS) for x in tables]
            shift = max((np.abs(x.mean(0) - last.mean(0)) / last.std(0)).max() for x in tables)
            figures = span(times), span(sizes), span(np.divide(sizes, times)), f"{shift:.2f}"
            rows.append((name, method, *figures))
    print_table(("model", "method", "CPU s", "effective draws", "a second", "means, sd"), rows)


def growth(folder, keys):
    """`fit_posterior` on the non-centred varying slopes, with ever more groups."""
    rows = []
    for groups in (20, 85, 340):
        fit = functools.partial(fit_posterior, jax.random.key(0), progress=False)
        seconds, found = from_nothing(fit, hard.varying_slopes, *hard.grouped_rows(groups), False)
        rows.append((2 * groups + 5, f"{seconds:.0f}", len(found.losses), len(found.warnings)))
    print_table(("latent numbers", "CPU s", "steps", "warnings"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, references, models, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--keys", type=int, default=5)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # They are counted.
    print_machine()
    for name in args.parts:
        parts[name](args.data, args.keys)
