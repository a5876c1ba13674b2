"""`sample_posterior`, and the kinds of site that it shares with `fit_posterior`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import special, stats

from benchmarks.posteriordb_models import centred_schools
from bijectors import Affine
from distributions import coupling_flow
from distributions.numpyro import fit_posterior, sample_posterior

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")

TIMES = np.linspace(0, 5, 200)
WAVE = np.random.default_rng(0).normal(np.sin(20 * TIMES), 0.5)
PARTLY = np.array([1.0, np.nan, 2.0])


def awkward():
    """Independent parts: a rugged likelihood, an angle across its cut, a gap, and a scaled site."""
    frequency = numpyro.sample("f", dist.Normal(20.0, 2.0))
    numpyro.sample("wave", dist.Normal(jnp.sin(frequency * TIMES), 0.5), obs=WAVE)
    numpyro.sample("angle", dist.VonMises(3.1, 20.0))
    level = numpyro.sample("level", dist.Normal())
    with numpyro.plate("rows", 3):
        numpyro.sample("y", dist.Normal(level), obs=PARTLY, obs_mask=~np.isnan(PARTLY))
    with handlers.scope(prefix="inner"):
        x = numpyro.sample("x", dist.Normal())
        with handlers.scale(scale=3.0):
            numpyro.sample("z", dist.Normal(x), obs=0.0)
    numpyro.deterministic("pair", {"sum": x + level, "difference": x - level})


@functools.cache
def truth():
    """The frequency's distribution function by quadrature, and the model's log evidence."""
    grid, step = np.linspace(10, 30, 20_001, retstep=True)
    logs = stats.norm(np.sin(grid[:, None] * TIMES), 0.5).logpdf(WAVE).sum(1)
    logs += stats.norm(20, 2).logpdf(grid)
    evidence = special.logsumexp(logs) + np.log(step)
    evidence += stats.multivariate_normal(cov=np.eye(2) + 1).logpdf([1.0, 2.0])
    evidence += -1.5 * np.log(2 * np.pi) - np.log(2)
    cdf = functools.partial(np.interp, xp=grid + step / 2, fp=special.softmax(logs).cumsum())
    return cdf, evidence


@pytest.fixture(scope="module", params=["sample_posterior", "fit_posterior"])
def answer(request):
    """Draws, the log evidence with its error, and a function that gives ArviZ's type."""
    if request.param == "sample_posterior":
        found = sample_posterior(KEY, awkward, progress=False)
        return found.samples, found, found.to_arviz
    small = functools.partial(coupling_flow, layers=2, hidden=(8,), transformer=Affine())
    fitted = fit_posterior(KEY, awkward, flow=small, progress=False)
    return fitted.sample(KEY, 4000), fitted.importance(KEY), fitted.to_arviz


@pytest.mark.slow
def test_awkward_sites_have_their_posteriors_and_evidence(answer):
    (draws, found, _), (frequency, evidence) = answer, truth()
    assert np.abs(draws["angle"]).max() <= np.float32(np.pi)
    for x, cdf in [
        (draws["f"], frequency),
        (np.remainder(draws["angle"], 2 * np.pi), stats.vonmises(20.0, 3.1).cdf),
        (draws["level"], stats.norm(1, 3**-0.5).cdf),
        (draws["y"][:, 1], stats.norm(1, (4 / 3) ** 0.5).cdf),
        (draws["inner/x"], stats.norm(0, 0.5).cdf),
    ]:
        assert stats.kstest(np.asarray(x, float), cdf).statistic < 0.035
    np.testing.assert_array_equal(draws["y"][:, 2], 2.0)
    np.testing.assert_allclose(draws["pair"]["sum"], draws["inner/x"] + draws["level"], atol=1e-6)
    assert found.log_evidence == pytest.approx(evidence, abs=0.01)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_unscaled_likelihoods_and_every_site(answer):
    pytest.importorskip("arviz")
    data = answer[2](log_likelihood=True)
    names = {name.replace("/", "."): name for name in data.posterior.data_vars}
    x = data.posterior[names["inner.x"]].values
    np.testing.assert_allclose(data.posterior["pair.sum"], x + data.posterior["level"], atol=1e-6)
    scaled = data.log_likelihood[names["inner.x"].replace("x", "z")]
    np.testing.assert_allclose(scaled, stats.norm.logpdf(x), rtol=1e-5)
    np.testing.assert_allclose(data.observed_data["wave"], WAVE, rtol=1e-6)


@pytest.mark.slow
def test_centred_eight_schools_matches_quadrature():
    effects, errors = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15.0, 10, 16, 11, 9, 11, 10, 18]])
    options = {"model_kwargs": {"errors": errors}, "progress": False}
    found = sample_posterior(KEY, centred_schools, effects, **options)
    assert found.log_evidence == pytest.approx(-31.3113, abs=0.02)
    assert found.samples["mu"].mean() == pytest.approx(4.397, abs=0.33)
    assert found.samples["tau"].mean() == pytest.approx(3.598, abs=0.32)


@pytest.mark.slow
def test_sparse_shares_and_large_counts_keep_their_digits():
    counts, seen = np.random.default_rng(0).poisson(5000, 365), np.array([30, 5, 0, 1, 0])
    stored = jnp.asarray(counts, jnp.int32)

    def model():
        shares = numpyro.sample("shares", dist.Dirichlet(np.full(5, 0.1)))
        numpyro.sample("seen", dist.Multinomial(36, shares), obs=seen)
        rate = numpyro.sample("rate", dist.Gamma(1.0, 1e-4))
        numpyro.sample("counts", dist.Poisson(rate), obs=stored)

    found = sample_posterior(KEY, model, progress=False)
    rate = stats.gamma(1 + counts.sum(), scale=1 / (365 + 1e-4))
    evidence = stats.poisson(5000).logpmf(counts).sum() + stats.expon(0, 1e4).logpdf(5000)
    evidence += stats.dirichlet_multinomial(np.full(5, 0.1), 36).logpmf(seen) - rate.logpdf(5000)
    assert found.log_evidence == pytest.approx(evidence, abs=0.02)
    last = found.samples["shares"][:, -1]
    for x, truth in [(last, stats.beta(0.1, 36.4)), (found.samples["rate"], rate)]:
        assert stats.kstest(np.asarray(x, float), truth.cdf).statistic < 0.035


@pytest.mark.slow
def test_a_support_far_out_in_the_prior_is_found():
    serials = np.random.default_rng(0).uniform(0, 700, 50)

    def model(y):
        numpyro.sample("y", dist.Uniform(0, numpyro.sample("top", dist.Pareto(1.0, 1.0))), obs=y)

    found = sample_posterior(KEY, model, jnp.asarray(serials), progress=False)
    assert found.log_evidence == pytest.approx(-np.log(51) - 51 * np.log(serials.max()), abs=0.02)


def observed(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal())), obs=y)


def improper():
    numpyro.sample("x", dist.Normal())
    numpyro.sample("unused", dist.ImproperUniform(dist.constraints.real, (), ()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda: numpyro.sample("coin", dist.Bernoulli(0.5)),), "'coin' is discrete"),
        pytest.param((observed, PARTLY), r"sites \['y'\] is not", marks=pytest.mark.slow),
        pytest.param((improper,), "does not depend on 'unused'", marks=pytest.mark.slow),
    ],
)
def test_a_model_that_cannot_be_sampled_is_named(arguments, message):
    with pytest.raises(ValueError, match=f"sample_posterior: .*{message}"):
        sample_posterior(KEY, *arguments, progress=False)
