"""BlackJAX's NUTS on Neal's funnel, run in the latent space of a flow and compiled whole.

A bijector is a pytree, so it goes into `jit` as an ordinary argument.
"""

import sys

import blackjax
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from jax.scipy.stats import norm

from bijectors import Affine
from distributions import autoregressive_flow, fit_variational

features, draws = (2, 1000) if "--quick" in sys.argv else (10, 5000)


def log_density(x):
    return norm.logpdf(x[0], 0.0, 3.0) + norm.logpdf(x[1:], 0.0, jnp.exp(x[0] / 2)).sum()


@jax.jit
def sample(key, bijector):
    def latent_log_density(z):
        x, log_det = bijector.forward_and_log_det(z)
        return log_density(x) + log_det

    # The latent density is close to a standard normal, so NUTS needs no tuning.
    nuts = blackjax.nuts(latent_log_density, step_size=0.5, inverse_mass_matrix=jnp.ones(features))

    def step(state, key):
        state, info = nuts.step(key, state)
        return state, (state.position, info.is_divergent)

    start = nuts.init(jnp.zeros(features))
    z, divergent = jax.lax.scan(step, start, jax.random.split(key, draws))[1]
    return z, bijector.forward(z), divergent.sum()


flow_key, fit_key, nuts_key = jax.random.split(jax.random.key(0), 3)
flow = autoregressive_flow(
    flow_key, features, layers=3, transformer=Affine(), hidden=(32,), fast="sample"
)
result = fit_variational(fit_key, flow, log_density, progress=False)
print(f"ELBO {result.elbo:.3f} (at most 0), Pareto k {result.pareto_k:.2f}")

z, x, divergences = jax.device_get(sample(nuts_key, result.model.bijector))
print(f"{divergences} divergences; x[0] has standard deviation {np.std(x[:, 0]):.2f} (exactly 3)")

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained")
left.scatter(z[:, 1], z[:, 0], s=3, alpha=0.4)
left.set(title="where NUTS runs", xlabel="z[1]", ylabel="z[0]")
right.scatter(x[:, 1], x[:, 0], s=3, alpha=0.4)
right.set(title="through the flow", xlabel="x[1]", ylabel="x[0]", xlim=(-30, 30))
figure.savefig("blackjax_latent_space.png")
