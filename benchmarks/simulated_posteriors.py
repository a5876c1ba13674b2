"""Badly scaled, correlated and hierarchical posteriors whose evidence is known.

The data are simulated. Each model is linear and Gaussian given one scale, so its log evidence is
a one-dimensional integral, and the gap to the ELBO is the exact divergence of the fit.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from scipy import special

LOG_SCALES = np.linspace(-12, 14, 5201)


def log_marginal(y, design, prior_scales, noise):
    """`log N(y; 0, A Aᵀ + noise² I)` for `A = design * prior_scales`."""
    basis, singular, _ = np.linalg.svd(design * prior_scales, full_matrices=False)
    along, variances = basis.T @ y, singular**2 + np.square(noise)[..., None]
    across, rest = np.sum((y - basis @ along) ** 2), len(y) - len(singular)
    inside = np.sum(along**2 / variances + np.log(variances), axis=-1)
    return -(inside + across / noise**2 + 2 * rest * np.log(noise) + len(y) * np.log(2 * np.pi)) / 2


def integrate(log_likelihoods):
    """The log evidence, for a log scale with the prior N(0, 5²)."""
    log_priors = -0.5 * (LOG_SCALES / 5) ** 2 - np.log(5 * np.sqrt(2 * np.pi))
    return special.logsumexp(log_likelihoods + log_priors) + np.log(LOG_SCALES[1] - LOG_SCALES[0])


def regression(rng, predictors, coefficients, prior_scales, noise):
    design = np.column_stack([np.ones(len(predictors)), predictors])
    y, prior_scales = rng.normal(design @ coefficients, noise), np.array(prior_scales)

    def log_density(x):
        prior = norm.logpdf(x[0], 0, 5) + norm.logpdf(x[1:], 0, prior_scales).sum()
        return prior + norm.logpdf(y, design @ x[1:], jnp.exp(x[0])).sum()

    evidence = integrate(log_marginal(y, design, prior_scales, np.exp(LOG_SCALES)))
    return log_density, 1 + len(coefficients), evidence


def hierarchy(rng, groups, spread, *, centred):
    group = np.repeat(np.arange(groups), rng.integers(2, 12, groups))
    y = rng.normal(rng.normal(5 * spread, spread, groups)[group], 2 * spread)

    def log_density(x):
        tau, mu, effects = jnp.exp(x[0]), x[1], x[2:]
        prior = norm.logpdf(x[0], 0, 5) + norm.logpdf(mu, 0, 30 * spread)
        prior += (norm.logpdf(effects, mu, tau) if centred else norm.logpdf(effects)).sum()
        means = effects if centred else mu + tau * effects
        return prior + norm.logpdf(y, means[group], 2 * spread).sum()

    # The groups' means are sufficient, and are independent given mu.
    counts, noise = np.bincount(group), 2 * spread
    means = np.bincount(group, y) / counts
    within = -np.sum((y - means[group]) ** 2) / (2 * noise**2) - np.log(counts).sum() / 2
    within -= (len(y) - groups) * np.log(noise * np.sqrt(2 * np.pi))
    scales = np.sqrt(np.exp(2 * LOG_SCALES)[:, None] + noise**2 / counts)
    between = [
        log_marginal(means / s, 1 / s[:, None], 30 * spread, np.float64(1)) - np.log(s).sum()
        for s in scales
    ]
    return log_density, 2 + groups, within + integrate(np.array(between))


def posteriors():
    rng = np.random.default_rng(0)
    years, heights = np.arange(3952.0, 4014.0), rng.normal(67, 4, 1200)
    collinear = rng.normal(size=(500, 1)) + 0.03 * rng.normal(size=(500, 20))
    units = np.geomspace(0.01, 100, 20)
    return {
        "trend on raw years": regression(rng, years, [-70, 0.02], [100, 0.033], 1.1),
        "earnings on height": regression(rng, heights, [-6e4, 1260], [1e5, 1e4], 19_000),
        "20 collinear predictors": regression(
            rng, collinear * units, [3, *1 / units], [10, *10 / units], 1.0
        ),
        "40 groups, non-centred": hierarchy(rng, 40, 30.0, centred=False),
        "40 groups, centred": hierarchy(rng, 40, 0.3, centred=True),
        "40 groups, centred, in large units": hierarchy(rng, 40, 30.0, centred=True),
    }
