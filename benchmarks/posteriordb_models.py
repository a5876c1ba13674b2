"""Models of posteriordb (Magnusson et al., 2024) in NumPyro, with their reference moments."""

import csv
import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints


def eight_schools(effects, errors):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("schools", len(effects)):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("offset", dist.Normal()))
        numpyro.sample("effect", dist.Normal(theta, errors), obs=effects)


def centred_schools(effects, errors):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("schools", len(effects)):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
        numpyro.sample("effect", dist.Normal(theta, errors), obs=effects)


def flat(name, support):
    return numpyro.sample(name, dist.ImproperUniform(support, (), ()))


def garch(y, first_scale):
    mu, alpha0 = flat("mu", constraints.real), flat("alpha0", constraints.positive)
    alpha1 = flat("alpha1", constraints.unit_interval)
    beta1 = flat("beta1", constraints.interval(0.0, 1 - alpha1))

    def step(variance, last):
        return alpha0 + alpha1 * (last - mu) ** 2 + beta1 * variance, variance

    variances = jax.lax.scan(step, jnp.full_like(mu, first_scale**2), y)[1]
    numpyro.sample("y", dist.Normal(mu, jnp.sqrt(variances)), obs=y)


def lotka_volterra(pelts, steps_a_year=4):
    prior = dist.TruncatedNormal(np.array([1, 0.05] * 2), np.array([0.5, 0.05] * 2), low=0.0)
    theta = numpyro.sample("theta", prior)
    start = numpyro.sample("z_init", dist.LogNormal(np.log(10.0), 1.0).expand([2]))
    sigma = numpyro.sample("sigma", dist.LogNormal(-1.0, 1.0).expand([2]))

    def change(logs):
        hares, lynxes = jnp.exp(logs)
        return jnp.stack([theta[0] - theta[1] * lynxes, theta[3] * hares - theta[2]]) / steps_a_year

    def runge_kutta(logs, _):
        a = change(logs)
        b = change(logs + a / 2)
        c = change(logs + b / 2)
        return logs + (a + 2 * b + 2 * c + change(logs + c)) / 6, logs

    steps = (len(pelts) - 1) * steps_a_year + 1
    logs = jax.lax.scan(runge_kutta, jnp.log(start), length=steps)[1][::steps_a_year]
    numpyro.sample("pelts", dist.LogNormal(logs, sigma), obs=pelts)


def hidden_markov(y):
    rows = [numpyro.sample(f"theta{k}", dist.Dirichlet(np.ones(2))) for k in (1, 2)]
    mu = numpyro.sample("mu", dist.ImproperUniform(constraints.positive_ordered_vector, (), (2,)))
    numpyro.factor("prior", dist.Normal(np.array([3.0, 10.0])).log_prob(mu).sum())
    moves, seen = jnp.log(jnp.stack(rows)), dist.Normal(mu).log_prob(y[:, None])

    def forward(logs, here):
        return jax.nn.logsumexp(logs[:, None] + moves, axis=0) + here, None

    numpyro.factor("y", jax.nn.logsumexp(jax.lax.scan(forward, seen[0], seen[1:])[0]))


def load(folder):
    """`{name: (model, {parameter: (mean, sd)})}`, from the folder of reference data."""
    folder = Path(folder)
    schools = np.genfromtxt(folder / "eight_schools_data.csv", delimiter=",", skip_header=1)
    with open(folder / "eight_schools_quadrature.csv") as file:
        rows = list(csv.reader(file))[1:]
    returns, hudson = (
        json.loads((folder / "posteriordb" / f"{name}.json").read_text())
        for name in ("garch", "hudson_lynx_hare")
    )
    pelts = np.array([hudson["data"]["y_init"], *hudson["data"]["y"]], float)

    def moments(record):
        return {name: (x["mean"], x["sd"]) for name, x in record["reference"].items()}

    return {
        "eight schools": (
            functools.partial(eight_schools, schools[:, -2], schools[:, -1]),
            {name: (float(mean), float(sd)) for name, mean, sd in rows},
        ),
        "GARCH(1,1)": (
            functools.partial(garch, np.array(returns["data"]["y"]), returns["data"]["sigma1"]),
            moments(returns),
        ),
        "Lotka-Volterra": (functools.partial(lotka_volterra, pelts), moments(hudson)),
    }


def errors(draws, reference):
    """The worst error of a mean, in reference standard deviations, and of a standard deviation."""
    shifts, stretches = [], []
    for name, (mean, sd) in reference.items():
        site, _, index = name.rstrip("]").partition("[")
        x = np.asarray(draws[site], np.float64)
        x = x[:, int(index) - 1] if index else x
        shifts.append(abs(x.mean() - mean) / sd)
        stretches.append(abs(x.std() / sd - 1))
    return max(shifts), max(stretches)
