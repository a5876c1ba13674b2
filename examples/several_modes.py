"""Draw from a posterior with several modes: the frequency and phase of a wave seen at few times.

Writes several_modes.png, with the draws of `sample_posterior` and of one chain of NUTS over the
exact posterior.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

from distributions.numpyro import sample_posterior

rng = np.random.default_rng(0)
times = np.arange(8) + rng.normal(0.0, 0.03, 8)  # Nearly even, so other frequencies fit too.
heights = rng.normal(np.sin(2.0 * times + 0.5), 0.4)


def model(times, heights):
    frequency = numpyro.sample("frequency", dist.Uniform(0.0, 12.0))
    phase = numpyro.sample("phase", dist.Uniform(-1.5, 4.5))
    numpyro.sample("height", dist.Normal(jnp.sin(frequency * times + phase), 0.4), obs=heights)


key = jax.random.key(0)
found = sample_posterior(key, model, times, heights, progress=False)
nuts = MCMC(NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
nuts.run(key, times, heights)

frequencies, phases = np.meshgrid(np.linspace(0, 12, 1200), np.linspace(-1.5, 4.5, 300))
waves = np.sin(frequencies[..., None] * times + phases[..., None])
log_likelihood = stats.norm(waves, 0.4).logpdf(heights).sum(-1)
exact = special.logsumexp(log_likelihood) - np.log(log_likelihood.size)
print(f"log evidence: {found.log_evidence:.3f} ± {found.log_evidence_error:.3f}")
print(f"on a grid:    {exact:.3f}")
print(f"converged: {found.converged}, with {found.ess:.0f} effective draws")

figure, axes = plt.subplots(2, 1, figsize=(7, 4.6), sharex=True, layout="constrained")
panels = {"sample_posterior": found.samples, "NUTS, one chain": nuts.get_samples()}
for ax, (title, draws) in zip(axes, panels.items(), strict=True):
    ax.scatter(draws["frequency"], draws["phase"], s=3, alpha=0.25, linewidths=0)
    levels = log_likelihood.max() - np.array([4.5, 2.0])
    ax.contour(frequencies, phases, log_likelihood, levels, colors="k", linestyles="-", alpha=0.4)
    ax.set(title=title, ylabel="phase")
axes[1].set_xlabel("frequency")
figure.savefig("several_modes.png", dpi=90)
