"""Variational fits of non-centred eight schools (Rubin, 1981), beside NumPyro's autoguides.

Each time is that of one whole fit, with compilation.
"""

import time
import warnings

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from jax.flatten_util import ravel_pytree
from numpyro.infer import SVI, Trace_ELBO, autoguide
from numpyro.infer.util import log_density, potential_energy

from benchmarks.harness import print_machine, print_table
from distributions import autoregressive_flow, coupling_flow, fit_variational
from distributions.numpyro import AutoFlow
from distributions.variational.pareto import pareto_k

EFFECTS = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
ERRORS = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])
LOG_EVIDENCE, MU, TAU = -31.3113, 4.397, 3.598  # By quadrature.
SVI_STEPS, PARTICLES, DRAWS = 4000, 16, 10_240
FIT_KEY, DRAW_KEY = jax.random.split(jax.random.key(0))


def model():
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("schools", 8):
        offset = numpyro.sample("offset", dist.Normal())
        numpyro.sample("effect", dist.Normal(mu + tau * offset, ERRORS), obs=EFFECTS)


def with_fit_variational(make, **options):
    unravel = ravel_pytree({"mu": 0.0, "offset": np.zeros(8), "tau": 0.0})[1]
    start = time.perf_counter()
    flow = make(jax.random.key(1), 10, **options)
    result = fit_variational(
        FIT_KEY, flow, lambda x: -potential_energy(model, (), {}, unravel(x)), progress=False
    )
    seconds = time.perf_counter() - start
    x = np.asarray(result.model.sample(DRAW_KEY, DRAWS))
    return result.elbo, x[:, 0].mean(), np.exp(x[:, -1]).mean(), result.pareto_k, seconds


def with_svi(make):
    start = time.perf_counter()
    guide, optimizer = make(model), optax.adam(optax.cosine_decay_schedule(5e-3, SVI_STEPS))
    svi = SVI(model, guide, optimizer, Trace_ELBO(PARTICLES))
    params = jax.block_until_ready(svi.run(FIT_KEY, SVI_STEPS, progress_bar=False).params)
    seconds = time.perf_counter() - start

    def draw(key):
        log_q, trace = log_density(numpyro.handlers.seed(guide, key), (), {}, params)
        values = {name: trace[name]["value"] for name in ("mu", "tau", "offset")}
        return log_density(model, (), {}, values)[0] - log_q, values["mu"], values["tau"]

    ratios, mu, tau = jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(DRAW_KEY, DRAWS)))
    return ratios.mean(), mu.mean(), tau.mean(), pareto_k(ratios), seconds


def main():
    warnings.filterwarnings("ignore", "fit_variational: Pareto k")  # It is in the table.
    print_machine()
    with_svi(autoguide.AutoNormal)  # So that no contender pays for JAX's first operations.
    fits = {
        "`fit_variational`, `autoregressive_flow`": with_fit_variational(
            autoregressive_flow, fast="sample"
        ),
        "`fit_variational`, `coupling_flow`": with_fit_variational(coupling_flow),
        "`AutoFlow`": with_svi(AutoFlow),
    }
    for name in ("AutoNormal", "AutoIAFNormal", "AutoBNAFNormal"):
        fits[f"NumPyro `{name}`"] = with_svi(getattr(autoguide, name))
    rows = [
        (name, f"{elbo:.3f}", f"{LOG_EVIDENCE - elbo:.3f}", *(f"{x:.2f}" for x in rest), f"{s:.1f}")
        for name, (elbo, *rest, s) in fits.items()
    ]
    exact = ("quadrature", f"{LOG_EVIDENCE:.3f}", 0, f"{MU:.2f}", f"{TAU:.2f}", "", "")
    print_table(("method", "ELBO", "gap", "mu", "tau", "Pareto k", "seconds"), [exact, *rows])


if __name__ == "__main__":
    main()
