"""Posteriors with several modes, funnels or hundreds of numbers, and what is known of each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.stats import norm
from scipy import integrate

from distributions import Independent, Normal

MIXTURE_SD = 1.313262


class Known(NamedTuple):
    """A log-density, a broad start for it, and its log evidence."""

    log_density: Callable
    start: Any
    log_evidence: float


def broad(size, scale):
    return Independent(Normal(np.zeros(size), np.full(size, scale)))


def forty_means(folder):
    """Those of Midgley, Stimper, Simm, Schölkopf and Hernández-Lobato (2023)."""
    return np.loadtxt(Path(folder) / "gmm40_means.csv", delimiter=",", skiprows=1)


def normals(means):
    def log_density(x):
        return jax.nn.logsumexp(norm.logpdf(x, means, MIXTURE_SD).sum(-1)) - np.log(len(means))

    return Known(log_density, broad(2, 30.0), 0.0)


def share_errors(x, means):
    """How far each normal's share of the draws is from its weight, in standard errors."""
    squares = np.square(np.asarray(x, float)[:, None] - means).sum(-1) / (2 * MIXTURE_SD**2)
    shares, weight = np.asarray(jax.nn.softmax(-squares, axis=1)).mean(0), 1 / len(means)
    return (shares - weight) / np.sqrt(weight * (1 - weight) / len(x))


def well(a):
    return -(a**4) + 6 * a**2 + a / 2


LEFT_WELL, RIGHT_WELL = (
    integrate.quad(lambda a: np.exp(well(a)), *ends)[0] for ends in ((-5, 0), (0, 5))
)
RIGHT_SHARE = RIGHT_WELL / (LEFT_WELL + RIGHT_WELL)


def many_well(size=32):
    def log_density(x):
        return jnp.sum(well(x[::2]) - x[1::2] ** 2 / 2)

    each = np.log((LEFT_WELL + RIGHT_WELL) * np.sqrt(2 * np.pi))
    return Known(log_density, broad(size, 3.0), size // 2 * each)


def funnel(size, scale):
    def log_density(x):
        return norm.logpdf(x[0], 0.0, scale) + norm.logpdf(x[1:], 0.0, jnp.exp(x[0] / 2)).sum()

    return Known(log_density, broad(size, 3 * scale), 0.0)


def grouped_rows(groups=85, seed=0):
    """About eleven rows a group, in groups of very unequal sizes."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0.0, 1.1, groups)
    sizes = 1 + rng.multinomial(round(groups * 834 / 85), shares / shares.sum())
    group = np.repeat(np.arange(groups), sizes)
    x = 1.0 * (rng.random(len(group)) < 0.17)
    a, b = rng.normal(1.46, 0.33, groups), rng.normal(-0.68, 0.3, groups)
    return group, x, rng.normal(a[group] + b[group] * x, 0.75)


def varying_slopes(group, x, y, centred=True):
    effects = {}
    for name in "ab":
        mu = numpyro.sample(f"mu_{name}", dist.Normal(0.0, 10.0))
        scale = numpyro.sample(f"s_{name}", dist.HalfNormal(1.0))
        with numpyro.plate(f"groups_{name}", group.max() + 1):
            if centred:
                effects[name] = numpyro.sample(name, dist.Normal(mu, scale))
            else:
                offsets = numpyro.sample(f"z_{name}", dist.Normal())
                effects[name] = numpyro.deterministic(name, mu + scale * offsets)
    noise = numpyro.sample("s", dist.HalfNormal(1.0))
    numpyro.sample("y", dist.Normal(effects["a"][group] + effects["b"][group] * x, noise), obs=y)


def sp500_returns(days=300):
    import arch.data.sp500

    return 100 * np.diff(np.log(arch.data.sp500.load()["Adj Close"].to_numpy()))[-days:]


def volatility(returns):
    step = numpyro.sample("s", dist.Exponential(5.0))
    nu = numpyro.sample("nu", dist.Exponential(0.1))
    level = numpyro.sample("m", dist.Normal(0.0, 2.0))
    h = numpyro.sample("h", dist.GaussianRandomWalk(step, len(returns)))
    numpyro.sample("returns", dist.StudentT(nu, 0.0, jnp.exp(level + h)), obs=returns)
