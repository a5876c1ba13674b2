import functools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import stats

from benchmarks import posteriordb_models
from benchmarks.simulated_posteriors import hierarchy
from bijectors import Affine
from distributions import coupling_flow
from distributions.numpyro import fit_posterior

KEY = jax.random.key(0)
SMALL = functools.partial(coupling_flow, layers=2, hidden=(8,), transformer=Affine())
Y = np.array([4.0, 2.0, 0.0])
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")


def model(y, noise=1.0):
    with numpyro.plate("rows", len(y)):
        x = numpyro.sample("x", dist.Normal(0.0, 2.0))
        numpyro.sample("y", dist.Normal(x, noise), obs=y)
    low = numpyro.sample("low", dist.Normal(10.0, 1.0))
    shift = dist.transforms.AffineTransform(low, 1.0, dist.constraints.positive)
    above = dist.TransformedDistribution(dist.LogNormal(), shift)
    numpyro.deterministic("gap", numpyro.sample("high", above.expand([2]).to_event(1)) - low)


def assert_is_the_posterior(draws):
    assert stats.kstest(draws["x"][:, 0], stats.norm(2, 2**0.5).cdf).statistic < 0.05
    assert stats.kstest(draws["gap"][:, 1], stats.lognorm(1).cdf).statistic < 0.05
    np.testing.assert_allclose(draws["high"] - draws["low"][:, None], draws["gap"], atol=1e-4)


@pytest.fixture(scope="module")
def posterior():
    y, options = pd.Series(Y, index=[7, 3, 5]), {"noise": 2.0}
    return fit_posterior(KEY, model, y, model_kwargs=options, flow=SMALL, progress=False)


@pytest.mark.slow
def test_draws_and_evidence_match_the_closed_form(posterior):
    assert posterior.converged
    assert_is_the_posterior(posterior.sample(KEY, 3000))
    weighted = posterior.importance(KEY)
    assert weighted.log_evidence == pytest.approx(stats.norm(0, 8**0.5).logpdf(Y).sum(), abs=0.005)
    assert_is_the_posterior(weighted.resample(KEY, 3000))


@pytest.mark.slow
def test_nuts_in_the_latent_space_is_exact_for_a_flow_fitted_to_other_data(posterior):
    mcmc = MCMC(NUTS(posterior.latent_model), num_warmup=200, num_samples=3000, progress_bar=False)
    mcmc.run(KEY, Y + 1, noise=6**0.5)
    draws = mcmc.get_samples()
    assert stats.kstest(draws["x"][:, 0], stats.norm(2, 2.4**0.5).cdf).statistic < 0.05
    assert stats.kstest(draws["gap"][:, 1], stats.lognorm(1).cdf).statistic < 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_the_sites_the_data_and_the_likelihood(posterior):
    pytest.importorskip("arviz")
    data = posterior.to_arviz(draws=3000, log_likelihood=True)
    draws = {name: x.values[0] for name, x in data.posterior.items()}
    assert_is_the_posterior(draws)
    np.testing.assert_array_equal(data.observed_data["y"], Y)
    expected = stats.norm(draws["x"], 2).logpdf(Y)
    np.testing.assert_allclose(data.log_likelihood["y"][0], expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GARCH(1,1)", "Lotka-Volterra"])
def test_the_defaults_reach_the_reference_without_a_warning(shared_data, name):
    model, reference = posteriordb_models.load(shared_data)[name]
    posterior = fit_posterior(KEY, model, progress=False)
    assert max(posteriordb_models.errors(posterior.sample(KEY, 20_000), reference)) < 0.1


def discrete():
    numpyro.sample("coin", dist.Bernoulli(0.5))


def subsampled():
    with numpyro.plate("rows", 10, subsample_size=2):
        numpyro.sample("x", dist.Normal())


def observed(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal())), obs=y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((discrete,), "'coin' is discrete"),
        ((subsampled,), "'rows' is subsampled"),
        ((lambda: None,), "no latent sites"),
        pytest.param((observed, Y * np.nan), r"sites \['y'\] is not", marks=pytest.mark.slow),
    ],
)
def test_a_model_that_cannot_be_fitted_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_posterior(KEY, *arguments, flow=SMALL, progress=False)


@pytest.mark.slow
def test_a_large_hierarchy_gets_a_flow_of_few_parameters_and_its_evidence():
    log_density, size, evidence = hierarchy(np.random.default_rng(0), 60, 30.0, centred=True)

    def large():
        flat = dist.ImproperUniform(dist.constraints.real_vector, (), (size,))
        numpyro.factor("all", log_density(numpyro.sample("x", flat)))

    fitted = fit_posterior(KEY, large, progress=False)
    assert evidence - 0.1 < fitted.elbo < evidence + 0.01
    assert fitted.importance(KEY).log_evidence == pytest.approx(evidence, abs=0.02)
    assert sum(x.size for x in jax.tree.leaves(fitted.model)) < 400 * size


@pytest.mark.slow
def test_the_evidence_of_a_funnel(x64):
    def funnel():
        scale = jax.numpy.exp(numpyro.sample("v", dist.Normal(0.0, 3.0)) / 2)
        numpyro.sample("x", dist.Normal(0.0, scale).expand([9]))

    found = fit_posterior(KEY, funnel, progress=False).importance(KEY)
    assert abs(found.log_evidence) < min(0.02, 3 * found.log_evidence_error)
