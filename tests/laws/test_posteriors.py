"""The laws of docs/contributing.md, for the calls that take a log-density in place of data."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

import distributions as d

KEY = jax.random.key(0)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def by_sampler(log_density, key=KEY):
    found = d.mcmc_sample(
        key, d.Independent(d.Normal(np.zeros(2), 10.0)), log_density, progress=False
    )
    return found, np.asarray(found.samples), found


def by_fit(model):
    def run(log_density, key=KEY):
        found = d.fit_variational(key, model(), log_density, progress=False)
        return found, np.asarray(found.model.sample(key, 4000)), found.importance(key)

    return run


# Each gives its result, 4,000 draws, and something that has a log evidence.
CALLS = {
    "sampler": by_sampler,
    "normal": by_fit(lambda: d.MultivariateNormal(np.zeros(2), np.eye(2))),
    "flow": by_fit(lambda: d.coupling_flow(KEY, 2, layers=2, hidden=(16, 16))),
}


def three_modes(seed):
    """A mixture of normals far apart, its centres and its weights."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi) + np.array([0.0, 2.1, 4.2])
    centres = rng.uniform(8, 16, (3, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    weights, scales = rng.dirichlet([5.0] * 3), rng.uniform(0.5, 1.5, (3, 2))

    def log_density(x):
        return jax.nn.logsumexp(norm.logpdf(x, centres, scales).sum(1) + np.log(weights))

    return log_density, centres, weights


@pytest.mark.parametrize("name", ["sampler", "normal"])
def test_no_memory(name):
    centre = np.array([3.0, -2.0])

    def log_density(x):
        return norm.logpdf(x, centre.copy(), 0.1).sum()

    first = CALLS[name](log_density)[1]
    centre *= -1
    np.testing.assert_allclose(CALLS[name](log_density)[1].mean(0), [-3, 2], atol=0.01)
    centre *= -1
    np.testing.assert_array_equal(CALLS[name](log_density)[1], first)


@pytest.mark.parametrize("name", ["sampler", "flow"])
def test_modes_get_their_shares(name):
    log_density, centres, weights = three_modes(0)
    found, draws, evidence = CALLS[name](log_density)
    nearest = np.square(draws[:, None] - centres).sum(2).argmin(1)
    np.testing.assert_allclose(np.bincount(nearest) / len(draws), weights, atol=0.03)
    assert abs(evidence.log_evidence) < min(0.02, 4 * evidence.log_evidence_error + 1e-4)
    assert found.converged


def test_a_fit_that_misses_modes_says_so_in_its_verdict_and_its_evidence():
    log_density, _, weights = three_modes(1)
    with pytest.warns(d.ConvergenceWarning) as caught:
        found, _, evidence = CALLS["normal"](log_density)
    assert len(caught) == len(found.warnings) + len(evidence.warnings) == 2
    assert not found.converged
    assert not evidence.converged
    assert evidence.log_evidence == pytest.approx(np.log(weights.max()), abs=0.01)
    assert evidence.log_evidence_error == pytest.approx(-np.log(weights.max()), rel=0.05)


def test_the_samplers_error_covers_the_truth():
    runs = [by_sampler(three_modes(seed)[0], jax.random.key(seed))[0] for seed in range(1, 6)]
    scores = np.array([run.log_evidence / (run.log_evidence_error + 1e-5) for run in runs])
    assert np.abs(scores).max() < 3.5
    assert all(run.converged for run in runs)


UNTRUSTWORTHY = {
    "a ridge with no end": lambda x: norm.logpdf(x[0] - x[1]),
    "a tail with no integral": lambda x: norm.logpdf(x[0]) + jax.nn.log_sigmoid(x[1]),
    "too few digits": lambda x: norm.logpdf(x[0], 1e5, 0.002) + norm.logpdf(x[1]),
    "a rounded log-density": lambda x: jnp.sum(1e8 - x * x / 2),
}


@pytest.mark.parametrize("name", UNTRUSTWORTHY)
def test_the_sampler_never_converges_where_it_cannot_be_right(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = d.Independent(d.Normal(np.zeros(2), 10.0))
        found = d.mcmc_sample(KEY, start, UNTRUSTWORTHY[name], draws=1000, progress=False)
    assert not found.converged
    assert [str(x.message) for x in caught] == [f"mcmc_sample: {x}" for x in found.warnings]
