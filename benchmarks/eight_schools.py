"""Variational fits of non-centred eight schools (Rubin, 1981), and its log evidence."""

import functools

import jax
import numpy as np
import numpyro
import optax
from numpyro.infer import SVI, Trace_ELBO, autoguide
from numpyro.infer.util import log_density

from benchmarks.harness import print_machine, print_table
from benchmarks.posteriordb_models import eight_schools
from distributions.numpyro import AutoFlow, fit_posterior
from distributions.variational.pareto import pareto_k

EFFECTS = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
ERRORS = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])
LOG_EVIDENCE, MU, TAU = -31.3113, 4.397, 3.598  # By quadrature.
SVI_STEPS, PARTICLES, DRAWS = 4000, 16, 10_240
FIT_KEY, DRAW_KEY = jax.random.split(jax.random.key(0))
model = functools.partial(eight_schools, EFFECTS, ERRORS)


def with_svi(make):
    guide, optimizer = make(model), optax.adam(optax.cosine_decay_schedule(5e-3, SVI_STEPS))
    svi = SVI(model, guide, optimizer, Trace_ELBO(PARTICLES))
    params = svi.run(FIT_KEY, SVI_STEPS, progress_bar=False).params

    def draw(key):
        log_q, trace = log_density(numpyro.handlers.seed(guide, key), (), {}, params)
        values = {name: trace[name]["value"] for name in ("mu", "tau", "offset")}
        return log_density(model, (), {}, values)[0] - log_q, values["mu"], values["tau"]

    ratios, mu, tau = jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(DRAW_KEY, DRAWS)))
    return ratios.mean(), mu.mean(), tau.mean(), pareto_k(ratios)


def main():
    print_machine()
    posteriors = [fit_posterior(jax.random.key(k), model, progress=False) for k in range(5)]
    results = [posterior.importance(DRAW_KEY) for posterior in posteriors]
    rows = [(f"{r.log_evidence:.4f}", f"{r.log_evidence_error:.4f}") for r in results]
    print_table((f"log evidence ({LOG_EVIDENCE})", "its stated error"), rows)

    first, draws = posteriors[0], posteriors[0].sample(DRAW_KEY, DRAWS)
    fits = {
        "`fit_posterior`": (first.elbo, draws["mu"].mean(), draws["tau"].mean(), first.pareto_k)
    }
    fits["`AutoFlow`"] = with_svi(AutoFlow)
    fits["with `path_derivative=True`"] = with_svi(
        functools.partial(AutoFlow, path_derivative=True)
    )
    for name in ("AutoNormal", "AutoIAFNormal", "AutoBNAFNormal"):
        fits[f"NumPyro `{name}`"] = with_svi(getattr(autoguide, name))
    rows = [
        (name, f"{elbo:.3f}", f"{LOG_EVIDENCE - elbo:.3f}", *(f"{x:.2f}" for x in rest))
        for name, (elbo, *rest) in fits.items()
    ]
    exact = ("quadrature", f"{LOG_EVIDENCE:.3f}", 0, f"{MU:.2f}", f"{TAU:.2f}", "")
    print_table(("method", "ELBO", "gap", "mu", "tau", "Pareto k"), [exact, *rows])


if __name__ == "__main__":
    main()
