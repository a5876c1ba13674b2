"""NUTS on Neal's funnel in ten dimensions, with and without a flow.

The effective sample size is that of the worst coordinate, on ranks, as the tails are heavy.
Gradients count the kept draws only.
"""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from numpyro.diagnostics import effective_sample_size
from scipy import stats

from benchmarks.harness import print_machine, print_table
from bijectors import Affine, Identity
from distributions import autoregressive_flow, fit_variational

FEATURES, CHAINS, WARMUP, DRAWS, SAMPLES = 10, 4, 1000, 2500, 64


def log_density(x):
    return norm.logpdf(x[0], 0.0, 3.0) + norm.logpdf(x[1:], 0.0, jnp.exp(x[0] / 2)).sum()


@jax.jit
def run_chain(key, bijector):
    def latent_log_density(z):
        x, log_det = bijector.forward_and_log_det(z, event_ndims=1)
        return log_density(x) + log_det

    start_key, warmup_key, draw_key = jax.random.split(key, 3)
    warmup = blackjax.window_adaptation(blackjax.nuts, latent_log_density)
    (state, tuning), _ = warmup.run(warmup_key, jax.random.normal(start_key, (FEATURES,)), WARMUP)
    nuts = blackjax.nuts(latent_log_density, **tuning)

    def step(state, key):
        state, info = nuts.step(key, state)
        return state, (state.position, info.num_integration_steps, info.is_divergent)

    z, gradients, divergent = jax.lax.scan(step, state, jax.random.split(draw_key, DRAWS))[1]
    return bijector.forward(z), gradients.sum(), divergent.sum()


def summarise(bijector):
    chains = [run_chain(key, bijector) for key in jax.random.split(jax.random.key(2), CHAINS)]
    x, gradients, divergences = map(np.array, zip(*chains, strict=True))
    ranks = stats.rankdata(x.reshape(-1, FEATURES), axis=0).reshape(x.shape)
    size = effective_sample_size(stats.norm.ppf((ranks - 0.5) / (CHAINS * DRAWS))).min()
    per_gradient = f"{size / gradients.sum():.2g}"
    return f"{size:.0f}", gradients.sum(), per_gradient, divergences.sum(), f"{x[..., 0].std():.2f}"


def main():
    print_machine()
    flow = autoregressive_flow(
        jax.random.key(0), FEATURES, layers=3, transformer=Affine(), hidden=(32,), fast="sample"
    )
    result = fit_variational(jax.random.key(1), flow, log_density, samples=SAMPLES, progress=False)
    print(
        f"The flow: ELBO {result.elbo:.3f} (at most 0), Pareto k {result.pareto_k:.2f}, "
        f"{SAMPLES * len(result.losses)} gradients in training\n"
    )
    print_table(
        ("space", "effective draws", "gradients", "per gradient", "divergences", "sd of x[0] (3)"),
        [("original", *summarise(Identity())), ("latent", *summarise(result.model.bijector))],
    )


if __name__ == "__main__":
    main()
