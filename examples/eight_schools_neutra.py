"""Eight schools (Rubin, 1981): fit a flow guide, then run NUTS in the flow's latent space.

By quadrature, the posterior means of mu and tau are 4.397 and 3.598.
"""

import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.reparam import NeuTraReparam

from distributions.numpyro import AutoFlow

steps, draws = (500, 500) if "--quick" in sys.argv else (4000, 4000)
effects = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
errors = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])


def model():
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("schools", 8):
        offset = numpyro.sample("offset", dist.Normal())
        numpyro.sample("effect", dist.Normal(mu + tau * offset, errors), obs=effects)


fit_key, draw_key, nuts_key = jax.random.split(jax.random.key(0), 3)
guide = AutoFlow(model)
optimizer = optax.adam(optax.cosine_decay_schedule(5e-3, steps))
svi = SVI(model, guide, optimizer, Trace_ELBO(num_particles=16))
params = svi.run(fit_key, steps, progress_bar=False).params
sample_guide = jax.jit(lambda key: guide.sample_posterior(key, params, sample_shape=(draws,)))


@jax.jit
def sample_neutra(key):
    # The guide only shapes the space that NUTS explores, so its errors do not bias these draws.
    kernel = NUTS(NeuTraReparam(guide, params).reparam(model))
    mcmc = MCMC(kernel, num_warmup=draws // 4, num_samples=draws, progress_bar=False)
    mcmc.run(key)
    return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"].sum()


from_guide, (from_neutra, divergences) = jax.device_get(
    (sample_guide(draw_key), sample_neutra(nuts_key))
)
print("divergences:", divergences)

figure, panels = plt.subplots(
    1, 2, figsize=(7, 3.2), sharex=True, sharey=True, layout="constrained"
)
results = ("flow guide", from_guide), ("NeuTra", from_neutra)
for axes, (name, samples) in zip(panels, results, strict=True):
    print(f"{name}: mu {samples['mu'].mean():.2f}, tau {samples['tau'].mean():.2f}")
    axes.scatter(samples["mu"], samples["tau"], s=3, alpha=0.4)
    axes.set(title=name, xlabel="mu", ylabel="tau", yscale="log")
figure.savefig("eight_schools_neutra.png")
