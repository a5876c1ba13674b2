"""Eight schools (Rubin, 1981): fit a flow to the posterior, then run NUTS in its latent space.

By quadrature, the posterior means of mu and tau are 4.397 and 3.598, and the log evidence is
-31.3113.
"""

import functools
import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from distributions import coupling_flow
from distributions.numpyro import fit_posterior

quick = "--quick" in sys.argv
flow, draws = (functools.partial(coupling_flow, layers=2), 500) if quick else (None, 4000)
effects = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
errors = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])


def model(errors, effects):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("schools", len(errors)):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("offset", dist.Normal()))
        numpyro.sample("effect", dist.Normal(theta, errors), obs=effects)


fit_key, draw_key, nuts_key = jax.random.split(jax.random.key(0), 3)
posterior = fit_posterior(fit_key, model, errors, effects, flow=flow)  # It warns if in doubt.
from_flow = jax.device_get(posterior.sample(draw_key, draws))
weighted = posterior.importance(draw_key)
print(f"log evidence: {weighted.log_evidence:.3f} ± {weighted.log_evidence_error:.3f}")


@jax.jit
def sample_exactly(key):
    # The flow only shapes the space that NUTS explores, so its errors do not bias these draws.
    kernel = NUTS(posterior.latent_model)
    mcmc = MCMC(kernel, num_warmup=draws // 4, num_samples=draws, progress_bar=False)
    mcmc.run(key)
    return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"].sum()


from_nuts, divergences = jax.device_get(sample_exactly(nuts_key))
print("divergences:", divergences)

figure, panels = plt.subplots(
    1, 2, figsize=(7, 3.2), sharex=True, sharey=True, layout="constrained"
)
results = ("the flow", from_flow), ("NUTS in its latent space", from_nuts)
for axes, (name, samples) in zip(panels, results, strict=True):
    print(f"{name}: mu {samples['mu'].mean():.2f}, tau {samples['tau'].mean():.2f}")
    axes.scatter(samples["mu"], samples["tau"], s=3, alpha=0.4)
    axes.set(title=name, xlabel="mu", ylabel="tau", yscale="log")
figure.savefig("eight_schools_neutra.png")
